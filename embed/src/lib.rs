#![doc = include_str!("../../docs/rust.md")]
#![warn(missing_docs)]

mod allocator;
#[cfg(feature = "criterion")]
mod bench;
mod labels;
#[cfg(feature = "profiler")]
mod profile;
#[cfg(feature = "profiler")]
mod profiler;

pub use allocator::Allocator;
#[cfg(feature = "criterion")]
pub use bench::CriterionProfiler;
pub use labels::with_label;
#[cfg(feature = "profiler")]
pub use {profile::Profile, profiler::Profiler};
