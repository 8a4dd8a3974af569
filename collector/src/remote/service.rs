//! The life of the collector's thread: rounds while there is a recording, and requests between.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use stacktick_profile::recording::RunFile;
use stacktick_sampler::{self as sampler, doorbell, signals};
use stacktick_vm_shim::java;

use super::door::{self, Door};
use super::dump::Dump;
use super::protocol::{self, Reply, Request};
use crate::control::{self, Session};
use crate::recorder::{Next, Recorder};
use crate::{Options, process};

/// Most processes of a build or a script are gone by then, and never pay for a socket.
const AGE_TO_LISTEN: Duration = Duration::from_millis(200);
const IDLE_ROUND: Duration = Duration::from_secs(1);
const LARGEST_REQUEST: u32 = 1 << 20;

/// What outlasts a thread that had to end for a moment.
pub struct Service {
    /// The one that the agent was loaded with.
    session: Arc<Session>,
    pub recorder: Option<Recorder>,
    /// Whoever asked for the present recording, and its session.
    client: Option<(UnixStream, Arc<Session>)>,
    /// No other request is served meanwhile.
    dump: Option<(UnixStream, Dump)>,
    born: Instant,
}

impl Service {
    pub fn new(session: Arc<Session>) -> Self {
        let recorder = session.options.starts.then(|| Recorder::new(session.clone()));
        Self { session, recorder, client: None, dump: None, born: Instant::now() }
    }

    /// Gives [`Next::Round`] if another thread may go on.
    pub fn run(&mut self, must_stop: &AtomicBool) -> Next {
        if self.recorder.as_mut().is_some_and(|recorder| !recorder.open(true)) {
            return Next::Finish;
        }
        let (mut door, mut answered) = (None, None);
        let mut will_listen = self.session.options.has_hooks;
        loop {
            if will_listen && self.born.elapsed() >= AGE_TO_LISTEN {
                (door, will_listen) = (Door::open(), false);
            }
            let next = if self.recorder.is_some() {
                self.round(&mut answered, must_stop)
            } else {
                doorbell::close();
                must_stop.load(SeqCst).then_some(Next::Round).or_else(notice_end_of_host)
            };
            if let Some(next) = next {
                return next;
            }
            let limit = if self.recorder.is_some() { Duration::ZERO } else { IDLE_ROUND };
            match &door {
                _ if self.dump.is_some() => self.go_on_with_dump(),
                Some(door) => door.admit(limit).into_iter().for_each(|client| self.serve(client)),
                None if self.recorder.is_some() => {}
                None => doorbell::listen(if will_listen { AGE_TO_LISTEN } else { limit }).answer(),
            }
        }
    }

    /// Gives `None` if this thread is to go on.
    fn round(&mut self, answered: &mut Option<u32>, must_stop: &AtomicBool) -> Option<Next> {
        let recorder = self.recorder.as_mut()?;
        let ticket =
            if self.dump.is_some() { doorbell::listen(Duration::ZERO) } else { recorder.wait() };
        let must_stop = must_stop.load(SeqCst);
        // The client's socket and file are in this thread's table, and end with it.
        if let Some((client, session)) = &self.client
            && (must_stop || door::has_left(client))
        {
            session.is_over.store(true, SeqCst);
        }
        match recorder.round(answered.replace(ticket.0) != Some(ticket.0)) {
            Next::Finish if self.client.is_some() => self.end_recording(),
            // A dump that is under way needs this thread.
            Next::Finish if self.dump.is_some() => {
                self.finish_dump();
                return Some(Next::Finish);
            }
            Next::Round => {}
            next => return Some(next),
        }
        if !must_stop {
            ticket.answer();
        }
        must_stop.then_some(Next::Round)
    }

