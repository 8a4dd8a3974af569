//! What a recording costs a program beside its samples.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use stacktick_testkit::{run, text};

use crate::lab::{Lab, Profiler};
use crate::table::{comparison, comparison_heading};

const WATCHED_S: u64 = 5;

/// How often the threads of the process have gone to sleep.
fn sleeps(pid: u32) -> u64 {
    let of_thread = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"))?;
        count.trim().parse::<u64>().ok()
    };
    fs::read_dir(format!("/proc/{pid}/task"))
        .expect("it runs")
        .flatten()
        .filter_map(of_thread)
        .sum()
}

pub fn wake_ups(lab: &Lab) {
    let rate = |profiler| {
        let mut idle = Command::new("sleep");
        idle.arg((WATCHED_S + 2).to_string());
        let mut child = lab.under(profiler, 10, &idle).spawn().expect("it starts");
        sleep(Duration::from_millis(900));
        let before = sleeps(child.id());
        sleep(Duration::from_secs(WATCHED_S));
        let count = sleeps(child.id()) - before;
        child.wait().expect("it ends");
        count as f64 / WATCHED_S as f64
    };
    comparison_heading();
    let round = |_| (rate(Profiler::Stacktick), rate(Profiler::AsyncProfiler));
    comparison("Wake-ups of an idle process, a second", (0..lab.rounds).map(round));
}

pub fn switches(lab: &Lab) {
    let switch_ns = |profiler| {
        let said = text(&run(&mut lab.under(profiler, 10, &lab.java("Yielding"))).stdout);
        said.lines().find_map(|line| line.parse::<f64>().ok()).expect("the program says it")
    };
    let round = |_| {
        let [none, ours, theirs] =
            [Profiler::None, Profiler::Stacktick, Profiler::AsyncProfiler].map(switch_ns);
        (ours / none, theirs / none)
    };
    comparison_heading();
    comparison("A switch of virtual threads, against no profiler", (0..lab.rounds).map(round));
}
