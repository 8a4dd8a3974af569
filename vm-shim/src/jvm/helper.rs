//! The JNI helper thread, which calls into the JVM for the collector. JVMTI answers only threads
//! that are attached to the VM, and the collector's cannot be: the VM would write its logs to the
//! collector's descriptors. This one is attached only while it has work.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem, ptr};

use crossbeam_channel::{Receiver, Sender};
use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, JavaVMAttachArgs};
use stacktick_sys::errno::shield;
use stacktick_sys::with_std::*;
use stacktick_sys::{limits, spawn, thread};

use super::unforked::Unforked;

const NAME: &CStr = c"stacktick-java";
/// JVMTI does not answer during a safepoint.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long the thread stays attached after its last job.
const LINGER: Duration = Duration::from_secs(1);
const REPETITION: Duration = Duration::from_millis(1);

/// It gets the helper thread's own JNI environment, and a frame for local references.
type Job = Box<dyn FnOnce(*mut JNIEnv) + Send>;

#[derive(Default)]
pub struct Helper {
    jobs: Unforked<Option<Sender<Job>>>,
    tid: AtomicU32,
    repeated: Unforked<Option<fn(*mut JNIEnv)>>,
}

impl Helper {
    /// Starts the thread unless it runs.
    ///
    /// # Safety
    /// `vm` must be up, and the calling thread one of the host's.
    pub unsafe fn start(&'static self, vm: *mut JavaVM) -> io::Result<()> {
        if self.is_running() {
            return Ok(());
        }
        let ((sender, jobs), vm) = (crossbeam_channel::unbounded(), vm as usize);
        spawn::start(NAME, None, move || {
            stacktick_sampler::threads::exclude_current();
            self.tid.store(thread::id(), Relaxed);
            for first in &jobs {
                // SAFETY: the VM is up, and a JVM lasts as long as its process.
                unsafe { self.while_attached(vm as *mut JavaVM, first, &jobs) };
            }
        })?;
        self.jobs
            .lock()
            .map(|mut slot| _ = slot.get_or_insert(sender))
            .ok_or(io::ErrorKind::Other.into())
    }

    pub fn is_running(&self) -> bool {
        self.jobs.lock().is_some_and(|sender| sender.is_some())
    }

    pub fn is_current(&self) -> bool {
        self.tid.load(Relaxed) == thread::id()
    }

    /// Has the thread do `work` every millisecond, in place of any earlier such work.
    pub fn repeat(&self, work: Option<fn(*mut JNIEnv)>) {
        self.repeated.lock().into_iter().for_each(|mut repeated| *repeated = work);
        work.and_then(|work| self.send(work));
    }

    /// As [`Self::run`], without waiting.
    pub fn send(&self, work: impl FnOnce(*mut JNIEnv) + Send + 'static) -> Option<()> {
        // To send allocates, which must not happen under a lock that the VM's threads take.
        let sender = self.jobs.lock()?.clone().filter(|_| !limits::has_run_out())?;
        sender.send(Box::new(work)).ok()
    }

    /// The thread stays asleep, since to wake it in a VM that is ending would block it.
    pub fn stop(&self) {
        self.repeat(None);
        mem::forget(self.jobs.lock().and_then(|mut slot| slot.take()));
    }

    /// Has the thread do a [`Job`]. Gives `None` if there is no such thread, or it takes too long;
    /// the work may then still be done.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(*mut JNIEnv) -> T + Send + 'static,
    ) -> Option<T> {
        self.run_within(PATIENCE, work)
    }

    pub fn run_within<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(*mut JNIEnv) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        self.send(move |env| _ = reply.send(work(env)))?;
        answer.recv_timeout(patience).ok()
    }

    /// # Safety
    /// `vm` must be up.
    unsafe fn while_attached(&self, vm: *mut JavaVM, first: Job, jobs: &Receiver<Job>) {
        let name = NAME.as_ptr().cast_mut();
        let mut arguments =
            JavaVMAttachArgs { version: JNI_VERSION_1_2, name, group: ptr::null_mut() };
        let (mut env, mut next) = (ptr::null_mut(), Some(first));
        // SAFETY: the caller's promise, and the environment is this thread's.
        unsafe {
            let attach = (**vm).v1_4.AttachCurrentThreadAsDaemon;
            if attach(vm, &mut env, (&raw mut arguments).cast()) != JNI_OK {
                return;
            }
            let env: *mut JNIEnv = env.cast();
            while let Some(job) = next {
                ((**env).v1_2.PushLocalFrame)(env, 16);
                shield(|| job(env));
                ((**env).v1_2.PopLocalFrame)(env, ptr::null_mut());
                let repeated = self.repeated.lock().and_then(|repeated| *repeated);
                next = match repeated.filter(|_| !limits::has_run_out()) {
                    Some(work) => Some(jobs.recv_timeout(REPETITION).unwrap_or(Box::new(work))),
                    None => jobs.recv_timeout(LINGER).ok(),
                };
            }
            if self.is_running() {
                ((**vm).v1_2.DetachCurrentThread)(vm);
            }
        }
    }
}
