//! Thread-specific keys. The C library reads them without a lock or an allocation, which it does
//! not promise of a library's `thread_local!`.

use core::ffi::c_void;
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::arch::{WORD, syscall};
use crate::library::{self, KEY_SIZE, KEYS_PER_BLOCK};
use crate::memory::follow;
use crate::thread;

/// A key that is set once: ours, or one that we have found a VM to use. All zeros is none.
#[derive(Default)]
pub struct Key(AtomicU32);

fn all_keys() -> Range<u32> {
    0..library::get().map_or(0, |library| library.most_keys)
}

/// The key must be below the C library's limit, which musl does not check.
#[inline(always)]
fn value_of(key: u32) -> usize {
    // SAFETY: callers pass one of `all_keys`, or one that was created.
    unsafe { libc::pthread_getspecific(key) as usize }
}

/// Every key, with the calling thread's value.
pub fn values() -> impl Iterator<Item = (u32, usize)> {
    all_keys().map(|key| (key, value_of(key)))
}

impl Key {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline(always)]
    fn number(&self) -> Option<u32> {
        self.0.load(Acquire).checked_sub(1)
    }

    pub fn exists(&self) -> bool {
        self.number().is_some()
    }

    /// Does nothing if the key exists. Returns whether it does now.
    ///
    /// # Safety
    /// `on_exit` must stay loaded, and take any value that is set.
    pub unsafe fn create(&self, on_exit: Option<unsafe extern "C" fn(*mut c_void)>) -> bool {
        let mut key = 0;
        // SAFETY: `key` is writable, and is deleted only if it was never published.
        unsafe {
            if !self.exists()
                && libc::pthread_key_create(&mut key, on_exit) == 0
                && !self.adopt(key)
            {
                libc::pthread_key_delete(key);
            }
        }
        self.exists()
    }

    /// Takes one of the keys of [`values`], unless it has a key already.
    pub fn adopt(&self, key: u32) -> bool {
        self.0.compare_exchange(0, key + 1, Release, Relaxed).is_ok()
    }

    /// The calling thread's value, unless it is null.
    #[inline(always)]
    pub fn get(&self) -> Option<usize> {
        Some(value_of(self.number()?)).filter(|&value| value != 0)
    }

    /// # Safety
    /// The key must be ours, and the value one that its destructor takes.
    pub unsafe fn set(&self, value: usize) -> bool {
        // SAFETY: the caller's promise.
        let set = |key| unsafe { libc::pthread_setspecific(key, value as *const c_void) } == 0;
        self.number().is_some_and(set)
    }

    /// What [`Self::get`] reads and runs.
    #[inline(always)]
    pub fn memory(&self) -> [usize; 2] {
        [self.0.as_ptr() as usize, libc::pthread_getspecific as *const () as usize]
    }

    /// What [`Self::get`] would give another thread.
    pub fn of(&self, thread: OtherThread) -> Option<usize> {
        let key = self.number()? as usize;
        let block = follow(thread.key_blocks? + key / KEYS_PER_BLOCK * WORD)?;
        follow(block.wrapping_add(key % KEYS_PER_BLOCK * KEY_SIZE + WORD))
    }
}

/// One of the process's threads, as seen from another.
#[derive(Clone, Copy)]
pub struct OtherThread {
    pub tid: u32,
    key_blocks: Option<usize>,
}

/// glibc keeps it in the descriptor, and the kernel knows it even for a thread that we did not see
/// start.
fn robust_list(tid: u32) -> Option<usize> {
    let (mut head, mut size) = (0usize, 0usize);
    let arguments = [tid as usize, &raw mut head as usize, &raw mut size as usize, 0];
    // SAFETY: both pointers are to words.
    unsafe { syscall(libc::SYS_get_robust_list, arguments) };
    (head != 0).then_some(head)
}

/// What `pthread_self` gives that thread.
pub fn descriptor_of(tid: u32) -> Option<usize> {
    robust_list(tid)?.checked_sub(robust_list(0)?.checked_sub(thread::descriptor())?)
}

impl OtherThread {
    pub fn new(tid: u32) -> Self {
        let key_blocks = || Some(library::get()?.key_blocks? + descriptor_of(tid)?);
        Self { tid, key_blocks: key_blocks() }
    }

    /// Whether [`Key::of`] can tell a null value from one that cannot be read.
    pub fn is_readable(self) -> bool {
        self.key_blocks.is_some()
    }
}
