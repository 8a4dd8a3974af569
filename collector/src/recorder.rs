//! One round of the collector: drain the rings, name what is new, and append to the file.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use stacktick_events::{Events, Round};
use stacktick_profile::Process;
use stacktick_profile::recording::{RunFile, StreamWriter, WrittenSample};
use stacktick_protocol::{EventKind, Options, relay, rotation};
use stacktick_sampler::doorbell::{self, Ticket};
use stacktick_sampler::{self as sampler, signals};
use stacktick_sys::{limits, time};

use crate::children::Children;
use crate::clock::{Clock, CpuTime};
use crate::futexes::Futexes;
use crate::remote::has_left;
use crate::shared::Shared;
use crate::stacks::Stacks;
use crate::threads::{Finder, Names};
use crate::{labels, process};

/// With the round's own time, a process that is killed loses under 100 ms.
const ROUND: Duration = Duration::from_millis(80);
/// A thread that no hook announces goes unsampled until the next round.
const ROUND_WITHOUT_HOOKS: Duration = Duration::from_millis(10);
/// While nothing happens. The first sample ends it.
const DOZE: Duration = Duration::from_secs(1);
/// So many come before a doze. By then the socket for requests is open.
const EMPTY_ROUNDS: u32 = 4;
/// The writer's tables start afresh at this size, which bounds the agent's memory.
const MOST_REMEMBERED: usize = 12 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Round,
    Finish,
    /// The host's threads have all ended without ending the process.
    Vanish,
}

pub struct Recorder {
    shared: &'static Shared,
    pub options: Options,
    /// It is the one that the agent was loaded for, and not one that `record --pid` has asked for.
    is_own: bool,
    /// Whoever asked for it has had enough, or has died.
    pub is_over: bool,
    /// Why it could not be written, which it therefore cannot say itself.
    pub failure: Option<String>,
    file: Option<RunFile>,
    /// In place of the file.
    pub relay: Option<UnixStream>,
    writer: StreamWriter,
    stream: u64,
    process: Process,
    events: Events,
    /// What the writer had to remember for the samples that events hold.
    carried_bytes: usize,
    clock: Clock,
    cpu: CpuTime,
    /// In Unix time.
    starts: Option<Duration>,
    ends: Option<Duration>,
    rotates: Option<Duration>,
    /// It tells the files of a run apart.
    file_start: Option<Duration>,
    children: Children,
    stacks: Stacks,
    futexes: Futexes,
    finder: Finder,
    names: Names,
    has_drained: bool,
    /// Since the last that had anything to write, or was asked for.
    empty_rounds: u32,
}

impl Recorder {
    /// For the agent's own recording, it runs on the host's thread, so that sampling starts without
    /// waiting for the collector's.
    pub fn new(shared: &'static Shared, requested: Option<Options>) -> Self {
        let is_own = requested.is_none();
        let options = requested.unwrap_or_else(|| shared.options.clone());
        let clock = Clock::new(options.run);
        let starts = Duration::from_nanos(options.run.map_or(0, |run| run.id)) + options.delay;
        let stream = stacktick_sys::time::unique();
        let mut writer = StreamWriter::new(stream);
        let mut recorder = Self {
            shared,
            is_own,
            is_over: false,
            failure: None,
            file: None,
            relay: None,
            futexes: Futexes::default(),
            events: Events::new(&options, &stacktick_vm_shim::Probes, &mut writer),
            carried_bytes: 0,
            writer,
            stream,
            process: Process {
                parent_pid: std::os::unix::process::parent_id(),
                ..Process::default()
            },
            clock,
            cpu: CpuTime::default(),
            starts: Some(if options.delay.is_zero() { Duration::ZERO } else { starts }),
            ends: options.duration.map(|duration| starts + duration),
            rotates: None,
            file_start: None,
            children: Children::default(),
            stacks: Stacks::new(options.keeps_jit_code),
            finder: Finder::default(),
            names: Names::default(),
            has_drained: false,
            empty_rounds: 0,
            options,
        };
        recorder.keep_schedule(recorder.clock.now(), is_own.then_some(shared.start_up.process));
        recorder
    }

