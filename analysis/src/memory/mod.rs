//! What a profile says of memory: the account of a process's size, the sites that keep growing, and
//! the kind of memory to show first.

mod account;
mod growth;
mod lead;

pub use account::Footprint;
pub use growth::Site;
pub(crate) use growth::sites;
pub use lead::leading_event;
