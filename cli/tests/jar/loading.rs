//! Where the agent comes from, and that a process only ever has one.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::{Stacks, agent, stacktick};
use crate::recording::plain;
use crate::{CLASSES, JAR, assert_has, class_path, java, names_in};

#[test]
fn class_loaders_share_one_agent_however_it_came() {
    let agent = agent().display().to_string();
    let by_path = format!("-agentpath:{agent}=start=no");
    let by_jar = format!("-javaagent:{}=interval=4ms", JAR.display());
    for (jdk, flag, preloaded_with, is_busy) in [
        (8, None, None, false),
        (27, None, None, false),
        (11, Some(by_path), None, false),
        (21, Some(by_jar), None, true),
        (17, None, Some("start=no"), false),
        (25, None, Some("interval=4ms"), true),
    ] {
        let folder = TempDir::new().unwrap();
        let mut java = java(jdk, &folder, &class_path(&[&CLASSES], &[]));
        if let Some(options) = preloaded_with {
            java.env("LD_PRELOAD", &agent).env("STACKTICK", options);
        }
        let said = text(&run(java.args(flag).arg("trial.Loaders").args([&*JAR, &*CLASSES])).stdout);
        assert!(said.ends_with("agents=1\n"), "JDK {jdk}: {said}");
        assert_eq!(said.contains("already being recorded"), is_busy, "JDK {jdk}: {said}");
        let stacks = Stacks::of(&folder.path().join("profile.tick"), &["--by-label", "loader"]);
        for loader in 0..3 {
            let own = stacks.through(&[&format!("[loader={loader}]"), "trial.Burn.millis"]);
            assert!(own.weight() >= 5, "JDK {jdk}, loader {loader}:\n{stacks}");
        }
        assert_eq!(names_in(&folder.path().join("tmp")), [""; 0]);
    }
}

#[test]
fn the_jars_agent_avoids_an_open_folder_leaves_no_file_and_serves_the_command() {
    let folder = TempDir::new().unwrap();
    let mut java = plain(&folder, &[], "=start=no");
    fs::set_permissions(folder.path().join("tmp"), Permissions::from_mode(0o777)).unwrap();
    // It ends with its input, also if the test fails.
    let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let maps = fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
    let line = maps.lines().find(|line| line.contains("/libstacktick.so")).unwrap();
    assert!(
        line.ends_with(" (deleted)") && !line.contains(folder.path().to_str().unwrap()),
        "{line}"
    );

    let dump = run(stacktick().arg("stacks").arg(child.id().to_string()));
    assert_has(&text(&dump.stdout), &["trial.Plain.main"]);
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(names_in(folder.path()), ["tmp"]);
}
