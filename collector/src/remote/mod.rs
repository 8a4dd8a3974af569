//! Serving the `stacktick` command from inside a running process.

mod door;
mod dump;
mod own_request;
mod service;

pub(crate) use door::{has_left, wake};
pub use own_request::{OwnRequest, RequestError};
pub(crate) use service::Service;
