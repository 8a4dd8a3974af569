//! What the events other than CPU time cost. Each is recorded beside CPU time in both profilers,
//! since async-profiler is only ever run with `event=ctimer`: its other clocks can freeze a kernel.

use std::process::Command;

use crate::lab::{Lab, Profiler};
use crate::table::{comparison, comparison_heading};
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