    /// Returns whether there is a run to append to. `record` may have opened its file for us, since
    /// we may have neither the path nor the right.
    pub fn open(&mut self, handed: Option<RunFile>) -> bool {
        self.take_relay_if_needed();
        if self.relay.is_none() {
            let file = handed.map_or_else(|| rotation::open_live(&self.options), Ok);
            let relay =
                self.options.relay.filter(|_| !file.as_ref().is_ok_and(|it| self.is_of_run(it)));
            match (relay.and_then(|relay| relay.connect().ok()), file) {
                (relay @ Some(_), _) => self.relay = relay,
                (None, Ok(_)) if self.options.relay.is_some_and(|it| it.is_for_all) => {}
                (None, Ok(file)) => self.write_to(file),
                (None, Err(error)) => self.fail(&error),
            }
        }
        if self.process.pid == 0 {
            self.process = process::describe(self.process.parent_pid);
            self.writer.describe_process(&self.process);
            // What the first process did before is no part of the run.
            if self.is_own && !self.shared.began_run && self.starts.is_none() {
                self.writer.set_start_clock(self.shared.start_up.process);
            }
        }
        if self.is_own
            && self.rotates.is_some()
            && self.file.as_ref().is_some_and(rotation::is_owner)
        {
            self.shared.owns_run.store(true, SeqCst);
        }
        // A recording on request never outlasts its thread, and the agent's own opens on a new one.
        self.cpu.change_thread(self.is_own);
        self.stacks.native.prepare_executable();
        self.finder.open();
        self.follow_run() && self.finder.tend(self.clock.now(), &mut self.writer)
    }

    fn take_relay_if_needed(&mut self) {
        let is_needed =
            |relay: &relay::Relay| relay.is_for_all || self.shared.must_use_relay.load(SeqCst);
        if self.relay.is_none()
            && let Some(Ok(relay)) = self.options.relay.filter(is_needed).map(relay::Relay::connect)
        {
            (self.file, self.relay) = (None, Some(relay));
        }
    }

    /// Descriptors belong to the collector's thread, and mean something else in any other.
    pub fn close_files(&mut self) {
        (self.file, self.relay) = (None, None);
        self.finder.close();
        self.events.close_files();
        self.stacks.native.close_files();
        self.stacks.perf_map.close_file();
    }

    /// Returns when the next round is due or asked for.
    pub fn wait(&mut self) -> Ticket {
        let mut now = self.clock.now();
        let end = now + self.pause(now);
        loop {
            let until = self.events.look(now).map_or(end, |due| due.min(end));
            let ticket = doorbell::listen(until.saturating_sub(self.clock.now()));
            now = self.clock.now();
            if now >= end || !ticket.is_answered() || self.events.wants_round() {
                return ticket;
            }
        }
    }

    fn pause(&self, now: Duration) -> Duration {
        let round = match self.options.has_hooks {
            true if self.empty_rounds >= EMPTY_ROUNDS => DOZE,
            true => ROUND,
            false => ROUND_WITHOUT_HOOKS,
        };
        let rotates = self.rotates.filter(|&due| due > now);
        let dues = self.starts.or(self.ends).into_iter().chain(rotates);
        dues.map(|due| due.saturating_sub(now)).fold(round, Duration::min)
    }

