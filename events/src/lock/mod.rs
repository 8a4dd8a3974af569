//! Time spent waiting for locks. A long wait is written round by round, so that a deadlock shows
//! even if the process is killed.

mod holders;
pub mod native;
pub mod waits;

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Sighting, ThreadState, Unit};
use stacktick_sampler::{self as sampler, Header};

use self::holders::Holders;
use self::waits::{LongWait, Watcher};
use crate::source::{Round, Source, Tokens};
use crate::{Onlooker, Subject, VmProbes, parked, probe};

/// In the token of a parked thread's sample.
const OF_PARKED: u64 = 1 << 32;

struct Watched {
    wait: LongWait,
    written_until_us: u64,
    is_submitted: bool,
    is_for_work: bool,
    sample: Option<WrittenSample>,
}

impl Watched {
    fn new(wait: LongWait) -> Self {
        Self {
            written_until_us: wait.start_us,
            wait,
            is_submitted: false,
            is_for_work: false,
            sample: None,
        }
    }
}

/// A parked thread's wait, which no probe sees, as one look has found it.
struct Glimpse {
    unix_us: u64,
    sighting: Sighting,
    sample: Option<WrittenSample>,
}

pub struct Lock {
    event: Event,
    vm: &'static dyn VmProbes,
    watcher: Option<Watcher>,
    /// By token.
    watched: FxHashMap<u64, Watched>,
    glimpses: FxHashMap<u64, Glimpse>,
    tokens: Tokens,
    holders: Holders,
    last_look: Duration,
    stopped_us: Option<u64>,
    /// What turns the waits' clock into Unix time.
    to_unix_us: u64,
}

impl Lock {
    pub fn new(vm: &'static dyn VmProbes) -> Self {
        vm.expect();
        let event = Event { name: "lock".into(), unit: Unit::Nanoseconds, period: 1 };
        let (watched, glimpses, tokens, holders, last_look) = Default::default();
        let (watcher, stopped_us) = (None, None);
        Self {
            event,
            vm,
            watcher,
            watched,
            glimpses,
            tokens,
            holders,
            last_look,
            stopped_us,
            to_unix_us: 0,
        }
    }

    fn now_us(&self) -> u64 {
        self.stopped_us.unwrap_or_else(waits::now_us)
    }
}