    fn serve(&mut self, client: UnixStream) {
        let Ok((request, file)) = protocol::receive::<Request>(&client, LARGEST_REQUEST) else {
            return;
        };
        let result = match request {
            Request { version: protocol::VERSION, record: Some(options), .. } => {
                self.begin_recording(&options, file, &client)
            }
            Request { version: protocol::VERSION, trial: Some(options), .. } => {
                self.check(&options).map(drop)
            }
            Request { version: protocol::VERSION, dump: Some(request), .. } => {
                match prepare_to_walk() {
                    Ok(()) => {
                        let dump = Dump::begin(request.threads, self.recorder.is_some());
                        return self.dump = Some((client, dump));
                    }
                    refusal => refusal,
                }
            }
            _ => Err("it holds the agent of another version of stacktick; use that version".into()),
        };
        let _ = protocol::send(&client, &Reply { error: result.err(), dump: None }, None);
    }

    fn go_on_with_dump(&mut self) {
        let Some((client, dump)) = &mut self.dump else { return };
        let dump = dump.step();
        if (dump.is_some() || door::has_left(client))
            && let Some((client, _)) = self.dump.take()
        {
            let _ = protocol::send(&client, &Reply { error: None, dump }, None);
        }
    }

    fn finish_dump(&mut self) {
        while self.dump.is_some() {
            self.go_on_with_dump();
        }
    }

    fn check(&self, options: &[u8]) -> Result<Options, String> {
        if self.recorder.is_some() {
            let session = self.client.as_ref().map_or(&self.session, |client| &client.1);
            let output = session.options.output.display();
            return Err(format!(
                "it is already being recorded, to {output}; read that file, or wait for it to end"
            ));
        }
        let options = Options::parse(options).map_err(|error| error.to_string())?;
        let signal = self.session.options.signal;
        if ![signal, Options::default().signal].contains(&options.signal) {
            return Err(format!("its agent has settled on signal {signal}; leave out --signal"));
        }
        prepare_to_walk().map(|()| options)
    }

    fn begin_recording(
        &mut self,
        options: &[u8],
        file: Option<OwnedFd>,
        client: &UnixStream,
    ) -> Result<(), String> {
        let options = self.check(options)?;
        let client = client.try_clone().map_err(|error| format!("{error}; raise its limits"))?;
        // SAFETY: this is the one collector. What is left came after the last recording.
        unsafe { sampler::drain(|_| ()) };
        sampler::forget_losses();
        doorbell::open();
        java::begin_recording(options.walker);
        let file = file.map(|file| RunFile::from_file(file.into()));
        let session = Arc::new(self.session.for_request(options, file));
        let is_open = self.recorder.insert(Recorder::new(session.clone())).open(false);
        if !is_open {
            self.end_recording();
            return Err(session.failure.get().map_or("the run is over".into(), String::clone));
        }
        self.client = Some((client, session));
        Ok(())
    }

    fn end_recording(&mut self) {
        // The dump's stacks come from the recording's walker.
        self.finish_dump();
        control::give_up();
        self.recorder = None;
        java::end_recording();
        if let Some((client, session)) = self.client.take() {
            let error = session.failure.get().cloned();
            let _ = protocol::send(&client, &Reply { error, dump: None }, None);
        }
    }

    /// Descriptors belong to the collector's thread, and mean something else in any other.
    pub fn close_files(&mut self) {
        (self.client, self.dump) = (None, None);
        self.recorder.iter_mut().for_each(Recorder::close_files);
    }
}

/// Nobody has looked after these while the agent was idle.
fn prepare_to_walk() -> Result<(), String> {
    if !signals::is_in_front_of_faults() && !signals::regain_faults() {
        return Err("it keeps replacing its SIGSEGV handler, so no stack is safe to walk".into());
    }
    signals::notice_profiling_timer();
    stacktick_vm_shim::discover();
    Ok(())
}

fn notice_end_of_host() -> Option<Next> {
    // The folder has a link for each thread, and two more.
    let threads = std::fs::metadata("/proc/self/task").ok()?.nlink().saturating_sub(2);
    process::is_only_collector_left(threads).then_some(Next::Vanish)
}
