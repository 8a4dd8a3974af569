//! What the host's threads call to start the collector and to keep it informed.

use std::io;
use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use stacktick_profile::recording::RunFile;
use stacktick_sampler::{self as sampler, doorbell};

use crate::remote::Service;
use crate::thread::{self, CollectorThread};
use crate::{Begun, Options, StartUp};

/// The longest that a host's thread waits for the collector, which may be stuck on a slow disk.
const PATIENCE: Duration = Duration::from_millis(500);

/// All that the collector shares with the host's threads. That of the agent's own options is never
/// freed, and the child of a `fork` makes a new one, since any lock in it may have been held at the
/// time. That of a recording on request lasts as long as the recording.
#[derive(Default)]
pub(crate) struct Session {
    pub options: Options,
    /// Libraries that are about to be loaded.
    pub arriving: Arc<Mutex<Vec<PathBuf>>>,
    /// Why the recording could not be written, which it therefore cannot say itself.
    pub failure: OnceLock<String>,
    /// The process is exiting, so the live file of a rotating recording is finished early.
    pub must_rotate: Arc<AtomicBool>,
    /// Whoever asked for the recording has had enough, or has died.
    pub is_over: AtomicBool,
    /// No `record` will close the run, and no ancestor looks after it.
    pub began_run: bool,
    /// For the agent's own recording, with what its start then cost the host's thread.
    pub start_up: Option<StartUp>,
    pub start_up_cost: OnceLock<Duration>,
    /// Opened by `record`, since we may have neither the path nor the right.
    handed_file: Mutex<Option<RunFile>>,
    thread: Mutex<Option<CollectorThread>>,
}

impl Session {
    pub fn for_request(&self, options: Options, file: Option<RunFile>) -> Self {
        let (arriving, must_rotate) = (self.arriving.clone(), self.must_rotate.clone());
        Self { options, arriving, must_rotate, handed_file: Mutex::new(file), ..Self::default() }
    }

    pub fn open_output(&self) -> io::Result<RunFile> {
        let handed = self.handed_file.lock().ok().and_then(|mut file| file.take());
        handed.map_or_else(|| crate::rotation::open_live(&self.options), Ok)
    }
}

static SESSION: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());

fn session() -> Option<&'static Session> {
    // SAFETY: the pointer is null or to a leaked session.
    unsafe { SESSION.load(Acquire).as_ref() }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot write {}: {}; choose another output", .0.display(), .1)]
    Output(PathBuf, io::Error),
    #[error(transparent)]
    Sampler(#[from] sampler::Error),
    #[error("{}", stacktick_sys::program::Obstacle::MemoryLimit.cause())]
    MemoryLimit,
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// What became of the output's name.
#[derive(Default)]
pub struct Started {
    /// The new name of a file that was there.
    pub moved: Option<PathBuf>,
    /// Another run was using it.
    pub is_renamed: bool,
}

/// Starts the collector of a process that has none. Unless it is idle or joins a run, the output is
/// begun anew.
pub fn start(mut options: Options, start_up: StartUp) -> Result<Started, StartError> {
    let given = options.output.clone();
    let output_error = |error| StartError::Output(given.clone(), error);
    options.output = path::absolute(&given).map_err(output_error)?;
    if !stacktick_sys::limits::has_room_for_agent() {
        return Err(StartError::MemoryLimit);
    }
    let mut started = Started::default();
    let began_run = options.run.is_none() && options.starts;
    if began_run {
        let Begun { moved, .. } = crate::begin_run(&mut options).map_err(output_error)?;
        started = Started { moved, is_renamed: options.run.is_some_and(|run| run.number > 1) };
    }
    if !sampler::is_installed() {
        sampler::install(options.signal)?;
    } else if sampler::is_own_process() {
        // SAFETY: there is no collector. What is left came after the last one's final round.
        unsafe { sampler::drain(|_| ()) };
    } else {
        sampler::restart_after_fork();
    }
    stacktick_vm_shim::discover();
    launch(options, began_run, start_up).map_err(StartError::Thread)?;
    Ok(started)
}

fn launch(options: Options, began_run: bool, start_up: StartUp) -> io::Result<()> {
    let session = Session { options, began_run, start_up: Some(start_up), ..Session::default() };
    let session = Arc::new(session);
    SESSION.store(Arc::into_raw(session.clone()).cast_mut(), Release);
    let outcome = resume(&session, Box::new(Service::new(session.clone())));
    session.start_up_cost.get_or_init(|| start_up.cost());
    outcome
}

fn resume(session: &Session, service: Box<Service>) -> io::Result<()> {
    let thread = CollectorThread::spawn(service).inspect_err(|_| give_up())?;
    session
        .thread
        .lock()
        .map(|mut slot| *slot = Some(thread))
        .map_err(|_| io::ErrorKind::Other.into())
}

/// The options in force, with the run's id and an absolute path.
pub fn options() -> Option<&'static Options> {
    session().map(|session| &session.options)
}

