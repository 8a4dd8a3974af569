//! Looks at the virtual threads that have no carrier. Of very many, each look takes the next share.

use std::time::Duration;

use stacktick_profile::ThreadState;
use stacktick_protocol::{EventKind, Options};
use stacktick_sampler::{self as sampler, Event, LabelList, Loss, RawFrame};

use crate::Subject;
use crate::onlooker::{Onlooker, Parked, Share, Survey, Unsurveyed};

/// About 1,400 stacks a second, as for platform threads that keep waking.
const TIME_PER_WORK: Duration = Duration::from_micros(40);
/// A share that turns out this many times too large is given up, and cut as often.
const OVERRUN: u64 = 4;
/// Of the last look in the estimate of all the work.
const NEWEST_PART: f64 = 0.125;

/// What one look has found.
pub struct Look<'a> {
    pub threads: &'a [Parked],
    /// The time of the last look.
    pub since: Duration,
    pub now: Duration,
    /// That this one stands for.
    pub intervals: u64,
}

pub struct Watcher {
    survey: Survey,
    work_per_look: u64,
    /// What a look at all the threads would take.
    all_work: f64,
    /// Its time, and the number of its interval.
    last_look: (Duration, u64),
}

impl Watcher {
    /// `None` if no event is about waits.
    pub fn new(options: &Options) -> Option<Self> {
        let has = |kind| options.events.has(kind);
        let work_per_look =
            options.look_interval().min(Duration::from_millis(100)).div_duration_f64(TIME_PER_WORK)
                as u64;
        let (is_for_locks, most_work) = (!has(EventKind::Wall), OVERRUN * work_per_look.max(256));
        (has(EventKind::Wall) || has(EventKind::Lock)).then(|| Self {
            survey: Survey { share: Share::ALL, is_for_locks, is_exhaustive: false, most_work },
            work_per_look,
            all_work: 0.0,
            last_look: Default::default(),
        })
    }

    pub fn start(&mut self, now: Duration) {
        self.last_look = (now, 0);
    }

    /// The time of a look that a collection spoils goes to the next.
    pub fn look(
        &mut self,
        (now, interval): (Duration, u64),
        vm: &mut dyn Onlooker,
        take: impl FnOnce(Look, &mut dyn Onlooker),
    ) {
        let (threads, work) = loop {
            match vm.parked(&self.survey) {
                Ok(found) => break found,
                Err(Unsurveyed::TooMany) if self.survey.share.count < 1 << 24 => {
                    self.survey.share.count *= OVERRUN;
                    self.all_work = (self.survey.share.count * self.work_per_look) as f64;
                }
                Err(_) => return,
            }
        };
        let share = self.survey.share;
        self.all_work += NEWEST_PART * ((work * share.count) as f64 - self.all_work);
        let count = (self.all_work / self.work_per_look as f64).ceil().max(1.0) as u64;
        self.survey.share = Share { count, ..share.next() };
        let (since, counted) = std::mem::replace(&mut self.last_look, (now, interval + 1));
        let intervals = interval + 1 - counted;
        take(Look { threads: &threads, since, now, intervals }, vm);
    }
}

impl Parked {
    /// What comes before its frames, for the waits that those do not show.
    pub fn top(&self) -> impl Iterator<Item = RawFrame> {
        let waits = [
            (self.is_runnable, "waiting for a carrier"),
            (self.is_blocked, "waiting for a monitor"),
        ];
        waits.into_iter().filter(|it| it.0).flat_map(|it| Subject::Class(it.1.as_bytes()).frames())
    }

    /// As for a platform thread, to wait for a CPU counts as running.
    pub(crate) fn thread_state(&self) -> ThreadState {
        if self.is_runnable { ThreadState::Running } else { ThreadState::Sleeping }
    }

    /// Puts a sample of it into the rings, with `top` before its frames.
    pub(crate) fn submit(
        &self,
        sample: (Event, u64, u64),
        top: impl Iterator<Item = RawFrame>,
    ) -> bool {
        let frames = Vec::from_iter(top.chain(self.frames.iter().copied()));
        let is_kept =
            sampler::submit_parked(sample, self.vm_thread, &frames, LabelList(&self.labels));
        if !is_kept {
            Loss::FullRing.count(sample.0, sample.1);
        }
        is_kept
    }
}
