//! The coroutines and futures that wait for the running code.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use stacktick_testkit::{Jdk, kotlin_libraries, kotlinc, run, workload};

use crate::common::{Recorded, Stacks, stacktick};
use crate::{FAST, configurations, on_jdks};

const GAP: &str = "[async gap]";
const CUT: &str = "[awaiters cut]";
const UNCERTAIN: &str = "[awaiters uncertain]";

/// A class, and for each of its working methods the chains that it may have, outermost first.
struct Program {
    class: &'static str,
    chains: &'static [(&'static str, &'static [&'static str])],
}

/// `...` stands for the frame before it, repeated up to the limit.
const FUTURES: Program = Program {
    class: "Futures",
    chains: &[
        ("shared", &["heavy", "light"]),
        ("supplied", &["lambda$constructs$0 $Render.apply parse"]),
        ("ran", &["finish"]),
        ("applied", &["reply handled parse"]),
        ("handled", &["reply"]),
        ("composed", &["reply"]),
        ("combined", &["reply merge"]),
        ("gathered", &["finish"]),
        ("crowded", &["parse"]),
        ("buried", &["parse"]),
        ("deep", &["[awaiters cut] parse ..."]),
        ("circular", &["[awaiters cut] merge ..."]),
        ("alone", &[""]),
    ],
};

const COROUTINES: Program = Program {
    class: "Coroutines",
    chains: &[
        ("shared", &["MAIN serve heavy", "MAIN serve light"]),
        ("switched", &["MAIN serve request load"]),
        ("scoped", &["MAIN serve scope"]),
        ("launched", &["MAIN serve parent"]),
        ("awaited", &["MAIN serve await"]),
        ("gathered", &["MAIN serve gather"]),
        ("timed", &["MAIN serve limit"]),
        ("collected", &["MAIN serve stream FLOW $stream$2.invokeSuspend $stream$3.emit"]),
        ("generated", &["MAIN serve"]),
        ("crowded", &["[awaiters cut]"]),
        ("driven", &["MAIN serve"]),
        ("deepest", &["[awaiters cut] descend ..."]),
        ("alone", &[""]),
    ],
};

static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("awaiters");
    Jdk::new(8).compile(&[workload("jvm/Futures.java")], &folder);
    run(&mut kotlinc(&workload("jvm/Coroutines.kt"), &folder));
    folder
});

/// `STACKTICK_AWAITERS_MS` makes the runs longer, and tries more configurations on every JDK.
fn long_run_ms() -> Option<u64> {
    std::env::var("STACKTICK_AWAITERS_MS").ok().map(|time| time.parse().unwrap())
}

impl Program {
    fn command(&self, version: u32, flags: &str, mode: &str, millis: u64, work: &str) -> Command {
        let mut java = Command::new(Jdk::under_test(version).bin("java"));
        java.arg("-cp").arg(format!("{}:{}", CLASSES.display(), kotlin_libraries()));
        java.args(format!("{flags} {} {mode} {millis} {work}", self.class).split_whitespace());
        java
    }

    fn record(&self, version: u32, flags: &str, mode: &str, millis: u64, work: &str) -> Recorded {
        let millis = long_run_ms().unwrap_or(millis);
        Recorded::new(&FAST, &self.command(version, flags, mode, millis, work))
    }

    /// The chains that the innermost working method may have.
    fn expected(&self, frames: &[String]) -> Option<&'static [&'static str]> {
        let mut running = frames.iter().rev().take_while(|frame| *frame != GAP);
        running.find_map(|frame| {
            let method = frame.strip_prefix(self.class)?.strip_prefix('.')?;
            self.chains.iter().find(|chain| chain.0 == method).map(|chain| chain.1)
        })
    }

    /// The samples in working methods, after the first 400 ms of CPU time.
    fn hot(&self, run: &Recorded) -> Stacks {
        run.stacks(&["--thread", "late"]).matching(|frames| self.expected(frames).is_some())
    }

    /// As the tables above spell it.
    fn chain(&self, frames: &[String]) -> String {
        let gap = frames.iter().position(|frame| frame == GAP).unwrap_or(0);
        let short = frames[..gap].iter().map(|frame| match frame.strip_prefix(self.class) {
            Some(own) if own.starts_with("$main$") => "MAIN",
            Some(own) => own.trim_start_matches('.'),
            None if frame == "kotlinx.coroutines.flow.AbstractFlow.collect" => "FLOW",
            None => frame,
        });
        let mut short: Vec<&str> = short.collect();
        if short.len() == 1 + 256 {
            short.dedup();
            short.push("...");
        }
        short.join(" ")
    }

    fn is_right(&self, frames: &[String]) -> bool {
        self.expected(frames).is_some_and(|chains| chains.contains(&&*self.chain(frames)))
    }

    /// A cut chain may lack its outer part, and an uncertain one may be anything.
    fn is_honest(&self, frames: &[String]) -> bool {
        let chain = self.chain(frames);
        let is_inner_part = |part: &str| {
            let part = part.trim_start();
            self.expected(frames).into_iter().flatten().any(|whole| {
                match whole.strip_suffix(" ...") {
                    Some(repeated) => {
                        part.split_whitespace().all(|frame| repeated.ends_with(frame))
                    }
                    None => whole.ends_with(part),
                }
            })
        };
        self.is_right(frames)
            || chain.is_empty()
            || has(frames, UNCERTAIN)
            || chain.strip_prefix(CUT).is_some_and(is_inner_part)
    }
}

