//! What handlers have found out about the VM, such as whether its objects are laid out as the walker
//! expects. The collector tells the user of a mismatch.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use stacktick_unwind::PcCache;

/// Any of these ends awaiter chains for the rest of the process's life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    Fields = 1,
    AwaiterLinks = 2,
    /// Nothing in the heap can be read, not even names.
    Core = 3,
}

pub struct Learned {
    /// The ids of the built-in classes. They are the same in all of a process's groups, unlike those
    /// of classes that are written in Dart.
    pub ids: [AtomicUsize; 32],
    pub is_validated: AtomicBool,
    pub are_links_validated: AtomicBool,
    /// Where an object store has its list of tables.
    pub tables_slot: AtomicUsize,
    /// Where the code of the first snapshot that a handler met ends, or 0.
    pub first_code_end: AtomicUsize,
    worst: AtomicU8,
    /// What is at precompiled addresses, but for the few that need their function.
    pub origins: PcCache<512>,
    /// A library class's index, and then the offsets of its fields in words, a byte each.
    pub shapes: PcCache<32>,
}

// SAFETY: it holds only atomics, for which zero is valid.
pub static LEARNED: Learned = unsafe { core::mem::zeroed() };

impl Mismatch {
    pub fn report(self) {
        LEARNED.worst.fetch_max(self as u8, Relaxed);
    }

    pub fn found() -> Option<Self> {
        let worst = LEARNED.worst.load(Relaxed);
        [Self::Fields, Self::AwaiterLinks, Self::Core].into_iter().find(|&it| it as u8 == worst)
    }

    pub fn subject(self) -> &'static str {
        match self {
            Self::Fields => "futures and streams",
            Self::AwaiterLinks => "suspended functions",
            Self::Core => "classes and code",
        }
    }
}
