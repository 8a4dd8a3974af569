//! A stack dump: asks each thread for its frames, and names them while it runs on. It goes in
//! short steps, so that a recording has its rounds meanwhile.

mod locks;
mod parked;

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use stacktick_events::Onlooker;
use stacktick_profile::query::wildcard_matches;
use stacktick_profile::recording::{StreamWriter, WrittenSample};
use stacktick_profile::{Event, Id, StackNode, ThreadRole, Unit};
use stacktick_protocol::messages::{self, DumpedThread, Place};
use stacktick_sampler::Header;
use stacktick_sampler::dump::{self, Answer, Question, Refusal};
use stacktick_sys::proc::{Task, Tasks};
use stacktick_sys::thread;
use stacktick_vm_shim::{ThreadDescription, jvm};

use self::parked::Census;
use crate::process;
use crate::stacks::Stacks;

const STEP: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_micros(200);
/// For a thread to get a CPU, or to leave a sleep that no signal ends.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// The C library blocks all signals for a moment now and then, as does our own handler.
const TIME_TO_UNBLOCK: Duration = Duration::from_millis(50);
/// In all, for the GC pauses that hide the names and states of Java threads.
const TIME_FOR_PAUSES: Duration = Duration::from_secs(1);
/// The command waits three times as long.
const TIME_TO_ASK_ALL: Duration = Duration::from_secs(10);
/// From the start.
const TIME_FOR_PARKED: Duration = Duration::from_secs(15);
/// After so many tries from outside, a thread is signalled.
const MOST_WAKINGS: u32 = 3;

const BLOCKS_SIGNALS: &str = "it blocks signals, or waits for them with sigwait";
const NO_ROOM: &str = "it is in a signal handler, with too little stack left for a walk";

#[derive(Clone, Copy)]
struct Turn {
    tid: u32,
    /// When it was first found to block signals.
    blocked_since: Option<Instant>,
    /// How often it has woken while its stack was read.
    wakings: u32,
}

impl Turn {
    fn first(tid: u32) -> Self {
        Self { tid, blocked_since: None, wakings: 0 }
    }
}

struct Asked {
    tid: u32,
    since: Instant,
    task: Task,
    question: Question,
    /// See [`jvm::awaiter_knowledge`].
    knowledge: u32,
}

impl Asked {
    fn new(tid: u32, task: Task, question: Question) -> Self {
        Self { tid, since: Instant::now(), task, question, knowledge: jvm::awaiter_knowledge() }
    }

    fn is_whole(&self) -> bool {
        self.question.answer().is_some_and(|answer| !answer.is_broken())
    }
}

pub struct Dump {
    /// Names and ids, or none for all threads.
    wanted: Vec<String>,
    waiting: VecDeque<Turn>,
    asked: Vec<Asked>,
    threads: Vec<DumpedThread>,
    onlooker: Option<Box<dyn Onlooker>>,
    parked: Census,
    stacks: Stacks,
    writer: StreamWriter,
    began: Instant,
    time_for_pauses: Duration,
    has_woken_walker: bool,
}

impl Dump {
    pub fn begin(wanted: Vec<String>, is_recording: bool) -> Self {
        let walker = jvm::walks_only_while_recording().filter(|_| !is_recording);
        walker.into_iter().for_each(jvm::begin_recording);
        let mut stacks = Stacks::default();
        stacks.vm = stacktick_vm_shim::active().map(|vm| vm.resolver());
        let own = thread::id();
        let tids =
            Tasks::open().into_iter().flat_map(|tasks| tasks.list()).filter(|&tid| tid != own);
        Self {
            wanted,
            waiting: tids.map(Turn::first).collect(),
            asked: Vec::new(),
            threads: Vec::new(),
            onlooker: jvm::onlooker(),
            parked: Census::default(),
            stacks,
            writer: StreamWriter::new(1),
            began: Instant::now(),
            time_for_pauses: TIME_FOR_PAUSES,
            has_woken_walker: walker.is_some(),
        }
    }

    /// Gives the dump once it is complete.
    pub fn step(&mut self) -> Option<messages::Dump> {
        let start = Instant::now();
        self.stacks.perf_map.begin_round();
        while start.elapsed() < STEP {
            self.ask();
            let has_progressed = match self.asked.is_empty() && self.waiting.is_empty() {
                true if self.parked.is_done() || self.began.elapsed() > TIME_FOR_PARKED => {
                    return Some(self.finish());
                }
                true => match self.onlooker.as_deref_mut() {
                    Some(vm) => {
                        let is_wanted = |id, name: &str| is_among(&self.wanted, id, name);
                        self.parked.step(vm, is_wanted, (&mut self.stacks, &mut self.writer))
                    }
                    None => return Some(self.finish()),
                },
                false => self.collect(),
            };
            if !has_progressed {
                std::thread::sleep(POLL);
            }
        }
        None
    }