/// The recording that the process opens by itself, as do its children.
pub(crate) fn own_output() -> Option<&'static Path> {
    options().filter(|options| options.starts).map(|options| &*options.output)
}

pub fn failure() -> Option<&'static str> {
    session()?.failure.get().map(String::as_str)
}

fn is_running() -> bool {
    doorbell::is_open() && sampler::is_own_process()
}

/// Waits until every sample so far is in the file. It may be called from a signal handler.
pub fn flush() {
    if is_running() {
        doorbell::ring().wait(PATIENCE);
    }
}

/// As [`flush`]. The process that began a rotating run also finishes its file, for `push` to send.
pub fn flush_at_exit() {
    if let Some(session) = session().filter(|session| session.began_run && is_running()) {
        session.must_rotate.store(true, Release);
    }
    flush();
}

/// Writes the last samples, and ends the collector's thread. [`start`] may be called again.
pub fn stop() {
    if let Some(session) = session().filter(|_| sampler::is_own_process()) {
        sampler::threads::set_interval(None);
        session.thread.lock().ok().and_then(|mut thread| thread.take()?.stop());
        give_up();
    }
}

/// Stops sampling, and lets go of whoever waits for the collector.
pub(crate) fn give_up() {
    sampler::threads::set_interval(None);
    doorbell::close();
}

/// Makes do without allocating.
pub(crate) fn note_lack_of_memory() {
    if let Some(output) = own_output() {
        RunFile::note_error_at(output, libc::ENOMEM as u8);
    }
}

/// Has the collector open a library before the host can delete it.
pub fn hold_library(path: &Path) {
    if let Some(session) = session().filter(|_| is_running() && !thread::is_out_of_memory())
        && let Ok(path) = path::absolute(path)
        && session.arriving.lock().map(|mut arriving| arriving.push(path)).is_ok()
    {
        flush();
    }
}

/// For the child of a `fork`, once the C library and the host's fork handlers are done.
pub fn restart_after_fork() {
    let start_up = StartUp::now();
    crate::children::forget_after_fork();
    let was_running = thread::forget_after_fork();
    if let Some(options) = options() {
        sampler::restart_after_fork();
        // The child of a JVM that was attached to has not asked for an agent.
        if was_running && (options.starts || stacktick_vm_shim::java::is_absent()) {
            // A child that cannot have a thread goes unsampled, which is no reason to harm it.
            let _ = launch(options.clone(), false, start_up);
        }
    }
}

/// Runs what the kernel allows only to a process of one thread.
pub fn without_collector<T>(work: impl FnOnce() -> T) -> T {
    let session = session().filter(|_| thread::has_thread());
    let service = session.and_then(|session| session.thread.lock().ok()?.take()?.stop());
    let result = work();
    if let Some((session, service)) = session.zip(service)
        && let Err(error) = resume(session, service)
    {
        let _ = session.failure.set(format!("its thread could not start again: {error}"));
    }
    result
}
