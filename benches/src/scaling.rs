//! What ten times as much of something costs stacktick.

use crate::conversion::{javac_profile, write_long_recording};
use crate::handler;
use crate::lab::{Lab, Profiler, stacktick};
use crate::table::{comparison, heading};
use crate::usage::measure;

pub fn run(lab: &Lab) {
    heading(&["Ten times the", "More", "Fewer", "Ratio"]);
    let cases = [
        ("threads, 20 to 200", ["30 2000 200", "30 2000 20"].map(|words| lab.depth(words))),
        ("depth, 300 to 3,000", ["3000 2000", "300 2000"].map(|words| lab.depth(words))),
        (
            "classes, 2,000 to 20,000",
            ["Classes 20000 1500", "Classes 2000 1500"].map(|words| lab.java(words)),
        ),
    ];
    for (name, [more, fewer]) in cases {
        let cost = |command| {
            let timing = handler::time(lab, Profiler::Stacktick, command);
            timing.mean + timing.background
        };
        comparison(
            &format!("{name}: us per sample"),
            (0..lab.rounds).map(|_| (cost(&more), cost(&fewer))),
        );
    }
    let profile = javac_profile(lab);
    let [more, fewer] = [2_000_000, 200_000].map(|samples| {
        write_long_recording(lab, &profile, samples);
        let round = |_| {
            measure(
                stacktick()
                    .args(["report", "long.tick", "-o", "long.html"])
                    .current_dir(lab.path("")),
            )
            .cpu_ms
        };
        (0..lab.rounds).map(round).collect::<Vec<_>>()
    });
    comparison("samples, 200,000 to 2 million: ms to HTML", more.into_iter().zip(fewer));
}
