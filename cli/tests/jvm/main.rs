//! Real JVMs, recorded with the built command.

mod assembly;
mod awaiters;
mod blame;
mod call_graph;
#[path = "../common/mod.rs"]
mod common;
mod everything;
mod holders;
mod hosts;
mod intrinsics;
mod launching;
#[path = "../common/listing.rs"]
mod listing;
mod oracles;
mod parked;
mod pauses;
mod programs;
mod releases;
mod shapes;
mod spans;
mod virtual_threads;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use stacktick_testkit::{JDKS, Jdk, compile_c, is_emulated, repository, run, workload};

/// Without perf events the kernel's tick is the real limit.
const FAST: [&str; 2] = ["-i", "1ms"];

/// The workloads, each compiled by the oldest JDK that can.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("jvm");
    let sources = [
        (8, "jvm/Shapes"),
        (8, "jvm/Churn"),
        (8, "jvm/Blame"),
        (8, "jvm/Dividing"),
        (8, "jvm/FourEvents"),
        (8, "jvm/Intrinsics"),
        (17, "Hosts"),
        (21, "jvm/Yields"),
        (21, "jvm/Parked"),
        (21, "jvm/Crowd"),
        (25, "jvm/Foreign"),
    ];
    for (version, name) in sources {
        Jdk::new(version).compile(&[workload(&format!("{name}.java"))], &folder);
    }
    let jdk = Jdk::new(8);
    let names = ["Threads", "Holding", "Requests", "Pausing", "Traced", "Initializing"];
    let sources = names.map(|name| workload(&format!("jvm/{name}.java")));
    let label = repository().join("bindings/java/stacktick/Label.java");
    jdk.compile(&[&sources[..], &[label]].concat(), &folder);
    for name in ["shapes", "oracle"] {
        compile_c(
            &workload(&format!("jvm/{name}.c")),
            &folder.join(format!("lib{name}.so")),
            &jdk.library_flags(),
        );
    }
    fs::write(folder.join("manifest"), "Premain-Class: Churn\nCan-Redefine-Classes: true\n")
        .unwrap();
    run(Command::new(jdk.bin("jar")).args(["cfm", "churn.jar", "manifest"]).current_dir(&folder));
    folder
});

fn built(name: &str) -> String {
    BUILT.join(name).display().to_string()
}

/// Takes flags, a class and its arguments.
fn java(version: u32, words: &str) -> Command {
    let mut java = Command::new(Jdk::under_test(version).bin("java"));
    java.arg("-cp").arg(&*BUILT).args(words.split_whitespace());
    java
}

/// Each collector, pointer size and way of compiling that a JDK offers.
fn configurations(version: u32) -> Vec<&'static str> {
    const MAX: u32 = u32::MAX;
    let all = [
        (8..=MAX, "-XX:+UseG1GC"),
        (8..=MAX, "-XX:+UseParallelGC -XX:-UseCompressedOops"),
        (8..=MAX, "-XX:+UseSerialGC -Xint"),
        (8..=MAX, "-XX:+UseSerialGC -Xcomp -XX:TieredStopAtLevel=1"),
        (8..=MAX, "-XX:+UseG1GC -XX:-TieredCompilation -XX:CompileThreshold=200"),
        (11..=MAX, "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC"),
        (21..=22, "-XX:+UseZGC -XX:+ZGenerational"),
        (17..=MAX, "-XX:+UseShenandoahGC"),
        (17..=24, "-XX:+UseG1GC -XX:-UseCompressedClassPointers"),
        (24..=MAX, "-XX:+UnlockExperimentalVMOptions -XX:+UseCompactObjectHeaders"),
        (27..=MAX, "-XX:+UseG1GC -XX:-UseCompactObjectHeaders"),
    ];
    all.into_iter()
        .filter(|(versions, _)| versions.contains(&version))
        .map(|(_, flags)| flags)
        .collect()
}

/// Every other one: two tests share them out. `STACKTICK_STRESS_MS` gives them all.
fn some_configurations(version: u32, first: usize) -> Vec<&'static str> {
    let start = (first + JDKS.iter().take_while(|&&older| older < version).count()) % 2;
    let all = configurations(version).into_iter().enumerate();
    all.filter(|(index, _)| stress_ms(0) > 0 || index % 2 == start).map(|it| it.1).collect()
}

/// `STACKTICK_STRESS_MS` makes each run of the stress tests longer.
fn stress_ms(usual: u64) -> u64 {
    std::env::var("STACKTICK_STRESS_MS").map_or(usual * slowdown(), |time| time.parse().unwrap())
}

/// About how much longer an emulated JVM takes to get its code compiled.
fn slowdown() -> u64 {
    if is_emulated() { 8 } else { 1 }
}

/// Whether a stack has no marker of a failed walk.
fn is_whole(frames: &[String]) -> bool {
    let is_doubt = |frame: &str| frame.ends_with(" or inlined]");
    !frames.iter().any(|frame| frame.starts_with('[') && frame != "[truncated]" && !is_doubt(frame))
}

/// Defines a test for each JDK. Those of the `others` run with `--ignored`.
macro_rules! on_jdks {
    ($check:ident: $($name:ident = $version:literal),* $(; others $($other:ident = $its:literal),*)?) => {
        mod $check {
            $(#[test]
            fn $name() {
                super::$check($version);
            })*
            $($(#[test]
            #[ignore = "part of .ci/matrix"]
            fn $other() {
                super::$check($its);
            })*)?
        }
    };
    ($check:ident) => {
        $crate::on_jdks!($check: jdk_8 = 8, jdk_11 = 11, jdk_17 = 17, jdk_21 = 21, jdk_25 = 25;
            others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
    };
}
use on_jdks;