fn has(frames: &[String], wanted: &str) -> bool {
    frames.iter().any(|frame| frame == wanted)
}

/// Each construct gets an equal part of the time. Between them, the JDKs try each configuration.
fn check_constructs(program: &Program, version: u32) {
    let usual = match version {
        8 => "-XX:+UseSerialGC -Xint",
        11 => "-XX:+UseParallelGC -XX:-UseCompressedOops",
        17 => "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        21 => "-XX:+UseG1GC -XX:-TieredCompilation -XX:CompileThreshold=200",
        22..=24 => "-XX:+UseG1GC",
        _ => "-XX:+UseG1GC -XX:+UseCompactObjectHeaders",
    };
    let mut all = if long_run_ms().is_some() { configurations(version) } else { vec![usual] };
    // Its chains are often uncertain, so it has tests of its own.
    all.retain(|flags| !flags.contains("ZGC"));
    for flags in all {
        let hot = program.hot(&program.record(version, flags, "all", 600, "30000 false"));
        let right = hot.matching(|frames| program.is_right(frames));
        let (class, share) = (program.class, right.share_of(&hot));
        println!("{class}, JDK {version}, {flags}: {share:.4} of {}", hot.weight());
        // One stack may weigh much on a loaded machine.
        hot.assert_most(if long_run_ms().is_some() { 0.97 } else { 0.85 }, |frames| {
            program.is_right(frames)
        });
        hot.assert_most(1.0, |frames| program.is_honest(frames));
    }
}

on_jdks!(each_kind_of_dependent_stage_is_named);
fn each_kind_of_dependent_stage_is_named(version: u32) {
    check_constructs(&FUTURES, version);
}

on_jdks!(each_way_to_wait_for_a_coroutine_is_followed);
fn each_way_to_wait_for_a_coroutine_is_followed(version: u32) {
    check_constructs(&COROUTINES, version);
}

/// The work is inlined in the library's frame here, so its variables are in no table. JDK 17 keeps
/// the future in a vector register.
#[test]
fn two_callers_of_the_same_work_get_their_shares() {
    let versions = if long_run_ms().is_some() { &[8, 11, 17, 21, 25][..] } else { &[17] };
    for (&version, program) in versions.iter().flat_map(|v| [(v, FUTURES), (v, COROUTINES)]) {
        // JDK 8's C2 may describe the inlined loop as any method near it, so every sample counts.
        let run = program.record(version, "-Xbatch", "shares", 2000, "5000 false");
        let hot = run.stacks(&["--thread", "late"]);
        let [heavy, light] = ["heavy", "light"]
            .map(|caller| hot.matching(|frames| program.chain(frames).ends_with(caller)))
            .map(|stacks| stacks.share_of(&hot));
        println!("{}, JDK {version}: {heavy:.4}, {light:.4} of {}", program.class, hot.weight());
        // A signal stands for up to 10 ms.
        let tolerance = 4.5 * (0.75 * 0.25 * 10.0 / hot.weight() as f64).sqrt();
        assert!(heavy + light > 0.7 && (heavy / (heavy + light) - 0.75).abs() < tolerance, "{hot}");
    }
}