    /// A round that `was_asked_for` may be the last, so it writes even if only the clocks moved.
    pub fn round(&mut self, was_asked_for: bool) -> Next {
        let now = self.clock.calibrate();
        self.take_relay_if_needed();
        // Read before the drain, so that the file has all that came before the request.
        let is_exiting = self.shared.must_rotate.swap(false, SeqCst);
        let mut next = if self.follow_run() && self.keep_schedule(now, None) {
            Next::Round
        } else {
            Next::Finish
        };
        if self.is_own && self.shared.is_cut_off.swap(false, SeqCst) {
            let cause = "it can no longer reach the recording, after a change of user or root";
            self.append(&process::escape(&self.process.name, cause));
            next = Next::Finish;
        }
        if limits::has_run_out() {
            self.writer.warning(&format!(
                "sampling of {} stopped early, as it ran out of memory",
                self.process.name
            ));
            next = Next::Finish;
        }
        if !signals::sees_faults_first() && !signals::regain_faults() {
            self.writer.warning(
                "sampling stopped early, as the program keeps replacing its SIGSEGV handler",
            );
            next = Next::Finish;
        }
        if next == Next::Finish {
            self.events.stop();
        }
        signals::notice_profiling_timer();
        // Host threads take this lock, so no file is opened under it.
        let arriving = self.shared.arriving.lock().map(|mut paths| std::mem::take(&mut *paths));
        arriving.into_iter().flatten().for_each(|path| self.stacks.native.hold(path));
        self.notice_vm();
        self.stacks.perf_map.begin_round();
        self.drain(now);
        self.children.write_notes(
            &self.shared.notes,
            &self.process.name,
            self.starts.is_none(),
            &mut self.writer,
        );
        if !self.finder.tend(now, &mut self.writer) {
            next = Next::Vanish;
        }
        let is_last = is_exiting || next != Next::Round;
        let must_rotate = self.rotates.is_some_and(|due| {
            now >= due || is_last && self.is_own && self.shared.owns_run.load(SeqCst)
        });
        let must_write = was_asked_for || is_last || must_rotate || self.writer.has_news();
        // The other events have work to do even while the host has none.
        let is_empty = !must_write && self.options.events.kinds() == [EventKind::Cpu];
        self.empty_rounds = if is_empty { self.empty_rounds.saturating_add(1) } else { 0 };
        doorbell::set_dozing(self.empty_rounds >= EMPTY_ROUNDS - 1);
        if must_write && !self.write(now) || must_rotate && !self.rotate(now) {
            return Next::Finish;
        }
        if self.writer.remembered_bytes() > MOST_REMEMBERED + self.carried_bytes {
            self.forget(false);
        }
        next
    }

    /// Returns false once the duration is over. If sampling starts now, CPU time counts from
    /// `process_clock`, or else from now.
    fn keep_schedule(&mut self, now: Duration, process_clock: Option<Duration>) -> bool {
        if self.ends.is_some_and(|end| now >= end) || self.is_over {
            return false;
        }
        if self.starts.take_if(|start| now >= *start).is_some() {
            self.cpu.start(process_clock.unwrap_or_else(time::process_cpu));
            self.events.start(now, &mut self.writer);
        }
        true
    }

    fn is_open(&self, file: &RunFile) -> bool {
        let run = self.options.run.map(|run| run.id);
        file.header().is_some_and(|header| Some(header.run) == run && !header.closed)
    }

    fn is_of_run(&self, file: &RunFile) -> bool {
        file.header().map(|header| header.run) == self.options.run.map(|run| run.id)
    }

    /// Returns whether the run goes on. It comes before a drain, since samples refer to names
    /// that were written to one particular file.
    fn follow_run(&mut self) -> bool {
        let Some(file) = &self.file else {
            return self.relay.as_ref().is_some_and(|it| !has_left(it));
        };
        let is_deleted = file.file().metadata().is_ok_and(|file| file.nlink() == 0);
        if !is_deleted && self.is_open(file) {
            return true;
        }
        if self.rotates.is_some() {
            return self.move_to_live_file();
        }
        if is_deleted {
            self.fail(&io::Error::other("it was deleted"));
        }
        false
    }

    fn move_to_live_file(&mut self) -> bool {
        let options = &self.options;
        let live = match rotation::open_live(options) {
            Ok(live) => live,
            Err(error) => return self.stop_rotating(&error),
        };
        let is_open = self.is_open(&live);
        // Another process may have rotated it since we opened it, which closes it too.
        if !is_open && self.is_of_run(&live) && !live.is_at(&options.output) {
            return self.move_to_live_file();
        }
        // A file that was closed a moment ago still takes the last samples of its run.
        if self.is_of_run(&live) {
            self.write_to(live);
        }
        is_open
    }

    fn write_to(&mut self, file: RunFile) {
        let start = file.start();
        let rotates = start.and_then(|start| rotation::due(&self.options, start));
        if std::mem::replace(&mut self.file_start, start).is_some_and(|old| Some(old) != start) {
            self.cpu.begin_file();
            self.forget(true);
        }
        (self.file, self.rotates) = (Some(file), rotates);
    }

    /// Returns false if sampling must stop.
    fn rotate(&mut self, now: Duration) -> bool {
        let (Some(file), options) = (&self.file, &self.options) else { return false };
        // Another process of the run may have the right that this one lacks, so it gets a period.
        let is_overdue = self.rotates.zip(options.rotate).is_some_and(|(due, by)| now > due + by);
        match rotation::finish(file, options, now) {
            Err(error) if is_overdue => self.stop_rotating(&error),
            _held_meanwhile => self.move_to_live_file(),
        }
    }

