//! What a profile says: which code is the program's own, what it was doing, and which threads were
//! idle. The text report and the viewer both get their answers here. Every step is linear in
//! samples plus stack nodes.
//!
//! ```
//! use stacktick_analysis::{Activities, Blame, Ownership};
//! use stacktick_profile::query::ProfileBuilder;
//!
//! let mut builder = ProfileBuilder::default();
//! builder.add(&["main", "parse", "malloc"], 3);
//! let profile = builder.profile;
//! let roles = Ownership::guess(&profile).roles(&profile);
//! let activities = Activities::new(&profile, &roles, &[false]);
//! let blame = Blame::new(&profile, &roles, &activities, false);
//! assert_eq!((&*blame.culprits[0].name, blame.culprits[0].doing[0].0), ("parse", "malloc"));
//! ```
//!
//! Internal to stacktick: any release may change it.

mod activity;
mod blame;
mod contrast;
mod explain;
mod facts;
mod frames;
mod groups;
mod idle;
mod memory;
mod names;
mod own;
mod pairs;
mod reframe;
mod study;
#[cfg(test)]
mod tests;
mod totals;
pub mod words;

pub use activity::{Activities, Activity};
pub use blame::{Blame, Culprit, NO_OWN_CODE};
pub use contrast::{Both, Contrast};
pub use facts::{Fact, Summary, why_empty};
pub use frames::{PerFrame, fold_stacks};
pub use groups::{Level, group_frames, pool_names};
pub use memory::{Footprint, Site, leading_event};
pub use names::{fit_name, short_name};
pub use own::{FrameFilter, Ownership, Role};
pub use pairs::Pair;
pub use study::{Request, Study};
pub use totals::{Row, totals};
