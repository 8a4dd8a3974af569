//! A profile with some of everything that a format may have to hold.

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{Event, Frame, FrameKind, Function, Line, Location, Loss, Module};
use stacktick_profile::{NativeAddress, Process, Profile, Thread, ThreadRole, ThreadState, Unit};

pub const START_UNIX_NS: u64 = 1_700_000_000_000_000_000;
pub const MS: u64 = 1_000_000;
pub const AWKWARD: &str = "<[u8; 2] as größe::Größe>::\"🦀\"";

/// `cpu` has 100 intervals of 10 ms: 60 in `skip`, which is inlined into `parse`, 25 in
/// `shop.Cart.total`, 10 in a native method, 3 in [`AWKWARD`], and 2 lost.
pub fn profile() -> Profile {
    let mut builder = ProfileBuilder::default();
    let mut event =
        |name: &str, unit, period| builder.event(Event { name: name.into(), unit, period });
    let cpu = event("cpu", Unit::Nanoseconds, 10 * MS);
    let wall = event("wall", Unit::Nanoseconds, 50 * MS);
    let alloc = event("alloc", Unit::Bytes, 1);
    let lock = event("lock", Unit::Nanoseconds, 1);

    let command = vec!["./shop".into(), "--port=80".into()];
    let process = Process { pid: 40, name: "shop".into(), command, ..Process::default() };
    let (process, role) = (builder.process(process), ThreadRole::Application);
    let [main_thread, worker] = [(40, "main"), (41, "worker 1")]
        .map(|(tid, name)| builder.thread(Thread { process, tid, name: name.into(), role }));

    let path = "/srv/shop".into();
    let module = builder.module(Module { path, build_id: vec![0xab; 20], file_stamp: None });
    let mut native = |offset, frames: &[(&str, u32)]| {
        let frames = frames.iter().enumerate().map(|(depth, &(name, line))| Frame {
            line: Line::Number(line),
            inlined: depth > 0,
            ..builder.frame(name, "shop.c", FrameKind::Native)
        });
        let (frames, address) = (frames.collect(), Some(NativeAddress { module, offset }));
        builder.location(Location { address, compiled: None, frames, needs_symbols: false })
    };
    let main = native(0x1100, &[("main", 9)]);
    let skip = native(0x1200, &[("parse", 5), ("skip", 2)]);
    let awkward = native(0x1300, &[(AWKWARD, 12)]);
    let mut java = |name: &str, file: &str, line, kind| {
        let function = Function { name: name.into(), file: file.into(), signature: "()I".into() };
        let frames = vec![Frame { line, ..Frame::new(builder.function(function), kind) }];
        builder.location(Location { frames, ..Location::default() })
    };
    let total = java("shop.Cart.total", "Cart.java", Line::Number(31), FrameKind::C2);
    let hash =
        java("java.lang.Object.hashCode", "Object.java", Line::NativeMethod, FrameKind::Java);

    let main = Some(builder.call(None, main));
    let [skip, awkward, total] = [skip, awkward, total].map(|at| builder.call(main, at));
    let hash = builder.call(Some(total), hash);
    let lost = builder.frame("[lost]", "", FrameKind::Marker);
    let lost = builder.stack([lost]).unwrap();

    for (index, (event, thread, stack, weight, label)) in (1..).zip([
        (cpu, main_thread, skip, 59, Some(("route", "/cart"))),
        (cpu, worker, total, 25, Some(("route", "/pay"))),
        (cpu, main_thread, skip, 1, Some(("route", "/cart"))),
        (cpu, worker, hash, 10, None),
        (cpu, main_thread, awkward, 3, None),
        (cpu, main_thread, lost, 2, None),
        (wall, worker, total, 7, None),
        (alloc, worker, total, 4096, Some(("class", "byte[]"))),
        (alloc, worker, total, 512, Some(("class", "java.lang.String[][]"))),
        (lock, worker, total, 3 * MS, Some(("class", "shop.Cart"))),
    ]) {
        let labels = label.map(|(key, value)| builder.labels(vec![(key.into(), value.into())]));
        let sample = builder.sample(event, thread, stack, weight);
        (sample.time_ns, sample.labels) = (index * 100 * MS, labels);
        if event == wall || event == lock {
            sample.state = ThreadState::Sleeping;
        }
    }
    Profile {
        start_unix_ns: START_UNIX_NS,
        duration_ns: 2000 * MS,
        losses: vec![Loss { event: "cpu".into(), cause: "the ring was full".into(), weight: 2 }],
        warnings: vec!["a chunk was skipped".into()],
        ..builder.profile
    }
}

/// The intervals of `cpu` by innermost function.
pub fn own_samples() -> [(&'static str, u64); 5] {
    [
        ("skip", 60),
        ("shop.Cart.total", 25),
        ("java.lang.Object.hashCode", 10),
        (AWKWARD, 3),
        ("[lost]", 2),
    ]
}
