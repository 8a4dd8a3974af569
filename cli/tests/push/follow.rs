//! Following a rotating recording, whose files are laid out here as a recorder lays them out.

use std::fs;
use std::process::Command;

use stacktick_testkit::{compile_c, run, text, workload};

use crate::otelcol::Collector;
use crate::scripted::{Answer, OK, Server};
use crate::{Recorder, Running, Scene, assert_contains, error, messages, totals};

fn rotated_name(minute: u64) -> String {
    format!("app.20231114T22{minute:02}00.000Z.tick")
}

/// Adds the file of a minute, which has that many samples in the function `minuteN`.
fn rotate(scene: &Scene, minute: u64) {
    let content = Recorder::new(minute).add(&format!("minute{minute}"), minute as usize).finish();
    scene.write(&rotated_name(minute), content);
}

fn minutes(minutes: impl IntoIterator<Item = u64>) -> crate::Totals {
    totals(minutes.into_iter().map(|minute| (format!("minute{minute}"), minute)))
}

fn follower(scene: &Scene, url: &str) -> Running {
    Running::start(&mut scene.push(&format!("--follow app.tick --otlp {url}")), scene.path("log"))
}

fn sent(minute: u64) -> String {
    format!("{}: sent", rotated_name(minute))
}

#[test]
fn no_file_is_missed_or_repeated_through_an_outage_and_a_restart() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let mut push = follower(&scene, &collector.url());
    push.wait_for("waiting for app.tick");
    rotate(&scene, 1);
    push.wait_for(&sent(1));

    collector.stop();
    (2..=4).for_each(|minute| rotate(&scene, minute));
    push.wait_for("trying again");
    collector.start();
    push.wait_for(&sent(4));

    collector.stop();
    rotate(&scene, 5);
    drop(push);
    rotate(&scene, 6);
    let mut push = follower(&scene, &collector.url());
    push.wait_for("trying again");
    collector.start();
    push.wait_for(&sent(6));

    assert_eq!(collector.intervals_by_stack(), minutes(1..=6));
    assert!(collector.observations().is_sorted_by_key(|found| found.unix_ns));
    assert!((1..=6).all(|minute| scene.path(&rotated_name(minute)).exists()));
}

#[test]
fn a_file_that_the_recorder_deletes_during_an_outage_is_reported() {
    let (scene, mut collector) = (Scene::new(), Collector::stopped());
    (1..=3).for_each(|minute| rotate(&scene, minute));
    let mut push = follower(&scene, &collector.url());
    push.wait_for("trying again");
    (1..=2).for_each(|minute| fs::remove_file(scene.path(&rotated_name(minute))).unwrap());
    push.wait_for(&format!("{} was deleted before it could be sent", rotated_name(2)));
    collector.start();
    push.wait_for(&sent(3));
    // The first was already in memory.
    assert_eq!(collector.intervals_by_stack(), minutes([1, 3]));
    assert_eq!(fs::read_to_string(scene.path("log")).unwrap().matches("was deleted").count(), 1);
}

#[test]
fn the_live_file_is_sent_once_its_run_is_over_whatever_name_it_then_gets() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let once = || {
        messages(&mut scene.push(&format!("--follow --once app.tick --otlp {}", collector.url())))
    };
    let mut growing = Recorder::new(1);
    growing.closed = false;
    scene.write("app.tick", growing.add("minute1", 1).finish());
    for other in
        ["app.x.tick", "app2.20231114T220100.000Z.tick", "app.20231114T220100.000Z.tick.html"]
    {
        scene.write(other, Recorder::new(9).add("other", 1).finish());
    }
    assert_eq!(once(), "");

    // Written just now, so that push has to wait for it to settle.
    fs::write(scene.path("app.tick"), Recorder::new(1).add("minute1", 1).finish()).unwrap();
    assert_eq!(once(), "stacktick: app.tick: sent 1 sample\n");
    fs::rename(scene.path("app.tick"), scene.path(&rotated_name(1))).unwrap();
    assert_eq!(once(), "");

    // What a recorder that was killed leaves to the next run.
    let mut killed = Recorder::new(2);
    killed.closed = false;
    scene.write("app.tick.old", killed.add("minute2", 2).finish());
    once();
    assert_eq!(collector.intervals_by_stack(), minutes([1, 2]));
}

