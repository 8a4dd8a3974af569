//! What a signal's context offers on every CPU.

use core::ffi::c_void;
use core::ops::Range;

use super::{Context, Register, landings};

impl Context {
    /// # Safety
    /// `raw` must be the third argument of a signal handler that is still running.
    pub unsafe fn from_raw<'a>(raw: *mut c_void) -> &'a mut Self {
        // SAFETY: the caller's promise; each CPU asserts the layout.
        unsafe { &mut *raw.cast() }
    }

    #[inline]
    pub fn address(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    /// The signal mask of the interrupted code, with signal 1 in bit 0.
    #[inline]
    pub fn blocked(&self) -> u64 {
        self.blocked
    }

    /// Adds to the mask that the interrupted code goes on with.
    pub fn block(&mut self, signals: u64) {
        self.blocked |= signals;
    }

    pub fn unblock(&mut self, signals: u64) {
        self.blocked &= !signals;
    }

    /// The thread's alternate signal stack, which is empty if it has none.
    #[inline]
    pub fn signal_stack(&self) -> Range<usize> {
        let start = self.stack.ss_sp as usize;
        start..start.wrapping_add(self.stack.ss_size)
    }

    /// If a guarded read has faulted, makes it fail when the handler returns.
    pub fn recover(&mut self) -> bool {
        let landing = landings::landing_for(self.get(Register::PC));
        landing.map(|landing| self.set(Register::PC, landing)).is_some()
    }
}
