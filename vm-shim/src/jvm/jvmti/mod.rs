//! What needs no knowledge of a JVM's insides: JVMTI's calls, and the two walkers that any JVM has.

mod asgct;
mod classes;
mod env;
pub mod polled;
mod portable;
mod resolve;
mod threads;

pub(crate) use env::call;
pub use env::{Capability, Env, FrameInfo, KINDS, found, java_frame};
pub use portable::Portable;
pub use resolve::PortableResolver;
pub use threads::{each_thread, touch_all};