#[test]
fn the_end_of_a_real_run_arrives_with_the_stacks_that_report_shows() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    compile_c(&workload("growth.c"), &scene.path("growth"), &["-g"]);
    let stacktick = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stacktick"));
        text(&run(command.args(arguments.split(' ')).current_dir(&scene.0)).stdout)
    };
    let mut push = follower(&scene, &collector.url());
    push.wait_for("waiting for app.tick");
    stacktick("record -o app.tick -- ./growth 50 2000");
    push.wait_for("app.tick: sent");

    let folded = stacktick("report app.tick --format folded");
    assert_contains(&folded, "main;suspect ");
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let expected = totals(lines.map(|(stack, count)| (stack, count.parse().unwrap())));
    assert_eq!(collector.intervals_by_stack(), expected);
}

#[test]
fn a_damaged_empty_or_rejected_file_is_passed_over_for_good() {
    let (scene, server) = (Scene::new(), Server::start(&[Answer::With("400 Bad", b"")]));
    scene.write(&rotated_name(1), "these are no samples at all");
    scene.write(&rotated_name(2), Recorder::new(2).finish());
    (3..=4).for_each(|minute| rotate(&scene, minute));
    let once = || scene.push(&format!("--follow --once app.tick --otlp {}", server.url));
    let said = error(&mut once());
    for expected in
        ["is not a stacktick recording", "sent 0 samples; 3 rejected", "sent 4 samples", "2 files"]
    {
        assert_contains(&said, expected);
    }
    assert_eq!((messages(&mut once()).as_str(), server.requests().len()), ("", 2));
}

#[test]
fn files_wait_while_the_credentials_are_wrong_and_each_server_gets_them() {
    let scene = Scene::new();
    rotate(&scene, 1);
    let once =
        |server: &Server| scene.push(&format!("--follow --once app.tick --otlp {}", server.url));
    let (first, second) = (Server::start(&[Answer::With("401 No", b"")]), Server::start(&[]));
    error(&mut once(&first));
    for server in [&first, &second] {
        assert_contains(&messages(&mut once(server)), &sent(1));
    }
}

#[test]
fn a_second_follower_or_a_wrong_name_is_refused() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    let mut first = follower(&scene, &server.url);
    first.wait_for("waiting for");
    for (files, expected) in [
        ("app.tick", "already sends app.tick"),
        ("typo.tick", "there is no recording typo.tick"),
        ("nowhere/app.tick", "there is no folder nowhere"),
        (".", "cannot follow ."),
        ("a.tick b.tick", "takes one FILE"),
    ] {
        assert_contains(
            &error(&mut scene.push(&format!("--follow --once {files} --otlp {}", server.url))),
            expected,
        );
    }
}

#[test]
fn the_files_of_runs_that_found_the_name_in_use_are_sent_too() {
    for (name, extension) in [("app.tick", ".tick"), ("app", "")] {
        let (scene, server) = (Scene::new(), Server::start(&[]));
        let ours = [
            "app.12.20231114T220100.000Z.tick".into(),
            rotated_name(2),
            "app.2.20231114T220300.000Z.tick".into(),
            format!("app.2{extension}.old"),
            format!("app.3{extension}"),
        ];
        let others = ["1", "02", "2.2", "2x"].map(|number| format!("app.{number}{extension}"));
        for (minute, name) in (1..).zip(ours.iter().chain(&others)) {
            scene.write(name, Recorder::new(minute).add("main", minute as usize).finish());
        }
        let mut growing = Recorder::new(20);
        growing.closed = false;
        scene.write(&format!("app.2{extension}"), growing.add("main", 1).finish());
        fs::create_dir(scene.path(&format!("app.4{extension}"))).unwrap();

        let once = || messages(&mut scene.push(&format!("-f --once {name} --otlp {}", server.url)));
        let said = once();
        let sent = said.lines().map(|line| line.split(": ").nth(1).unwrap());
        assert_eq!(Vec::from_iter(sent), ours);
        assert_eq!(once(), "");
    }
}

#[test]
fn a_file_that_the_server_keeps_refusing_holds_back_no_other_and_is_not_given_up() {
    let scene = Scene::new();
    (1..=2).for_each(|minute| rotate(&scene, minute));
    let mut has_room = false;
    let server = Server::answering(move |request| {
        has_room |= request.body.windows(7).any(|name| name == b"minute2");
        if has_room { OK } else { Answer::With("429 Too Many Requests", b"") }
    });
    let mut push = scene.push(&format!("--follow app.tick --otlp {}", server.url));
    push.env("OTEL_EXPORTER_OTLP_COMPRESSION", "none");
    let mut push = Running::start(&mut push, scene.path("log"));
    push.wait_for(&sent(2));
    push.wait_for(&sent(1));
}
