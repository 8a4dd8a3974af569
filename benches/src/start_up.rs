//! What a profiler adds to a program that does next to nothing, from its start to its end.

use std::process::Command;

use crate::lab::{Lab, NATIVE_PEERS, Profiler};
use crate::table::{comparison, comparison_heading, heading, median};
use crate::usage::{measure, peak_mb};

/// One run is too noisy, so a round is the median of this many.
const REPEATS: usize = 15;
/// A shell forks and then calls `exec`, so a profiler starts twice for each.
const COMMANDS: usize = 20;

pub fn run(lab: &Lab) {
    let time = |mut command: Command| measure(&mut command).wall_ms;
    let memory = |command: Command| peak_mb(&command);
    let (jvm, peer) = (lab.java("Classes"), Profiler::AsyncProfiler);
    comparison_heading();
    comparison("Time added to a JVM, ms", added(lab, peer, &jvm, time));
    comparison("Memory added to a JVM, MB", added(lab, peer, &jvm, memory));
    for (peer, name) in NATIVE_PEERS {
        println!();
        heading(&["Measure", "stacktick", name, "Ratio"]);
        let (instant, brief) = (Command::new("/bin/true"), lab.depth("30 50"));
        comparison("Time added to a native process, ms", added(lab, peer, &instant, time));
        let mut script = Command::new("bash");
        script.args(["-c", &format!("{}:", "/bin/true; ".repeat(COMMANDS))]);
        let each = |command| time(command) / COMMANDS as f64;
        comparison("Time added to each command of a script, ms", added(lab, peer, &script, each));
        comparison("Memory added to a native process, MB", added(lab, peer, &brief, memory));
    }
}

fn added(
    lab: &Lab,
    peer: Profiler,
    command: &Command,
    figure: impl Fn(Command) -> f64,
) -> Vec<(f64, f64)> {
    let once = |_| {
        let [none, ours, theirs] = [Profiler::None, Profiler::Stacktick, peer]
            .map(|profiler| figure(lab.under(profiler, 10, command)));
        (ours - none, theirs - none)
    };
    let round = |_| {
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..REPEATS).map(once).unzip();
        (median(&ours), median(&theirs))
    };
    (0..lab.rounds).map(round).collect()
}
