//! The handler's half: the native frames on top, and then the VM's own trace.

#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::ptr;

use stacktick_sampler::{MAX_FRAMES, Marker, RawFrame, Stack, Walker, walk_native};
use stacktick_unwind::arch::Context;
use stacktick_unwind::memory::{follow, read};
use stacktick_unwind::{Cursor, Step, modules};

use super::Asgct;
use crate::java;

/// The subject is a method id, and the detail its bytecode index.
const JAVA_FRAME: u8 = RawFrame::FIRST_VM_KIND;
const NO_CLASS_LOAD: i32 = -1;
const THREAD_EXIT: i32 = -8;
const ERROR_CODES: std::ops::RangeInclusive<i32> = -10..=0;

pub type GetCallTrace = unsafe extern "C" fn(*mut Trace, i32, *const Context);

#[repr(C)]
pub struct Trace {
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
pub struct EnvFinder {
    key: u32,
    offset: usize,
    functions: usize,
}

fn specific(key: u32) -> usize {
    // SAFETY: glibc takes any key, and reads it without a lock or an allocation.
    unsafe { libc::pthread_getspecific(key) as usize }
}

impl EnvFinder {
    pub fn learn(env: usize) -> Option<Self> {
        const KEYS: u32 = 1024;
        const LARGEST_THREAD: usize = 8192;
        let (offset, key) = (0..KEYS).map(|key| (env.wrapping_sub(specific(key)), key)).min()?;
        (offset < LARGEST_THREAD).then_some(Self { key, offset, functions: follow(env)? })
    }

    /// A thread that runs no Java has something else at that offset.
    fn current(&self) -> Option<usize> {
        Some(specific(self.key) + self.offset).filter(|&env| read(env) == Some(self.functions))
    }
}

impl Walker for Asgct {
    fn walk(&self, mut top: Cursor, context: Option<&Context>, stack: &mut Stack) {
        stack.vm_thread =
            java::jvm().and_then(|jvm| jvm.hotspot.as_ref()).map_or(0, |vm| vm.current_thread());
        let step = walk_native(&mut top, stack, |pc| !modules::is_loaded(pc));
        if step == Step::Root {
            return;
        }
        let env = self.finder.get().map(EnvFinder::current);
        if step == Step::Failed {
            stack.push(Marker::BROKEN);
        }
        let code = match (self.get_call_trace.zip(context), env) {
            (Some((function, context)), Some(Some(env))) => {
                java_frames(function, env, context, stack)
            }
            (_, Some(None)) if step == Step::Failed => return,
            (_, Some(None)) => THREAD_EXIT,
            _ => NO_CLASS_LOAD,
        };
        if code <= 0 {
            stack.push(if ERROR_CODES.contains(&code) {
                Marker(-code as u8)
            } else {
                Marker::UNKNOWN_STATE
            });
        } else if stack.depth() >= MAX_FRAMES {
            // The VM gives only the innermost frames, so the root is lost.
            stack.rewind(MAX_FRAMES - 1);
            stack.push(Marker::TRUNCATED);
        }
    }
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
        // SAFETY: the environment and the context are this thread's, and the slots have the size
        // and alignment of the frames. `errno` is this thread's too, and the VM may change it.
        unsafe {
            let errno = *libc::__errno_location();
            get_call_trace(&mut trace, slots.len() as i32, context);
            *libc::__errno_location() = errno;
        }
        let count = trace.count.max(0) as usize;
        for slot in slots.iter_mut().take(count) {
            // SAFETY: the VM wrote a frame here.
            let frame = unsafe { ptr::from_mut(slot).cast::<CallFrame>().read() };
            *slot = RawFrame::new(JAVA_FRAME, frame.method, frame.index as u64);
        }
        count
    });
    trace.count
}
