//! Serving the `stacktick` command from inside a running process.

mod door;
mod dump;
mod service;

pub(crate) use door::{has_left, wake};
pub(crate) use service::Service;
