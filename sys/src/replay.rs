//! For tests: has the calling thread's guarded reads see other memory than the process's.

use core::cell::Cell;

use crate::memory::{Live, Memory};
use crate::with_std::*;

thread_local! {
    static MEMORY: Cell<Option<&'static dyn Memory>> = const { Cell::new(None) };
}

pub fn with<T>(memory: &'static dyn Memory, work: impl FnOnce() -> T) -> T {
    let before = MEMORY.replace(Some(memory));
    let result = work();
    MEMORY.set(before);
    result
}

pub struct Redirected;

impl Memory for Redirected {
    fn copy(&self, address: usize, into: &mut [u8]) -> Option<()> {
        MEMORY.get().unwrap_or(&Live).copy(address, into)
    }

    #[inline]
    fn load(&self, address: usize, size: usize) -> Option<u64> {
        MEMORY.get().map_or_else(|| Live.load(address, size), |memory| memory.load(address, size))
    }
}

/// Stretches of bytes by their addresses, with nothing between them.
#[derive(Default)]
pub struct Sparse(pub Vec<(usize, Vec<u8>)>);

impl Memory for Sparse {
    fn copy(&self, address: usize, into: &mut [u8]) -> Option<()> {
        let found = self.0.iter().find_map(|(start, bytes)| {
            bytes.get(address.checked_sub(*start)?..)?.get(..into.len())
        });
        found.map(|bytes| into.copy_from_slice(bytes))
    }
}
