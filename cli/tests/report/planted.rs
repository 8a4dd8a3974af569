//! A real JVM with a culprit for each event: the first screen names each, and `--no-idle` keeps it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use stacktick_testkit::{Jdk, repository, run, text};

use crate::{Scene, assert_line};

static RECORDING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().take(2).flatten() {
            thread::spawn(move || {
                while client.read_exact(&mut [0]).is_ok() {
                    thread::sleep(Duration::from_millis(100));
                    let _ = client.write_all(&[1]);
                }
            });
        }
    });
    let (scene, jdk) = (Scene::new(), Jdk::new(21));
    jdk.compile(&[repository().join("cli/tests/report/programs/Planted.java")], &scene.path(""));
    let mut record = scene.command("record -e cpu,wall,alloc,lock --");
    let output = run(record.arg(jdk.bin("java")).args(["-XX:-Inline", "Planted", &port]));
    let summary = text(&output.stderr);
    let hottest = summary.lines().find(|line| line.starts_with("Hottest")).unwrap_or(&summary);
    assert_line(hottest, "Planted.score itself");
    std::fs::read(scene.path("profile.tick")).unwrap()
});

pub fn write(scene: &Scene, name: &str) {
    scene.write(name, &*RECORDING);
}

fn scene() -> Scene {
    let scene = Scene::new();
    write(&scene, "profile.tick");
    scene
}

#[test]
fn each_events_culprit_is_in_the_first_rows_with_what_it_was_doing() {
    let scene = scene();
    for (event, culprit) in [
        ("cpu", "Planted.score itself"),
        ("wall", "Planted.fetchStock socket read"),
        ("alloc", "Planted.render byte[]"),
        ("lock", "Planted.post lock on"),
    ] {
        let report = scene.output(&format!("report -e {event}"));
        let rows = report.lines().skip_while(|line| !line.is_empty()).skip(2).take(3);
        assert_line(&Vec::from_iter(rows).join("\n"), culprit);
        assert!(!report.contains("start_thread"), "a root has a row:\n{report}");
    }
}

#[test]
fn no_idle_keeps_busy_consumers_and_leaves_out_what_waits_for_work() {
    let scene = scene();
    let weight = |options: &str, part: &str| -> u64 {
        let folded = scene.output(&format!("report -e wall --format folded --by pool {options}"));
        let lines = folded.lines().filter(|line| line.contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let [all, busy] = ["--state sleeping", "--state sleeping --no-idle"];
    for part in ["Planted.fetchStock", "Planted.post"] {
        assert!(weight(all, part) > 300, "{part}");
        assert_eq!(weight(busy, part), weight(all, part), "{part}");
    }
    for part in ["[acceptor]", "[poller]", "[timer]", "-thread-*]", "DestroyJavaVM", "[Finalizer]"]
    {
        let (all, busy) = (weight(all, part), weight(busy, part));
        assert!(all > 150 && busy < all / 5, "{part}: {busy} of {all}");
    }
}

#[test]
fn a_thread_that_sleeps_throughout_fills_a_range_and_no_more() {
    let scene = scene();
    for from in [1500, 1900, 2300] {
        let range = format!("--from {from}ms --to {}ms", from + 300);
        let folded =
            scene.output(&format!("report -e wall --thread Finalizer {range} --format folded"));
        let intervals: u64 =
            folded.lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        // A look that comes late on a busy machine moves the spans after it a little.
        assert!((25..=31).contains(&intervals), "{range}: {folded}");
    }
}

#[test]
fn a_function_of_another_event_is_pointed_to() {
    let message = scene().error("report -e lock --source fetchStock");
    assert_line(&message, "fetchStock has no samples of lock, only of");
}
