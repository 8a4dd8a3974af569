//! Who holds the locks that threads wait for. At each look, some waits get the stack that their lock's
//! holder has then.

use std::time::Duration;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Marker, ThreadRole, ThreadState};
use stacktick_sampler::blocked::Blocked;
use stacktick_sampler::errand::{Condition, Errand};
use stacktick_sampler::{Event, Header, Stack, threads};
use stacktick_sys::mutex::OWNER_BITS;
use stacktick_sys::proc::{self, Task};
use stacktick_sys::time;

use crate::onlooker::{Holder, LockId, Onlooker};
use crate::source::{Tokens, marker_path};

/// Of the waits that one look follows up. They stand for all.
const MOST_WAITS: usize = 8;
/// For a running holder to be caught with the lock, on a machine that may be short of CPUs.
const PATIENCE: Duration = Duration::from_millis(100);

/// The request for one holder's stack.
struct Request {
    /// That of the virtual thread which the sample must be of, or 0.
    vm_thread: u64,
    state: ThreadState,
    /// Until it has been run, with what it is for and when it was sent.
    errand: Option<(Errand, (u32, Condition), Duration)>,
    sample: Option<WrittenSample>,
    /// Its sample has had a whole drain to arrive in.
    is_settled: bool,
}

struct Look {
    time: Duration,
    weight: u64,
    wait_token: u64,
    wait: Option<WrittenSample>,
    finding: Finding,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Unknown,
    Free,
    /// The token of the request for the holder's stack.
    Held(u32),
}

#[derive(Default)]
pub struct Holders {
    tokens: Tokens,
    requests: FxHashMap<u32, Request>,
    looks: Vec<Look>,
    /// The findings of the look that is under way.
    by_lock: Vec<(LockId, Finding)>,
}

/// Keeps some of the waits at random. Returns how many each stands for.
pub fn choose<T>(waits: &mut Vec<T>) -> f64 {
    let count = waits.len();
    if count > MOST_WAITS {
        (0..MOST_WAITS)
            .for_each(|at| waits.swap(at, at + time::random_below((count - at) as u64) as usize));
        waits.truncate(MOST_WAITS);
    }
    count as f64 / waits.len().max(1) as f64
}

impl Holders {
    pub fn begin_look(&mut self, now: Duration) {
        self.by_lock.clear();
        for request in self.requests.values_mut() {
            request.errand.take_if(|(errand, _, sent)| errand.is_done() || now > *sent + PATIENCE);
        }
    }

    /// `wait_token` is that of the waiter's sample, which [`Self::end_round`] looks up.
    pub fn note(
        &mut self,
        (time, weight): (Duration, u64),
        (wait_token, lock): (u64, LockId),
        vm: Option<&mut dyn Onlooker>,
    ) {
        let finding = match self.by_lock.iter().find(|known| known.0 == lock) {
            Some(known) => known.1,
            None => {
                let found = find(lock, vm).and_then(|holder| self.ask(holder, time));
                self.by_lock.push((lock, found.unwrap_or(Finding::Unknown)));
                found.unwrap_or(Finding::Unknown)
            }
        };
        self.looks.push(Look { time, weight, wait_token, wait: None, finding });
    }

