//! `record --pid`: has the agent in a running process write to a file of ours.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use stacktick_profile::recording::RunFile;
use stacktick_protocol::messages::Request;
use stacktick_protocol::{Options, Run};

use super::audit::living_descendants;
use super::child::{ENDINGS, REDRAW};
use super::status_line::StatusLine;
use crate::attach::{Agent, Target};
use crate::words::say;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn record(pid: u32, mut options: Options, output: &Path) -> Result<()> {
    let cannot_record = || format!("cannot record process {pid}");
    let target = Target::find(pid).with_context(cannot_record)?;
    let agent = reach(&target, &options).map_err(|error| target.explain(error));
    let agent = agent.with_context(cannot_record)?;
    let (file, output) = super::begin(&mut options, output)?;
    // The process may have another time namespace, and so another time since the boot.
    let theirs =
        Options { run: options.run.map(|run| Run { boot_ns: 0, ..run }), ..options.clone() };
    let request =
        Request { record: Some(theirs.encode().into_encoded_bytes()), ..Request::default() };
    let before = costs_of_descendants(pid);
    // With an offset of its own, since ours is for reading.
    let handed = options.rotate.is_none().then(|| RunFile::join(&options.output)).transpose()?;
    stop_on_signals();
    agent.ask(request, handed.as_ref().map(|it| it.file().as_fd())).with_context(cannot_record)?;
    let until = if options.duration.is_some() { "" } else { " until Ctrl-C" };
    say(&format!("recording process {pid}{until}"));

    wait(&target, &agent, StatusLine::new(&options.output)?)?;
    let _ = agent.0.shutdown(Shutdown::Write);
    if let Err(error) = agent.reply() {
        // The agent's thread ends a moment before its process does.
        std::thread::sleep(REDRAW);
        say(&match target.libraries().is_ok_and(|libraries| libraries.agent().is_some()) {
            true => format!("sampling stopped early: {error}"),
            false => format!("process {pid} has ended, or runs another program"),
        });
    }
    let file = super::close(file, &options);
    let busy = busiest_descendant(pid, &before).map(|child| {
        format!("process {pid} left the work to its children; record one of those, such as {child}")
    });
    match super::finish(file, &output, &options, busy, |profile| target.symbolize(profile)) {
        // The last of several files may well be empty.
        Err(error) if options.rotate.is_some() => say(&format!("{error:#}")),
        result => result?,
    }
    Ok(())
}

fn costs_of_descendants(pid: u32) -> BTreeMap<u32, Duration> {
    let mut costs = BTreeMap::new();
    living_descendants(pid, |child, cost| _ = costs.insert(child, cost));
    costs
}

/// The one that has used the most CPU time since `before`, if any has used some.
fn busiest_descendant(pid: u32, before: &BTreeMap<u32, Duration>) -> Option<u32> {
    let gains = costs_of_descendants(pid).into_iter().map(|(child, cost)| {
        (cost.saturating_sub(before.get(&child).copied().unwrap_or_default()), child)
    });
    gains.max().filter(|(gain, _)| !gain.is_zero()).map(|(_, child)| child)
}

/// Whatever can be refused is refused here, before an earlier recording is moved aside.
fn reach(target: &Target, options: &Options) -> Result<Agent> {
    if options.rotate.is_some() {
        let folder = options.output.parent().unwrap_or(Path::new("/"));
        let is_ours = target.user.uid == nix::unistd::geteuid().as_raw();
        ensure!(
            is_ours && (target.shares(folder) || !fs::exists(folder)?),
            "under --rotate it makes the files itself; run as its user, in a folder that it shares"
        );
    }
    let trial = Some(options.encode().into_encoded_bytes());
    Agent::of(target, options)?.ask(Request { trial, ..Request::default() }, None)?;
    Agent::of(target, options)
}

fn stop_on_signals() {
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Relaxed);
    }
    for signal in ENDINGS {
        // SAFETY: all zeros is a valid action, and the handler only sets a flag. A second signal
        // has its default effect. Under `nohup` a hang-up stays ignored.
        unsafe {
            let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
            (new.sa_sigaction, new.sa_flags) = (note as *const () as usize, libc::SA_RESETHAND);
            libc::sigaction(signal, &new, &mut old);
            if signal == libc::SIGHUP && old.sa_sigaction == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Until we are interrupted, or the agent has finished or gone.
fn wait(target: &Target, agent: &Agent, mut line: StatusLine) -> io::Result<()> {
    let limit = REDRAW.try_into().ok();
    let mut was_stopped = false;
    while !IS_INTERRUPTED.load(Relaxed) {
        match poll(
            &mut [PollFd::new(std::os::fd::AsFd::as_fd(&agent.0), PollFlags::POLLIN)],
            limit.unwrap_or(PollTimeout::MAX),
        ) {
            Ok(0) | Err(Errno::EINTR) => line.draw(),
            result => return Ok(result.map(drop)?),
        }
        if target.is_stopped() && !std::mem::replace(&mut was_stopped, true) {
            say("the process is stopped, and the recording cannot end until it goes on");
        }
    }
    Ok(())
}
