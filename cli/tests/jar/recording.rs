//! `Recording` and `-javaagent`.

use std::fs;
use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::Stacks;
use crate::{CLASSES, JAR, assert_has, class_path, java, names_in};

#[test]
fn a_program_records_itself_again_and_again_and_is_told_of_its_mistakes() {
    for jdk in [8, 25] {
        let folder = TempDir::new().unwrap();
        let file = |name: &str| folder.path().join(name);
        fs::write(file("kept.tick"), "earlier").unwrap();
        let mut java = java(jdk, &folder, &class_path(&[&JAR, &CLASSES], &[]));
        let output = run(java.arg("trial.Recorder"));
        assert_eq!(text(&output.stderr), "");
        let expected = [
            "IllegalArgumentException: interval cannot be \"10\"; give a time with its unit",
            "IllegalArgumentException: start=no would record nothing",
            "IOException: cannot write no/such/folder.tick: No such file",
            "IllegalStateException: cannot record this process: it is already being recorded",
            &format!("file {}", file("fir,st.tick").display()),
        ];
        assert_has(&text(&output.stdout), &expected);
        assert_eq!(fs::read(file("kept.tick")).unwrap(), b"earlier");
        assert_eq!(names_in(&file("tmp")), [""; 0]);

        let first = Stacks::of(&file("fir,st.tick"), &["--by-label", "made"]);
        let inside =
            first.through(&["[made=early]", "trial.Recorder.main", "trial.Recorder.first"]);
        assert!((25..=100).contains(&inside.weight()), "300 ms at 4 ms:\n{first}");
        assert_eq!(first.through(&["trial.Recorder.outside"]).weight(), 0, "{first}");
        let second = Stacks::of(&file("second.tick"), &["-e", "alloc"]);
        assert!(second.through(&["trial.Recorder.second"]).weight() > 200 << 20, "{second}");
        let last = Stacks::of(&file("unstopped.tick"), &[""; 0]);
        assert!(last.through(&["trial.Recorder.first"]).weight() >= 5, "{last}");
    }
}

pub fn plain(folder: &TempDir, flags: &[&str], options: &str) -> Command {
    let mut java = java(17, folder, &class_path(&[&CLASSES], &[]));
    java.args(flags).arg(format!("-javaagent:{}{options}", JAR.display())).arg("trial.Plain");
    java
}

#[test]
fn as_a_java_agent_it_records_from_main_to_the_shutdown_hooks() {
    let folder = TempDir::new().unwrap();
    assert_eq!(text(&run(&mut plain(&folder, &[], "")).stderr), "");
    let stacks = Stacks::of(&folder.path().join("profile.tick"), &[""; 0]);
    assert!(stacks.through(&["trial.Plain.main"]).weight() >= 3, "{stacks}");
    assert!(stacks.through(&["trial.Plain.leave"]).weight() >= 3, "{stacks}");
}

#[test]
fn a_folder_may_have_a_name_that_the_locale_cannot_spell() {
    let folder = TempDir::new().unwrap();
    let inner = folder.path().join("josé 100%");
    fs::create_dir(&inner).unwrap();
    let output = run(plain(&folder, &[], "=output=josé 100%/profile.tick").env("LC_ALL", "C"));
    assert_eq!((&*text(&output.stdout), &*text(&output.stderr)), ("ran\n", ""));
    assert!(Stacks::of(&inner.join("profile.tick"), &[""; 0]).weight() > 0);
}

#[test]
fn only_a_bad_option_of_the_java_agent_keeps_the_program_from_running() {
    let folder = TempDir::new().unwrap();
    let output = plain(&folder, &[], "=event=cycles").output().unwrap();
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(1), ""));
    assert_has(&text(&output.stderr), &["in the options of -javaagent, event cannot be"]);

    for (flags, options, cure) in [
        (&[][..], "=output=/proc/no.tick", "choose another output"),
        (&["-Dstacktick.tmpdir=missing"], "", "set -Dstacktick.tmpdir"),
        (&["-Dos.arch=riscv64"], "", "x86-64 or AArch64"),
    ] {
        let output = run(&mut plain(&folder, flags, options));
        assert_eq!(text(&output.stdout), "ran\n");
        assert_has(&text(&output.stderr), &["is not profiling", cure]);
    }
}
