use std::path::Path;
use std::process::Command;

use stacktick_testkit::{Jdk, repository, run, text};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks, agent, stacktick};
use crate::{Built, program};

const FAST: [&str; 2] = ["--interval", "4ms"];

#[track_caller]
fn assert_three_to_one(file: &Path) {
    let stacks = Stacks::of(file, &["--by-label", "endpoint"]);
    let labelled = stacks.matching(|frames| frames[0].starts_with("[endpoint=/"));
    for (root, expected) in [("[endpoint=/cart]", 0.75), ("[endpoint=/café]", 0.25)] {
        let share = labelled.through(&[root]).share_of(&labelled);
        println!("{root} {share:.3} of {}", labelled.weight());
        assert!((share - expected).abs() < 0.06, "{root} has {share}:\n{stacks}");
    }
    // A virtual thread leaves its label on no carrier.
    let is_virtual = |frames: &[String]| frames[1] == "java.lang.VirtualThread.run";
    assert_eq!(
        stacks.through(&["[endpoint=virtual]"]).matching(|it| !is_virtual(it)).weight(),
        0,
        "{stacks}"
    );
    let riding = stacks.through(&["java.lang.VirtualThread.run", "Endpoints.spin"]);
    assert_eq!(riding.through(&["[endpoint=virtual]"]).weight(), riding.weight(), "{stacks}");
}

#[test]
fn endpoints_in_c_get_their_shares_in_every_report() {
    let built = Built::new(&program("endpoints.c"), &["-std=gnu99", "-pedantic"]);
    let recorded = Recorded::new(&FAST, &Command::new(&built.path));
    assert_three_to_one(&recorded.path());
    let one = recorded.stacks(&["--label", "endpoint=/cart", "--label", "trace=2"]);
    let share = one.through(&["spin"]).share_of(&recorded.stacks(&[]));
    assert!((share - 0.1875).abs() < 0.05, "{share}");
    let both = recorded.stacks(&["--by-label", "endpoint", "--by-label", "trace"]);
    assert_eq!(both.through(&["[endpoint=/cart]", "[trace=2]"]).weight(), one.weight());

    let report = |options: &[&str]| {
        stacktick().arg("report").arg(recorded.path()).args(options).output().unwrap()
    };
    let table = text(&report(&["--by-label", "endpoint"]).stdout);
    assert!(table.contains("endpoint, trace") && table.contains("[endpoint=/café]"), "{table}");
    let row = table.lines().find(|row| row.ends_with("[endpoint=/cart]")).unwrap();
    let percent: f64 = row.split('%').next().unwrap().trim().parse().unwrap();
    assert!((percent - 75.0).abs() < 6.0, "{table}");
    let refusal = text(&report(&["--by-label", "route"]).stderr);
    assert!(refusal.contains("choose from endpoint, trace"), "{refusal}");
    let pprof = built.folder.path().join("labels.pb.gz");
    report(&["-o", pprof.to_str().unwrap()]);
    assert_three_to_one(&pprof);
}

#[test]
fn a_c_program_runs_without_the_agent_and_the_header_is_also_cpp() {
    let built = Built::new(&program("endpoints.c"), &["-no-pie", "-fno-pic"]);
    assert_eq!(text(&run(&mut Command::new(&built.path)).stdout), "agent=0\n");
    let flags = ["-std=c++11", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-xc++"];
    run(Command::new("g++").args(flags).arg(repository().join("bindings/c/stacktick.h")));
}

#[test]
fn endpoints_in_java_get_their_shares_however_the_agent_is_loaded() {
    let classes = TempDir::new().unwrap();
    let sources =
        [program("Endpoints.java"), repository().join("bindings/java/stacktick/Label.java")];
    run(Command::new(Jdk::new(8).bin("javac")).arg("-d").arg(classes.path()).args(sources));
    let java = |version, options: &[&str]| {
        let mut java = Command::new(Jdk::new(version).bin("java"));
        java.args(options).arg("-cp").arg(classes.path()).arg("Endpoints");
        java.args((version >= 21).then_some("virtual"));
        java
    };
    for version in [8, 25] {
        let recorded = Recorded::new(&FAST, &java(version, &[]));
        assert_three_to_one(&recorded.path());
        assert!(recorded.stdout().starts_with("allocated="));
        assert!(recorded.reported("allocated") < 10_000.0, "{}", recorded.stdout());
    }
    let file = classes.path().join("agent.tick");
    let option = format!("-agentpath:{}=interval=4ms,output={}", agent().display(), file.display());
    run(&mut java(21, &[&option]));
    assert_three_to_one(&file);
    assert_eq!(text(&run(&mut java(25, &[])).stderr), "");
}
