//! Another thread's thread-specific values, read as glibc tells debuggers to read them.

use core::ffi::CStr;

use stacktick_unwind::arch::{WORD, syscall};
use stacktick_unwind::memory::follow;

/// Where glibc keeps things within a thread's descriptor.
#[derive(Clone, Copy)]
pub struct Descriptors {
    /// The kernel knows this address for every thread, also for one that we did not see start.
    robust_list: usize,
    blocks: usize,
    keys_per_block: usize,
    entry_size: usize,
    value: usize,
}

#[derive(Clone, Copy)]
pub struct OtherThread {
    pub tid: u32,
    descriptor: Option<(usize, Descriptors)>,
}

fn robust_list(tid: u32) -> Option<usize> {
    let (mut head, mut size) = (0usize, 0usize);
    let arguments = [tid as usize, &raw mut head as usize, &raw mut size as usize, 0];
    // SAFETY: both pointers are to words.
    unsafe { syscall(libc::SYS_get_robust_list, arguments) };
    (head != 0).then_some(head)
}

/// A size in bits, a count and an offset.
fn field(name: &CStr) -> Option<[usize; 3]> {
    // SAFETY: the names are C strings, and each symbol of this kind is three such numbers.
    unsafe {
        let symbol = libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), c"GLIBC_PRIVATE".as_ptr());
        Some(symbol.cast::<[u32; 3]>().as_ref()?.map(|number| number as usize))
    }
}

impl Descriptors {
    /// It takes the loader's lock.
    pub fn learn() -> Option<Self> {
        // SAFETY: it only reads the thread pointer.
        let own = unsafe { libc::pthread_self() } as usize;
        let [entry_bits, keys_per_block, _] = field(c"_thread_db_pthread_key_data_level2_data")?;
        Some(Self {
            robust_list: robust_list(0)?.checked_sub(own)?,
            blocks: field(c"_thread_db_pthread_specific")?[2],
            keys_per_block,
            entry_size: entry_bits / 8,
            value: field(c"_thread_db_pthread_key_data_data")?[2],
        })
    }
}

impl OtherThread {
    pub(crate) fn new(tid: u32, layout: Option<Descriptors>) -> Self {
        let descriptor = |layout: Descriptors| robust_list(tid)?.checked_sub(layout.robust_list);
        Self { tid, descriptor: layout.and_then(descriptor).zip(layout) }
    }

    /// Whether [`Self::specific`] can tell a null value from one that cannot be read.
    pub fn is_readable(self) -> bool {
        self.descriptor.is_some()
    }

    /// What `pthread_getspecific` would give that thread, unless it is null.
    pub fn specific(self, key: u32) -> Option<usize> {
        let ((descriptor, layout), key) = (self.descriptor?, key as usize);
        let block = key.checked_div(layout.keys_per_block)?;
        let block = follow(descriptor + layout.blocks + block * WORD)?;
        follow(block.wrapping_add(key % layout.keys_per_block * layout.entry_size + layout.value))
    }
}
