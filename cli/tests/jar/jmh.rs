//! `-prof stacktick.Jmh`.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use stacktick_profile::recording;
use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::Stacks;
use crate::{JAR, assert_has, class_path, compile, java, names_in};

const JMH: [&str; 3] = ["jmh-core-1.37", "jopt-simple-5.0.4", "commons-math3-3.6.1"];

static BENCHMARKS: LazyLock<PathBuf> = LazyLock::new(|| {
    let libraries = class_path(&[], &[JMH[0], "jmh-generator-annprocess-1.37"]);
    compile(8, "benchmarks", &["Sums"], &libraries, &["-Xlint:-processing"])
});

fn jmh(jdk: u32, folder: &TempDir, options: &str) -> Command {
    let mut java = java(jdk, folder, &class_path(&[&JAR, &BENCHMARKS], &JMH));
    java.args(["org.openjdk.jmh.Main", "-foe", "true", "-prof"]);
    java.arg(format!("stacktick.Jmh:{options}")).env("PATH", "");
    java
}

#[test]
fn a_benchmarks_file_has_what_its_forks_measured_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let said = text(&run(jmh(25, &folder, "dir=out;interval=4ms").arg("add")).stdout);
    assert_eq!(names_in(&folder.path().join("out")), ["trial.Sums.add-thrpt.tick"], "{said}");
    let file = folder.path().join("out/trial.Sums.add-thrpt.tick");
    assert_eq!(recording::read(File::open(&file).unwrap()).unwrap().processes.len(), 2);

    let stacks = Stacks::of(&file, &[""; 0]);
    let measured = stacks.through(&["trial.Sums.add"]).weight();
    // Each of the four iterations has at least one call of 20 ms.
    assert!(measured >= 5, "{stacks}");
    for unmeasured in ["Sums.prepare", "Sums.dispose", "Sums.cold", "Sums$Input.refill"] {
        assert_eq!(stacks.through(&[&format!("trial.{unmeasured}")]).weight(), 0, "{stacks}");
    }
    let total = format!("Hottest methods by cpu, of {} ms", stacks.weight() * 4);
    assert_has(&said.replace(',', ""), &[&total.replace(',', ""), " ms  trial.Burn.steps\n"]);
}

#[test]
fn each_set_of_parameters_has_a_file_of_the_chosen_events_even_without_forks() {
    let folder = TempDir::new().unwrap();
    let mut jmh = jmh(8, &folder, "event=alloc,cpu,live,top=1");
    let said = text(&run(jmh.args(["allocate", "-f", "0"])).stdout);
    let names = names_in(&folder.path().join("stacktick"));
    assert_eq!(names.len(), 2, "{names:?}\n{said}");
    assert!(names[0].starts_with("trial.Sums.allocate-thrpt-text=.._a_b-"), "{names:?}");
    assert_eq!(names[1], "trial.Sums.allocate-thrpt-text=small.tick");
    assert_eq!(said.matches(" MB  trial.Sums.allocate\n").count(), 2, "{said}");
    for name in names {
        let stacks = Stacks::of(&folder.path().join("stacktick").join(name), &["-e", "alloc"]);
        stacks.assert_most(0.9, |frames| frames.iter().any(|it| it == "trial.Sums.allocate"));
    }
}

#[test]
fn a_bad_option_is_refused_before_any_benchmark_runs() {
    let folder = TempDir::new().unwrap();
    for (options, cure) in [("event=cycles", "choose from cpu"), ("output=a.tick", "with dir=")] {
        let output = jmh(17, &folder, options).output().unwrap();
        let said = text(&output.stdout) + &text(&output.stderr);
        assert!(!output.status.success() && !said.contains("Iteration"), "{said}");
        assert_has(&said, &[cure]);
    }
}
