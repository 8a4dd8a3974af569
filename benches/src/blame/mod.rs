//! The share of time that each profiler puts on the wrong one of two inlined functions.
//!
//! Every third program is held out. Do not study those to improve the profiler: they show whether
//! what helps the others holds in general. `PROGRAMS=a,b` runs only those.

mod score;
mod trial;

use self::trial::{Language, Trial};
use crate::lab::{Lab, Profiler};
use crate::table::heading;

const JAVA: [&str; 24] = [
    "MissThenMix",
    "StirThenFields",
    "FarThenNear",
    "LookUpThenStir",
    "DivideThenXor",
    "MixThenRemainder",
    "TwoDivisions",
    "RootThenShift",
    "ConstantsThenRotate",
    "ArrayThenStore",
    "ListThenStir",
    "CopyThenHash",
    "StirThenBuffers",
    "CheckedHopsThenMix",
    "MixThenGrid",
    "SearchThenStir",
    "AddThenSum",
    "FillThenDot",
    "ScaleThenStir",
    "CallThenMix",
    "DispatchThenStir",
    "AtomicThenMix",
    "StirThenLocked",
    "LogarithmThenMix",
];
const C: [&str; 6] = [
    "miss_then_mix",
    "divide_then_xor",
    "calloc_then_stir",
    "checked_hops_then_mix",
    "vector_then_stir",
    "call_then_mix",
];

pub fn tuning(lab: &Lab) {
    run(lab, false);
}

pub fn held_out(lab: &Lab) {
    run(lab, true);
}

fn run(lab: &Lab, is_held_out: bool) {
    trial::build(lab);
    let wanted = std::env::var("PROGRAMS").ok();
    let is_wanted = |program: &&str| {
        wanted.as_ref().is_none_or(|names| names.split(',').any(|name| name == *program))
    };
    for (language, all) in [(Language::Java, &JAVA[..]), (Language::C, &C[..])] {
        let chosen = all.iter().enumerate().filter(|(index, _)| (index % 3 == 2) == is_held_out);
        let programs = Vec::from_iter(chosen.map(|(_, &program)| program).filter(is_wanted));
        if !programs.is_empty() {
            table(lab, language, &programs);
        }
    }
}

fn table(lab: &Lab, language: Language, programs: &[&str]) {
    let peers = [(Profiler::AsyncProfiler, "async-profiler"), (Profiler::FlightRecorder, "JFR")];
    let peers = if language == Language::Java { &peers[..] } else { &peers[..1] };
    let ours = ["Program", "First part, %", "Parts / whole", "Wrong, %", "Doubtful, %", "Both, %"];
    heading(&Vec::from_iter(ours.into_iter().chain(peers.iter().map(|peer| peer.1))));
    let cells =
        |row: &[f64]| Vec::from_iter(row.iter().map(|error| format!("{error:.1}"))).join(" | ");
    let mut rows = Vec::new();
    for program in programs {
        let trials = |profiler| {
            Vec::from_iter((0..lab.rounds).map(|_| Trial::run(lab, profiler, language, program)))
        };
        let ours = trials(Profiler::Stacktick);
        let mut row = vec![
            mean(&ours, |it| it.score.wrong),
            mean(&ours, |it| it.score.doubtful),
            mean(&ours, |it| it.score.error()),
        ];
        row.extend(peers.iter().map(|peer| mean(&trials(peer.0), |it| it.score.error())));
        let (first, additivity) = (mean(&ours, |it| it.first), mean(&ours, |it| it.additivity));
        println!("| {program} | {first:.0} | {additivity:.2} | {} |", cells(&row));
        rows.push(row);
    }
    let means = Vec::from_iter((0..rows[0].len()).map(|column| mean(&rows, |row| row[column])));
    let best_peer = means[3..].iter().copied().fold(f64::INFINITY, f64::min);
    println!("| Mean | | | {} |\n", cells(&means));
    println!(
        "With doubt counted as wrong, {:.2} of the best peer's error.\n",
        means[2] / best_peer
    );
}

fn mean<T>(all: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    all.iter().map(figure).sum::<f64>() / all.len() as f64
}
