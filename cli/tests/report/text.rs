//! What the text report says.

use stacktick_profile::{Event, Process, ThreadRole, Unit};
use stacktick_testkit::text;

use crate::{Recorder, Scene, assert_line};

fn table_scene() -> Scene {
    let scene = Scene::new();
    let mut recorder = Recorder::new();
    recorder.add("main@/src/app.c:3;parse@/src/table.c:88", 50);
    recorder.add("main@/src/app.c:3;parse@/src/table.c:90;parse@/src/table.c:88", 25);
    recorder.thread = recorder.writer.thread(41, "printer", ThreadRole::Application);
    scene.write("profile.tick", recorder.add("main@/src/app.c:4;print", 25).finish_with_cpu(1250));
    scene
}

#[test]
fn functions_and_lines_have_self_total_and_sampling_error() {
    let report = table_scene().output("report");
    assert_line(&report, "75.0% ±8.4 750 ms 75.0% ±8.4 750 ms parse");
    assert_line(&report, "- 75.0% ±8.4 750 ms main (app.c:3)");
    assert_line(&report, "75.0% ±8.4 750 ms 75.0% ±8.4 750 ms parse (table.c:88)");
    assert_line(&report, "- 25.0% ±8.4 250 ms parse (table.c:90)");
    assert_eq!(report.matches("print\n").count(), 1, "it has no line to list:\n{report}");
}

#[test]
fn the_header_compares_sampled_with_real_cpu_time() {
    let report = table_scene().output("report");
    assert_line(&report, "Command ./app");
    assert_line(&report, "Duration 1 s");
    assert_line(&report, "Samples 100 of cpu, one every 10 ms; 1 s in all");
    assert_line(&report, "CPU time 1 s sampled of 1.25 s used (80.0%)");
    assert_line(&report, "Failed none");
    assert!(!report.contains("JIT") && !report.contains("Selected"), "{report}");
}

#[test]
fn the_header_owns_up_to_a_lower_rate_failures_losses_and_warnings() {
    let scene = Scene::new();
    let mut recorder =
        Recorder::of(Process { pid: 1, runtime: "HotSpot 25".into(), ..Process::default() });
    (recorder.event.period, recorder.weight) = (1_000_000, 4);
    recorder
        .add("main", 50)
        .add("[gc_active]", 7)
        .add("[broken];f;[truncated];g", 3)
        .add("[lost]", 10);
    recorder.writer.loss(&recorder.event, "a full ring", 40);
    recorder.writer.warning("the walker fell back");
    for (role, samples) in [(ThreadRole::Jit, 20), (ThreadRole::Gc, 10)] {
        recorder.thread = recorder.writer.thread(samples as u64, "vm", role);
        recorder.add("work", samples);
    }
    scene.write("profile.tick", recorder.finish());
    let report = scene.output("report");
    assert_line(&report, "one every 4 ms (250 Hz) though 1 ms was asked");
    assert_line(&report, "JVM application 70.0%, JIT 20.0%, GC 10.0%, VM 0.0%");
    assert_line(
        &report,
        "Failed 10 samples (10.0%) without a whole stack: [gc_active] 7, [broken] 3",
    );
    assert_line(&report, "Lost 40 ms (10.0%); samples by cause: a full ring 40");
    assert_line(&report, "Warning the walker fell back");
}

#[test]
fn a_file_from_another_tool_is_not_said_to_be_free_of_failures_or_collections() {
    let scene = Scene::new();
    let process = Process { pid: 1, runtime: "HotSpot 25".into(), ..Process::default() };
    scene.write("profile.tick", Recorder::of(process).add("main", 5).finish_with_cpu(50));
    assert_line(&scene.output("report"), "JVM application 100.0%, JIT 0.0%");
    scene.output("report -o other.folded");
    let report = scene.output("report other.folded");
    assert!(!report.contains("JIT") && !report.contains("none"), "{report}");
}

#[test]
fn several_processes_are_listed_and_can_be_chosen() {
    let scene = Scene::new();
    let process =
        |pid, name: &str| Recorder::of(Process { pid, name: name.into(), ..Process::default() });
    let chunks = [
        process(1, "make").add("wait", 1).finish(),
        process(2, "cc1").add("parse", 3).writer.take_chunks(),
    ];
    scene.write("profile.tick", chunks.concat());
    assert_line(&scene.output("report"), "Processes [cc1 pid=2] 75.0%, [make pid=1] 25.0%");
    assert_eq!(scene.output("report --format folded --process cc1"), "parse 3\n");
    assert_eq!(
        scene.output("report --format folded --process 1 --processes"),
        "[make pid=1];wait 1\n"
    );
}

