//! A blocked thread's pc and stack pointer must lead to the frames that all its registers lead to.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use super::*;

static INTERRUPTED: Mutex<Option<Box<[u8; size_of::<Context>()]>>> = Mutex::new(None);

extern "C" fn on_signal(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: it is a handler's argument, and any bytes are valid ones.
    unsafe {
        match signal {
            libc::SIGSEGV => assert!(Context::from_raw(context).recover()),
            _ => *INTERRUPTED.lock().unwrap() = Some(Box::new(*context.cast())),
        }
    }
}

/// The start of each frame's function, or 0 for one that is not known.
fn functions(context: &Context) -> Vec<usize> {
    let (mut cursor, mut starts) = (Cursor::at_signal(context), Vec::new());
    loop {
        let (frame, step) = cursor.step();
        starts.extend(frame.map(|frame| rules_at(frame.address).map_or(0, |it| it.function_start)));
        if step != Step::Caller {
            assert_eq!(step, Step::Root, "{starts:x?}");
            return starts;
        }
    }
}

/// With all registers, and with only those two. The thread stays in `wait` for good.
fn both_walks(wait: fn()) -> [Vec<usize>; 2] {
    use std::os::unix::thread::JoinHandleExt;
    let thread = std::thread::spawn(wait);
    loop {
        std::thread::sleep(Duration::from_millis(20));
        // SAFETY: the thread never ends.
        unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
        std::thread::sleep(Duration::from_millis(20));
        let Some(bytes) = INTERRUPTED.lock().unwrap().take() else { continue };
        // SAFETY: they are the bytes of a context.
        let context: Context = unsafe { bytes.as_ptr().cast::<Context>().read_unaligned() };
        let [pc, sp] = [Register::PC, Register::SP].map(|it| context.get(it));
        if context.get(Register::RESULT) == -libc::EINTR as usize {
            std::thread::sleep(Duration::from_millis(20));
            return [functions(&context), functions(&blocked_context(pc, sp))];
        }
    }
}

#[inline(never)]
fn in_a_raw_call() {
    static WORD: AtomicU32 = AtomicU32::new(0);
    while WORD.load(SeqCst) == 0 {
        // SAFETY: the word is static, and there is no time limit.
        unsafe { libc::syscall(libc::SYS_futex, WORD.as_ptr(), libc::FUTEX_WAIT, 0, 0usize) };
    }
}

#[inline(never)]
fn in_a_mutex() {
    let mut mutex = libc::PTHREAD_MUTEX_INITIALIZER;
    for _ in 0..std::hint::black_box(2) {
        // SAFETY: the mutex is of the kind that a second call waits for.
        unsafe { libc::pthread_mutex_lock(&mut mutex) };
    }
}

/// Keeps the call from being a jump.
#[inline(always)]
fn then_more(wait: impl Fn()) {
    wait();
    std::hint::black_box(());
}

#[test]
fn a_leaf_that_waits_has_its_callers() {
    assert!(modules::initialize());
    for signal in [libc::SIGSEGV, libc::SIGUSR1] {
        // SAFETY: the handler has the signature that the flag promises.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (on_signal as *const () as usize, libc::SA_SIGINFO);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    let [all, found] = both_walks(|| then_more(in_a_mutex));
    assert_eq!(found, all);
    let [all, found] = both_walks(|| then_more(in_a_raw_call));
    assert_eq!(found, all);

    // Nothing tells which function a pointer has led to, but its own caller is known.
    let [mut all, found] = both_walks(|| then_more(std::hint::black_box(in_a_raw_call as fn())));
    all[1] = if LINK.is_some() { 0 } else { all[1] };
    assert_eq!(found, all);
}
