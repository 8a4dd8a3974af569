//! Time in the signal handler, taken from outside, and how whole the stacks of the same run are.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use stacktick_testkit::{run, text};

use crate::lab::{Lab, NATIVE_PEERS, Profiler, stacktick};
use crate::table::{comparison, comparison_heading, heading};

/// Times are in microseconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub median: f64,
    pub mean: f64,
    pub slowest_percent: f64,
    /// The collector's CPU time for each sample.
    pub background: f64,
}

pub fn time(lab: &Lab, profiler: Profiler, command: &Command) -> Timing {
    let mut profiled = lab.under(profiler, 10, command);
    let mut preload = OsString::from(lab.path("handler_clock.so"));
    if let Some((_, Some(library))) =
        profiled.get_envs().find(|variable| variable.0 == "LD_PRELOAD")
    {
        preload.extend([":".as_ref(), library]);
    }
    let report = text(&run(profiled.env("LD_PRELOAD", preload)).stderr);
    let figure = |name: &str| {
        let value =
            report.split_whitespace().find_map(|word| word.strip_prefix(name)?.parse::<f64>().ok());
        value.unwrap_or_else(|| panic!("the handler was not timed: {report}")) / 1e3
    };
    let background =
        (profiler == Profiler::Stacktick).then(|| lab.recording()).map_or(0.0, |profile| {
            profile.processes.rows()[0].agent_cpu_ns as f64 / 1e3 / profile.samples.len() as f64
        });
    Timing {
        median: figure("median_ns="),
        mean: figure("mean_ns="),
        slowest_percent: figure("p99_ns="),
        background,
    }
}

/// The percentage of the main thread's stacks that hold `root`, leaving out those of the VM's own
/// start and end. Each profiler's file is read by its own tool.
fn whole_share(lab: &Lab, profiler: Profiler, root: &str) -> f64 {
    let output_of = |command: &mut Command| text(&run(command.current_dir(lab.path(""))).stdout);
    let folded = match profiler {
        Profiler::Stacktick => {
            output_of(stacktick().args(["report", "out.tick", "--threads", "--format=folded"]))
        }
        // It does not tell threads apart, and the program has only one.
        Profiler::Gperftools => {
            output_of(Command::new("google-pprof").args(["--collapsed", "depth", "out.prof"]))
                .lines()
                .map(|line| format!("[depth tid=0];{line}\n"))
                .collect()
        }
        _ => {
            let _ = fs::remove_file(lab.path("out.collapsed"));
            run(lab.converter().args(["--threads", "--dot", "out.jfr", "out.collapsed"]));
            fs::read_to_string(lab.path("out.collapsed")).expect("it was converted")
        }
    };
    let outside = ["JNI_CreateJavaVM", "DestroyJavaVM", "LauncherHelper", "LoadMainClass"];
    let is_main =
        |line: &&str| ["[main tid=", "[depth tid="].iter().any(|name| line.starts_with(name));
    let main = || {
        folded
            .lines()
            .filter(is_main)
            .filter(|line| !outside.iter().any(|frame| line.contains(frame)))
    };
    let weight = |line: &str| {
        line.rsplit(' ').next().and_then(|weight| weight.parse::<f64>().ok()).unwrap_or(0.0)
    };
    100.0 * main().filter(|line| line.contains(root)).map(weight).sum::<f64>()
        / main().map(weight).sum::<f64>()
}

struct Round {
    timing: Timing,
    whole: f64,
    kilobytes: f64,
}

fn rounds(lab: &Lab, peer: Profiler, command: &Command, root: &str) -> Vec<(Round, Round)> {
    let one = |profiler, file| {
        let timing = time(lab, profiler, command);
        let kilobytes = fs::metadata(lab.path(file)).expect("it was recorded").len() as f64 / 1e3;
        Round { timing, kilobytes, whole: whole_share(lab, profiler, root) }
    };
    let theirs = if peer == Profiler::Gperftools { "out.prof" } else { "out.jfr" };
    (0..lab.rounds).map(|_| (one(Profiler::Stacktick, "out.tick"), one(peer, theirs))).collect()
}

fn row(measure: &str, rounds: &[(Round, Round)], figure: fn(&Round) -> f64) {
    comparison(measure, rounds.iter().map(|(ours, theirs)| (figure(ours), figure(theirs))));
}

pub fn javac(lab: &Lab) {
    let rounds =
        rounds(lab, Profiler::AsyncProfiler, &lab.javac(), "com.sun.tools.javac.Main.main");
    comparison_heading();
    row("Handler, median, us", &rounds, |round| round.timing.median);
    row("Handler, 99th percentile, us", &rounds, |round| round.timing.slowest_percent);
    row("All our CPU per sample, against its handler, us", &rounds, |round| {
        round.timing.mean + round.timing.background
    });
    row("Main-thread stacks that reach `main`, %", &rounds, |round| round.whole);
    row("Recording, kB", &rounds, |round| round.kilobytes);
}

/// For a minute, so that most of its code is compiled and has been seen.
pub fn server(lab: &Lab) {
    let server = lab.java("Server 1000000000 60 0");
    let cost = |profiler| {
        let timing = time(lab, profiler, &server);
        timing.mean + timing.background
    };
    comparison_heading();
    let round = |_| (cost(Profiler::Stacktick), cost(Profiler::AsyncProfiler));
    comparison("All our CPU per sample, against its handler, us", (0..lab.rounds).map(round));
}

pub fn native(lab: &Lab) {
    for (peer, name) in NATIVE_PEERS {
        heading(&["Measure", "stacktick", name, "Ratio"]);
        for depth in [30, 300] {
            let rounds = rounds(lab, peer, &lab.depth(&format!("{depth} 2000")), ";main");
            row(&format!("Handler at depth {depth}, median, us"), &rounds, |round| {
                round.timing.median
            });
            row("Stacks that reach `main`, %", &rounds, |round| round.whole);
        }
        println!();
    }
}
