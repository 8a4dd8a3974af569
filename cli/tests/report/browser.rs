//! The viewer in real browsers. The tests themselves are in `flamegraph/viewer/test`, and know
//! the pages that are written here.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::recording::WrittenSpan;
use stacktick_profile::{
    Account, Event, FrameKind, Id, MemoryPart, Process, ThreadRole, ThreadState, Unit,
};
use stacktick_testkit::{repository, run};

use crate::{Recorder, Scene, planted};

pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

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

    // The line that calls has the larger total, and the other all of the self time.
    let mut recorder = Recorder::new();
    recorder.add(&format!("parse@{file}:10;skip_spaces"), 9).add(&format!("parse@{file}:300"), 1);
    scene.write("caller.tick", recorder.finish());
}

fn write_hostile(scene: &Scene) {
    let file = scene.write("hostile.c", format!("{HOSTILE}\n"));
    let (name, command) = (HOSTILE.into(), vec![HOSTILE.into()]);
    let mut recorder = Recorder::of(Process { pid: 40, name, command, ..Process::default() });
    recorder.thread = recorder.writer.thread(41, HOSTILE, ThreadRole::Application);
    recorder.add(&format!("<!--<script>;</script>@{file}:1;{HOSTILE};\x1b[31mred"), 10);
    scene.write("hostile.tick", recorder.finish());
}

/// Two seconds under 30 frames of plumbing. In the first, `exec-1` reads a socket, and in the second
/// `exec-2` waits for a lock. `reaper` is idle throughout.
fn write_server(scene: &Scene) {
    let plumbing =
        Vec::from_iter((0..30).map(|level| format!("org.apache.tomcat.Valve{level}.invoke")))
            .join(";");
    let mut recorder = Recorder::new();
    recorder.kind = FrameKind::C2;
    recorder.add(&format!("{plumbing};shop.Api.get"), 1);
    (recorder.event.name, recorder.state) = ("wall".into(), ThreadState::Sleeping);
    let idle = "java.util.concurrent.ThreadPoolExecutor.getTask";
    let reading =
        format!("{plumbing};shop.Api.get;shop.Stock.fetch;java.net.SocketInputStream.read");
    let locking = format!("{plumbing};shop.Api.pay;java.util.concurrent.locks.ReentrantLock.lock");
    for (tid, name, halves) in [(41, "exec-1", [&reading, idle]), (42, "exec-2", [idle, &locking])]
    {
        recorder.thread = recorder.writer.thread(tid, name, ThreadRole::Application);
        recorder.at(0).add(halves[0], 100).add(halves[1], 100);
    }
    recorder.thread = recorder.writer.thread(43, "reaper", ThreadRole::Application);
    recorder.weight = 50;
    for moment in [400, 520, 1490, 1600] {
        recorder.at(moment).add(idle, 1);
    }
    recorder.event = Event { name: "lock".into(), unit: Unit::Nanoseconds, period: 1 };
    (recorder.thread, recorder.weight) =
        (recorder.writer.thread(42, "exec-2", ThreadRole::Application), 1_000_000_000);
    let start_us = recorder.at(0).unix_us;
    for (value, tid, end_ms, length) in
        [("shop.Api.get", 41, 500, 300), ("shop.Api.pay", 42, 2000, 1000)]
    {
        let (end_unix_us, length) = (start_us + end_ms * 1000, Duration::from_millis(length));
        let (key, is_virtual, floor) = Default::default();
        recorder.writer.span(WrittenSpan {
            key,
            value,
            tid,
            is_virtual,
            end_unix_us,
            length,
            floor,
        });
    }
    recorder.writer.pause(
        start_us + 500_000,
        [200, 50].map(Duration::from_millis),
        "G1CollectFull",
    );
    for (ms, heap, native) in [(0, 20, 4), (1000, 24, 40), (2000, 24, 76)] {
        let mut account = Account::default();
        (account[MemoryPart::JavaHeap], account[MemoryPart::MallocUsed]) =
            (heap << 20, native << 20);
        recorder.writer.memory(start_us + ms * 1000, account, 128 << 20, 1024);
    }
    scene.write("server.tick", recorder.at(1000).add(&locking, 1).at(2000).finish());
}

