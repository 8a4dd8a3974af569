//! The owner of a process's state, and all that the host's threads ask of it.

use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use stacktick_profile::recording::{Ending, RunFile};
use stacktick_protocol::{Options, rotation};
use stacktick_sampler::{self as sampler, doorbell};
use stacktick_sys::program::Obstacle;
use stacktick_sys::{errno, limits, thread};

use crate::children::{Note, Notes};
use crate::clock::StartUp;
use crate::process::report_escape;
use crate::remote::Service;
use crate::shared::{Shared, State};
use crate::thread::CollectorThread;

/// The longest that a host's thread waits for the collector, which may be stuck on a slow disk.
const PATIENCE: Duration = Duration::from_millis(500);

/// It is never freed, as a hook may be using it. The child of a `fork` makes a new one, since any
/// lock in the old may have been held at the time.
pub struct Runtime {
    pub(crate) shared: Shared,
    thread: Mutex<Option<CollectorThread>>,
}

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot write {}: {}; choose another output", .0.display(), .1)]
    Output(PathBuf, io::Error),
    #[error(transparent)]
    Sampler(#[from] sampler::Error),
    #[error("{}", Obstacle::MemoryLimit.cause())]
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

impl Runtime {
    /// The latest, even in a child of `vfork` or `clone`, where it is the parent's.
    pub fn inherited() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a leaked runtime.
        unsafe { RUNTIME.load(SeqCst).as_ref() }
    }

    /// This process's own. It costs a system call, and may be called from a signal handler.
    pub fn current() -> Option<&'static Self> {
        Self::inherited().filter(|_| sampler::is_own_process())
    }

    /// For a process whose runtime, if any, has ended. Unless it is idle or joins a run, the output
    /// is begun anew.
    pub fn start(
        mut options: Options,
        start_up: StartUp,
    ) -> Result<(&'static Self, Started), StartError> {
        if options.run.is_none() {
            options.name_output(std::process::id());
        }
        let given = options.output.clone();
        let output_error = |error| StartError::Output(given.clone(), error);
        options.output = path::absolute(&given).map_err(output_error)?;
        if !limits::has_room_for_agent() {
            return Err(StartError::MemoryLimit);
        }
        let (mut started, began_run) =
            (Started::default(), options.run.is_none() && options.starts);
        if began_run {
            started.moved = rotation::begin_run(&mut options).map_err(output_error)?.moved;
            started.is_renamed = options.run.is_some_and(|run| run.number > 1);
        }
        match (sampler::is_installed(), sampler::is_own_process()) {
            (false, _) => sampler::install(options.signal)?,
            // SAFETY: there is no collector.
            (true, true) => unsafe { sampler::discard_leftovers() },
            // SAFETY: it is a child that no hook followed, so none of its threads has used the sampler.
            (true, false) => unsafe { sampler::restart_after_fork() },
        }
        stacktick_vm_shim::discover();
        let runtime = Self::replace(options, began_run, start_up);
        runtime.launch().map_err(StartError::Thread)?;
        Ok((runtime, started))
    }

    fn replace(options: Options, began_run: bool, start_up: StartUp) -> &'static Self {
        let notes = if options.has_hooks { Notes::new() } else { Notes::default() };
        let (owns_run, state) = (began_run.into(), (State::Ended as u8).into());
        let shared =
            Shared { options, began_run, owns_run, start_up, state, notes, ..Shared::default() };
        shared.bequeath(Some(&shared.options).filter(|options| options.starts));
        let runtime = Box::leak(Box::new(Self { shared, thread: Mutex::new(None) }));
        RUNTIME.store(runtime, SeqCst);
        runtime
    }

    fn launch(&'static self) -> io::Result<()> {
        if self.options().has_hooks {
            sampler::threads::at_last_exit(Self::leave_with_last_thread);
        }
        let outcome = self.resume(Box::new(Service::new(&self.shared)));
        self.shared.start_up_cost.get_or_init(|| self.shared.start_up.cost());
        outcome
    }

    fn leave_with_last_thread() {
        if let Some(runtime) = Self::current() {
            errno::shield(|| {
                runtime.exit();
                runtime.stop();
                let cause =
                    "it ran exit handlers after its last thread had ended, which needs glibc 2.34";
                runtime.shared.own_output().inspect(|output| report_escape(output, cause));
            });
        }
    }

    fn resume(&'static self, service: Box<Service>) -> io::Result<()> {
        let mut slot = self.thread.lock().map_err(|_| io::ErrorKind::Other)?;
        *slot = Some(CollectorThread::spawn(&self.shared, service)?);
        Ok(())
    }

    /// Ends the collector's thread after a last round, and gives what another needs to go on.
    fn suspend(&self) -> Option<Box<Service>> {
        let thread = self.thread.lock().ok()?.take()?;
        thread.stop(&self.shared)
    }

    /// Replaces the parent's runtime, once the C library and the host's fork handlers are done.
    ///
    /// # Safety
    /// Only in the child of a `fork`, while it has one thread.
    pub unsafe fn restart_after_fork(&self) {
        let start_up = StartUp::now();
        // SAFETY: the caller's promise.
        unsafe {
            sampler::restart_after_fork();
            stacktick_events::patching::restart_after_fork();
        }
        let (own, inherited) =
            (self.options(), self.with_bequest(|text| Options::parse(text).ok()));
        let options = match inherited.flatten().filter(|_| !own.starts) {
            Some(inherited) => {
                Options { signal: own.signal, is_attached: own.is_attached, ..inherited }
            }
            None => own.clone(),
        };
        let has_asked = options.starts || !own.is_attached && stacktick_vm_shim::jvm::is_absent();
        let child = Self::replace(options, false, start_up);
        if has_asked && self.state() != State::Ended {
            // A child that cannot have a thread goes unsampled, which is no reason to harm it.
            let _ = child.launch();
        }
        stacktick_events::patching::refresh();
    }

    /// Runs what the kernel allows only to a process of one thread.
    pub fn alone<T>(&'static self, work: impl FnOnce() -> T) -> T {
        // The work may take away the right to the recording, or the way to it.
        let is_own = self.options().starts
            && self.state() == State::Recording
            && !self.shared.must_use_relay.load(SeqCst);
        let handed = is_own.then(|| rotation::open_live(self.options()));
        let cause = handed.as_ref().and_then(|file| file.as_ref().err()).map(io::Error::kind);
        let is_cut_off = matches!(cause, Some(ErrorKind::NotFound | ErrorKind::PermissionDenied));
        self.shared.is_cut_off.store(is_cut_off && self.options().relay.is_none(), SeqCst);
        let mut service = self.suspend();
        if let Some(service) = &mut service {
            service.handed = handed.and_then(Result::ok);
        }
        let result = work();
        if let Some(Err(error)) = service.map(|service| self.resume(service)) {
            let _ = self.shared.failure.set(format!("its thread could not start again: {error}"));
        }
        result
    }

    /// Writes the last samples, and ends the collector's thread. [`Self::start`] may be called again.
    pub fn stop(&self) {
        sampler::threads::set_interval(None);
        self.suspend();
        self.shared.enter(State::Ended);
    }

    pub fn state(&self) -> State {
        self.shared.state()
    }

    /// Those in force, with the run's id and an absolute path.
    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    pub fn began_run(&self) -> bool {
        self.shared.began_run
    }

    pub fn failure(&self) -> Option<&str> {
        self.shared.failure.get().map(String::as_str)
    }

    /// Waits until every sample so far is in the file. It may be called from a signal handler.
    pub fn flush(&self) {
        if self.state() == State::Recording {
            doorbell::ring().wait(PATIENCE);
        }
    }

    /// From the next round on, it sends its samples to `record`, if there is one.
    pub fn give_up_file(&self) {
        self.shared.must_use_relay.store(self.options().relay.is_some(), SeqCst);
    }

    /// Says how the process is about to end, and flushes. [`Ending::None`] takes that back.
    pub fn expect(&self, ending: Ending) {
        self.shared.ending.store(ending as i32, SeqCst);
        if ending != Ending::None {
            self.flush();
        }
    }

    /// The process that began a rotating run also finishes its file, for `push` to send.
    pub fn exit(&self) {
        self.shared.must_rotate.store(self.shared.owns_run.load(SeqCst), SeqCst);
        self.expect(Ending::Exit);
    }

    /// Has the collector open a library before the host can delete it.
    pub fn hold_library(&self, path: &Path) {
        if self.state() == State::Recording
            && !limits::has_run_out()
            && let Ok(path) = path::absolute(path)
            && self.shared.arriving.lock().map(|mut arriving| arriving.push(path)).is_ok()
        {
            self.flush();
        }
    }

    /// It takes no lock and allocates nothing, as it is called between `vfork` and `exec`.
    pub fn note(&self, note: Note) {
        if matches!(self.state(), State::Recording | State::Suspended) {
            self.shared.notes.leave(note);
        }
    }

    /// Lends out the options with which a child would join the recording, if there is one to join. It
    /// waits for no lock and allocates nothing.
    pub fn with_bequest<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let bequest = self.shared.bequest.try_read().ok().filter(|text| !text.is_empty())?;
        matches!(self.state(), State::Recording | State::Suspended).then(|| read(&bequest))
    }

    /// What would keep a new process from the recording, which each opens anew by its path.
    pub fn obstacle_to_recording(&self) -> Option<Obstacle> {
        let output = self.shared.own_output().filter(|_| self.options().relay.is_none())?;
        match access(output, AccessFlags::R_OK | AccessFlags::W_OK).err()? {
            // On a file system without links, a rotating recording is missing for a moment.
            Errno::ENOENT => self.options().rotate.is_none().then_some(Obstacle::MissingRecording),
            _ => Some(Obstacle::UnwritableRecording),
        }
    }

    /// Whether the collector's effective capabilities may differ from the calling thread's.
    pub fn has_other_capabilities(&self) -> bool {
        let tid = self.shared.tid.load(SeqCst);
        self.shared.has_thread()
            && (tid == 0 || thread::capabilities(0) != thread::capabilities(tid))
    }

    /// For an allocator that gets no more from the kernel. On the collector's thread it ends the
    /// recording and never returns, which is why nothing allocates under a lock that a host's
    /// thread waits for.
    pub fn on_failed_allocation() {
        limits::note_running_out();
        let shared = Self::inherited().map(|runtime| &runtime.shared);
        if let Some(shared) =
            shared.filter(|it| it.has_thread() && it.tid.load(SeqCst) == thread::id())
        {
            shared.enter(State::Ended);
            shared.own_output().inspect(|path| RunFile::note_error_at(path, libc::ENOMEM as u8));
            // SAFETY: the collector lends nothing from its stack to other threads.
            unsafe { thread::vanish() };
        }
    }
}
