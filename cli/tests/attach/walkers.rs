//! The walkers that need nothing of a VM's insides, on HotSpot.

use stacktick_testkit::{run, text};

use crate::common::{Recorded, agent, stacktick};
use crate::host::{Host, Recording, assert_has, frame, java};
use crate::recording::assert_spins;

fn report(recorded: &Recorded) -> String {
    text(&run(stacktick().arg("report").arg(recorded.path())).stdout)
}

#[test]
fn each_recording_of_a_running_jvm_has_its_own_walker() {
    for version in [8, 25] {
        let host = Host::start(java(version, "Service busy"));
        for walker in ["jvmti", "asgct", "vm", "jvmti"] {
            let recorded = host.record(&["--walker", walker]);
            assert_spins(&recorded, "Service.spin");
            let report = report(&recorded);
            assert_has(&report, &[&format!("walker {walker}")]);
            assert_eq!(report.contains("safepoint-biased"), walker == "jvmti", "{report}");
        }
        assert_has(&host.text(&["--count"]), &["walker vm"]);
        host.assert_unharmed();
    }
}

#[test]
fn jvmti_follows_a_jvm_from_its_start() {
    for version in [8, 25] {
        let java = java(version, "Service busy");
        let (folder, mut record) = (tempfile::tempdir().unwrap(), stacktick());
        record.current_dir(&folder).args(["record", "--walker", "jvmti", "--"]);
        record.arg(java.get_program()).args(java.get_args());
        let host = Host::start(record);
        let path = folder.path().join("profile.tick");
        let has_spun = || {
            let mut report = stacktick();
            report.arg("report").arg(&path).args(["--thread", "busy", "--include", "Service.spin"]);
            report.output().unwrap().status.success()
        };
        crate::host::wait_until("it has been sampled", has_spun);
        host.assert_unharmed();
        let report = text(&run(stacktick().arg("report").arg(&path)).stdout);
        assert_has(&report, &["walker jvmti (safepoint-biased)", "next safepoint"]);
    }
}

#[test]
fn a_dump_uses_the_walker_that_the_agent_has() {
    for walker in ["jvmti", "asgct"] {
        let flag = format!("-agentpath:{}=start=no,walker={walker}", agent().display());
        let host = Host::start(java(25, &format!("{flag} Service busy")));
        let check = || {
            let dump = host.json(&["--thread", "taker"]);
            assert_has(dump["runtime"].as_str().unwrap(), &[walker]);
            let take = frame(&dump["threads"][0], "java.util.concurrent.LinkedBlockingQueue.take");
            assert!(take["line"].is_u64() && take["pc"].is_null(), "{take:#}");
        };
        check();
        let recording = Recording::start(host.record_command(&["--walker", walker]));
        check();
        assert_spins(&recording.interrupt(), "Service.spin");
        host.assert_unharmed();
    }
}

/// Nothing is known of its insides, nor of the threads that started before the attach.
#[test]
fn a_running_jvm_of_an_unknown_release_has_both_walkers() {
    let folder = tempfile::TempDir::new().unwrap();
    let jdk = stacktick_testkit::Jdk::new(25).with_changed_tables(folder.path());
    let mut unknown = std::process::Command::new(jdk.bin("java"));
    unknown.args(java(25, "Service busy").get_args());
    let host = Host::start(unknown);
    frame(&host.thread("sleeper", &[]), "Service.sleep");
    for (choice, walker) in [("auto", "asgct"), ("jvmti", "jvmti")] {
        let recorded = host.record(&["--walker", choice]);
        assert_spins(&recorded, "Service.spin");
        assert_has(&report(&recorded), &[&format!("walker {walker}")]);
    }
    host.assert_unharmed();
}
