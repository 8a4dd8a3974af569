//! Waits for locks, by the stack of the thread that held the lock meanwhile.

use super::{Selection, SelectionError};
use crate::{Event, Holding, Id, Profile, Sample, Table, Unit};

/// The name of the event that stands in for `lock`.
pub const OWNERS: &str = "owners";

impl Holding {
    /// With the time, the weight and the labels of the wait.
    pub(super) fn holder(&self) -> Sample {
        Sample { thread: self.thread, stack: self.stack, state: self.state, ..self.wait }
    }
}

/// Replaces all samples with those of holders. Spans are the waiters', so the choice of those is made
/// here, and taken out of the selection.
pub fn turn_to_owners(
    profile: &mut Profile,
    selection: &mut Selection,
) -> Result<(), SelectionError> {
    let refuse = |option, hint: &str| Err(SelectionError::NoMatch { option, hint: hint.into() });
    if profile.holdings.is_empty() {
        return match profile.samples.iter().any(|it| profile.events[it.event].name == "lock") {
            true => refuse(
                "--owners",
                "no wait was looked at: record for longer, with this release and a shorter --interval",
            ),
            false => refuse(
                "--owners",
                "no thread waited for a lock, or the recording was made without -e lock",
            ),
        };
    }
    let mut holdings = std::mem::take(&mut profile.holdings);
    if selection.spans.is_given() {
        let ranking = selection.ranking(profile);
        let filter = ranking.filter(profile, &selection.spans);
        holdings.retain(|holding| filter(&holding.wait).is_some());
        if holdings.is_empty() {
            return refuse(
                selection.spans.option(),
                "with --owners it goes by spans, and none that was chosen waited for a lock",
            );
        }
    }
    (selection.spans, selection.event) = Default::default();
    profile.samples =
        holdings.iter().map(|it| Sample { event: Id::from_index(0), ..it.holder() }).collect();
    profile.events = Table::default();
    profile.events.push(Event { name: OWNERS.into(), unit: Unit::Nanoseconds, period: 1 });
    profile.losses.clear();
    profile.freed.clear();
    for events in
        profile.warned_events.values_mut().filter(|it| it.iter().any(|name| name == "lock"))
    {
        events.push(OWNERS.into());
    }
    Ok(())
}
