//! `stacktick status` and `stacktick stop`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::recording::{self, RunFile, Tally};
use stacktick_protocol::proc::Stat;
use stacktick_protocol::{Options, messages};

use crate::attach::{Agent, Target, pid_of};
use crate::record::control;
use crate::report;
use crate::words::counted;

/// Say whether a process is being recorded; exit with 1 if it is not
#[derive(clap::Args)]
pub struct StatusArgs {
    /// The process, as it was given to record
    #[arg(value_name = "PID|NAME")]
    pid: String,
}

/// End the recording of a process, and wait until it is saved; the process runs on
#[derive(clap::Args)]
pub struct StopArgs {
    /// The process, as it was given to record
    #[arg(value_name = "PID|NAME")]
    pid: String,
}

/// What its agent says of a recording that no `record` has under this process's id.
fn other_recording(pid: u32) -> Option<String> {
    let agent = Agent::if_listening(&Target::find(pid).ok()?).ok()??;
    let refusal = agent.try_out(&Options::default()).err()?.to_string();
    messages::output_in(&refusal).map(str::to_owned)
}

pub fn status(args: StatusArgs) -> Result<ExitCode> {
    let pid = pid_of(&args.pid, true)?;
    let progress = control::ask(pid, false).map(|it| {
        let samples = RunFile::open(&it.output)
            .and_then(|file| Tally::default().update(file.file()))
            .unwrap_or(0);
        format!(
            "{}: {} s, {}",
            it.output.display(),
            it.length.as_secs(),
            counted(samples, "sample")
        )
    });
    let place = progress.or_else(|| other_recording(pid));
    let state =
        place.as_ref().map_or("not being recorded".into(), |it| format!("being recorded to {it}"));
    writeln!(io::stdout(), "process {pid} is {}", escape_for_terminal(&state))?;
    Ok(if place.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn stop(args: StopArgs) -> Result<ExitCode> {
    let pid = pid_of(&args.pid, true)?;
    let Some(control::Progress { output, .. }) = control::ask(pid, true) else {
        let parent_of = |&pid: &u32| Stat::of(pid).map(|it| it.parent).filter(|&it| it != 0);
        let mut ancestors = std::iter::successors(parent_of(&pid), parent_of);
        let output = other_recording(pid);
        let writes_it = |&root: &u32| {
            control::ask(root, false).is_some_and(|it| it.output.to_str() == output.as_deref())
        };
        if let Some(root) = ancestors.find(writes_it) {
            bail!(
                "process {pid} is recorded as a descendant of process {root}; run `stacktick stop {root}`"
            );
        }
        match output {
            Some(output) => bail!(
                "process {pid} records to {output}, but no `record` of yours was given its id; name the process that was. \
                 An agent that records by itself goes on until its duration is over"
            ),
            None => bail!(
                "process {pid} is not being recorded; a recording is saved by itself when its process ends"
            ),
        }
    };
    let profile = RunFile::open(&output).ok().and_then(|file| recording::read(file.file()).ok());
    let summary = profile.map(|profile| report::summary(&profile) + "\n").unwrap_or_default();
    writeln!(
        anstream::stderr(),
        "{summary}Saved {}",
        escape_for_terminal(&output.display().to_string())
    )?;
    Ok(ExitCode::SUCCESS)
}
