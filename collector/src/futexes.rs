//! A thread waits on a futex for a lock and for work alike. Only the functions that call tell which.

use rustc_hash::FxHashMap;
use stacktick_events::{FUTEX, Subject};
use stacktick_sampler::{Event, RawFrame, Record};
use stacktick_unwind::modules::ModuleId;

use crate::native::NativeFrames;
use crate::stacks::past_the_agent;

/// Parts of the names of locks' slow paths, which are never inlined: those of Rust's standard library,
/// parking_lot, Abseil and Folly.
const SLOW_PATHS: [&str; 12] = [
    "lock_contended",
    "read_contended",
    "write_contended",
    "lock_slow",
    "lock_shared_slow",
    "lock_exclusive_slow",
    "lock_upgradable_slow",
    "wait_for_readers",
    "Mutex::LockSlow",
    "lockSlow",
    "lockExclusiveImpl",
    "lockSharedImpl",
];
/// Between the call and such a function.
const MOST_HELPERS: usize = 6;

#[derive(Default)]
pub struct Futexes {
    is_slow_path: FxHashMap<(ModuleId, usize), bool>,
    name: Vec<u8>,
}

impl Futexes {
    pub fn is_wait_for_work(&mut self, record: &Record, native: &mut NativeFrames) -> bool {
        let split = (record.header.event == Event::LOCK)
            .then(|| Subject::split(record.frames, &mut self.name));
        let Some((Subject::Plain(name), callers)) = split.flatten() else { return false };
        let is_of_lock = |frame: &RawFrame| {
            let Some((frame, module)) = frame.as_native().and_then(|it| Some((it, it.module?)))
            else {
                return false;
            };
            let by_name = || {
                native.name(frame).is_some_and(|name| SLOW_PATHS.iter().any(|it| name.contains(it)))
            };
            *self.is_slow_path.entry((module, frame.address)).or_insert_with(by_name)
        };
        name == FUTEX.as_bytes()
            && !past_the_agent(callers).iter().take(MOST_HELPERS).any(is_of_lock)
    }
}
