//! A real JVM's recording, exported to JFR, in Mission Control's own parser and rules.

use std::process::Command;

use stacktick_profile::{Profile, recording};
use stacktick_testkit::{Jdk, repository, run, text, tool};

use crate::{Scene, assert_line};

const JARS: [&str; 6] = [
    "common-9.1.2",
    "flightrecorder-9.1.2",
    "flightrecorder.rules-9.1.2",
    "flightrecorder.rules.jdk-9.1.2",
    "encoder-1.2.3",
    "lz4-java-1.10.2",
];

fn total(profile: &Profile, event: &str) -> u64 {
    let samples = profile.samples.iter().filter(|s| profile.events[s.event].name == event);
    samples.map(|sample| sample.weight).sum()
}

#[test]
fn mission_control_finds_our_totals_and_whole_waits_and_warns_of_contention() {
    let (scene, jdk) = (Scene::new(), Jdk::new(21));
    let jars = JARS.map(|jar| tool(&format!("jars/{jar}.jar")).display().to_string());
    let class_path = format!("{}:.", jars.join(":"));
    let sources = ["MissionControl.java", "Stock.java"]
        .map(|name| repository().join("cli/tests/report/programs").join(name));
    let mut javac = Command::new(jdk.bin("javac"));
    javac.args(["-J-XX:TieredStopAtLevel=1", "-cp", &class_path, "-d", "."]);
    run(javac.args(sources).current_dir(scene.path("")));

    run(scene.command("record -e cpu,alloc,lock --").arg(jdk.bin("java")).arg("Stock"));
    scene.output("report -o stock.jfr");
    let mut java = Command::new(jdk.bin("java"));
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, "MissionControl", "stock.jfr"]);
    let found = text(&run(java.current_dir(scene.path(""))).stdout);
    let amounts = |start: &str| -> Vec<u64> {
        let lines = found.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit('\t').next().unwrap().parse().unwrap()).collect()
    };

    let ours = recording::read(std::fs::File::open(scene.path("profile.tick")).unwrap()).unwrap();
    for (event, kind) in [
        ("cpu", "jdk.ExecutionSample"),
        ("alloc", "jdk.ObjectAllocationSample"),
        ("lock", "jdk.JavaMonitorEnter"),
    ] {
        assert_eq!(amounts(kind).iter().sum::<u64>(), total(&ours, event), "{event}");
    }
    assert_line(&found, "jdk.ObjectAllocationSample main long[]");
    let waits = amounts("jdk.JavaMonitorEnter\twaiter\tStock");
    assert!(waits.len() == 18 && waits.iter().all(|&ns| ns >= 190_000_000), "{waits:?}");
    assert_line(&found, "rule JavaBlocking WARNING");
}
