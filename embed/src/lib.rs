#![doc = include_str!("../../docs/rust.md")]
#![warn(missing_docs)]

#[cfg(feature = "criterion")]
mod bench;
mod labels;
#[cfg(feature = "profiler")]
mod profile;
#[cfg(feature = "profiler")]
mod profiler;

#[cfg(feature = "criterion")]
pub use bench::CriterionProfiler;
pub use labels::with_label;
#[cfg(feature = "profiler")]
pub use {profile::Profile, profiler::Profiler};