    /// To go on in a file that is never finished would fill the disk.
    fn stop_rotating(&mut self, error: &io::Error) -> bool {
        self.fail(error);
        let pid = self.process.pid;
        self.writer.warning(&format!(
            "sampling of process {pid} stopped early, as it could not move to the next file: {error}"
        ));
        self.write(self.clock.now());
        false
    }

    fn notice_vm(&mut self) {
        if self.stacks.vm.is_none() {
            self.stacks.vm = stacktick_vm_shim::active().map(|vm| vm.resolver());
        }
    }

    fn drain(&mut self, now: Duration) {
        let Self { writer, stacks, names, clock, events, cpu, futexes, .. } = self;
        events.begin_round();
        if sampler::has_records() {
            if !std::mem::replace(&mut self.has_drained, true) {
                stacktick_unwind::prefault_rules();
            }
            stacks.begin_drain(writer);
            names.begin_drain(now);
            let reader = |record: sampler::Record| {
                let (header, unix_us) = (record.header, clock.unix_us(record.header.ticks));
                if header.event == sampler::Event::SPAN {
                    return Events::take_span(&record, unix_us, clock.ns_per_tick(), writer);
                }
                if header.event == sampler::Event::RANGE {
                    return events.take_note(header);
                }
                cpu.agent_inline +=
                    clock.length_of(u64::from(header.walk_time) * sampler::Header::WALK_UNIT);
                if futexes.is_wait_for_work(&record, &mut stacks.native) {
                    return events.dismiss(header);
                }
                let thread = names.of(header, stacks.vm.as_mut(), writer);
                let stack = stacks.path(&record, writer);
                let labels = labels::of(&record, writer);
                let sample = WrittenSample {
                    labels,
                    ..WrittenSample::new(unix_us, header.weight, thread, stack)
                };
                events.take(header, sample, writer);
            };
            // SAFETY: a process has one collector at a time.
            unsafe { sampler::drain(reader) };
        }
        let (ending, ns_per_tick) = (self.shared.ending(), clock.ns_per_tick());
        let monotonic_origin = clock.now().saturating_sub(time::now());
        events.end_round(Round { now, ending, monotonic_origin, ns_per_tick }, writer);
    }

    fn forget(&mut self, is_for_new_file: bool) {
        self.events.forget(is_for_new_file.then(|| self.clock.now()), &mut self.writer);
        self.carried_bytes = self.writer.remembered_bytes();
        self.stacks.forget();
        self.names.forget();
    }

    fn write(&mut self, now: Duration) -> bool {
        let runtime = self.stacks.vm.as_ref().map(|vm| vm.runtime());
        if let Some(runtime) = runtime.filter(|runtime| *runtime != self.process.runtime) {
            self.process.runtime = runtime;
            self.writer.describe_process(&self.process);
        }
        let start_up =
            self.shared.start_up_cost.get().copied().filter(|_| self.is_own).unwrap_or_default();
        // A process that starts after the duration is over must not lengthen it.
        let now = self.ends.map_or(now, |end| now.min(end));
        self.writer.set_clocks(self.cpu.clocks(now, start_up));
        let chunks = self.writer.take_chunks();
        self.append(&chunks)
    }

    fn append(&mut self, chunks: &[u8]) -> bool {
        let Some(file) = &self.file else {
            return self.relay.as_ref().is_some_and(|it| relay::send(it, chunks).is_ok());
        };
        let Err(error) = file.append(chunks) else { return true };
        let _ = file.note_write_error(&error);
        self.fail(&error);
        false
    }

    pub fn warn(&mut self, text: &str) {
        self.writer.warning(text);
    }

    fn fail(&mut self, error: &io::Error) {
        let failure = format!("cannot write {}: {error}", self.options.output.display());
        if self.is_own {
            let _ = self.shared.failure.set(failure.clone());
        }
        self.failure.get_or_insert(failure);
    }

    /// The usual writer may be in any state after a panic.
    pub fn report_bug(&mut self, cause: &str) {
        let mut writer = StreamWriter::new(!self.stream);
        writer.warning(&format!("sampling stopped early, on a bug in stacktick: {cause}"));
        self.append(&writer.take_chunks());
    }
}
