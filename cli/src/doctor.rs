//! `stacktick doctor`: tries the profiler on this machine, and says how to get what is missing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::{Profile, recording};
use stacktick_protocol::time::tick;
use stacktick_protocol::{Options, VARIABLE, program};
use stacktick_symbolizer::Symbolizer;

use crate::agent;
use crate::words::{CAUTION, HOT, counted, time};

/// For the shell, which unlike a static build of this command can load the agent.
const TRIAL: &str = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done";

/// Say what works on this machine, and how to get the rest
#[derive(clap::Args)]
pub struct Args {}

enum Finding {
    Works(String),
    Lacks(String),
}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    let mut findings = vec![("System", system())];
    match agent::path() {
        Err(error) => findings.push(("Agent", Err(error))),
        Ok(agent) => {
            findings.push(("Agent", Ok(Finding::Works(agent.display().to_string()))));
            match shell_trial(&agent) {
                Err(error) => findings.push(("Sampling", Err(error))),
                Ok(profile) => {
                    findings.push(("Sampling", sampling(&profile)));
                    findings.push(("Symbols", Ok(symbols(profile))));
                    findings.push(("Java", Ok(java(&agent))));
                }
            }
        }
    }
    findings.push(("Threads", Ok(timers())));
    let mut out = anstream::stdout();
    for (subject, finding) in &findings {
        let (style, verdict, text) = match finding {
            Ok(Finding::Works(text)) => (anstyle::Style::new(), "ok", text.clone()),
            Ok(Finding::Lacks(text)) => (CAUTION, "note", text.clone()),
            Err(error) => (HOT, "FAIL", format!("{error:#}")),
        };
        writeln!(out, "{style}{verdict:4}{style:#}  {subject:9} {}", escape_for_terminal(&text))?;
    }
    Ok(ExitCode::from(u8::from(findings.iter().any(|finding| finding.1.is_err()))))
}

fn system() -> Result<Finding> {
    const FLOORS: &str = "it needs Linux 3.10 or later, and glibc 2.17 or later or musl";
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").context("mount /proc")?;
    let mut system = format!("Linux {}", kernel.trim());
    let mut is_new_enough = version(&kernel) >= [3, 10];
    // This command may be static, so its own C library says nothing. musl has no such variable.
    let glibc = Command::new("getconf").arg("GNU_LIBC_VERSION").output().map(|it| it.stdout);
    let glibc = String::from_utf8_lossy(&glibc.unwrap_or_default()).into_owned();
    if let Some(number) = glibc.trim().strip_prefix("glibc ") {
        system += &format!(", glibc {number}");
        is_new_enough &= version(number) >= [2, 17];
    }
    ensure!(is_new_enough, "{system}; {FLOORS}");
    Ok(Finding::Works(system))
}

fn version(text: &str) -> [u32; 2] {
    let mut numbers = text.split(|it: char| !it.is_ascii_digit()).map(str::parse);
    [(); 2].map(|()| numbers.next().and_then(Result::ok).unwrap_or(0))
}

fn shell_trial(agent: &Path) -> Result<Profile> {
    if let Some(obstacle) = program::obstacle_in(c"/bin/sh") {
        bail!("/bin/sh cannot serve for a trial, as {}", obstacle.cause());
    }
    trial(agent, Command::new("/bin/sh").args(["-c", TRIAL]))
}

fn trial(agent: &Path, command: &mut Command) -> Result<Profile> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let options = Options { output: folder.path().join("trial.tick"), ..Options::default() };
    let output = command.env("LD_PRELOAD", agent).env(VARIABLE, options.encode()).output()?;
    let words = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the trial ended with {}: {}", output.status, words.trim());
    let profile = fs::File::open(&options.output).ok().and_then(|file| recording::read(file).ok());
    profile
        .filter(|profile| !profile.processes.is_empty())
        .with_context(|| format!("the agent did not run: {}", words.trim()))
}

fn sampling(profile: &Profile) -> Result<Finding> {
    let count = profile.samples.len() as u64;
    ensure!(
        count > 0,
        "CPU timers never fired; a sandbox may forbid timer_create. {}",
        profile.warnings.join(" ")
    );
    let tick = time(tick().as_nanos() as f64);
    let samples = counted(count, "sample");
    Ok(Finding::Works(format!("{samples} of a short shell loop; timers fire at most every {tick}")))
}

fn symbols(mut profile: Profile) -> Finding {
    Symbolizer::new(Vec::new()).symbolize(&mut profile);
    let in_libc = |address: stacktick_profile::NativeAddress| {
        profile.modules[address.module].file_name().starts_with("libc.")
    };
    match profile
        .locations
        .rows()
        .iter()
        .any(|at| at.address.is_some_and(in_libc) && !at.needs_symbols)
    {
        true => Finding::Works("the C library has debug information".into()),
        false => Finding::Lacks(
            "the C library shows few names and no lines; install libc6-dbg or glibc-debuginfo"
                .into(),
        ),
    }
}

fn java(agent: &Path) -> Finding {
    let java =
        env::var_os("JAVA_HOME").map_or("java".into(), |home| PathBuf::from(home).join("bin/java"));
    match trial(agent, Command::new(&java).arg("-version")) {
        Ok(profile) => {
            match profile.processes.rows().iter().find(|process| !process.runtime.is_empty()) {
                Some(process) if profile.warnings.is_empty() => {
                    Finding::Works(process.runtime.clone())
                }
                _ => Finding::Lacks(format!(
                    "{} is not fully supported. {}",
                    java.display(),
                    profile.warnings.join(" ")
                )),
            }
        }
        Err(error) => Finding::Lacks(format!(
            "{} was not tried ({error}); set JAVA_HOME to try a JVM",
            java.display()
        )),
    }
}

fn timers() -> Finding {
    const PLENTY: u64 = 5000;
    match getrlimit(Resource::RLIMIT_SIGPENDING)
        .ok()
        .map(|it| it.0)
        .filter(|&it| it != RLIM_INFINITY)
    {
        Some(limit @ ..PLENTY) => {
            Finding::Lacks(format!("at most {limit} can have a timer; raise `ulimit -i`"))
        }
        Some(limit) => Finding::Works(format!("{limit} can have a timer (`ulimit -i`)")),
        None => Finding::Works("any number can have a timer".into()),
    }
}
