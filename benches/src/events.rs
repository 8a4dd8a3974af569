//! What the events other than CPU time cost. Each is recorded beside CPU time in both profilers,
//! since async-profiler is only ever run with `event=ctimer`: its other clocks can freeze a kernel.

use std::process::Command;

use stacktick_profile::MemoryPart;

use crate::lab::{Lab, Profiler};
use crate::table::{comparison, comparison_heading, heading};
use crate::usage::measure;

/// The options that add the event, for stacktick and for async-profiler.
type Modes = [&'static str; 2];

fn cpu_ms(lab: &Lab, command: &Command, [ours, theirs]: Modes) -> Vec<[f64; 3]> {
    let runs =
        [(Profiler::None, ""), (Profiler::Stacktick, ours), (Profiler::AsyncProfiler, theirs)];
    let cpu = |(profiler, mode)| measure(&mut lab.under_with(profiler, 10, mode, command)).cpu_ms;
    (0..lab.rounds).map(|_| runs.map(cpu)).collect()
}

pub fn wall(lab: &Lab) {
    let rounds = cpu_ms(lab, &lab.java("Idle 1000 10000"), ["event=cpu,event=wall,", "wall=10ms,"]);
    comparison_heading();
    let added = rounds.iter().map(|[none, ours, theirs]| (ours - none, theirs - none));
    comparison("Wall mode, 1,000 idle threads for 10 s: CPU time added, ms", added);
}

pub fn alloc(lab: &Lab) {
    let rounds = cpu_ms(lab, &lab.javac(), ["event=cpu,event=alloc,", "alloc=512k,"]);
    comparison_heading();
    let whole = rounds.iter().map(|&[_, ours, theirs]| (ours, theirs));
    comparison("Alloc mode, javac: whole CPU time, ms", whole);
}

pub fn nativemem(lab: &Lab) {
    const CALLS: f64 = 1e8;
    let mut program = Command::new(lab.path("mallocs"));
    program.arg(CALLS.to_string());
    comparison_heading();
    for (title, modes) in [
        ("without frees", ["event=cpu,event=nativemem,", "nativemem=512k,nofree,"]),
        ("with frees", ["event=cpu,event=nativemem,live=yes,", "nativemem=512k,"]),
    ] {
        let rounds = cpu_ms(lab, &program, modes);
        let added = rounds.iter().map(|[none, ours, theirs]| {
            ((ours - none) * 1e6 / CALLS, (theirs - none) * 1e6 / CALLS)
        });
        comparison(&format!("Nativemem {title}: CPU time added to a malloc and a free, ns"), added);
    }
}

/// The agent's own part of the account, while classes come and go.
pub fn soak(lab: &Lab) {
    const MINUTES: u64 = 20;
    let all = "event=cpu,event=wall,event=lock,event=pause,event=alloc,live=yes,trace=Generating.generate,";
    let program = lab.java(&format!("-Xmx256m Generating {}", 60 * MINUTES));
    measure(&mut lab.under_with(Profiler::Stacktick, 10, all, &program));
    let readings = lab.recording().timeline.memory;
    heading(&["Until minute", "The agent's resident memory at most, MiB"]);
    for end in (2..=MINUTES).step_by(2) {
        let within =
            readings.iter().filter(|it| (end - 2..end).contains(&(it.time_ns / 60_000_000_000)));
        let most = within.map(|it| it.account[MemoryPart::Agent]).max().unwrap_or(0);
        println!("| {end} | {:.1} |", most as f64 / f64::from(1 << 20));
    }
}
