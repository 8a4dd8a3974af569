//! Dart on AArch64, where we have no walker. Its stacks are those of any native program.

use std::sync::OnceLock;

use stacktick_events::BlindSpot;
use stacktick_sys::loader;
use stacktick_sys::with_std::*;

static IS_FOUND: OnceLock<bool> = OnceLock::new();

pub fn discover() {
    let find = || loader::executable()?.image()?.dynamic()?.exported(b"Dart_VersionString");
    IS_FOUND.get_or_init(|| find().is_some());
}

pub fn blind_spot(_event: &str) -> Option<BlindSpot> {
    let text = "on AArch64, Dart code is walked as native code, and has no names or awaiters";
    IS_FOUND.get()?.then_some((&[], text))
}
