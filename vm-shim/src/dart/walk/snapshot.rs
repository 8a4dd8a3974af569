//! Telling Dart code from native code, without the heap.

use stacktick_sampler::RawFrame;
use stacktick_sys::elf::{DT_STRTAB, Dynamic};
use stacktick_sys::memory::read;
use stacktick_unwind::modules::{self, Module};

use crate::dart::{COMPILED, Dart};

/// A snapshot exports nothing but the few names that start like this.
const FIRST_NAME: [u8; 8] = *b"\0_kDart\0";

impl Dart {
    /// The loader knows neither the JIT's code nor a snapshot that was appended to the executable.
    pub(super) fn is_dart_code(&self, address: usize) -> bool {
        !self.executable.contains(&address)
            && modules::containing(address).is_none_or(|found| is_snapshot(found.module))
    }
}

fn is_snapshot(module: &Module) -> bool {
    let names = Dynamic { address: module.dynamic, bias: module.bias }.pointer(DT_STRTAB);
    let start = names.and_then(read::<u64>);
    start.is_some_and(|start| start << 8 == u64::from_le_bytes(FIRST_NAME) << 8)
}

pub fn frame(address: usize) -> RawFrame {
    RawFrame::new(COMPILED, address, 0)
}
