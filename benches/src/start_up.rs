//! What a profiler adds to a program that does nothing, from its start to its end.

use std::process::Command;

use crate::lab::{Lab, NATIVE_PEERS, Profiler};
use crate::table::{comparison, comparison_heading, heading, median};
use crate::usage::{Usage, measure};

/// One run is too noisy, so a round is the median of this many.
const REPEATS: usize = 15;

pub fn run(lab: &Lab) {
    comparison_heading();
    compare(lab, Profiler::AsyncProfiler, "JVM", &lab.java("Classes"));
    for (peer, name) in NATIVE_PEERS {
        println!();
        heading(&["Measure", "stacktick", name, "Ratio"]);
        compare(lab, peer, "native process", &Command::new("/bin/true"));
    }
}

fn compare(lab: &Lab, peer: Profiler, name: &str, command: &Command) {
    let profilers = [Profiler::None, Profiler::Stacktick, peer];
    let runs: Vec<[Usage; 3]> = (0..lab.rounds * REPEATS)
        .map(|_| profilers.map(|profiler| measure(&mut lab.under(profiler, 10, command))))
        .collect();
    let added = |figure: fn(&Usage) -> f64| {
        runs.chunks(REPEATS).map(move |round| {
            let over_none = |index: usize| {
                let added = round.iter().map(|run| figure(&run[index]) - figure(&run[0]));
                median(&added.collect::<Vec<_>>())
            };
            (over_none(1), over_none(2))
        })
    };
    comparison(&format!("Time added to a {name}, ms"), added(|usage| usage.wall_ms));
    comparison(&format!("Memory added to a {name}, MB"), added(|usage| usage.peak_mb));
}