#[test]
fn a_selection_is_stated_and_shares_are_of_it() {
    let scene = table_scene();
    for selection in ["--include pr.nt", "--exclude parse", "--thread printer", "--from 750ms"] {
        let report = scene.output(&format!("report {selection}"));
        assert_line(&report, "Selected 25 samples (25.0%)");
        assert_line(&report, "100.0% ±9.1 250 ms print");
    }
    assert_line(&scene.output("report --to 0.5s"), "Selected 50 samples");
}

#[test]
fn threads_top_and_sort_shape_the_tables() {
    let scene = table_scene();
    assert_line(&scene.output("report --threads"), "25.0% ±8.4 250 ms [printer tid=41]");
    let report = scene.output("report --top 1 --sort total");
    assert_line(&report, "750 ms parse");
    assert_line(&report, "... and 3 more");
    assert!(!report.contains("print"), "{report}");
}

#[test]
fn the_first_event_is_shown_unless_another_is_named() {
    let scene = Scene::new();
    let mut recorder = Recorder::new();
    recorder.add("compute", 2);
    recorder.event = Event { name: "alloc".into(), unit: Unit::Bytes, period: 1 };
    recorder.weight = 3 << 20;
    scene.write("profile.tick", recorder.add("allocate", 1).finish());
    assert_eq!(scene.output("report --format folded"), "compute 2\n");
    assert_line(&scene.output("report"), "Also has alloc (choose with --event)");
    assert_line(&scene.output("report --event Alloc"), "3 MiB allocate");
    assert_line(&scene.error("report --event wall"), "--event: choose from alloc, cpu");
}

#[test]
fn terminal_escapes_in_names_stay_text() {
    let scene = Scene::new();
    let evil = "\x1b]0\x07\n";
    let text_of = |prefix| format!("{prefix}{evil}");
    let (name, runtime, command) = (text_of("name"), text_of("vm"), vec![text_of("app")]);
    let mut recorder =
        Recorder::of(Process { pid: 1, name, runtime, command, ..Process::default() });
    recorder.thread = recorder.writer.thread(1, evil, ThreadRole::Application);
    recorder.writer.warning(evil);
    scene.write("profile.tick", recorder.add(&format!("f{evil}@a{evil}.c:1"), 1).finish());
    scene.write("other.tick", Recorder::new().add("g", 50).finish());
    let commands = [
        "report --threads --processes",
        "report --tree",
        "report --by pool",
        "report --thread x",
        "report --source f",
    ];
    for arguments in commands.into_iter().chain(["diff other.tick profile.tick"]) {
        // With colour forced on, nothing strips what the escaping missed.
        let output = scene.command(arguments).env("CLICOLOR_FORCE", "1").output().unwrap();
        let all = text(&[output.stdout, output.stderr].concat());
        assert!(all.contains(r"\u{1b}]0\u{7}\n") && !all.contains("\x1b]"), "{arguments}: {all:?}");
    }
}

#[test]
fn no_color_turns_styles_off_and_files_never_have_them() {
    let scene = table_scene();
    let on_terminal = |no_color: &str, arguments: &str| {
        let command = format!("{} {arguments}", env!("CARGO_BIN_EXE_stacktick"));
        let mut script = std::process::Command::new("script");
        script.args(["-qec", &command, "/dev/null"]).current_dir(scene.path(""));
        text(&stacktick_testkit::run(script.env("TERM", "xterm").env("NO_COLOR", no_color)).stdout)
    };
    assert!(on_terminal("", "report").contains("\x1b[1mSamples"));
    assert!(!on_terminal("1", "report").contains("\x1b[1m"));
    on_terminal("", "report -o report.txt");
    assert_eq!(scene.read("report.txt"), scene.output("report"));
}

#[test]
fn folded_bytes_have_no_sampling_error() {
    let scene = Scene::new();
    scene.write("alloc.folded", "main;grow 1572900\nmain;copy 524300\n");
    let report = scene.output("report alloc.folded");
    assert_line(&report, "Samples unknown number; 2,097,200 in all");
    assert_line(&report, "75.0% 1,572,900 75.0% 1,572,900 grow");
    assert!(!report.contains('±'), "{report}");
}
