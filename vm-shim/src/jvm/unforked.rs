//! State that a JVM's threads share with ours.

use std::sync::{Mutex, MutexGuard};

use stacktick_sys::with_std::*;

/// A mutex that refuses the child of a `fork`. That has none of the VM's threads, one of which may
/// have held the lock, and what is inside belongs to its parent's heap.
pub struct Unforked<T> {
    process: u32,
    mutex: Mutex<T>,
}

impl<T: Default> Default for Unforked<T> {
    fn default() -> Self {
        Self { process: std::process::id(), mutex: Mutex::default() }
    }
}

impl<T> Unforked<T> {
    pub fn lock(&self) -> Option<MutexGuard<'_, T>> {
        self.own()?.lock().ok()
    }

    /// A thread of the VM must not wait for a collector that has stopped with the lock in hand.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.own()?.try_lock().ok()
    }

    fn own(&self) -> Option<&Mutex<T>> {
        (self.process == std::process::id()).then_some(&self.mutex)
    }
}
