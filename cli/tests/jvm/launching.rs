//! A JVM is noticed however it starts.

use std::process::Command;

use stacktick_profile::ThreadRole;
use stacktick_testkit::{Jdk, compile_c, run, text, workload};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, agent};
use crate::{BUILT, FAST, built, is_whole, java, on_jdks};

fn assert_has_java_frames(stacks: &Stacks) {
    assert!(stacks.through(&["Shapes.main", "Shapes.inlined"]).weight() > 200, "{stacks}");
}

#[test]
fn a_wrapper_script_is_followed_and_the_output_is_left_alone() {
    let script = format!(
        "cd /; {} -cp {} Shapes inlined 300 2>&1",
        Jdk::new(17).bin("java").display(),
        BUILT.display()
    );
    let recorded = Recorded::new(&FAST, Command::new("sh").args(["-c", &script]));
    assert_eq!(recorded.stdout(), "");
    assert_has_java_frames(&recorded.stacks(&[]));
}

on_jdks!(agentpath_covers_threads_that_start_later);
fn agentpath_covers_threads_that_start_later(version: u32) {
    for walker in ["vm", "asgct"] {
        let folder = TempDir::new().unwrap();
        let option = format!(
            "-agentpath:{}=output=app.tick,interval=1ms,walker={walker}",
            agent().display()
        );
        run(java(version, &format!("{option} Shapes held 300")).current_dir(&folder));
        let held = Stacks::of(
            &folder.path().join("app.tick"),
            &["--thread", "a thread with a rather long name é世"],
        );
        // AsyncGetCallTrace may end a stack early, and not say so.
        let outer = if walker == "vm" { "java.lang.Thread.run" } else { "Shapes.lambda$null$1" };
        assert!(held.through(&[outer, "Shapes.hold"]).weight() > 240, "{held}");
    }
}

#[test]
fn a_preloaded_agent_finds_the_jvm() {
    let folder = TempDir::new().unwrap();
    run(java(8, "Shapes inlined 300")
        .current_dir(&folder)
        .env("LD_PRELOAD", agent())
        .env("STACKTICK", "interval=1ms"));
    assert_has_java_frames(&Stacks::of(&folder.path().join("profile.tick"), &[""; 0]));
}

#[test]
fn a_bad_agent_option_stops_the_jvm_and_says_why() {
    let output =
        java(25, &format!("-agentpath:{}=intervall=1ms Shapes inlined 1", agent().display()))
            .output()
            .unwrap();
    assert!(
        !output.status.success() && text(&output.stderr).contains("no option \"intervall\""),
        "{output:?}"
    );
}

on_jdks!(the_vms_own_threads_have_their_roles: jdk_17 = 17, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn the_vms_own_threads_have_their_roles(version: u32) {
    for collector in ["Serial", "G1"] {
        let recorded =
            Recorded::new(&FAST, &java(version, &format!("-XX:+Use{collector}GC Hosts gc")));
        let profile = recorded.profile();
        for role in [ThreadRole::Application, ThreadRole::Gc] {
            let samples =
                profile.samples.iter().filter(|sample| profile.threads[sample.thread].role == role);
            assert!(samples.count() * 25 > profile.samples.len(), "{}", recorded.stderr());
        }
        recorded.stacks(&[]).assert_most(0.98, is_whole);
    }
}

#[test]
fn a_plugin_may_create_the_jvm() {
    let (jdk, source) = (Jdk::new(17), workload("jvm/embedder.c"));
    let (server, mut flags) =
        (jdk.home.join("lib/server").display().to_string(), jdk.library_flags());
    compile_c(&source, built("embedder").as_ref(), &flags[..2]);
    flags.extend([
        "-DPLUGIN".into(),
        format!("-L{server}"),
        format!("-Wl,-rpath,{server}"),
        "-ljvm".into(),
    ]);
    compile_c(&source, built("plugin.so").as_ref(), &flags);
    let class_path = format!("-Djava.class.path={}", BUILT.display());
    let stacks = Recorded::new(
        &FAST,
        Command::new(built("embedder")).args([built("plugin.so"), class_path]),
    )
    .stacks(&[]);
    assert!(stacks.through(&["main", "run", "Shapes.inlined"]).weight() > 200, "{stacks}");
}

#[test]
fn libjsig_still_keeps_the_jvms_fault_handler_in_front() {
    let folder = TempDir::new().unwrap();
    let words = format!(
        "-agentpath:{}=interval=1ms Shapes faults 300 {}",
        agent().display(),
        built("libshapes.so")
    );
    run(java(17, &words)
        .current_dir(&folder)
        .env("LD_PRELOAD", Jdk::new(17).home.join("lib/libjsig.so")));
    assert_has_java_frames(&Stacks::of(&folder.path().join("profile.tick"), &[""; 0]));
}
