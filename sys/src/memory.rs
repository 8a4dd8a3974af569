//! Reads and writes of addresses that may be wild.
//!
//! A fault raises SIGSEGV or SIGBUS as usual. The read returns `None` provided that the signal is
//! not blocked and that its handler calls [`Context::recover`](crate::arch::Context::recover).

use core::sync::atomic::{Ordering, fence};

use crate::arch::{SMALLEST_PAGE, guarded};
#[cfg(feature = "replay")]
pub use crate::replay::Redirected as Current;

/// An address space: the process's own, a file, or one that a test has made or captured.
pub trait Memory {
    fn copy(&self, address: usize, into: &mut [u8]) -> Option<()>;

    /// An integer of 1, 2, 4 or 8 bytes.
    fn load(&self, address: usize, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.copy(address, bytes.get_mut(..size)?)?;
        Some(u64::from_le_bytes(bytes))
    }
}

/// The process's own memory.
pub struct Live;
/// What [`read`] and its kin read. It is chosen at compile time, so the handler pays nothing.
#[cfg(not(feature = "replay"))]
pub use Live as Current;

// Nothing is mapped in the first page, and a fault costs microseconds.
impl Memory for Live {
    #[inline]
    fn copy(&self, address: usize, into: &mut [u8]) -> Option<()> {
        (into.is_empty() || address >= SMALLEST_PAGE && guarded::copy(address, into)).then_some(())
    }

    #[inline(always)]
    fn load(&self, address: usize, size: usize) -> Option<u64> {
        match size {
            _ if address < SMALLEST_PAGE => None,
            1 => guarded::load_8(address),
            2 => guarded::load_16(address),
            4 => guarded::load_32(address),
            _ => guarded::load_64(address),
        }
    }
}

/// An integer that one load can read.
pub trait Plain: Copy {
    fn from_bits(bits: u64) -> Self;
}

macro_rules! plain {
    ($($integer:ty),*) => {$(
        impl Plain for $integer {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}
plain!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize);

#[inline(always)]
pub fn read<T: Plain>(address: usize) -> Option<T> {
    Current.load(address, size_of::<T>()).map(T::from_bits)
}

/// The pointer that is stored at `address`, unless it is null.
#[inline(always)]
pub fn follow(address: usize) -> Option<usize> {
    read(address).filter(|&pointer| pointer != 0)
}

#[inline]
pub fn copy(address: usize, into: &mut [u8]) -> Option<()> {
    Current.copy(address, into)
}

/// Keeps the reads before it from being made after those that follow it. A check that another
/// thread has changed nothing meanwhile needs it, on either side of what it vouches for.
#[inline(always)]
pub fn order_reads() {
    fence(Ordering::Acquire);
}

/// Atomic. Returns false if the word does not hold `old`, or cannot be written.
///
/// # Safety
/// The word must be aligned, and the caller's to change if it holds `old`.
pub unsafe fn replace(address: usize, old: usize, new: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { guarded::compare_and_store(address, old, new) }
}

/// The bytes of a C string, as far as they can be read.
pub fn c_bytes(address: usize) -> impl Iterator<Item = u8> {
    (address..usize::MAX).map_while(|at| read(at).filter(|&byte| byte != 0))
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