    fn is_wanted(&self, id: u64, name: &str) -> bool {
        is_among(&self.wanted, id, name)
    }

    /// Only a thread's stack leads to the name that a VM has for it.
    fn may_be_wanted(&self, tid: u32, task: &Task) -> bool {
        let is_ours = task.name.starts_with("stacktick-") && tid != std::process::id();
        let has_names = self.wanted.iter().any(|wanted| wanted.parse::<u64>().is_err());
        !is_ours && (self.is_wanted(tid.into(), &task.name) || has_names && !jvm::is_absent())
    }

    fn ask(&mut self) {
        // One mailbox is left for looking from outside.
        for _ in 0..self.waiting.len().min(dump::MAILBOXES - 1 - self.asked.len()) {
            let Some(turn @ Turn { tid, .. }) = self.waiting.pop_front() else { return };
            let Some(task) = Task::of(tid).filter(|task| self.may_be_wanted(tid, task)) else {
                continue;
            };
            match self.observe(tid, &task) {
                Some(_) if task.has_run_since(tid) && turn.wakings < MOST_WAKINGS => {
                    self.waiting.push_back(Turn { wakings: turn.wakings + 1, ..turn });
                }
                Some(seen) if !task.has_run_since(tid) && seen.is_whole() => self.take(&seen, None),
                _ => self.signal(turn, task),
            }
        }
    }

    /// Reads the stack of a thread that waits, without waking it.
    fn observe(&self, tid: u32, task: &Task) -> Option<Asked> {
        let question = Question::observe(tid, task.sleep?)?;
        Some(Asked::new(tid, task.clone(), question))
    }

    fn signal(&mut self, turn: Turn, task: Task) {
        let (tid, now) = (turn.tid, Instant::now());
        if now > self.began + TIME_TO_ASK_ALL {
            return self.give_up(tid, "the threads before it took too long to answer".into());
        }
        let patience = if task.state == 'R' { TIME_TO_ANSWER } else { TIME_TO_UNBLOCK };
        let since = turn.blocked_since.unwrap_or(now);
        match Question::ask(tid, task.blocked, task.sleep) {
            Ok(question) => self.asked.push(Asked::new(tid, task, question)),
            Err(Refusal::Ended) => {}
            Err(Refusal::Busy) => self.waiting.push_back(turn),
            Err(Refusal::BlocksSignals) if now > since + patience => {
                self.give_up(tid, BLOCKS_SIGNALS.into());
            }
            Err(Refusal::BlocksSignals) => {
                self.waiting.push_back(Turn { blocked_since: Some(since), ..turn });
            }
            Err(Refusal::System(errno)) => {
                let error = io::Error::from_raw_os_error(errno);
                let cure = if errno == libc::EAGAIN { "; raise its `ulimit -i`" } else { "" };
                self.give_up(tid, format!("it could not be signalled: {error}{cure}"));
            }
        }
    }

    /// Returns whether any thread had answered.
    fn collect(&mut self) -> bool {
        let mut has_answers = false;
        for asked in std::mem::take(&mut self.asked) {
            let waited = asked.since.elapsed();
            if asked.question.answer().is_some() {
                has_answers = true;
                self.take(&asked, None);
            } else if waited > TIME_TO_ANSWER {
                let cause = format!("it did not answer in {} s", TIME_TO_ANSWER.as_secs());
                self.give_up(asked.tid, cause);
            } else if waited < STEP || thread::exists(asked.tid) {
                self.asked.push(asked);
            }
        }
        has_answers
    }

    /// Makes do with what can be seen from outside.
    fn give_up(&mut self, tid: u32, cause: String) {
        let Some(task) = Task::of(tid) else { return };
        if let Some(seen) = self.observe(tid, &task).filter(|_| !task.has_run_since(tid)) {
            self.take(&seen, (!seen.is_whole()).then_some(cause));
        } else if self.is_wanted(tid.into(), &task.name) {
            let (name, kernel_state, trouble) = (task.name, task.state.into(), Some(cause));
            self.threads.push(DumpedThread {
                tid,
                name,
                kernel_state,
                trouble,
                ..Default::default()
            });
        }
    }

