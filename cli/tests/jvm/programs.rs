//! Programs that we did not write.

use stacktick_profile::ThreadRole;
use stacktick_testkit::Jdk;
use tempfile::TempDir;

use crate::common::Recorded;
use crate::{FAST, is_whole, on_jdks};

on_jdks!(javacs_stacks_reach_their_root);
fn javacs_stacks_reach_their_root(version: u32) {
    let folder = TempDir::new().unwrap();
    let run = Recorded::new(&FAST, &Jdk::under_test(version).javac_workload(folder.path()));
    let main = run.stacks(&["--thread", "main"]);
    // The usual share is far higher: this bound is for a thousand samples on a busy machine.
    main.assert_most(0.98, is_whole);
    main.assert_most(0.8, |frames| frames.contains(&"com.sun.tools.javac.Main.main".into()));
    let profile = run.profile();
    let compiling = profile
        .samples
        .iter()
        .filter(|sample| profile.threads[sample.thread].role == ThreadRole::Jit);
    assert!(compiling.count() * 10 > profile.samples.len(), "{}", run.stderr());
}

/// It happens to about ten samples of each run.
#[test]
fn a_stack_that_asgct_ends_early_is_marked() {
    let has_marks = || {
        let (folder, options) = (TempDir::new().unwrap(), ["-i", "1ms", "--walker", "asgct"]);
        let run = Recorded::new(&options, &Jdk::new(25).javac_workload(folder.path()));
        let marked = run.stacks(&["--thread", "main"]).matching(|frames| frames[0] == "[broken]");
        assert_eq!(marked.through(&["com.sun.tools.javac.Main.main"]).weight(), 0, "{marked}");
        let is_java = |frame: &String| frame.starts_with("java.") || frame.starts_with("com.sun.");
        marked.matching(|frames| frames.get(1).is_some_and(is_java)).weight() > 0
    };
    assert!((0..5).any(|_| has_marks()));
}
