//! Java stacks through AsyncGetCallTrace. All but the preparations runs in the handler.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use core::ptr;

use jni_sys::JNIEnv;
use stacktick_sampler::{MAX_FRAMES, Marker, RawFrame, Stack};
use stacktick_sys::errno;
use stacktick_sys::memory::{follow, read};
use stacktick_sys::symbols::{self, Handle, Scope};
use stacktick_sys::tls::{self, Key};
use stacktick_sys::with_std::std::sync::OnceLock;
use stacktick_unwind::Step;
use stacktick_unwind::arch::Context;

use super::env::java_frame;

const NO_CLASS_LOAD: i32 = -1;
const THREAD_EXIT: i32 = -8;
const ERROR_CODES: core::ops::RangeInclusive<i32> = -10..=0;

type GetCallTrace = unsafe extern "C" fn(*mut Trace, i32, *const Context);

pub struct Asgct {
    function: Option<GetCallTrace>,
    /// Set once the VM is ready to be asked.
    finder: OnceLock<Option<EnvFinder>>,
}

#[repr(C)]
struct Trace {
    env: usize,
    /// Or an error code.
    count: i32,
    frames: *mut CallFrame,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CallFrame {
    index: i32,
    method: usize,
}

const _: () = assert!(size_of::<CallFrame>() == size_of::<RawFrame>());

/// `GetEnv` may allocate. But a thread's environment lies within the structure that the VM keeps
/// under a thread-specific key.
struct EnvFinder {
    key: Key,
    offset: usize,
    functions: usize,
}

impl EnvFinder {
    fn learn(env: usize) -> Option<Self> {
        const LARGEST_THREAD: usize = 8192;
        // Our own key, which holds the environment itself, lacks the threads that came before us.
        let offsets = tls::values().map(|(key, value)| (env.wrapping_sub(value), key));
        let near = offsets.filter(|&(offset, _)| offset < LARGEST_THREAD);
        let (offset, number) = near.min_by_key(|&(offset, _)| (offset == 0, offset))?;
        let key = Key::new();
        key.adopt(number);
        Some(Self { key, offset, functions: follow(env)? })
    }

    /// A thread that runs no Java has something else at that offset.
    fn current(&self) -> Option<usize> {
        Some(self.key.get()? + self.offset).filter(|&env| read(env) == Some(self.functions))
    }
}

impl Asgct {
    pub fn find(library: Option<Handle>) -> Self {
        // SAFETY: the function has this type.
        let find =
            |library| unsafe { symbols::function(Scope::Library(library), c"AsyncGetCallTrace") };
        Self { function: library.and_then(find), finder: OnceLock::new() }
    }

    pub fn is_found(&self) -> bool {
        self.function.is_some()
    }

    /// Once the ClassLoad event is on, with the calling thread's `env`. Returns whether that of any
    /// other thread can be found.
    pub fn begin(&self, env: *mut JNIEnv) -> bool {
        self.finder.get_or_init(|| EnvFinder::learn(env as usize)).is_some()
    }

    /// Goes on from where the walk of the native frames on top has ended.
    pub fn walk_on(&self, step: Step, context: Option<&Context>, stack: &mut Stack) {
        if step == Step::Failed {
            stack.push(Marker::BROKEN);
        }
        match self.finder.get().and_then(Option::as_ref).map(EnvFinder::current) {
            Some(Some(env)) => self.push_java_frames(env, context, stack),
            Some(None) if step == Step::Failed => {}
            Some(None) => stack.push(marker(THREAD_EXIT)),
            None => stack.push(marker(NO_CLASS_LOAD)),
        }
    }

    /// `env` is the calling thread's.
    pub fn push_java_frames(&self, env: usize, context: Option<&Context>, stack: &mut Stack) {
        let code = match self.function.zip(context).filter(|_| self.finder.get().is_some()) {
            Some((function, context)) => java_frames(function, env, context, stack),
            None => NO_CLASS_LOAD,
        };
        if code <= 0 {
            stack.push(marker(code));
        } else if stack.depth() >= MAX_FRAMES {
            // The VM gives only the innermost frames, so the root is lost.
            stack.rewind(MAX_FRAMES - 1);
            stack.push(Marker::TRUNCATED);
        }
    }
}

fn marker(code: i32) -> Marker {
    if ERROR_CODES.contains(&code) { Marker(-code as u8) } else { Marker::UNKNOWN_STATE }
}

/// Returns their number, or an error code.
fn java_frames(
    get_call_trace: GetCallTrace,
    env: usize,
    context: &Context,
    stack: &mut Stack,
) -> i32 {
    let mut trace = Trace { env, count: 0, frames: ptr::null_mut() };
    stack.extend_with(|slots| {
        trace.frames = slots.as_mut_ptr().cast();
        let errno = errno::get();
        // SAFETY: the environment and the context are this thread's, and the slots have the size
        // and alignment of the frames.
        unsafe { get_call_trace(&mut trace, slots.len() as i32, context) };
        errno::set(errno);
        let count = trace.count.max(0) as usize;
        for slot in slots.iter_mut().take(count) {
            // SAFETY: the VM wrote a frame here.
            let frame = unsafe { ptr::from_mut(slot).cast::<CallFrame>().read() };
            *slot = java_frame(frame.method, frame.index);
        }
        count
    });
    trace.count
}
