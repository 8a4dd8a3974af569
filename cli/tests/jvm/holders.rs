//! Who held the lock that others waited for.

use crate::common::Recorded;
use crate::{java, on_jdks};

fn check(version: u32, words: &str) {
    let run = Recorded::new(&["-e", "lock"], &java(version, &format!("{words} 1200")));
    let (waits, owners) =
        (run.stacks(&[]).through(&["Holding.locked"]), run.stacks(&["--owners", "--threads"]));
    let ratio = waits.weight() as f64 / 1e6 / run.reported("waited_ms");
    let planted = owners.through(&["Holding.restock"]);
    println!(
        "JDK {version}, {words}: {ratio:.3} of the wait, {:.3} on the holder",
        planted.share_of(&owners)
    );
    assert!((0.8..1.15).contains(&ratio), "{words}: {ratio}\n{}", run.report(&[]));
    // On a busy machine a running holder may get no CPU in time to sample itself.
    let least = if words.contains("spin") { 0.5 } else { 0.8 };
    assert!(planted.share_of(&owners) > least, "{words}\n{owners}");
    planted.assert_most(1.0, |frames| frames[0].starts_with("[hog "));
    assert!(run.report(&[]).contains("held by Holding.restock"), "{}", run.report(&[]));
}

on_jdks!(the_holder_is_named_whether_it_sleeps_or_runs);
fn the_holder_is_named_whether_it_sleeps_or_runs(version: u32) {
    for words in ["monitor sleep", "monitor spin", "juc sleep", "juc spin"] {
        check(version, &format!("Holding platform {words}"));
    }
}

on_jdks!(so_is_a_virtual_holder: jdk_21 = 21, jdk_25 = 25, jdk_27 = 27; others jdk_23 = 23, jdk_24 = 24);
fn so_is_a_virtual_holder(version: u32) {
    // With fewer carriers, threads that are pinned would keep the others from starting to wait.
    let carriers = "-Djdk.virtualThreadScheduler.parallelism=4";
    for (flags, words) in [
        ("", "monitor sleep"),
        ("", "juc spin"),
        ("-XX:+UseZGC", "juc sleep"),
        ("-XX:+UseZGC", "monitor spin"),
    ] {
        check(version, &format!("{carriers} {flags} Holding virtual {words}"));
    }
}

on_jdks!(only_the_programs_own_monitors_count: jdk_25 = 25, jdk_27 = 27; others jdk_26 = 26);
fn only_the_programs_own_monitors_count(version: u32) {
    let command = java(version, "-Djdk.virtualThreadScheduler.parallelism=8 Initializing");
    let run = Recorded::new(&["-e", "wall,lock"], &command);
    let on_ints = run.stacks(&["-e", "lock"]).through(&["int[]"]);
    on_ints.assert_most(1.0, |frames| frames.iter().any(|it| it == "Initializing.blocked"));
    assert!(on_ints.weight() > 200_000_000, "{on_ints}");
    let report = run.report(&["--no-idle", "--thread", "waiter"]);
    let is_told = |line: &str| line.contains("Initializing.blocked") && line.contains("  lock");
    assert!(report.lines().any(is_told), "{report}");
}
