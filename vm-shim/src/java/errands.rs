//! A thread that calls into the JVM for the collector. JVMTI answers only threads that are
//! attached to the VM, and the collector's cannot be: the VM would write its logs to the
//! collector's descriptors. This one is attached only while it has work.

use std::ffi::{CStr, c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, mem, ptr};

use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, JavaVMAttachArgs};

const NAME: &CStr = c"stacktick-java";
/// JVMTI does not answer during a safepoint.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long the thread stays attached after its last errand.
const LINGER: Duration = Duration::from_secs(1);
const REPETITION: Duration = Duration::from_millis(1);

type Errand = Box<dyn FnOnce(*mut JNIEnv) + Send>;
type Start = (*mut JavaVM, Receiver<Errand>);
type Create = unsafe extern "C" fn(
    *mut libc::pthread_t,
    *const libc::pthread_attr_t,
    extern "C" fn(*mut c_void) -> *mut c_void,
    *mut c_void,
) -> c_int;

static SENDER: Mutex<Option<Sender<Errand>>> = Mutex::new(None);

static REPEATED: Mutex<Option<fn(*mut JNIEnv)>> = Mutex::new(None);

/// Starts the thread unless it runs.
///
/// # Safety
/// `vm` must be up, and the calling thread one of the host's.
pub unsafe fn start(vm: *mut JavaVM) -> io::Result<()> {
    let mut slot = SENDER.lock().map_err(|_| io::ErrorKind::Other)?;
    if slot.is_some() {
        return Ok(());
    }
    let (sender, errands) = mpsc::channel();
    let start = Box::into_raw(Box::<Start>::new((vm, errands)));
    // SAFETY: the symbol is a function of this type, past our own hook. `serve` takes over `start`.
    let status = stacktick_sampler::signals::with_all_blocked(|| unsafe {
        let create = libc::dlsym(libc::RTLD_NEXT, c"pthread_create".as_ptr());
        let create = mem::transmute::<*mut c_void, Option<Create>>(create);
        create.map_or(libc::ENOSYS, |create| create(&mut 0, ptr::null(), serve, start.cast()))
    });
    *slot = (status == 0).then_some(sender);
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status)) }
}

pub fn is_running() -> bool {
    SENDER.lock().is_ok_and(|sender| sender.is_some())
}

/// Has the thread do `work` every millisecond, in place of any earlier such work.
pub fn repeat(work: Option<fn(*mut JNIEnv)>) {
    let _ = REPEATED.lock().map(|mut repeated| *repeated = work);
    if let Some(work) = work {
        send(Box::new(work));
    }
}

/// As [`run`], without waiting.
pub(crate) fn send(errand: Errand) -> Option<()> {
    (!super::is_forked_copy()).then_some(())?;
    // To send allocates, which must not happen under a lock that the VM's threads take.
    let sender = SENDER.lock().ok()?.clone().filter(|_| !stacktick_sys::limits::has_run_out())?;
    sender.send(errand).ok()
}

/// The thread stays asleep, since to wake it in a VM that is ending would block it.
pub fn stop() {
    repeat(None);
    let _ = SENDER.lock().map(|mut slot| mem::forget(slot.take()));
}

/// Has the thread do `work`, with its JNI environment and a frame for local references. Gives
/// `None` if there is no such thread, or it takes too long; the work may then still be done.
pub(crate) fn run<T: Send + 'static>(
    work: impl FnOnce(*mut JNIEnv) -> T + Send + 'static,
) -> Option<T> {
    run_within(PATIENCE, work)
}

pub(crate) fn run_within<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce(*mut JNIEnv) -> T + Send + 'static,
) -> Option<T> {
    let (reply, answer) = mpsc::channel();
    send(Box::new(move |env| _ = reply.send(work(env))))?;
    answer.recv_timeout(patience).ok()
}

extern "C" fn serve(start: *mut c_void) -> *mut c_void {
    // SAFETY: `start` leaked this box for us, and the name is a C string.
    let (vm, errands) = unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        *Box::from_raw(start.cast::<Start>())
    };
    stacktick_sampler::threads::exclude_current();
    for first in &errands {
        // SAFETY: the VM is up, and a JVM lasts as long as its process.
        unsafe { while_attached(vm, first, &errands) };
    }
    ptr::null_mut()
}

unsafe fn while_attached(vm: *mut JavaVM, first: Errand, errands: &Receiver<Errand>) {
    let name = NAME.as_ptr().cast_mut();
    let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_2, name, group: ptr::null_mut() };
    let (mut env, mut next) = (ptr::null_mut(), Some(first));
    // SAFETY: the VM is up, and the environment is this thread's.
    unsafe {
        let attach = (**vm).v1_4.AttachCurrentThreadAsDaemon;
        if attach(vm, &mut env, (&raw mut arguments).cast()) != JNI_OK {
            return;
        }
        let env: *mut JNIEnv = env.cast();
        while let Some(errand) = next {
            ((**env).v1_2.PushLocalFrame)(env, 16);
            let _ = panic::catch_unwind(AssertUnwindSafe(|| errand(env)));
            ((**env).v1_2.PopLocalFrame)(env, ptr::null_mut());
            let repeated = REPEATED.lock().ok().and_then(|repeated| *repeated);
            next = match repeated.filter(|_| !stacktick_sys::limits::has_run_out()) {
                Some(work) => Some(errands.recv_timeout(REPETITION).unwrap_or(Box::new(work))),
                None => errands.recv_timeout(LINGER).ok(),
            };
        }
        if is_running() {
            ((**vm).v1_2.DetachCurrentThread)(vm);
        }
    }
}
