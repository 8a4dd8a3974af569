//! Looking into real processes that are already running.

#[path = "../common/mod.rs"]
mod common;
mod host;
mod java_stacks;
mod native_stacks;
mod overlaps;
mod recording;
mod refusals;
mod several;
mod strangers;
mod unprepared;
mod waits;
mod walkers;
