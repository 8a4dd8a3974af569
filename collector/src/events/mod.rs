//! What is sampled.

mod options;

pub use options::EventOptions;
