//! `record --pid`: has the agents in running processes write to a file of ours.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use stacktick_profile::recording::RunFile;
use stacktick_protocol::messages::Request;
use stacktick_protocol::{Options, Run};

use super::Args;
use super::audit::{Audit, living_descendants};
use super::child::{ENDINGS, REDRAW};
use super::control::{Control, MUST_STOP};
use super::detach::Detached;
use super::relay::Relay;
use super::status_line::StatusLine;
use crate::attach::{Agent, Target, YOUTH, name_of};
use crate::words::say;

const MOST_REFUSALS: usize = 5;

/// The processes of one recording.
struct Members {
    options: Options,
    /// Several may have different users, so none gets the file itself.
    relay: Option<Arc<Relay>>,
    /// Those that were asked. The others have inherited the recording.
    asked: Vec<(Target, Agent)>,
    /// Of the descendants that have been dealt with.
    known: BTreeSet<u32>,
    refusals: Vec<String>,
}

pub fn record(
    pids: &[u32],
    args: &Args,
    mut options: Options,
    detached: Option<Detached>,
) -> Result<()> {
    let cannot_record = |pid| move || format!("cannot record process {pid}");
    // Each process takes a few descriptors.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let mut roots = Vec::new();
    for &pid in pids {
        let target = Target::find(pid).with_context(cannot_record(pid))?;
        try_out(&target, &options)
            .map_err(|error| target.explain(error))
            .with_context(cannot_record(pid))?;
        roots.push(target);
    }
    let (file, output) = super::begin(&mut options, &args.output, pids[0])?;
    let needs_relay = (args.children || pids.len() > 1) && options.rotate.is_none();
    let relay = needs_relay.then(|| Relay::start(&options.output, true)).transpose()?;
    // The process may have another time namespace, and so another time since the boot.
    let run = options.run.map(|run| Run { boot_ns: 0, ..run });
    let theirs = Options {
        run,
        relay: relay.as_ref().filter(|_| args.children).map(|it| it.address),
        ..options.clone()
    };
    let mut members = Members {
        options: theirs,
        relay,
        asked: Vec::new(),
        known: pids.iter().copied().collect(),
        refusals: Vec::new(),
    };
    let before = costs_of_descendants(pids[0]);
    stop_on_signals();
    for &pid in pids {
        // One may have inherited it from another.
        let has_joined = members.relay.as_ref().is_some_and(|it| it.pids().contains(&pid));
        (!has_joined)
            .then(|| members.ask(Target::find(pid)?))
            .transpose()
            .with_context(cannot_record(pid))?;
    }
    let parents = if args.children { pids } else { &[] };
    members.adopt(parents);
    let control = Control::listen(pids, &options);
    let until = if options.duration.is_some() || args.detach { "" } else { " until Ctrl-C" };
    match members.asked.len() {
        1 => say(&format!("recording process {}{until}", pids[0])),
        count => say(&format!("recording {count} processes{until}")),
    }
    if let Some(detached) = detached {
        control.as_ref().map_err(|error| {
            anyhow::anyhow!("`stacktick stop` could not find it: {error}; leave out --detach")
        })?;
        detached.let_go(pids[0])?;
    }

    members.wait(parents, StatusLine::new(&options.output)?)?;
    let mut audit = Audit::new(&options);
    members.end(pids, &mut audit);
    let file = super::close(file, &options);
    let _ = file
        .as_ref()
        .ok()
        .filter(|_| !members.refusals.is_empty())
        .map(|file| file.append(&audit.take_chunks()));
    let busy = busiest_descendant(pids[0], &before).filter(|_| !args.children).map(|child| {
        format!(
            "process {} left the work to its children, such as {child}; add --children",
            pids[0]
        )
    });
    match super::finish(file, &output, &options, busy, |profile| roots[0].symbolize(profile)) {
        // The last of several files may well be empty.
        Err(error) if options.rotate.is_some() => say(&format!("{error:#}")),
        result => result?,
    }
    Ok(())
}

impl Members {
    fn ask(&mut self, target: Target) -> Result<()> {
        let agent = Agent::of(&target, &self.options)?;
        let handed: Option<OwnedFd> = match &self.relay {
            Some(relay) => Some(relay.connection(target.pid)?.into()),
            None if self.options.rotate.is_some() => None,
            // With an offset of its own, since ours is for reading.
            None => Some(RunFile::join(&self.options.output)?.file().try_clone()?.into()),
        };
        let request = Request {
            record: Some(self.options.encode().into_encoded_bytes()),
            ..Request::default()
        };
        agent.ask(request, handed.as_ref().map(AsFd::as_fd))?;
        self.asked.push((target, agent));
        Ok(())
    }

