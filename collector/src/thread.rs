//! The collector's thread, which keeps out of the host's way: it takes none of its signals, shares
//! none of its descriptors, and does not keep it alive.

use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, RandomState};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use stacktick_profile::recording::{RunFile, StreamWriter};
use stacktick_sampler::{self as sampler, doorbell};

use crate::recorder::{Next, Recorder};

const STACK_SIZE: usize = 512 << 10;

static TID: AtomicU32 = AtomicU32::new(0);

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    Routine,
    *mut c_void,
) -> c_int;

pub struct CollectorThread {
    handle: libc::pthread_t,
    shared: Arc<Shared>,
}

struct Shared {
    must_stop: AtomicBool,

    /// glibc's count of threads. The thread that brings it to zero ends the process with `exit`,
    /// so ours is left out of it.
    thread_count: Option<&'static AtomicU32>,
}

impl CollectorThread {
    pub fn spawn(recorder: Box<Recorder>) -> io::Result<Self> {
        // SAFETY: the names are C strings. The first is a function of this type, past our own
        // hook, and the second an `unsigned int` that glibc changes atomically.
        let (create, thread_count) = unsafe {
            let create = libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr());
            let count = libc::dlvsym(
                libc::RTLD_DEFAULT,
                c"__nptl_nthreads".as_ptr(),
                c"GLIBC_PRIVATE".as_ptr(),
            );
            (
                mem::transmute::<*mut c_void, Option<Create>>(create),
                count.cast::<AtomicU32>().as_ref(),
            )
        };
        let create = create.ok_or(io::ErrorKind::Unsupported)?;
        let shared = Arc::new(Shared { must_stop: false.into(), thread_count });
        let start = Box::into_raw(Box::new((recorder, shared.clone())));
        let mut handle = 0;
        doorbell::open();
        let status = sampler::signals::with_all_blocked(|| {
            // SAFETY: the attributes are initialized before use, and `run` takes over `start`.
            unsafe {
                let mut attributes = mem::zeroed();
                libc::pthread_attr_init(&mut attributes);
                libc::pthread_attr_setstacksize(&mut attributes, STACK_SIZE);
                match create(&mut handle, &attributes, run, start.cast()) {
                    // The host's thread-local variables do not fit in so small a stack.
                    libc::EINVAL => create(&mut handle, ptr::null(), run, start.cast()),
                    status => status,
                }
            }
        });
        if status != 0 {
            let error = io::Error::from_raw_os_error(status);
            report_absence(&error);
            return Err(error);
        }
        thread_count.map(|count| count.fetch_sub(1, SeqCst));
        Ok(Self { handle, shared })
    }

    /// Returns once the kernel has forgotten the thread, with the recorder if it can go on.
    pub fn stop(self) -> Option<Box<Recorder>> {
        self.shared.must_stop.store(true, SeqCst);
        doorbell::ring();
        let mut recorder = ptr::null_mut();
        // SAFETY: the thread is joinable, and this is its one join.
        unsafe { libc::pthread_join(self.handle, &mut recorder) };
        let (process, thread) = (std::process::id(), TID.load(SeqCst));
        let deadline = Instant::now() + Duration::from_secs(1);
        // SAFETY: signal 0 only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) } == 0
            && Instant::now() < deadline
        {
            std::thread::yield_now();
        }
        // SAFETY: `run` returns null or a leaked recorder.
        (!recorder.is_null()).then(|| unsafe { Box::from_raw(recorder.cast()) })
    }
}

/// Says in the recording what no collector can.
fn report_absence(error: &io::Error) {
    let Some(options) = crate::options() else { return };
    let mut writer = StreamWriter::new(RandomState::new().hash_one(std::process::id()));
    writer.warning(&format!(
        "a process was not sampled to its end, as stacktick's thread could not start: {error}; \
         a limit on memory or processes, or a new PID namespace, may forbid it"
    ));
    let _ = sampler::signals::without_write_signals(|| {
        RunFile::open(&options.output)?.append(&writer.take_chunks())
    });
}

/// Whether the collector's effective capabilities differ from the calling thread's.
pub fn has_other_capabilities() -> bool {
    let effective = |tid: u32| {
        const VERSION_3: u32 = 0x2008_0522;
        let (mut header, mut halves) = ([VERSION_3, tid], [[0u32; 3]; 2]);
        // SAFETY: both have the layout of that version.
        let status = unsafe { libc::syscall(libc::SYS_capget, &mut header, &mut halves) };
        (status == 0).then_some(halves.map(|half| half[0]))
    };
    doorbell::is_open() && effective(0) != effective(TID.load(SeqCst))
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` leaked this box for us.
    let (mut recorder, shared) =
        *unsafe { Box::from_raw(start.cast::<(Box<Recorder>, Arc<Shared>)>()) };
    // SAFETY: the name is a C string, and `gettid` has no preconditions.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"stacktick".as_ptr());
        TID.store(libc::gettid() as u32, SeqCst);
    }
    sampler::threads::exclude_current();
    let next = panic::catch_unwind(AssertUnwindSafe(|| collect(&mut recorder, &shared)));
    let next = next.unwrap_or_else(|cause| {
        let text =
            cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        recorder.report_bug(text.unwrap_or_default());
        Next::Finish
    });
    recorder.close_files();
    if next != Next::Round {
        crate::control::give_up();
    }
    if next == Next::Vanish {
        // SAFETY: this is the process's last thread. glibc would run the host's exit handlers.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    shared.thread_count.map(|count| count.fetch_add(1, SeqCst));
    if next == Next::Round { Box::into_raw(recorder).cast() } else { ptr::null_mut() }
}

fn collect(recorder: &mut Recorder, shared: &Shared) -> Next {
    if !recorder.open(leave_descriptor_table()) {
        return Next::Finish;
    }
    let mut answered = None;
    loop {
        let ticket = doorbell::listen(recorder.pause());
        let must_stop = shared.must_stop.load(SeqCst);
        let next = recorder.round(answered.replace(ticket.0) != Some(ticket.0));
        if next != Next::Round || must_stop {
            return next;
        }
        ticket.answer();
    }
}

/// For an allocator that has run out of memory. On the collector's thread it stops sampling, and
/// never returns.
pub fn halt_if_collector() {
    // SAFETY: `gettid` has no preconditions.
    if unsafe { libc::gettid() } as u32 == TID.load(SeqCst) {
        crate::control::give_up();
        crate::control::note_lack_of_memory();
        // SAFETY: it ends this thread alone, which glibc does not count and nobody will join.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

/// The host may close every descriptor and reuse the numbers, so we take a table of our own.
fn leave_descriptor_table() -> io::Result<()> {
    // SAFETY: it affects only this thread, which has opened nothing yet.
    let status =
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    if status == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    Err(io::Error::other(format!(
        "close_range is refused ({error}), and Linux 5.9 or later is needed"
    )))
}
