//! `stacktick diff`. Its statistics are simulated beside their code.

use stacktick_testkit::text;

use crate::{Recorder, Scene, assert_line};

fn write_run(scene: &Scene, name: &str, [parse, print, rest]: [u64; 3]) {
    scene.write(name, format!("main;parse {parse}\nmain;print {print}\nmain;rest {rest}\n"));
}

fn scene() -> Scene {
    let scene = Scene::new();
    write_run(&scene, "before", [60, 400, 1540]);
    write_run(&scene, "same", [66, 380, 1554]);
    write_run(&scene, "after", [160, 250, 1590]);
    scene
}

#[test]
fn real_changes_are_marked_and_the_rest_is_unsettled() {
    let report = scene().output("diff before after");
    assert_line(&report, "Verdict 1 function grew and 1 shrank significantly");
    assert_line(&report, "60 160 +5.0% ±2.3 * 60 160 +5.0% ±2.3 * parse");
    assert_line(&report, "400 250 -7.5% ±3.9 * print");
    assert_line(&report, "1,540 1,590 +2.5% ±8.6 rest");
}

#[test]
fn noise_is_called_noise_with_the_samples_that_would_settle_it() {
    let report = scene().output("diff before same --fail-above 0%");
    assert_line(&report, "every difference is within noise");
    assert_line(&report, "About 61,000 samples a side would settle a change of 1.0% in print");
    assert_line(
        &scene().output("diff before before"),
        "samples a side would settle a change of 1.0%",
    );
}

#[test]
fn the_gate_fails_only_on_significant_growth_beyond_its_limit() {
    let scene = scene();
    let failed = scene.run("diff before after --fail-above 1%");
    assert_eq!(failed.status.code(), Some(1));
    assert_line(&text(&failed.stderr), "parse grew by 5.0% and broke the limit of 1%");
    assert_line(&text(&failed.stdout), "1 function grew");
    scene.output("diff before after --fail-above 6%");
    write_run(&scene, "faster", [60, 400, 500]);
    scene.output("diff before faster --fail-above 1%");

    let (_, pipe) = std::io::pipe().unwrap();
    let status =
        scene.command("diff before after --fail-above 1%").stdout(pipe).output().unwrap().status;
    assert_eq!(status.code(), Some(1), "a closed pipe must not pass the gate");
}

#[test]
fn growth_that_is_spread_over_small_callees_is_blamed_on_their_caller() {
    let scene = Scene::new();
    let run = |each| (0..100).map(|n| format!("main;encode;f{n} {each}\n")).collect::<String>();
    scene.write("before", run(2) + "main;rest 1800\n");
    scene.write("after", run(4) + "main;rest 1800\n");
    assert_line(
        &text(&scene.run("diff before after --fail-above 5%").stderr),
        "encode grew by 10.0%",
    );
}

#[test]
fn several_runs_a_side_use_the_spread_between_them() {
    let scene = Scene::new();
    for (name, parse) in
        [("a1", 500), ("a2", 900), ("a3", 700), ("b1", 1100), ("b2", 700), ("b3", 900)]
    {
        write_run(&scene, name, [parse, if name < "b" { 100 } else { 200 }, 1000]);
    }
    assert_line(&scene.output("diff a1 b1"), "* parse");
    let report = scene.output("diff --before a1 a2 a3 --after b1 b2 b3");
    assert_line(&report, "Verdict 1 function grew");
    assert_line(&report, "* print");
    assert_line(&report, "runs a side would settle a change of 11.1% in parse");
}

#[test]
fn runs_of_unequal_length_agree_as_shares() {
    let scene = scene();
    write_run(&scene, "long", [120, 800, 3080]);
    assert_line(&scene.output("diff before long"), "Overall +100.0%");
    assert_line(&scene.output("diff before long"), "No function's share of its run changed");
    write_run(&scene, "slow", [2060, 400, 1540]);
    assert!(!scene.output("diff before slow").contains("No function's share"));
    assert_line(&scene.output("diff before long --shares"), "within noise");
}

#[test]
fn different_intervals_are_compared_by_time() {
    let scene = Scene::new();
    scene.write("slow.tick", Recorder::new().add("main", 200).finish());
    let mut fast = Recorder::new();
    fast.event.period = 1_000_000;
    scene.write("fast.tick", fast.add("main", 2000).finish());
    assert_line(&scene.output("diff slow.tick fast.tick"), "within noise");
}

#[test]
fn a_file_with_two_counts_is_compared_with_itself() {
    let scene = scene();
    scene.write("both", "main;parse 60 160\nmain;print 400 250\nmain;rest 1540 1590\n");
    assert_line(&scene.output("diff both"), "60 160 +5.0% ±2.3 * parse");
}

#[test]
fn bytes_have_no_margin_until_several_runs_show_one() {
    let scene = Scene::new();
    for (name, parse) in
        [("a1", 500), ("a2", 510), ("a3", 490), ("b1", 900), ("b2", 910), ("b3", 890)]
    {
        write_run(&scene, name, [parse << 20, 100 << 20, 1000 << 20]);
    }
    let report = scene.output("diff a1 b1");
    assert_line(&report, "+25.0% parse");
    assert!(!report.contains(['±', '*']), "{report}");
    assert_eq!(scene.run("diff a1 b1 --fail-above 1%").status.code(), Some(2));
    assert_line(&scene.output("diff --before a1 a2 a3 --after b1 b2 b3"), "* parse");
}

#[test]
fn a_lambda_is_the_same_function_in_every_run() {
    let scene = Scene::new();
    scene.write("a", "App$$Lambda$14/0x0000000800c01000.run 500\nApp$$Lambda.0x00007f01.get 500\n");
    scene.write("b", "App$$Lambda$15/0x0000000800c02440.run 500\nApp$$Lambda.0x00007e92.get 500\n");
    assert_line(&scene.output("diff a b"), "within noise");
}

#[test]
fn the_flame_graph_colours_only_what_is_significant() {
    let scene = scene();
    let fills = |arguments| {
        scene.output(arguments);
        let svg = scene.read("diff.svg");
        ["main", "rest", "parse", "print"].map(|name| {
            let frame = svg.split_once(&format!("<title>{name}")).unwrap().1;
            frame.split_once("fill=\"").unwrap().1.split_once('"').unwrap().0.to_owned()
        })
    };
    let [grey, rest, grew, shrank] = fills("diff before after -o diff.svg");
    assert!(rest == grey && grew != grey && shrank != grey && grew != shrank);
    assert_eq!(fills("diff before same -o diff.svg"), [(); 4].map(|()| grey.clone()));
}

#[test]
fn misuse_exits_with_two_and_names_the_cure() {
    let scene = scene();
    scene.write("timed.tick", Recorder::new().add("main;parse", 9).finish());
    let cases = [
        ("diff before", "two profiles, not 1"),
        ("diff before same after", "--before FILE... --after FILE..."),
        ("diff --before before", "--after <FILE>..."),
        ("diff before missing", "there is no such file"),
        ("diff before after --fail-above 0.01", "a percentage such as 1%"),
        ("diff before after -o diff.jfr", ".txt or .svg"),
        ("diff before timed.tick", "compare them with --shares"),
    ];
    for (arguments, message) in cases {
        assert_line(&scene.error(arguments), message);
    }
    scene.output("diff before timed.tick --shares");
}
