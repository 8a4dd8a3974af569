//! Reads and writes of addresses that may be wild.
//!
//! A fault raises SIGSEGV or SIGBUS as usual. The read returns `None` provided that the signal is
//! not blocked and that its handler calls [`Context::recover`](crate::arch::Context::recover).

use crate::arch;

/// An integer that one guarded load can read.
pub trait Plain: Copy {
    fn load(address: usize) -> Option<Self>;
}

macro_rules! plain {
    ($load:ident: $($integer:ty),*) => {$(
        impl Plain for $integer {
            #[inline(always)]
            fn load(address: usize) -> Option<Self> {
                arch::$load(address).map(|value| value as Self)
            }
        }
    )*};
}
plain!(load_8: u8, i8);
plain!(load_16: u16, i16);
plain!(load_32: u32, i32);
plain!(load_64: u64, i64, usize, isize);

/// Nothing is mapped below this, and a fault costs microseconds.
const FIRST_PAGE_END: usize = 4096;

#[inline(always)]
pub fn read<T: Plain>(address: usize) -> Option<T> {
    if address < FIRST_PAGE_END { None } else { T::load(address) }
}

/// The pointer that is stored at `address`, unless it is null.
#[inline(always)]
pub fn follow(address: usize) -> Option<usize> {
    read(address).filter(|&pointer| pointer != 0)
}

pub fn copy(address: usize, into: &mut [u8]) -> Option<()> {
    (into.is_empty() || address >= FIRST_PAGE_END && arch::copy(address, into)).then_some(())
}

/// Atomic. Returns false if the word does not hold `old`, or cannot be written.
///
/// # Safety
/// The word must be aligned, and the caller's to change if it holds `old`.
pub unsafe fn replace(address: usize, old: usize, new: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { arch::compare_and_store(address, old, new) }
}

/// A C string without its terminator, cut to the length of `buffer`.
pub fn c_string(address: usize, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut length = 0;
    for slot in buffer.iter_mut() {
        *slot = read(address.wrapping_add(length))?;
        if *slot == 0 {
            break;
        }
        length += 1;
    }
    buffer.get(..length)
}