    fn take(&mut self, asked: &Asked, trouble: Option<String>) {
        let (tid, Some(answer)) = (asked.tid, &asked.question.answer()) else { return };
        let header = Header::outside_rings(tid, answer.ticks, answer.vm_thread);
        // Frames come first, as their code may be unloaded.
        let (stack, places) = self.path(answer, &header);
        if jvm::awaiter_knowledge() != asked.knowledge {
            // The handler has just been told of a place where a chain starts.
            return self.waiting.push_front(Turn::first(tid));
        }
        let (thread, java_state) = self.describe(&header, &asked.task);
        if !self.is_wanted(tid.into(), &thread.name) {
            return;
        }
        stack.into_iter().for_each(|stack| self.write_stack(tid.into(), stack));
        let of_vm = self.onlooker.as_deref_mut().zip(self.stacks.vm.as_deref());
        let of_vm =
            of_vm.and_then(|(vm, names)| Some(locks::of_vm(&vm.wanted_by(tid)?, vm, names)));
        self.threads.push(DumpedThread {
            tid,
            virtual_id: (thread.role == ThreadRole::Virtual).then_some(thread.id),
            name: thread.name,
            kernel_state: asked.task.state.into(),
            java_state,
            trouble: stack.map_or(Some(NO_ROOM.into()), |_| trouble),
            places,
            wants: of_vm.or_else(|| locks::of_sleep(asked.task.sleep?)),
        });
    }

    fn write_stack(&mut self, id: u64, stack: Id<StackNode>) {
        let event = Event { name: "stacks".into(), unit: Unit::Count, period: 1 };
        let thread = self.writer.thread(id, "", ThreadRole::Application);
        self.writer.sample(&event, WrittenSample::new(0, 1, thread, stack));
    }

    fn path(&mut self, answer: &Answer, header: &Header) -> (Option<Id<StackNode>>, Vec<Place>) {
        let (mut path, mut places) = (None, Vec::new());
        for (frame, mark) in answer.frames().rev() {
            let Some(location) = self.stacks.location(frame, header, &mut self.writer) else {
                continue;
            };
            path = Some(self.writer.node(path, location));
            let mark = mark.filter(|_| frame.as_native().is_some() || !jvm::hides_addresses());
            places.push(mark.map_or_else(Place::default, |mark| Place {
                pc: mark.pc as u64,
                sp: mark.sp as u64,
                return_pc: mark.return_pc as u64,
                caller_sp: mark.caller_sp as u64,
            }));
        }
        places.reverse();
        (path, places)
    }

    fn describe(&mut self, header: &Header, task: &Task) -> (ThreadDescription, Option<u32>) {
        loop {
            let (start, before) = (Instant::now(), jvm::heap_epoch());
            let (id, name, role) = (header.tid.into(), task.name.clone(), ThreadRole::Application);
            let mut thread = ThreadDescription { id, name, role };
            self.stacks.vm.iter_mut().for_each(|vm| vm.describe_thread(header, &mut thread));
            let state = jvm::thread_state(header);
            let is_sure = before.is_some() && before == jvm::heap_epoch();
            let can_mend = || state.is_none() && jvm::mend_threads(header, self.time_for_pauses);
            if self.time_for_pauses.is_zero() || is_sure && !can_mend() {
                return (thread, state);
            }
            std::thread::sleep(POLL);
            self.time_for_pauses = self.time_for_pauses.saturating_sub(start.elapsed());
        }
    }

    fn finish(&mut self) -> messages::Dump {
        let mut process = process::describe(std::os::unix::process::parent_id());
        process.runtime = self.stacks.vm.as_ref().map(|vm| vm.runtime()).unwrap_or_default();
        self.writer.describe_process(&process);
        self.threads.sort_by_key(|thread| thread.tid);
        let (stacks, parked): (Vec<_>, _) =
            std::mem::take(&mut self.parked.groups).into_iter().unzip();
        (messages::PARKED..).zip(stacks).for_each(|(id, stack)| self.write_stack(id, stack));
        let late = "some virtual threads without a carrier, as collections kept moving them";
        let gaps = [
            jvm::hides_parked_threads(),
            (self.onlooker.is_some() && !self.parked.is_done()).then_some(late),
            (self.onlooker.is_none() && !jvm::is_absent())
                .then_some("Java's locks, as the walker is not vm"),
        ];
        messages::Dump {
            gaps: gaps.into_iter().flatten().map(str::to_owned).collect(),
            parked,
            recording: self.writer.take_chunks(),
            threads: std::mem::take(&mut self.threads),
        }
    }
}

fn is_among(wanted: &[String], id: u64, name: &str) -> bool {
    let is_it = |wanted: &String| wanted.parse() == Ok(id) || wildcard_matches(wanted, name);
    wanted.is_empty() || wanted.iter().any(is_it)
}

impl Drop for Dump {
    fn drop(&mut self) {
        self.asked.clear();
        // SAFETY: only the collector asks.
        unsafe { dump::free_memory() };
        if self.has_woken_walker {
            jvm::end_recording();
        }
    }
}