impl Source for Lock {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::LOCK, &self.event)
    }

    fn takes(&self, tag: sampler::Event) -> bool {
        [sampler::Event::LOCK, sampler::Event::HOLDER].contains(&tag)
    }

    fn bears_losses(&self, tag: sampler::Event) -> bool {
        tag == sampler::Event::LOCK
    }

    fn start(&mut self, now: Duration, _: &mut StreamWriter) {
        self.last_look = now;
        self.to_unix_us = (now.as_micros() as u64).wrapping_sub(waits::now_us());
        self.watcher = Some(Watcher::open());
        probe::want_locks(true);
        self.vm.want_locks(true);
    }

    fn stop(&mut self) {
        if self.stopped_us.replace(self.now_us()).is_none() {
            self.watcher.iter().for_each(Watcher::close);
            self.holders.stop();
            probe::want_locks(false);
            self.vm.want_locks(false);
        }
    }

    fn wants_looks(&self) -> bool {
        true
    }

    fn look(&mut self, now: Duration, mut vm: Option<&mut dyn Onlooker>) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.last_look, now));
        let Some(watcher) = &mut self.watcher else { return };
        self.holders.begin_look(now);
        let mut chosen = watcher.in_progress();
        chosen.retain(|found| {
            !self.watched.get(&waits::token_of(found.0)).is_some_and(|it| it.is_for_work)
        });
        let weight = elapsed.mul_f64(holders::choose(&mut chosen)).as_nanos() as u64;
        for found in chosen {
            let token = waits::token_of(found.0);
            self.watched.extend(watcher.take(found).map(|wait| (token, Watched::new(wait))));
            let Some(watched) = self.watched.get_mut(&token) else { continue };
            watched.is_submitted = watched.is_submitted || watcher.submit(&watched.wait);
            let vm = vm.as_mut().map(|vm| &mut **vm as _);
            self.holders.note((now, weight), (token, watcher.lock(&watched.wait)), vm);
        }
    }

    fn take_parked(&mut self, look: &parked::Look, vm: &mut dyn Onlooker) {
        let (elapsed, mut waits) = (look.now.saturating_sub(look.since), Vec::new());
        for (thread, lock) in look.threads.iter().filter_map(|it| Some((it, it.lock.as_ref()?))) {
            let (time, sighting) = match thread.crowd {
                1 => (look.since, Sighting::Once { after_us: elapsed.as_micros() as u32 }),
                _ => (look.now, Sighting::InCrowd),
            };
            let weight = elapsed.as_nanos().max(1) as u64 * thread.crowd;
            let token = OF_PARKED | u64::from(self.tokens.take());
            if thread
                .submit((sampler::Event::LOCK, weight, token), Subject::Class(&lock.class).frames())
            {
                let unix_us = time.as_micros() as u64;
                self.glimpses.insert(token, Glimpse { unix_us, sighting, sample: None });
                waits.push((weight, (token, lock.id)));
            }
        }
        let factor = holders::choose(&mut waits);
        for (weight, wait) in waits {
            self.holders.note((look.now, (weight as f64 * factor) as u64), wait, Some(vm));
        }
    }

    fn begin_round(&mut self) {
        self.vm.check_earlier_waits();
        let now = self.now_us();
        let Some(watcher) = &mut self.watcher else { return };
        self.watched.extend(watcher.take_long_waits(now).map(|it| (it.token(), Watched::new(it))));
        for watched in self.watched.values_mut().filter(|watched| !watched.is_submitted) {
            watched.is_submitted = watcher.submit(&watched.wait);
        }
    }

    fn take(&mut self, header: &Header, sample: WrittenSample, writer: &mut StreamWriter) {
        if header.event == sampler::Event::HOLDER {
            return self.holders.take(header, sample);
        }
        let sample = WrittenSample { state: ThreadState::Sleeping, ..sample };
        if let Some(Glimpse { unix_us, sighting, sample: kept }) =
            self.glimpses.get_mut(&header.token)
        {
            *kept = Some(sample);
            let (unix_us, sighting) = (*unix_us, *sighting);
            return writer.sample(&self.event, WrittenSample { unix_us, sighting, ..sample });
        }
        match self.watched.get_mut(&header.token) {
            Some(watched) => watched.sample = Some(sample),
            None if header.token == 0 => {
                let unix_us = sample.unix_us.saturating_sub(sample.weight / 1000);
                writer.sample(&self.event, WrittenSample { unix_us, ..sample });
            }
            None => {}
        }
    }

    fn dismiss(&mut self, header: &Header) {
        self.watched
            .get_mut(&header.token)
            .into_iter()
            .for_each(|watched| watched.is_for_work = true);
    }

    fn end_round(&mut self, round: Round, writer: &mut StreamWriter) {
        let Self { watched, glimpses, holders, .. } = self;
        let wait = |token| match watched.get(&token) {
            Some(watched) => watched.sample,
            None => glimpses.get(&token)?.sample,
        };
        holders.end_round(wait, round.ending != Ending::None, writer);
        glimpses.retain(|_, glimpse| glimpse.sample.is_none());
        let to_unix = self.to_unix_us;
        // Read first, so that a wait that is then found to go on has lasted this long.
        let now = self.now_us();
        let Some(watcher) = &self.watcher else { return };
        let ended = self.watched.extract_if(|_, watched| {
            let end = watcher.end_us(&watched.wait);
            let Some(sample) = watched.sample else { return watched.is_for_work && end.is_some() };
            let until = end.unwrap_or(self.vm.known_until(watched.wait.start_us, now));
            let length = until.saturating_sub(watched.written_until_us);
            if length > 0 {
                let unix_us = watched.written_until_us.wrapping_add(to_unix);
                writer.sample(
                    &self.event,
                    WrittenSample { unix_us, weight: length * 1000, ..sample },
                );
                watched.written_until_us += length;
            }
            end.is_some()
        });
        ended.for_each(|(_, watched)| watcher.release(watched.wait));
    }

    fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.holders.each_held(visit);
        self.watched.values_mut().filter_map(|watched| watched.sample.as_mut()).for_each(visit);
    }
}
