//! The life of the collector's thread: rounds while there is a recording, and requests between.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use stacktick_profile::recording::RunFile;
use stacktick_protocol::Options;
use stacktick_protocol::messages::{self, Reply, Request};
use stacktick_sampler::{self as sampler, doorbell, signals};
use stacktick_sys::proc::Tasks;
use stacktick_vm_shim::jvm;

use super::door::{self, Door};
use super::dump::Dump;
use crate::recorder::{Next, Recorder};
use crate::shared::{Shared, State};

/// Most processes of a build or a script are gone by then, and never pay for a socket.
const AGE_TO_LISTEN: Duration = Duration::from_millis(200);
const IDLE_ROUND: Duration = Duration::from_secs(1);
const LARGEST_REQUEST: u32 = 1 << 20;

/// What outlasts a thread that had to end for a moment.
pub struct Service {
    shared: &'static Shared,
    recorder: Option<Recorder>,
    /// Whoever asked for the present recording.
    client: Option<UnixStream>,
    /// No other request is served meanwhile.
    dump: Option<(UnixStream, Dump)>,
    born: Instant,
    /// The agent's own recording, opened by a host's thread while it still could.
    pub handed: Option<RunFile>,
}

impl Service {
    pub fn new(shared: &'static Shared) -> Self {
        let recorder = shared.options.starts.then(|| Recorder::new(shared, None));
        Self { shared, recorder, client: None, dump: None, born: Instant::now(), handed: None }
    }

    pub fn is_recording(&self) -> bool {
        self.recorder.is_some()
    }

    pub fn report_bug(&mut self, cause: &str) {
        self.recorder.iter_mut().for_each(|recorder| recorder.report_bug(cause));
    }

    /// Gives [`Next::Round`] if another thread may go on.
    pub fn run(&mut self) -> Next {
        if self.recorder.as_mut().is_some_and(|recorder| !recorder.open(self.handed.take())) {
            return Next::Finish;
        }
        let (mut door, mut answered) = (None, None);
        let is_awaited = self.shared.options.is_attached && !self.shared.options.starts;
        let mut will_listen = self.shared.options.has_hooks;
        loop {
            let is_due = || is_awaited || self.born.elapsed() >= AGE_TO_LISTEN;
            if will_listen && (is_due() || self.shared.must_listen.load(SeqCst)) {
                (door, will_listen) = (Door::open(self.shared), false);
            }
            let next = if self.recorder.is_some() {
                self.round(&mut answered)
            } else {
                self.shared
                    .must_stop
                    .load(SeqCst)
                    .then_some(Next::Round)
                    .or_else(notice_end_of_host)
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
    fn round(&mut self, answered: &mut Option<u32>) -> Option<Next> {
        let recorder = self.recorder.as_mut()?;
        let ticket =
            if self.dump.is_some() { doorbell::listen(Duration::ZERO) } else { recorder.wait() };
        let must_stop = self.shared.must_stop.load(SeqCst);
        // The client's socket and file are in this thread's table, and end with it.
        recorder.is_over = self.client.as_ref().is_some_and(|it| must_stop || door::has_left(it));
        if must_stop && recorder.is_over {
            recorder
                .warn("the recording ended early, as the program changed its namespaces or user");
        }
        match recorder.round(answered.replace(ticket.0) != Some(ticket.0)) {
            Next::Finish if self.client.is_some() => _ = self.end_recording(),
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
        let Ok((request, file)) = messages::receive::<Request>(&client, LARGEST_REQUEST) else {
            return;
        };
        let result = match request {
            Request { version: messages::VERSION, record: Some(options), .. } => {
                self.begin_recording(&options, file, &client)
            }
            Request { version: messages::VERSION, trial: Some(options), .. } => {
                self.check(&options).map(drop)
            }
            Request { version: messages::VERSION, dump: Some(request), .. } => {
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
        let _ = messages::send(&client, &Reply { error: result.err(), dump: None }, None);
    }

    fn go_on_with_dump(&mut self) {
        let Some((client, dump)) = &mut self.dump else { return };
        let dump = dump.step();
        if (dump.is_some() || door::has_left(client))
            && let Some((client, _)) = self.dump.take()
        {
            let _ = messages::send(&client, &Reply { error: None, dump }, None);
        }
    }

    fn finish_dump(&mut self) {
        while self.dump.is_some() {
            self.go_on_with_dump();
        }
    }

    fn check(&self, options: &[u8]) -> Result<Options, String> {
        if let Some(recorder) = &self.recorder {
            return Err(messages::busy_with(&recorder.options.output));
        }
        let options = Options::parse(options).map_err(|error| error.to_string())?;
        let signal = self.shared.options.signal;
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
        // SAFETY: this is the one collector.
        unsafe { sampler::discard_leftovers() };
        self.shared.enter(State::Recording);
        jvm::begin_recording(options.walker);
        if options.relay.is_some() {
            self.shared.bequeath(Some(&options));
        }
        let (recorder, mut file) =
            (self.recorder.insert(Recorder::new(self.shared, Some(options))), file.map(File::from));
        let socket =
            file.take_if(|file| file.metadata().is_ok_and(|it| it.file_type().is_socket()));
        recorder.relay = socket.map(|socket| OwnedFd::from(socket).into());
        if !recorder.open(file.map(RunFile::from_file)) {
            return Err(self.end_recording().unwrap_or("the run is over".into()));
        }
        self.client = Some(client);
        Ok(())
    }

    /// Gives its failure, if any.
    fn end_recording(&mut self) -> Option<String> {
        // The dump's stacks come from the recording's walker.
        self.finish_dump();
        self.shared.enter(State::Idle);
        self.shared.bequeath(None);
        let error = self.recorder.take().and_then(|recorder| recorder.failure);
        jvm::end_recording();
        if let Some(client) = self.client.take() {
            let _ = messages::send(&client, &Reply { error: error.clone(), dump: None }, None);
        }
        error
    }

    /// Descriptors belong to the collector's thread, and mean something else in any other.
    pub fn close_files(&mut self) {
        (self.client, self.dump) = (None, None);
        self.recorder.iter_mut().for_each(Recorder::close_files);
    }
}

/// Nobody has looked after these while the agent was idle.
fn prepare_to_walk() -> Result<(), String> {
    if !signals::sees_faults_first() && !signals::regain_faults() {
        return Err("it keeps replacing its SIGSEGV handler, so no stack is safe to walk".into());
    }
    signals::notice_profiling_timer();
    Ok(())
}

fn notice_end_of_host() -> Option<Next> {
    Tasks::open()?.is_caller_alone().then_some(Next::Vanish)
}
