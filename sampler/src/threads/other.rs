//! Another thread's thread-specific values, read as glibc tells debuggers to read them.

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stacktick_unwind::arch::{WORD, syscall};
use stacktick_unwind::memory::follow;

/// Where a thread's descriptor has its blocks of keys, how many a block has, the size of each, and
/// where in that its value is. All are 0 if glibc does not tell.
static LAYOUT: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

#[derive(Clone, Copy)]
pub struct OtherThread {
    pub tid: u32,
    descriptor: Option<usize>,
}

/// It lies in the descriptor, and the kernel knows it even for a thread that we did not see start.
fn robust_list(tid: u32) -> Option<usize> {
    let (mut head, mut size) = (0usize, 0usize);
    let arguments = [tid as usize, &raw mut head as usize, &raw mut size as usize, 0];
    // SAFETY: both pointers are to words.
    unsafe { syscall(libc::SYS_get_robust_list, arguments) };
    (head != 0).then_some(head)
}

/// A size in bits, a count and an offset.
fn field(name: &CStr) -> Option<[usize; 3]> {
    let symbol = stacktick_sys::symbols::find_private(name)? as *const [u32; 3];
    // SAFETY: each symbol of this kind is three such numbers.
    Some(unsafe { *symbol }.map(|number| number as usize))
}

/// At start-up, since it takes the loader's lock, for which the collector must never wait.
pub(super) fn learn_layout() -> Option<()> {
    let [entry_bits, keys_per_block, _] = field(c"_thread_db_pthread_key_data_level2_data")?;
    let blocks = field(c"_thread_db_pthread_specific")?[2];
    let value = field(c"_thread_db_pthread_key_data_data")?[2];
    let numbers = [blocks, keys_per_block, entry_bits / 8, value];
    LAYOUT.iter().zip(numbers).for_each(|(place, number)| place.store(number, Relaxed));
    Some(())
}

impl OtherThread {
    pub fn new(tid: u32) -> Self {
        // SAFETY: it only reads the thread pointer.
        let own = unsafe { libc::pthread_self() } as usize;
        let descriptor = || robust_list(tid)?.checked_sub(robust_list(0)?.checked_sub(own)?);
        Self { tid, descriptor: (LAYOUT[0].load(Relaxed) != 0).then(descriptor).flatten() }
    }

    /// Whether [`Self::specific`] can tell a null value from one that cannot be read.
    pub fn is_readable(self) -> bool {
        self.descriptor.is_some()
    }

    /// What `pthread_getspecific` would give that thread, unless it is null.
    pub fn specific(self, key: u32) -> Option<usize> {
        let [blocks, per_block, size, value] = LAYOUT.each_ref().map(|it| it.load(Relaxed));
        let (block, index) = ((key as usize).checked_div(per_block)?, key as usize % per_block);
        let block = follow(self.descriptor? + blocks + block * WORD)?;
        follow(block.wrapping_add(index * size + value))
    }
}
