//! `record -- COMMAND`: runs it with the agent preloaded.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, thread};

use anyhow::Result;
use stacktick_profile::Profile;
use stacktick_protocol::{Options, VARIABLE};
use stacktick_symbolizer::Symbolizer;

use super::audit::Audit;
use super::child::Child;
use super::control::{Control, MUST_STOP};
use super::detach::Detached;
use super::gate::Gate;
use super::relay::Relay;
use super::status_line::StatusLine;
use super::{Args, begin, close, finish, program};
use crate::agent;
use crate::words::say;

/// Two rounds of a collector, in which it sees that the run is over and writes its last samples.
const LAST_WORDS: Duration = Duration::from_millis(200);

const SURVIVORS: &str = "the command ended, and left descendants running, as a daemon does; \
    --wait-for-children goes on sampling them";

pub fn record(args: &Args, mut options: Options, detached: Option<Detached>) -> Result<ExitCode> {
    let name = &args.command[0];
    let path = match program::find(name) {
        Ok(path) => path,
        Err(error) => return Ok(program::refuse(name, &error)),
    };
    let (agent, obstacle) = (agent::path()?, program::obstacle(&path));
    let spawn = |mut command: Command| {
        detached.iter().for_each(|detached| detached.free_pipes(&mut command));
        Child::spawn(command)
    };
    let needs_pid =
        options.output.file_name().is_some_and(|it| it.to_string_lossy().contains("%p"));
    let waiting = needs_pid.then(|| Gate::before(&args.command)).transpose()?;
    let waiting =
        waiting.map(|(gate, command)| spawn(command).map(|child| (gate, child))).transpose()?;
    let (file, output) =
        begin(&mut options, &args.output, waiting.as_ref().map_or(0, |it| it.1.pid()))?;
    let mut audit = Audit::new(&options);
    // Without it, only those that cannot open the file are lost, and they are counted.
    let relay =
        options.rotate.is_none().then(|| Relay::start(&options.output, false).ok()).flatten();
    options.relay = relay.as_ref().map(|relay| relay.address);
    options.public_agent = relay.as_ref().and_then(|_| agent::public_copy(&agent));
    if let Some(obstacle) = obstacle {
        say(&format!("{} cannot be profiled, as {}", path.display(), obstacle.cause()));
    }
    let variables = [(VARIABLE, options.encode()), ("LD_PRELOAD", preload(&agent))];
    let variables =
        if obstacle.is_some_and(|it| it.forbids_preloading()) { &[] } else { &variables[..] };
    let mut status_line = StatusLine::new(&options.output)?;
    let started = match waiting {
        Some((gate, child)) => gate.open(variables).map(|()| child),
        None => {
            let mut command = Command::new(name);
            command.args(&args.command[1..]).envs(variables.iter().cloned());
            spawn(command)
        }
    };
    let mut child = match started {
        Ok(child) => child,
        Err(error) => return Ok(program::refuse(name, &error)),
    };
    if let Some(obstacle) = obstacle {
        let program = path.file_name().unwrap_or_default().to_string_lossy();
        audit.note_escape(child.pid(), &program, obstacle.cause());
        // The reader must meet this before any chunk that a later program of that process writes.
        let _ = file.append(&audit.take_chunks());
    }
    let control = Control::listen(&[child.pid()], &options);
    if let Some(detached) = detached {
        // A reader that has gone is no reason to leave the command unattended.
        let _ = writeln!(io::stdout(), "{}", child.pid());
        detached.let_go(child.pid())?;
    }
    let ending = child.wait(args.wait_for_children, Some(&mut status_line), &mut audit);
    drop(status_line);
    if ending.as_ref().is_some_and(|it| it.has_survivors) {
        audit.warn(SURVIVORS);
    }
    audit.end(!file.is_at(&options.output));
    let file = close(file, &options);
    relay.inspect(|relay| relay.end());
    if ending.as_ref().is_none_or(|it| it.has_survivors) {
        thread::sleep(LAST_WORDS);
    }
    let _ = file.as_ref().map(|file| file.append(&audit.take_chunks()));
    let mut running = Some(child);
    running.take_if(|_| ending.is_some()).into_iter().for_each(Child::stop_relaying);
    // Whatever becomes of the recording, the status is the command's.
    let symbolize = |profile: &mut Profile| Symbolizer::new(Vec::new()).symbolize(profile);
    if let Err(error) = finish(file, &output, &options, None, symbolize) {
        say(&format!("{error:#}"));
    }
    drop(control);
    // A second stop may have come while the first was carried out.
    MUST_STOP.store(false, Relaxed);
    let ending = ending.or_else(|| running?.wait(false, None, &mut audit));
    Ok(ExitCode::from(ending.map_or(0, |it| it.status)))
}

/// Ours goes last, so that the others' hooks see the program's calls as they would without us.
fn preload(agent: &Path) -> OsString {
    let others = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty());
    others
        .iter()
        .map(OsString::as_os_str)
        .chain([agent.as_os_str()])
        .collect::<Vec<_>>()
        .join(OsStr::new(":"))
}
