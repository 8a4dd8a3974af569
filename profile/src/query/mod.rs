//! Choosing samples and adding them up. Every step is linear in samples plus stack nodes.
//!
//! ```
//! use stacktick_profile::query::{CallTree, ProfileBuilder, Selection, Spelling};
//!
//! let mut builder = ProfileBuilder::default();
//! builder.add(&["main", "parse"], 3);
//! builder.add(&["main"], 1);
//! let profile = Selection::default().apply(&builder.profile).unwrap();
//! let rows = CallTree::new(&profile, Spelling::default()).totals();
//! assert_eq!((rows[0].own.weight, rows[1].total.weight), (3, 4));
//! ```

mod awaiters;
mod branches;
mod builder;
mod escape;
mod intervals;
mod owners;
mod programs;
mod prune;
mod selection;
mod spans;
mod spelling;
mod stretches;
mod tally;
#[cfg(test)]
mod tests;
mod totals;
mod tree;
mod tree_builder;
mod waits;

pub use branches::{Branches, StackInterner};
pub use builder::ProfileBuilder;
pub use escape::escape_for_terminal;
pub use intervals::start_waits_at_their_spans;
pub use owners::{OWNERS, turn_to_owners};
pub use selection::{Idle, NameFilter, Selection, SelectionError, subset, wildcard_matches};
pub use spans::{Ranking, SpanChoice};
pub use spelling::{Spelling, frame_name, process_name, thread_name};
pub use stretches::Stretches;
pub use tally::Tally;
pub use totals::Totals;
pub use tree::{CallNode, CallTree, Label};
pub use waits::whole_waits;

/// Whether stacktick recorded this. Other tools drop failed samples without a trace, so of their
/// profiles "none failed" would be a guess.
pub fn counts_failures(profile: &crate::Profile) -> bool {
    profile.processes.rows().iter().any(|process| process.cpu_ns > 0)
}
