//! The whole cost to a program, with the kernel's part in it.

use crate::lab::{Lab, Profiler};
use crate::table::{heading, spread};
use crate::usage::measure;

/// The first shows the noise.
const PROFILERS: [Profiler; 5] = [
    Profiler::None,
    Profiler::EmptyHandler,
    Profiler::Stacktick,
    Profiler::AsyncProfiler,
    Profiler::FlightRecorder,
];

pub fn run(lab: &Lab) {
    heading(&[
        "CPU time added, %",
        "Nothing",
        "Empty handler",
        "stacktick",
        "async-profiler",
        "JFR",
    ]);
    for (name, command) in [("javac", lab.javac()), ("Server", lab.java("Server 3000"))] {
        for interval in [10, 1] {
            let cpu = |profiler| {
                // A real-time signal keeps us to POSIX timers, and so to the others' real rate.
                let is_held_back = profiler == Profiler::Stacktick && interval == 1;
                let more = if is_held_back { "signal=40," } else { "" };
                measure(&mut lab.under_with(profiler, interval, more, &command)).cpu_ms
            };
            let round = |_| {
                let base = cpu(Profiler::None);
                PROFILERS.map(|profiler| 100.0 * (cpu(profiler) / base - 1.0))
            };
            let rounds: Vec<_> = (0..lab.rounds).map(round).collect();
            let column =
                |index: usize| spread(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>());
            println!(
                "| {name} at {interval} ms | {} |",
                (0..PROFILERS.len()).map(column).collect::<Vec<_>>().join(" | ")
            );
        }
    }
}
