//! Own code, the call tree, callers and coarser groups, in the text report.

use stacktick_profile::{FrameKind, Process, ThreadRole};
use stacktick_testkit::{run, text};

use crate::{Recorder, Scene, assert_line};

const FRAMEWORK: &str = "java.lang.Thread.run;org.apache.tomcat.Pool.run;org.apache.tomcat.A.a;\
                         org.apache.tomcat.B.b;org.springframework.web.Servlet.service";

fn scene() -> Scene {
    let (scene, mut recorder) = (Scene::new(), Recorder::new());
    recorder.kind = FrameKind::C2;
    for (thread, calls, samples) in [
        (1, "shop.Api.get;shop.Cart.add;java.util.HashMap.put;java.util.HashMap.resize", 50),
        (2, "shop.Api.get;shop.Cart.add", 10),
        (2, "shop.Api.put;java.util.HashMap.put", 30),
    ] {
        recorder.thread =
            recorder.writer.thread(thread, &format!("exec-{thread}"), ThreadRole::Application);
        recorder.add(&format!("{FRAMEWORK};{calls}"), samples);
    }
    scene.write("profile.tick", recorder.add(FRAMEWORK, 10).finish());
    scene
}

/// What follows the figures on each row of the first table.
fn names(report: &str, figures: usize) -> Vec<String> {
    let table = report.split("\n\n").nth(1).unwrap().lines();
    let rows = table.filter(|row| row.contains('±') && !row.contains(": self"));
    rows.map(|row| row.chars().skip(figures).collect()).collect()
}

#[test]
fn own_functions_lead_and_shared_roots_have_no_rows() {
    let scene = scene();
    let report = scene.output("report");
    let expected = [
        "shop.Cart.add  HashMap.resize 83%, itself 17%",
        "shop.Api.put   HashMap.put",
        "[no own code]  org.springframework",
    ];
    assert_eq!(names(&report, 23), expected, "{report}");
    assert_line(&report, "Left out: 4 roots");
    assert!(
        !report.contains("Thread.run") && scene.output("report --top 0").contains("Thread.run")
    );
}

#[test]
fn show_and_hide_choose_frames_in_every_format_and_lose_no_sample() {
    let scene = scene();
    let shown = "[hidden] 10\nshop.Api.get 60\nshop.Api.put 30\n";
    assert_eq!(scene.output("report --show Api --format folded"), shown);
    assert_eq!(scene.output("report --show shop --hide Cart --format folded"), shown);
    assert_line(&scene.output("report --hide Cart"), "600 ms shop.Api.get HashMap.resize 83%");
    assert_line(
        &scene.output("report --show Servlet"),
        "1 s org.springframework.web.Servlet.service",
    );
    assert_line(&scene.output("diff profile.tick profile.tick --show Api"), "in shop.Api.get");
    assert_line(&scene.error("report --show api"), "no frame's name matches --show");
}

#[test]
fn the_tree_folds_runs_of_library_frames_unless_all_is_asked_for() {
    let scene = scene();
    let expected = [
        "     -  java.lang.Thread.run",
        "     -    ... 3 library frames",
        " 10.0%      org.springframework.web.Servlet.service",
        "     -        shop.Api.get",
        " 10.0%          shop.Cart.add",
        "     -            java.util.HashMap.put",
        " 50.0%              java.util.HashMap.resize",
        "     -        shop.Api.put",
        " 30.0%          java.util.HashMap.put",
    ];
    assert_eq!(names(&scene.output("report --tree"), 23), expected);
    assert_eq!(names(&scene.output("report --tree --top 0"), 23).len(), 11);
    let one_path = scene.output("report --tree --top 1");
    assert!(one_path.contains("resize") && !one_path.contains("Api.put"), "{one_path}");
    assert_line(&one_path, "Calls of up to 30.0% are left out");
}

#[test]
fn callers_add_up_to_the_functions_total_even_in_a_recursion() {
    let scene = scene();
    let report = scene.output("report --callers HashMap.put");
    assert_line(&report, "java.util.HashMap.put: self 30.0% ±8.9, total 80.0%");
    let rows = names(&report, 13);
    assert_eq!(rows[..2], ["  500 ms  shop.Cart.add", "  500 ms    shop.Api.get"], "{report}");
    assert!(rows.contains(&"  300 ms  shop.Api.put".into()), "{report}");

    scene.write("walk", "main;walk;walk;walk 4\nother;walk;leaf 3\n");
    assert_eq!(names(&scene.output("report walk --callers walk"), 20), ["4  main", "3  other"]);
    assert_line(&scene.error("report --callers nobody"), "no sampled function is called nobody");
    assert_line(&scene.error("report --tree -o a.svg"), "--tree writes text");
}

#[test]
fn libraries_packages_and_pools_are_added_up() {
    let scene = scene();
    let libraries = ["JDK", "org.springframework", "shop", "org.apache.tomcat"];
    assert_eq!(names(&scene.output("report --by library"), 46), libraries);
    assert_line(&scene.output("report --by Package"), "800 ms 80.0% ±7.8 800 ms java.util");
    assert_eq!(names(&scene.output("report --by pool"), 15), ["   1 s  exec-*"]);
    assert_line(
        &scene.output("report --by pool --show Cart --format folded"),
        "[exec-*];shop.Cart.add 60",
    );
}

#[test]
fn a_build_reads_as_programs_and_not_as_processes() {
    let scene = Scene::new();
    let process =
        |pid, name: &str| Recorder::of(Process { pid, name: name.into(), ..Process::default() });
    let mut chunks = process(1, "make").add("schedule", 15).finish();
    (2..19).for_each(|pid| chunks.extend(process(pid, "cc1").add("parse", 5).writer.take_chunks()));
    scene.write("profile.tick", chunks);
    let report = scene.output("report --by program");
    assert_line(&report, "Processes cc1 85.0% (17 processes), [make pid=1] 15.0%");
    assert_eq!(names(&report, 15), ["850 ms  cc1", "150 ms  make"]);
}

#[test]
fn long_names_fit_a_terminal_and_stay_whole_in_a_pipe() {
    let scene = Scene::new();
    let name = format!("shop::Index<{}int{}>::insert", "std::vector<".repeat(9), ">".repeat(9));
    scene.write("long", format!("main;{name} 3\nmain 1\n"));
    assert!(scene.output("report long").contains(&name));
    let command = format!("stty rows 40 cols 90; {} report long", env!("CARGO_BIN_EXE_stacktick"));
    let mut script = std::process::Command::new("script");
    script.args(["-qec", &command, "/dev/null"]).current_dir(scene.path(""));
    let report = text(&run(script.env("NO_COLOR", "1").env_remove("COLUMNS")).stdout);
    assert_line(&report, "shop::Index<std::vector<…>>::insert");
    assert!(report.lines().all(|line| line.chars().count() <= 90), "{report}");
}
