//! Which of a thread's frames the collector has brought up to date.
//!
//! ZGC moves objects while threads run, and mends an outer frame only when the thread is about to
//! return to it. Until then the frame's variables may lead to memory that other objects have taken.
//! A thread's polling word says how far the mending has come. The tables leave it out, so its
//! offset is read from the instruction with which the interpreter tests it on every return.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stacktick_unwind::memory::read;

use super::thread::Thread;

/// A safepoint or a handshake is pending, and the word holds no address.
const ARMED: usize = 1;

static POLLING_WORD: AtomicU32 = AtomicU32::new(0);

/// Not for the handler.
pub fn find_polling_word(interpreter: Range<usize>) {
    let mut offsets = interpreter.filter_map(|at| tested_offset(read::<u64>(at)?.to_le_bytes()));
    let offset = offsets.next().filter(|&first| offsets.all(|other| other == first));
    POLLING_WORD.store(offset.unwrap_or(0), Relaxed);
}

/// `cmp rbp, [r15 + offset]`, and the first byte of a `ja`.
fn tested_offset(code: [u8; 8]) -> Option<u32> {
    match code {
        [0x49, 0x3b, 0x6f, offset, 0x77, ..] | [0x49, 0x3b, 0x6f, offset, 0x0f, 0x87, ..] => {
            Some(offset.into())
        }
        [0x49, 0x3b, 0xaf, low, high, 0, 0, 0x77 | 0x0f] => {
            Some(u16::from_le_bytes([low, high]).into())
        }
        _ => None,
    }
}

impl Thread {
    /// Whether the frame with this stack pointer is known to have been mended since the last pause.
    pub fn has_mended(self, sp: usize) -> bool {
        let offset = POLLING_WORD.load(Relaxed) as usize;
        offset != 0
            && read(self.1 + offset).is_some_and(|word: usize| word & ARMED == 0 && sp <= word)
    }
}
