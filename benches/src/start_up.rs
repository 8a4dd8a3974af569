//! What a profiler adds to a program that does nothing, from its start to its end.

use std::process::Command;

use crate::lab::{Lab, Profiler};
use crate::table::{comparison, comparison_heading, median};
use crate::usage::{Usage, measure};

/// One run is too noisy, so a round is the median of this many.
const REPEATS: usize = 15;

pub fn run(lab: &Lab) {
    comparison_heading();
    for (name, command) in
        [("JVM", lab.java("Classes")), ("native process", Command::new("/bin/true"))]
    {
        let profilers = [Profiler::None, Profiler::Stacktick, Profiler::AsyncProfiler];
        let runs = (0..lab.rounds * REPEATS)
            .map(|_| profilers.map(|profiler| measure(&mut lab.under(profiler, 10, &command))));
        let runs: Vec<[Usage; 3]> = runs.collect();
        let added = |figure: fn(&Usage) -> f64| {
            runs.chunks(REPEATS).map(move |round| {
                let over_none = |index: usize| {
                    median(
                        &round
                            .iter()
                            .map(|run| figure(&run[index]) - figure(&run[0]))
                            .collect::<Vec<_>>(),
                    )
                };
                (over_none(1), over_none(2))
            })
        };
        comparison(&format!("Time added to a {name}, ms"), added(|usage| usage.wall_ms));
        if name == "JVM" {
            comparison("Memory added to a JVM, MB", added(|usage| usage.peak_mb));
        }
    }
}
