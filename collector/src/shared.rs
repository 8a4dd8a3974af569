//! What the collector's thread shares with the host's.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32};
use std::sync::{Mutex, OnceLock, RwLock};
use std::time::Duration;

use stacktick_profile::recording::Ending;
use stacktick_protocol::Options;
use stacktick_sampler::{self as sampler, doorbell};

use crate::children::Notes;
use crate::clock::StartUp;

/// ARCHITECTURE.md has the ways between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The collector's thread waits for a request.
    Idle,
    Recording,
    /// The thread has ended for a moment, for a call that only a process of one thread may make.
    Suspended,
    /// The thread has ended for good. If that was a failure, the recording or `failure` says why.
    Ended,
}

#[derive(Default)]
pub struct Shared {
    /// Those that the agent was loaded with.
    pub options: Options,
    /// This very program began the run.
    pub began_run: bool,
    /// This process did, perhaps before an `exec`. So no `record` or ancestor will close the run.
    pub owns_run: AtomicBool,
    pub start_up: StartUp,
    /// What the start cost the host's thread.
    pub start_up_cost: OnceLock<Duration>,
    pub state: AtomicU8,
    pub ending: AtomicI32,
    /// The collector's thread, or 0 until it runs, and the descriptor plus one by which its socket is reached.
    pub tid: AtomicU32,
    pub door: AtomicI32,
    /// The process has a request of its own, so the socket cannot wait.
    pub must_listen: AtomicBool,
    pub must_stop: AtomicBool,
    /// The next thread would be unable to open the recording, so this one says that it is the last.
    pub is_cut_off: AtomicBool,
    /// The process may be about to become another user, who must not hold the recording open.
    pub must_use_relay: AtomicBool,
    /// The process is exiting, so the live file of a rotating recording is finished early.
    pub must_rotate: AtomicBool,
    /// Libraries that are about to be loaded.
    pub arriving: Mutex<Vec<PathBuf>>,
    pub notes: Notes,
    /// The options, encoded, with which a child joins the recording. Readers only try the lock.
    pub bequest: RwLock<Vec<u8>>,
    /// Why its own recording could not be written, which that therefore cannot say itself.
    pub failure: OnceLock<String>,
}

impl Shared {
    pub fn state(&self) -> State {
        [State::Idle, State::Recording, State::Suspended, State::Ended]
            [usize::from(self.state.load(SeqCst))]
    }

    /// Otherwise `tid` is that of a thread that has ended, and may by now be another's.
    pub fn has_thread(&self) -> bool {
        matches!(self.state(), State::Idle | State::Recording)
    }

    /// Without a recording no timer runs, and nobody waits for a round.
    pub fn enter(&self, state: State) {
        match state {
            State::Recording => doorbell::open(),
            State::Suspended => {}
            State::Idle | State::Ended => {
                sampler::threads::set_interval(None);
                doorbell::close();
            }
        }
        self.state.store(state as u8, SeqCst);
    }

    pub fn bequeath(&self, options: Option<&Options>) {
        let text = options.map(|options| options.encode().into_encoded_bytes()).unwrap_or_default();
        let _old = self.bequest.write().map(|mut bequest| std::mem::replace(&mut *bequest, text));
    }

    /// How the process is about to end, which decides whether its heap still counts as live.
    pub fn ending(&self) -> Ending {
        self.ending.load(SeqCst).try_into().unwrap_or_default()
    }

    /// The recording that the process opens by itself, as do its children.
    pub fn own_output(&self) -> Option<&Path> {
        self.options.starts.then_some(&self.options.output)
    }
}
