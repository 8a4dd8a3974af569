//! GOT patching: writing our functions into the places where loaded objects keep others'.

mod closing;
mod objects;

use core::time::Duration;

pub use closing::{close_between_visits, close_deferred};
pub use objects::{Id, Import, Object, with_all};

/// How long a change of all objects waits for a `dlclose` to end.
pub const PATIENCE: Duration = Duration::from_millis(100);
