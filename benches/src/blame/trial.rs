//! One program under one profiler: the times that it measured itself, and the profiler's stacks.

use std::fs;
use std::process::Command;

use stacktick_testkit::{compile_c, repository, run, text};

use super::score::{Charge, Score};
use crate::lab::{Lab, Profiler, stacktick};

/// A common kernel's tick, so that all sample at the same rate.
const INTERVAL_MS: u64 = 4;
const RUN_MS: &str = "2000";
/// Every profiler gets all the debug information that the JIT can give.
const JVM_FLAGS: &str = "-Xbatch -XX:+UseG1GC -Xms512m -Xmx512m -XX:+AlwaysPreTouch \
    -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:CompileCommand=quiet \
    -XX:CompileCommand=inline,Programs*::first -XX:CompileCommand=inline,Programs*::second \
    -XX:CompileCommand=dontinline,Programs*::opaque* -XX:CompileCommand=dontinline,Split::loopOf*";

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Java,
    C,
}

pub struct Trial {
    /// The first part's true share, in percent.
    pub first: f64,
    /// The parts' times over that of the whole. The truth is only as good as this is near 1.
    pub additivity: f64,
    pub score: Score,
}

pub fn build(lab: &Lab) {
    let source = |name: &str| repository().join("benches/programs/blame").join(name);
    lab.jdk.compile(&["Split.java", "Programs.java"].map(source), &lab.path(""));
    compile_c(&source("split.c"), &lab.path("split"), &["-no-pie"]);
}

impl Trial {
    pub fn run(lab: &Lab, profiler: Profiler, language: Language, program: &str) -> Self {
        let mut native = Command::new(lab.path("split"));
        native.args([program, RUN_MS]);
        let command = match language {
            Language::Java => lab.java(&format!("{JVM_FLAGS} -Dprogram={program} Split {RUN_MS}")),
            Language::C => native,
        };
        let more = match (profiler, language) {
            // A real-time signal keeps us to POSIX timers, like the peer.
            (Profiler::Stacktick, _) => "signal=40,",
            (Profiler::AsyncProfiler, Language::Java) => "threads,collapsed,",
            (Profiler::AsyncProfiler, Language::C) => "threads,collapsed,features=pcaddr,",
            _ => "",
        };
        let output = text(&run(&mut lab.under_with(profiler, INTERVAL_MS, more, &command)).stdout);
        let [first, second, both]: [f64; 3] = ["first=", "second=", "both="].map(|name| {
            let time = output.split_whitespace().find_map(|it| it.strip_prefix(name)?.parse().ok());
            time.unwrap_or_else(|| panic!("{program} did not print {name}: {output}"))
        });
        let sum = first + second;
        let score = Score::new(&samples(lab, &folded(lab, profiler)), first / sum);
        Self { first: 100.0 * first / sum, additivity: sum / both, score }
    }
}

/// With the thread as each stack's first frame. No peer's file is read by our code.
fn folded(lab: &Lab, profiler: Profiler) -> String {
    let read = |name| fs::read_to_string(lab.path(name)).expect("it was written");
    match profiler {
        Profiler::Stacktick => {
            let options = ["--threads", "--format=folded"];
            text(&run(stacktick().arg("report").arg(lab.path("out.tick")).args(options)).stdout)
        }
        // It was told to write text, whatever the file's name.
        Profiler::AsyncProfiler => read("out.jfr"),
        _ => {
            run(lab.converter().args(["--threads", "out.jfr", "out.collapsed"]));
            read("out.collapsed")
        }
    }
}

fn samples(lab: &Lab, folded: &str) -> Vec<(Charge, f64)> {
    // A short-lived native thread may have no name.
    let is_measured = |line: &&str| line.starts_with("[measured") || line.contains(";measure;");
    let sample = |line: &str| {
        let (stack, weight) = line.rsplit_once(' ').expect("a line ends with its weight");
        let stack = with_inlines(lab, stack);
        // The converter appends each frame's kind, as in `_[i]`.
        let frames = Vec::from_iter(stack.split(';').filter_map(|frame| frame.split("_[").next()));
        (Charge::of(&frames), weight.parse().expect("a weight is a number"))
    };
    folded.lines().filter(is_measured).map(sample).collect()
}

/// async-profiler knows no inlined C functions, so addr2line finds them for the pc that it gives.
fn with_inlines(lab: &Lab, stack: &str) -> String {
    let Some((callers, pc)) = stack.rsplit_once(";0x") else { return stack.into() };
    let found = run(Command::new("addr2line").arg("-fie").arg(lab.path("split")).arg(pc));
    let found = text(&found.stdout);
    // Innermost first, each with a line for its place. The last is on the stack already.
    let names = Vec::from_iter(found.lines().step_by(2));
    names.iter().rev().skip(1).fold(callers.into(), |stack, name| format!("{stack};{name}"))
}
