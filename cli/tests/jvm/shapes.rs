//! Inlining, native methods and mixed stacks.

use std::fs;

use stacktick_profile::FrameKind;
use stacktick_testkit::workload;

use crate::common::{Recorded, Stacks};
use crate::{FAST, built, java, on_jdks};

const WALKERS: [&str; 2] = ["vm", "asgct"];

fn hot_line(file: &str) -> String {
    let source = fs::read_to_string(workload(&format!("jvm/{file}"))).unwrap();
    format!(
        "({file}:{})",
        1 + source.lines().position(|line| line.ends_with("// hot line")).unwrap()
    )
}

fn with_prefix(stacks: &Stacks, prefix: &str) -> Stacks {
    stacks.matching(|frames| frames.iter().any(|frame| frame.starts_with(prefix)))
}

on_jdks!(a_hot_inlined_loop_is_blamed_on_its_own_line: jdk_8 = 8, jdk_17 = 17, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn a_hot_inlined_loop_is_blamed_on_its_own_line(version: u32) {
    let hot = format!("Shapes.scramble {}", hot_line("Shapes.java"));
    for walker in WALKERS {
        let run = Recorded::new(
            &["-i", "1ms", "--walker", walker],
            &java(version, "-Xbatch Shapes inlined 700"),
        );
        with_prefix(&run.stacks(&["--lines"]), "Shapes.countedLoop")
            .assert_most(0.7, |frames| frames.last() == Some(&hot));
        assert!(run.profile().processes.rows()[0].runtime.ends_with(walker));
    }
}

on_jdks!(java_and_jni_frames_form_one_stack);
fn java_and_jni_frames_form_one_stack(version: u32) {
    let run =
        Recorded::new(&FAST, &java(version, &format!("Shapes jni 700 {}", built("libshapes.so"))));
    let path = [
        "Shapes.main",
        "Shapes.down",
        "Java_Shapes_down",
        "Shapes.up",
        "Shapes.leaf",
        "Java_Shapes_leaf",
        "native_work",
    ];
    let in_c = run.stacks(&[]).through(&["native_work"]);
    assert_eq!(in_c.through(&path).weight(), in_c.weight(), "{in_c}");
    let lines = with_prefix(&run.stacks(&["--lines"]), "native_work");
    let hot = format!("churn {}", hot_line("shapes.c"));
    lines.assert_most(0.4, |frames| frames.last() == Some(&hot));
    lines.assert_most(1.0, |frames| {
        frames.iter().any(|frame| frame == "Shapes.leaf (Native Method)")
    });
}

on_jdks!(asgct_shows_native_frames_above_a_native_method: jdk_8 = 8, jdk_17 = 17, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn asgct_shows_native_frames_above_a_native_method(version: u32) {
    let command = java(version, &format!("Shapes jni 500 {}", built("libshapes.so")));
    let stacks = Recorded::new(&["-i", "1ms", "--walker", "asgct"], &command).stacks(&["--lines"]);
    with_prefix(&stacks, "native_work").assert_most(0.95, |frames| {
        let method = frames.iter().position(|frame| frame == "Shapes.leaf (Native Method)");
        frames[0].starts_with("Shapes.main")
            && method.is_some_and(|at| frames[at + 1].starts_with("Java_Shapes_leaf"))
    });
}

#[test]
fn asgct_failures_are_samples_under_their_error_code() {
    let run = Recorded::new(&["-i", "1ms", "--walker", "asgct"], &java(17, "Hosts stubs"));
    let failed = run.stacks(&["--thread", "main"]).matching(|frames| frames[0].ends_with("_java]"));
    assert!(failed.weight() > 0, "{}", run.stacks(&[]));
    assert!(run.stderr().contains("_java] "), "{}", run.stderr());
}

#[test]
fn foreign_functions_and_their_callbacks_form_one_stack() {
    let run = Recorded::new(&FAST, &java(25, &format!("Foreign {}", built("libshapes.so"))));
    let in_c = run.stacks(&[]).through(&["native_work"]);
    let whole = in_c.through(&["Foreign.main", "call_back", "Foreign.up", "native_work"]);
    assert!(whole.share_of(&in_c) > 0.99, "{in_c}");
}

#[test]
fn a_deep_stack_keeps_both_ends() {
    let stacks = Recorded::new(&FAST, &java(25, "-Xss8m Shapes deep 300"))
        .stacks(&[])
        .through(&["Shapes.countedLoop"]);
    let whole = stacks.through(&[
        "Shapes.main",
        "Shapes.descend",
        "[truncated]",
        "Shapes.descend",
        "Shapes.inlined",
    ]);
    assert!(whole.share_of(&stacks) > 0.95, "{stacks}");
}

#[test]
fn each_frame_knows_its_kind() {
    for (flags, kind) in [
        ("-Xint", FrameKind::Interpreted),
        ("-XX:TieredStopAtLevel=1", FrameKind::C1),
        ("-XX:-TieredCompilation", FrameKind::C2),
    ] {
        let profile =
            Recorded::new(&FAST, &java(25, &format!("{flags} -Xbatch Shapes inlined 300")))
                .profile();
        let frames = || profile.locations.rows().iter().flat_map(|location| &location.frames);
        // C1 says nothing of where plain arithmetic came from.
        let hottest = if kind == FrameKind::C1 { "Shapes.countedLoop" } else { "Shapes.scramble" };
        let mut hot = frames().filter(|frame| profile.functions[frame.function].name == hottest);
        assert!(
            hot.any(|frame| frame.kind == kind && (frame.inlined || kind != FrameKind::C2)),
            "with {flags}"
        );
        assert!(
            frames().any(|frame| frame.kind == FrameKind::Vm)
                && frames().any(|frame| frame.kind == FrameKind::Native)
        );
    }
}
