//! Telling whether a thread will have to wait for one of the C library's mutexes, and for whom.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use crate::library;

/// Of a word that holds a thread's id, among other things.
pub const OWNER_BITS: i32 = 0x3fff_ffff;

pub enum Try {
    Taken,
    /// It is of a kind that only the real call may take.
    Free,
    Busy,
}

/// # Safety
/// `mutex` must be initialized.
#[inline(always)]
pub unsafe fn try_lock(mutex: *mut libc::pthread_mutex_t) -> Try {
    // Where the state and the kind are, counted in `int`s, which static initializers make part of
    // the ABI. The kinds are robust, priority-inheriting and priority-protected.
    let (state, kind, special_kinds) = if is_musl() { (1, 0, 4 | 8) } else { (0, 4, 16 | 32 | 64) };
    // SAFETY: the caller's promise. A mutex is aligned, and has these fields.
    unsafe {
        let field = |at| AtomicI32::from_ptr(mutex.cast::<i32>().add(at)).load(Relaxed);
        // To try these can have effects of its own, even when it fails.
        if field(kind) & special_kinds != 0 {
            return if field(state) & OWNER_BITS == 0 { Try::Free } else { Try::Busy };
        }
        if libc::pthread_mutex_trylock(mutex) == 0 { Try::Taken } else { Try::Busy }
    }
}

#[inline(always)]
fn is_musl() -> bool {
    library::get().is_some_and(|library| library.glibc.is_none())
}

/// The word that holds the id of a mutex's owner. musl's plain mutexes have none.
pub fn owner_word(mutex: usize) -> Option<usize> {
    const KIND_BITS: u32 = 15;
    match is_musl() {
        true => (crate::memory::read::<u32>(mutex)? & KIND_BITS != 0).then_some(mutex + 4),
        false => Some(mutex + 8),
    }
}

/// The word that holds the id of a read-write lock's writer. Its readers leave no trace.
pub fn writer_word(lock: usize) -> Option<usize> {
    (!is_musl()).then_some(lock + 24)
}

/// The mutex whose waiters sleep on this word.
pub fn around_futex(word: usize) -> usize {
    if is_musl() { word.wrapping_sub(4) } else { word }
}