    /// Asks the descendants that have not inherited the recording.
    fn adopt(&mut self, parents: &[u32]) {
        let (mut living, mut own) = (BTreeSet::new(), BTreeSet::from([std::process::id()]));
        for &parent in parents {
            living_descendants(parent, |pid, _| _ = living.insert(pid));
        }
        if living.contains(&std::process::id()) {
            living_descendants(std::process::id(), |pid, _| _ = own.insert(pid));
        }
        self.known.retain(|pid| living.contains(pid) || parents.contains(pid));
        let joined = self.relay.as_ref().map(|relay| relay.pids()).unwrap_or_default();
        for pid in living.into_iter().filter(|pid| !own.contains(pid) && !joined.contains(pid)) {
            let target = Target::find(pid);
            // A young one may be about to join, or to become another program.
            let is_young =
                |it: &Target| it.age() < YOUTH && !matches!(Agent::if_listening(it), Ok(Some(_)));
            if MUST_STOP.load(Relaxed)
                || target.as_ref().is_ok_and(is_young)
                || !self.known.insert(pid)
            {
                continue;
            }
            let (name, own_output) = (name_of(pid), self.options.output.display().to_string());
            let outcome = target
                .and_then(|target| try_out(&target, &self.options).and_then(|()| self.ask(target)));
            let cause = outcome
                .err()
                .map(|error| format!("{error:#}"))
                .filter(|it| !it.contains(&own_output));
            if let Some(cause) = cause.filter(|_| Target::find(pid).is_ok_and(|it| !it.has_ended()))
            {
                self.refusals.push(format!("{name} ({pid}) was not recorded, as {cause}"));
            }
        }
    }

    /// Until we are told to stop, or all have finished or gone.
    fn wait(&mut self, parents: &[u32], mut line: StatusLine) -> io::Result<()> {
        let (mut was_stopped, mut last_search) = (false, Instant::now());
        let end = self.options.duration.map(|it| Instant::now() + self.options.delay + it);
        let mut done = BTreeSet::new();
        while !MUST_STOP.load(Relaxed) {
            let going =
                Vec::from_iter(self.asked.iter().enumerate().filter(|it| !done.contains(&it.0)));
            let has_heirs = || {
                !parents.is_empty() && self.relay.as_ref().is_some_and(|it| !it.pids().is_empty())
            };
            if going.is_empty() && (!has_heirs() || end.is_some_and(|end| Instant::now() >= end)) {
                break;
            }
            let mut waits = Vec::from_iter(
                going.iter().map(|(_, it)| PollFd::new(it.1.0.as_fd(), PollFlags::POLLIN)),
            );
            match poll(&mut waits, REDRAW.try_into().unwrap_or(PollTimeout::MAX)) {
                Ok(_) | Err(Errno::EINTR) => line.draw(),
                Err(error) => return Err(error.into()),
            }
            done.extend(
                going.iter().zip(waits).filter(|it| it.1.any() == Some(true)).map(|it| it.0.0),
            );
            if going.first().is_some_and(|it| it.1.0.is_stopped())
                && !std::mem::replace(&mut was_stopped, true)
            {
                say("the process is stopped, and the recording cannot end until it goes on");
            }
            if last_search.elapsed() >= REDRAW
                && end.is_none_or(|end| Instant::now() + REDRAW < end)
            {
                self.adopt(parents);
                last_search = Instant::now();
            }
        }
        Ok(())
    }

    fn end(&self, roots: &[u32], audit: &mut Audit) {
        self.asked.iter().for_each(|(_, agent)| _ = agent.0.shutdown(Shutdown::Write));
        for (target, agent) in &self.asked {
            let Some(error) = agent.reply().err().filter(|_| roots.contains(&target.pid)) else {
                continue;
            };
            // The agent's thread ends a moment before its process does.
            std::thread::sleep(REDRAW);
            say(&match target.libraries().is_ok_and(|libraries| libraries.agent().is_some()) {
                true => format!("sampling stopped early: {error}"),
                false => format!("process {} has ended, or runs another program", target.pid),
            });
        }
        self.relay.iter().for_each(|relay| relay.end());
        self.refusals.iter().take(MOST_REFUSALS).for_each(|refusal| audit.warn(refusal));
        if let more @ 1.. = self.refusals.len().saturating_sub(MOST_REFUSALS) {
            audit.warn(&format!("{more} more of the descendants were not recorded"));
        }
    }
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
fn try_out(target: &Target, options: &Options) -> Result<()> {
    if options.rotate.is_some() {
        let folder = options.output.parent().unwrap_or(Path::new("/"));
        let is_ours = target.user.uid == nix::unistd::geteuid().as_raw();
        ensure!(
            is_ours && (target.shares(folder) || !fs::exists(folder)?),
            "under --rotate it makes the files itself; run as its user, in a folder that it shares"
        );
    }
    Agent::of(target, options)?.try_out(options)
}

fn stop_on_signals() {
    extern "C" fn note(_: libc::c_int) {
        MUST_STOP.store(true, Relaxed);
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
