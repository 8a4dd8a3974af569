//! The viewer in real Chromium. The tests themselves are in `flamegraph/viewer/test`, and know
//! the pages that are written here.

use std::process::Command;

use stacktick_profile::{Event, Process, ThreadRole, Unit};
use stacktick_testkit::{repository, run};

use crate::{Recorder, Scene};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

/// One second of parsing on `main`, then one of printing on `printer`.
fn write_shop(scene: &Scene) {
    let mut source: Vec<_> = (1..=400).map(|line| format!("// line {line}\n")).collect();
    source[299] = "    total += scan(row);\n".into();
    source[9] = "    skip_spaces(row);\n".into();
    let file = scene.write("shop.c", source.concat());
    let command = ["./shop", "--port", "80"].map(String::from).into();
    let mut recorder =
        Recorder::of(Process { pid: 40, name: "shop".into(), command, ..Process::default() });
    recorder.add(&format!("main;parse@{file}:300"), 60);
    recorder.add(&format!("main;parse@{file}:10;skip_spaces"), 30);
    recorder.add("[broken];skip_spaces", 10);
    recorder.thread = recorder.writer.thread(41, "printer", ThreadRole::Application);
    recorder.add("main;print;format@gone.c:7", 76);
    recorder.add("main;print;com.example.shop.CheckoutReceiptPrinter.render", 20);
    recorder.add("[lost]", 4);
    recorder.event = Event { name: "alloc".into(), unit: Unit::Bytes, period: 1 };
    recorder.weight = 1024;
    recorder.add("main;grow", 1);
    scene.write("shop.tick", recorder.finish());
}

fn write_hostile(scene: &Scene) {
    let file = scene.write("hostile.c", format!("{HOSTILE}\n"));
    let (name, command) = (HOSTILE.into(), vec![HOSTILE.into()]);
    let mut recorder = Recorder::of(Process { pid: 40, name, command, ..Process::default() });
    recorder.thread = recorder.writer.thread(41, HOSTILE, ThreadRole::Application);
    recorder.add(&format!("<!--<script>;</script>@{file}:1;{HOSTILE};\x1b[31mred"), 10);
    scene.write("hostile.tick", recorder.finish());
}

#[test]
fn the_viewer_passes_its_tests_in_chromium() {
    let scene = Scene::new();
    write_shop(&scene);
    write_hostile(&scene);
    let deep: Vec<_> = (0..5000).map(|depth| format!("level{depth}")).collect();
    scene.write("deep.folded", deep.join(";") + " 1\n");
    let recursive = "main;walk;walk;walk 4\nmain 2\nmain;walk;walk;leaf(int) 3\nmain;walk 1\n";
    scene.write("recursive.folded", recursive);
    for name in ["shop.tick", "hostile.tick", "deep.folded", "recursive.folded"] {
        scene.output(&format!("view --no-open {name}"));
    }
    let viewer = repository().join("flamegraph/viewer");
    run(&mut Command::new(viewer.join("install")));
    let mut node = Command::new("node");
    run(node.arg("test/viewer.test.js").current_dir(viewer).env("PAGES", scene.path("")));
}
