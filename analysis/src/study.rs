//! The chosen samples of a profile, with all that a report or a page says of them.

use std::ops::Range;

use rustc_hash::FxHashSet;
use stacktick_profile::query::{
    Idle, Selection, SelectionError, Tally, turn_to_owners, whole_waits,
};
use stacktick_profile::{Event, Id, Pause, Profile, Span};

use crate::activity::Activities;
use crate::blame::Blame;
use crate::contrast::Contrast;
use crate::facts::Summary;
use crate::frames::{PerFrame, fold_stacks};
use crate::groups::{Level, group_frames};
use crate::idle::idle_samples;
use crate::memory::{Footprint, Site, sites};
use crate::own::{FrameFilter, Ownership, Role};
use crate::pairs::{Pair, pairs};
use crate::words::{percent, size};

const MOST_SLOWEST: usize = 200;

/// Which samples and frames are wanted. The default is all that is visible.
#[derive(Default)]
pub struct Request {
    pub selection: Selection,
    pub without_idle: bool,
    /// The stacks of locks' holders take the place of all others.
    pub by_owners: bool,
    pub frames: FrameFilter,
}

impl Request {
    /// Makes the samples that are to be chosen from.
    fn prepare(&mut self, whole: &mut Profile) -> Result<(), SelectionError> {
        if self.by_owners {
            turn_to_owners(whole, &mut self.selection)?;
        } else if self.selection.spans.longer_than.is_some() {
            whole.samples = whole_waits(whole);
        }
        Ok(())
    }

    /// Only the samples, for an export. It leaves `whole` without any.
    pub fn take_from(mut self, whole: &mut Profile) -> Result<Profile, SelectionError> {
        self.prepare(whole)?;
        let marks = if self.without_idle { idle_samples(whole) } else { Vec::new() };
        let (chosen, _) =
            self.selection.take_from(whole, Idle { marks, is_left_out: self.without_idle })?;
        Ok(self.frames.drop_frames(chosen))
    }
}

pub struct Study {
    /// Its frames may be replaced, but its samples must stay as they are, and in their order.
    pub profile: Profile,
    pub ownership: Ownership,
    pub activities: Activities,
    /// For each of its events, the facts of the whole profile.
    pub summaries: Vec<Summary>,
    /// The stretch of time that was asked for, in nanoseconds.
    pub span: Range<u64>,
    /// The longest of the chosen spans, the longest first.
    pub slowest: Vec<Span>,
    /// If spans were chosen by their length.
    pub contrast: Option<Contrast>,
    /// Of the chosen waits for locks.
    pub pairs: Vec<Pair>,
    /// Of the chosen allocations that are live.
    pub sites: Vec<Site>,
}

impl Study {
    /// It leaves `whole` without samples. What is idle and what is own are judged before any is
    /// left out.
    pub fn new(whole: &mut Profile, mut request: Request) -> Result<Self, SelectionError> {
        let mut ownership = Ownership::guess(whole);
        ownership.filter = std::mem::take(&mut request.frames);
        let ranking = request.selection.ranking(whole);
        let is_compared = request.selection.spans.is_by_length() && !request.by_owners;
        let contrast = is_compared.then(|| Contrast::new(whole, &ranking, &ownership)).flatten();
        let slowest = ranking.spans[..ranking.chosen.min(MOST_SLOWEST)].to_vec();
        request.prepare(whole)?;
        let Request { selection, without_idle, .. } = request;
        let (marks, pairs) = (idle_samples(whole), pairs(whole, &selection, &ownership));
        let sites = sites(whole, &selection, &ownership);
        let is_wanted = |event: &&Event| {
            selection.event.as_ref().is_none_or(|name| event.name.eq_ignore_ascii_case(name.trim()))
        };
        let wanted = whole.events.rows().iter().filter(is_wanted);
        let mut summaries =
            Vec::from_iter(wanted.map(|it| (it.clone(), Summary::new(whole, it, &marks))));

        let (chosen, idle) =
            selection.take_from(whole, Idle { marks, is_left_out: without_idle })?;
        whole.stacks = Default::default();
        summaries.retain(|(event, _)| chosen.events.rows().contains(event));
        Ok(Self {
            activities: Activities::new(&chosen, &ownership.roles(&chosen), &idle),
            profile: ownership.filter.drop_frames(chosen),
            ownership,
            summaries: summaries.into_iter().map(|(_, summary)| summary).collect(),
            span: selection.range(),
            slowest,
            contrast,
            pairs,
            sites,
        })
    }

    pub fn footprint(&self) -> Option<Footprint> {
        Footprint::of(&self.profile, &self.span)
    }

    /// Those that end in the chosen time, in the chosen processes.
    pub fn pauses(&self) -> impl Iterator<Item = &Pause> {
        let pids = FxHashSet::from_iter(self.profile.processes.rows().iter().map(|it| it.pid));
        let all = self.profile.timeline.pauses.iter();
        all.filter(move |it| self.span.contains(&it.end_ns) && pids.contains(&it.pid))
    }

    pub fn roles(&self) -> PerFrame<Role> {
        self.ownership.roles(&self.profile)
    }

    pub fn blame(&self, lines: bool) -> Blame<'_> {
        Blame::new(&self.profile, &self.roles(), &self.activities, lines)
    }

    /// The sum of each event's chosen samples.
    pub fn totals(&self) -> Vec<Tally> {
        let mut totals = vec![Tally::default(); self.profile.events.len()];
        self.profile
            .samples
            .iter()
            .for_each(|sample| totals[sample.event.index()] += Tally::of(sample));
        totals
    }

    /// For each event, `25 samples (25.0%)` unless all of it was chosen.
    pub fn selected(&self) -> Vec<Option<String>> {
        let events = self.profile.events.rows().iter().zip(&self.summaries);
        let part = |((event, whole), part): ((&Event, &Summary), Tally)| {
            let share = percent(part.share_of(&whole.total));
            (part.weight != whole.total.weight).then(|| format!("{} ({share})", size(&part, event)))
        };
        events.zip(self.totals()).map(part).collect()
    }

    /// Libraries or packages stand for the frames, and none of them is less the program's own.
    pub fn group_frames(&mut self, level: Level) {
        self.profile = group_frames(std::mem::take(&mut self.profile), level);
        self.ownership.filter = FrameFilter { show: Some(Box::new(|_| true)), hide: None };
        let busy =
            self.activities.of_samples.iter_mut().filter(|it| it.index() != Activities::IDLE);
        busy.for_each(|activity| *activity = Id::from_index(Activities::ITSELF));
    }

    /// The mean number of other frames above a sample's innermost own one.
    pub fn depth_of_plumbing(&self) -> f64 {
        let roles = self.roles();
        // The other frames so far, and how many there were at the last own frame.
        let counts = fold_stacks(&self.profile, |above: (u16, Option<u16>), location| {
            roles.of(location).iter().fold(above, |(others, at_own), role| match role {
                Role::Own => (others, Some(others)),
                _ => (others.saturating_add(1), at_own),
            })
        });
        let depths =
            self.profile.samples.iter().filter_map(|sample| counts[sample.stack.index()].1);
        let (sum, count) =
            depths.fold((0.0, 0.0), |(sum, count), depth| (sum + f64::from(depth), count + 1.0));
        sum / f64::max(count, 1.0)
    }
}