    fn ask(&mut self, holder: Holder, now: Duration) -> Option<Finding> {
        let (token, mut errand) = (self.tokens.take(), None);
        let (vm_thread, state) = match holder {
            Holder::Nobody => return Some(Finding::Free),
            Holder::Parked(thread) => {
                thread.submit((Event::HOLDER, 1, token.into()), thread.top()).then_some(())?;
                (thread.vm_thread, thread.thread_state())
            }
            Holder::Mounted { tid, vm_thread, condition } => {
                let (thread, cpu_time) = threads::find(tid).zip(time::thread_cpu(tid))?;
                let is_sampled = proc::sleep(tid).ok().flatten().is_some_and(|sleep| {
                    let is_as_before =
                        || condition.holds() && time::thread_cpu(tid) == Some(cpu_time);
                    Blocked { thread, sleep, event: Event::HOLDER, token }
                        .sample(is_as_before)
                        .is_ok()
                });
                if !is_sampled {
                    let is_asked = |request: &Request| {
                        request.errand.as_ref().is_some_and(|errand| errand.1 == (tid, condition))
                    };
                    if let Some((&earlier, _)) = self.requests.iter().find(|it| is_asked(it.1)) {
                        return Some(Finding::Held(earlier));
                    }
                    let blocked = Task::of(tid)?.blocked;
                    let sent = Errand::send(thread, blocked, (Event::HOLDER, token), condition)?;
                    errand = Some((sent, (tid, condition), now));
                }
                (vm_thread, if is_sampled { ThreadState::Sleeping } else { ThreadState::Running })
            }
        };
        self.requests
            .insert(token, Request { vm_thread, state, errand, sample: None, is_settled: false });
        Some(Finding::Held(token))
    }

    pub fn take(&mut self, header: &Header, sample: WrittenSample) {
        // A carrier may have moved on to another virtual thread.
        let seen = if header.vm_thread & Stack::VIRTUAL != 0 { header.vm_thread } else { 0 };
        if let Some(request) = self.requests.get_mut(&(header.token as u32)) {
            request.sample = (request.vm_thread == seen)
                .then_some(WrittenSample { state: request.state, ..sample });
        }
    }

    pub fn stop(&mut self) {
        self.requests
            .values_mut()
            .for_each(|request| (request.errand, request.is_settled) = (None, true));
    }

    /// `waits` gives the waiters' samples that have been drained.
    pub fn end_round(
        &mut self,
        waits: impl Fn(u64) -> Option<WrittenSample>,
        is_last: bool,
        writer: &mut StreamWriter,
    ) {
        let Self { requests, looks, .. } = self;
        let is_over = |request: &Request| is_last || request.sample.is_some() || request.is_settled;
        looks.retain_mut(|look| {
            // Without one the rings were full, and the wait's own time is counted as lost or comes later.
            let Some(wait) = look.wait.or_else(|| waits(look.wait_token)) else { return false };
            let request = match look.finding {
                Finding::Held(token) => requests.get(&token),
                Finding::Free | Finding::Unknown => None,
            };
            if request.is_some_and(|request| !is_over(request)) {
                look.wait = Some(wait);
                return true;
            }
            let (unix_us, weight) = (look.time.as_micros() as u64, look.weight);
            let nobody = (look.finding == Finding::Free).then(|| {
                let thread = writer.thread(0, "no thread", ThreadRole::Application);
                WrittenSample { thread, stack: marker_path(Marker::BetweenHolders, writer), ..wait }
            });
            let holder = request.and_then(|it| it.sample).or(nobody);
            writer.holding(WrittenSample { unix_us, weight, ..wait }, holder);
            false
        });
        requests.retain(|_, request| {
            let stays = !is_over(request);
            request.is_settled = request.errand.is_none();
            stays
        });
    }

    pub fn each_held(&mut self, visit: &mut dyn FnMut(&mut WrittenSample)) {
        self.looks.iter_mut().filter_map(|look| look.wait.as_mut()).for_each(visit);
    }
}

fn find(lock: LockId, vm: Option<&mut dyn Onlooker>) -> Option<Holder> {
    match lock {
        LockId::Unknown => None,
        LockId::Mutex(word) | LockId::ReadWrite(word) => {
            let condition = Condition::of(word)?;
            match condition.value & OWNER_BITS as u32 {
                0 => (lock == LockId::Mutex(word)).then_some(Holder::Nobody),
                tid => Some(Holder::Mounted { tid, vm_thread: 0, condition }),
            }
        }
        LockId::Vm(_) => vm?.holder(lock),
    }
}