/// Ten seconds that stall for 200 ms of each. From the fifth on, `parse` takes much of `print`'s time.
fn write_phases(scene: &Scene) {
    let write = |name, seconds: std::ops::Range<u64>| {
        let mut recorder = Recorder::new();
        let mut random = fastrand::Rng::with_seed(1);
        for (second, step) in (0..10).flat_map(|second| (0..800).map(move |step| (second, step))) {
            let function = match random.u32(0..100) {
                0..20 => "main;steady",
                20..30 => "main;parse",
                30..60 if second >= 5 => "main;parse",
                _ => "main;print",
            };
            if seconds.contains(&second) {
                recorder.event.period = 1_000_000;
                recorder.at((second - seconds.start) * 1000 + step).add(function, 1);
            }
        }
        scene.write(name, recorder.at((seconds.end - seconds.start) * 1000).finish());
    };
    write("phases.tick", 0..10);
    write("early.tick", 0..5);
    write("late.tick", 5..10);
    scene.output("diff early.tick late.tick -o diff.html");
    scene.output("diff early.tick late.tick -o diff.txt");
}

/// As Go counts objects: without saying how many samples it took.
fn write_objects(scene: &Scene) {
    let mut builder = ProfileBuilder::default();
    builder.add(&["main", "grow"], 70_000).observations = 0;
    builder.profile.events[Id::from_index(0)] =
        Event { name: "alloc_objects".into(), unit: Unit::Count, period: 1 };
    stacktick_formats::write_pprof(
        &builder.profile,
        File::create(scene.path("heap.pprof")).unwrap(),
    )
    .unwrap();
}

/// Pages of real runs, each beside its text reports.
fn write_real(scene: &Scene) {
    planted::write(scene, "planted.tick");
    for event in ["cpu", "wall", "alloc", "lock"] {
        scene.output(&format!("report planted.tick -e {event} -o planted.{event}.txt"));
        scene.output(&format!(
            "report planted.tick -e {event} --from 1.1s --to 2.3s -o range.{event}.txt"
        ));
    }
    let build = "for i in 1 2 3; do gcc -O2 -c -xc /dev/null; done; i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done";
    run(scene.command("record -o build.tick -- sh -c").arg(build));
    scene.output("report build.tick -o build.txt");
}

#[test]
fn the_viewer_passes_its_tests_in_chromium_and_firefox() {
    let scene = Scene::new();
    for write in [write_shop, write_hostile, write_server, write_phases, write_objects, write_real]
    {
        write(&scene);
    }
    crate::assembly::write_recordings(&scene);
    let deep: Vec<_> = (0..5000).map(|depth| format!("level{depth}")).collect();
    scene.write("deep.folded", deep.join(";") + " 1\n");
    let recursive = "main;walk;walk;walk 4\nmain 2\nmain;walk;walk;leaf(int) 3\nmain;walk 1\n";
    scene.write("recursive.folded", recursive);
    scene.write("python.folded", "serve (/srv/app/main.py:3) 92\nhandler (/srv/app/views.py) 8\n");
    let names = scene.file_names().into_iter();
    for name in
        names.filter(|name| [".tick", ".folded", ".pprof"].iter().any(|end| name.ends_with(end)))
    {
        scene.output(&format!("view --no-open {name}"));
    }
    scene.output("view --no-open server.tick --no-idle -o busy.html");
    scene.output("view --no-open shop.tick --from 0.5s --thread printer -o part.html");

    let viewer = repository().join("flamegraph/viewer");
    run(&mut Command::new(viewer.join("install")));
    for browser in ["chromium", "firefox"] {
        let mut node = Command::new("node");
        node.arg("test/all.js").current_dir(&viewer);
        run(node.env("PAGES", scene.path("")).env("TESTED_BROWSER", browser));
    }
}
