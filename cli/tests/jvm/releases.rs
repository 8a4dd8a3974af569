//! Each JDK gets our own walker, and one that cannot have it gets the next best.

use std::process::Command;

use stacktick_testkit::{JDKS, Jdk, Libc, run, workload};
use tempfile::TempDir;

use crate::common::{Recorded, agent};
use crate::{BUILT, built, java};

const ALL_EVENTS: [&str; 2] = ["-e", "cpu,wall,alloc,lock"];

#[test]
fn every_release_with_all_four_events_has_our_walker() {
    for version in JDKS.into_iter().filter(|&version| version > 8) {
        let recorded = Recorded::new(&ALL_EVENTS, &java(version, "FourEvents"));
        assert_eq!(recorded.profile().warnings, [""; 0], "JDK {version}");
        recorded.assert_has_four_events();
    }
}

#[test]
fn a_jvm_whose_tables_have_changed_falls_back_and_keeps_its_names_and_waits() {
    let folder = TempDir::new().unwrap();
    let mut unknown = Command::new(Jdk::new(25).with_changed_tables(folder.path()).bin("java"));
    unknown.args(java(25, "FourEvents").get_args());
    let recorded = Recorded::new(&ALL_EVENTS, &unknown);
    let warnings = recorded.profile().warnings.join("\n");
    assert!(warnings.contains("AsyncGetCallTrace"), "{warnings}");
    assert!(warnings.contains("lack nmethod::_scopes_pcs_offset"), "{warnings}");
    assert!(recorded.stacks(&["-e", "cpu"]).through(&["FourEvents.compute"]).weight() > 0);
    let waits = recorded.stacks(&["-e", "lock", "--thread", "a name of over 15 bytes"]);
    assert!(waits.through(&["FourEvents.acquire"]).weight() > 0, "{waits}");
}

/// Such a JVM is not trusted with a stale method id, as OpenJ9 cannot be.
#[test]
fn a_jvm_whose_tables_have_changed_names_only_the_methods_that_are_still_loaded() {
    let folder = TempDir::new().unwrap();
    let jdk = Jdk::new(25).with_changed_tables(folder.path());
    for walker in ["asgct", "jvmti"] {
        let words = format!("-Xcheck:jni -Xmx64m -javaagent:{} Churn 1000", built("churn.jar"));
        let mut unknown = Command::new(jdk.bin("java"));
        let recorded = Recorded::new(
            &["-i", "1ms", "--walker", walker],
            unknown.args(java(25, &words).get_args()),
        );
        assert!(recorded.reported("unloaded") > 0.0);
        assert!(!recorded.stdout().contains("WARNING"), "{}", recorded.stdout());
        let all = recorded.stacks(&["--thread", "main"]);
        for (caller, own, other) in
            [("Churn.viaA", "CopyA", "CopyB"), ("Churn.viaB", "CopyB", "CopyA")]
        {
            let named = |class| {
                all.through(&[caller]).matching(|frames| frames.iter().any(|it| it.contains(class)))
            };
            assert_eq!(named(other).weight(), 0, "{all}");
            assert!(
                named(own).weight() + all.through(&[caller, "[unloaded]"]).weight() > 0,
                "{all}"
            );
        }
    }
}

#[test]
fn all_four_events_work_on_old_systems() {
    let (folder, agent) = (TempDir::new().unwrap(), agent());
    let refusing = folder.path().join("refusing");
    run(Libc::Glibc(17).compiler().arg(workload("refusing.c")).arg("-o").arg(&refusing));
    // The system calls of Linux 3.10 without `unshare`, as in Docker, and those of 4.18.
    for (glibc, calls) in [(17, &["313", "272"][..]), (28, &["334"]), (34, &["334"])] {
        let shared = [&BUILT, agent.parent().unwrap(), &std::env::temp_dir()];
        let (mut command, java) = (Libc::in_glibc_root(glibc, &shared), java(21, "FourEvents"));
        command.arg(&refusing).arg(libc::ENOSYS.to_string()).args(calls).arg("--");
        command.arg(java.get_program()).args(java.get_args());
        Recorded::new(&ALL_EVENTS, &command).assert_has_four_events();
    }
}
