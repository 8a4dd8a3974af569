//! The collector's thread, which keeps out of the host's way: it takes none of its signals, shares
//! none of its descriptors, and does not keep it alive.

use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, RandomState};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use stacktick_profile::recording::{RunFile, StreamWriter};
use stacktick_sampler::{self as sampler, doorbell};

use stacktick_sys::symbols::{self, Scope};

use crate::protocol::THREAD_NAME;
use crate::recorder::Next;
use crate::remote::{self, Service};

const STACK_SIZE: usize = 512 << 10;

static TID: AtomicU32 = AtomicU32::new(0);
static IS_ALIVE: AtomicBool = AtomicBool::new(false);

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    Routine,
    *mut c_void,
) -> c_int;

/// Looked up once, so that the child of a `fork` need not.
static LIBRARY: OnceLock<(Option<Create>, Option<&AtomicU32>)> = OnceLock::new();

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
    pub fn spawn(service: Box<Service>) -> io::Result<Self> {
        let &(create, thread_count) = LIBRARY.get_or_init(|| {
            let create = symbols::find_with(libc::dlsym, Scope::Next, c"pthread_create");
            let count = symbols::find_private(c"__nptl_nthreads");
            // SAFETY: the first is a function of this type, past our own hook, and the second an
            // `unsigned int` that glibc changes atomically.
            unsafe {
                (
                    mem::transmute::<usize, Option<Create>>(create.unwrap_or(0)),
                    count.map(|count| AtomicU32::from_ptr(count as *mut u32)),
                )
            }
        });
        let create = create.ok_or(io::ErrorKind::Unsupported)?;
        let shared = Arc::new(Shared { must_stop: false.into(), thread_count });
        let start = Box::into_raw(Box::new((service, shared.clone())));
        let mut handle = 0;
        doorbell::open();
        IS_ALIVE.store(true, SeqCst);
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
            IS_ALIVE.store(false, SeqCst);
            let error = io::Error::from_raw_os_error(status);
            report_absence(&format!(
                "stacktick's thread could not start: {error}; a limit on memory or processes, or \
                 a new PID namespace, may forbid it"
            ));
            return Err(error);
        }
        thread_count.map(|count| count.fetch_sub(1, SeqCst));
        Ok(Self { handle, shared })
    }

    /// Returns once the kernel has forgotten the thread, with the service if it can go on.
    pub fn stop(self) -> Option<Box<Service>> {
        self.shared.must_stop.store(true, SeqCst);
        doorbell::ring();
        if !doorbell::is_open() {
            remote::wake(TID.load(SeqCst));
        }
        let mut service = ptr::null_mut();
        // SAFETY: the thread is joinable, and this is its one join.
        unsafe { libc::pthread_join(self.handle, &mut service) };
        let (process, thread) = (std::process::id(), TID.load(SeqCst));
        let deadline = Instant::now() + Duration::from_secs(1);
        // SAFETY: signal 0 only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) } == 0
            && Instant::now() < deadline
        {
            std::thread::yield_now();
        }
        // SAFETY: `run` returns null or a leaked service.
        (!service.is_null()).then(|| unsafe { Box::from_raw(service.cast()) })
    }
}

/// Whether this process has a collector, be it idle.
pub fn has_thread() -> bool {
    IS_ALIVE.load(SeqCst) && sampler::is_own_process()
}

/// Returns whether the parent had a collector.
pub(crate) fn forget_after_fork() -> bool {
    IS_ALIVE.swap(false, SeqCst)
}

/// Says in the recording what no collector can.
fn report_absence(cause: &str) {
    if let Some(output) = crate::control::own_output() {
        report_escape(output, cause);
    }
}

/// Says that the process goes on without a collector. `cause` follows "as".
pub fn report_escape(output: &std::path::Path, cause: &str) {
    let mut writer =
        StreamWriter::outside_processes(RandomState::new().hash_one(std::process::id()));
    writer.escape(std::process::id(), &crate::process::describe(0).name, cause);
    let _ = sampler::signals::without_write_signals(|| {
        RunFile::open(output)?.append(&writer.take_chunks())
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
    IS_ALIVE.load(SeqCst) && effective(0) != effective(TID.load(SeqCst))
}

extern "C" fn run(start: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` leaked this box for us.
    let (mut service, shared) =
        *unsafe { Box::from_raw(start.cast::<(Box<Service>, Arc<Shared>)>()) };
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, THREAD_NAME.as_ptr()) };
    TID.store(own_tid(), SeqCst);
    sampler::threads::exclude_current();
    let serve = || match leave_descriptor_table() {
        Ok(()) => service.run(&shared.must_stop),
        Err(error) => {
            report_absence(&format!(
                "the system refuses both close_range and unshare ({error}); allow either"
            ));
            Next::Finish
        }
    };
    let next = panic::catch_unwind(AssertUnwindSafe(serve));
    let next = next.unwrap_or_else(|cause| {
        let text =
            cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
        service.recorder.iter().for_each(|recorder| recorder.report_bug(text.unwrap_or_default()));
        Next::Finish
    });
    service.close_files();
    IS_ALIVE.store(false, SeqCst);
    if next != Next::Round {
        crate::control::give_up();
    }
    if next == Next::Vanish {
        // SAFETY: this is the process's last thread. glibc would run the host's exit handlers.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    shared.thread_count.map(|count| count.fetch_add(1, SeqCst));
    if next == Next::Round { Box::into_raw(service).cast() } else { ptr::null_mut() }
}

fn own_tid() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// From here on the hooks and probes allocate nothing, and the collector ends after its round.
pub fn is_out_of_memory() -> bool {
    stacktick_sys::limits::has_run_out()
}

/// For an allocator that gets no more from the kernel. On the collector's thread it stops sampling
/// and never returns, which is why nothing allocates under a lock that a host's thread waits for.
pub fn on_failed_allocation() {
    stacktick_sys::limits::note_running_out();
    if own_tid() == TID.load(SeqCst) {
        IS_ALIVE.store(false, SeqCst);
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
    // SAFETY: as above. The copy holds the host's files open only until they are closed below.
    if unsafe { libc::syscall(libc::SYS_unshare, libc::CLONE_FILES) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // It makes room for one descriptor, however full the table is.
    // SAFETY: the table is this thread's alone, here and below.
    unsafe { libc::close(0) };
    let mut listing = std::fs::File::open(format!("/proc/self/task/{}/fd", own_tid()))?;
    for descriptor in crate::threads::list(&mut listing).into_iter().filter(|&it| it != 0) {
        // SAFETY: as above.
        unsafe { libc::close(descriptor as c_int) };
    }
    Ok(())
}