#[test]
fn a_suspended_function_has_its_line_and_the_machine_stack_has_no_chain() {
    let source = fs::read_to_string(workload("jvm/Coroutines.kt")).unwrap();
    let [request, load] = ["request", "load"].map(|name| {
        let line = source.lines().position(|line| line.ends_with(&format!("// line of {name}")));
        format!("Coroutines.{name} (Coroutines.kt:{})", line.unwrap() + 1)
    });
    // JDK 11's tables do not say where annotations are.
    let run = COROUTINES.record(11, "", "all", 1500, "300000 false");
    let switched = |options: &[&str]| {
        let stacks = run.stacks(&[&["--thread", "late"], options].concat());
        stacks.matching(|frames| frames.iter().any(|at| at.starts_with("Coroutines.switched")))
    };
    let expected = [request, load, GAP.into()];
    switched(&["--lines"]).assert_most(0.9, |frames| frames.windows(3).any(|at| at == expected));
    let machine = switched(&["--no-awaiters"]);
    machine
        .assert_most(1.0, |frames| !frames.iter().any(|at| at == GAP || at == "Coroutines.load"));
    let resumed = ["java.lang.Thread.run", "kotlinx.coroutines.DispatchedTask.run"];
    assert!(machine.through(&resumed).share_of(&machine) > 0.9, "{machine}");
}

#[test]
fn a_chain_is_right_or_marked_while_its_objects_move() {
    let mut runs = vec![(25, "-XX:+UseZGC"), (21, "-XX:+UseShenandoahGC"), (8, "-XX:+UseG1GC")];
    if long_run_ms().is_some() {
        runs.extend([(17, "-XX:+UseZGC"), (21, "-XX:+UseZGC -XX:+ZGenerational")]);
        runs.extend([(25, "-XX:+UseG1GC"), (25, "-XX:+UseShenandoahGC")]);
        runs.extend([(11, "-XX:+UseParallelGC"), (17, "-XX:+UseSerialGC")]);
    }
    for (version, collector) in runs {
        for program in [FUTURES, COROUTINES] {
            let flags = format!("{collector} -Xmx64m");
            let hot = program.hot(&program.record(version, &flags, "all", 600, "30000 true"));
            let is_right_if_trusted = |frames: &[String]| {
                let trusted: Vec<_> =
                    frames.iter().filter(|at| *at != UNCERTAIN).cloned().collect();
                program.is_right(&trusted)
            };
            let uncertain = hot.matching(|frames| has(frames, UNCERTAIN));
            let [right, marked, marked_right] = [
                hot.matching(|frames| program.is_right(frames)),
                uncertain.clone(),
                uncertain.matching(is_right_if_trusted),
            ]
            .map(|stacks| stacks.share_of(&hot));
            println!(
                "{}, JDK {version}, {collector}: {right:.4} right, {marked:.4} uncertain \
                 ({marked_right:.4} right), of {}",
                program.class,
                hot.weight()
            );
            hot.assert_most(0.8, |frames| program.is_right(frames));
            hot.assert_most(1.0, |frames| program.is_honest(frames));
        }
    }
}

/// ZGC mends an outer frame only when the thread returns to it.
#[test]
fn a_future_that_takes_the_old_place_of_another_is_not_trusted() {
    let run = FUTURES.record(25, "-XX:+UseZGC -Xmx32m", "buried", 2000, "2000000 true");
    let hot = FUTURES.hot(&run);
    hot.assert_most(1.0, |frames| FUTURES.is_honest(frames));
    let certain = hot.matching(|frames| FUTURES.is_right(frames));
    assert!(certain.weight() > 0, "a frame is trusted until the next pause:\n{hot}");
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_jvm_that_was_already_running_has_chains() {
    for (version, program) in [(17, FUTURES), (25, COROUTINES)] {
        let mut java = program.command(version, "", "all", 600_000, "30000 false");
        let mut java = Running(java.stdout(Stdio::piped()).spawn().unwrap());
        let mut output = BufReader::new(java.0.stdout.take().unwrap()).lines();
        assert_eq!(output.next().unwrap().unwrap(), "warm");
        let (pid, file) = (java.0.id().to_string(), tempfile::NamedTempFile::new().unwrap());
        let options = ["record", "--pid", &pid, "--duration", "2s", "-o"];
        run(stacktick().args(options).arg(file.path()).args(FAST));
        let hot = Stacks::of(file.path(), &["--thread", "late"]);
        let hot = hot.matching(|frames| program.expected(frames).is_some());
        let right = hot.matching(|frames| program.is_right(frames)).share_of(&hot);
        println!("{}, JDK {version}, attached: {right:.4} of {}", program.class, hot.weight());
        // The first samples come before the collector has met the library's methods.
        hot.assert_most(0.6, |frames| program.is_right(frames));
        hot.assert_most(1.0, |frames| program.is_honest(frames));
    }
}
