//! Whether the VM's objects are laid out as the walker expects. Handlers find out, and the
//! collector tells the user.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

/// Any of these ends awaiter chains for the rest of the process's life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    Fields = 1,
    AwaiterLinks = 2,
    /// Nothing in the heap can be read, not even names.
    Core = 3,
}

static WORST: AtomicU8 = AtomicU8::new(0);

impl Mismatch {
    pub fn report(self) {
        WORST.fetch_max(self as u8, Relaxed);
    }

    pub fn found() -> Option<Self> {
        let worst = WORST.load(Relaxed);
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
