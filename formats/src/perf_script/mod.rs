//! The text of `perf script`: a heading for each sample, and then its frames from the innermost out.

mod syntax;

use std::io::{BufReader, Read};

use rustc_hash::FxHashMap;
use stacktick_profile::{Event, Frame, FrameKind, Function, Id, Line, Location, Module};
use stacktick_profile::{NativeAddress, Process, Profile, Sample, Thread, ThreadRole, Unit};

use self::syntax::{Call, Heading};
use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN};
use crate::lines::Lines;

/// What a line costs, in the steps of [`Import::work`].
const LINE_STEPS: usize = 16;
const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];
const SIDE_BAND: &str = "PERF_RECORD_";
const CURE: &str = "write the file with `perf script`, with its default fields";

pub fn recognizes(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    let mut lines = head.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    match lines.next() {
        // What `--header` adds can be longer than the head.
        _ if head.starts_with("# ========") => true,
        // Folded text ends in a count, and its names may hold anything.
        Some(line)
            if line.contains(';') && line.trim_end().ends_with(|c: char| c.is_ascii_digit()) =>
        {
            false
        }
        Some(line) => syntax::heading(line).is_some_and(|heading| {
            heading.time_ns.is_some() || heading.rest.is_empty() || heading.rest.ends_with(')')
        }),
        None => false,
    }
}

pub fn read(input: &mut dyn Read, import: Import) -> Result<Profile> {
    let mut lines = Lines::new(BufReader::with_capacity(1 << 16, input));
    let mut reader = Reader {
        import,
        events: FxHashMap::default(),
        processes: FxHashMap::default(),
        locations: FxHashMap::default(),
        open: None,
        lost: 0,
    };
    let mut bytes = Vec::new();
    while lines.next(&mut bytes)? {
        reader.import.work(LINE_STEPS)?;
        if !reader.take(&String::from_utf8_lossy(&bytes))? {
            let problem = format!("is neither a sample nor a frame; {CURE}");
            return Err(Error::BadLine { line: lines.number, problem });
        }
    }
    reader.close()?;
    Ok(reader.finish())
}

/// A sample whose frames are still coming.
struct Open {
    event: Id<Event>,
    thread: Id<Thread>,
    time_ns: u64,
    weight: u64,
    /// What follows the heading, which is the stack if no frames come.
    rest: String,
    /// The lines of its frames, each with the source line below it.
    frames: Vec<(String, String)>,
    rest_source: String,
}

struct Reader<'a> {
    import: Import<'a>,
    events: FxHashMap<String, Id<Event>>,
    processes: FxHashMap<u32, Id<Process>>,
    /// By a frame's lines, and the binary of the code that it is in.
    locations: FxHashMap<(String, String, String), Id<Location>>,
    open: Option<Open>,
    lost: u64,
}

impl Reader<'_> {
    /// Whether it is a line that perf writes.
    fn take(&mut self, line: &str) -> Result<bool> {
        if matches!(line.trim(), "" | "#") || line.starts_with("# ") {
            return Ok(true);
        }
        if let Some((_, record)) = line.split_once(SIDE_BAND) {
            let lost =
                record.strip_prefix("LOST lost ").and_then(|count| count.trim().parse().ok());
            self.lost = self.lost.saturating_add(lost.unwrap_or(0));
            return self.close().map(|()| true);
        }
        if let Some(heading) = syntax::heading(line) {
            self.close()?;
            return self.begin(&heading).map(|()| true);
        }
        let Some(open) = &mut self.open else { return Ok(false) };
        if syntax::call(line).is_some() {
            open.frames.push((line.trim().into(), String::new()));
            // A stack without an end must not fill the memory.
            let held = open.frames.len() * size_of::<(String, String)>();
            return if held < 16 << 20 { Ok(true) } else { Err(Error::TooLarge) };
        }
        *open.frames.last_mut().map_or(&mut open.rest_source, |frame| &mut frame.1) = line.into();
        Ok(syntax::source_line(line).is_some())
    }

    fn begin(&mut self, heading: &Heading) -> Result<()> {
        let event = self.event(heading)?;
        let builder = &mut self.import.builder;
        let named = Process { pid: heading.pid, name: heading.thread.into(), ..Process::default() };
        // Without its process's id, a thread's name is all that tells programs apart.
        let process = match heading.pid {
            0 => builder.process(named),
            pid => {
                let id =
                    *self.processes.entry(pid).or_insert_with(|| builder.process(named.clone()));
                if heading.tid == u64::from(pid) {
                    builder.profile.processes[id] = named;
                }
                id
            }
        };
        let (known, role) = (builder.profile.threads.len(), ThreadRole::Application);
        let thread =
            builder.thread(Thread { process, tid: heading.tid, name: heading.thread.into(), role });
        if thread.index() == known {
            self.import.spend_row(2 * heading.thread.len())?;
        }
        self.open = Some(Open {
            event,
            thread,
            time_ns: heading.time_ns.unwrap_or(0),
            weight: heading.period.unwrap_or(1),
            rest: heading.rest.into(),
            frames: Vec::new(),
            rest_source: String::new(),
        });
        Ok(())
    }

    fn event(&mut self, heading: &Heading) -> Result<Id<Event>> {
        if let Some(&event) = self.events.get(heading.event) {
            return Ok(event);
        }
        self.import.spend_row(2 * heading.event.len())?;
        let plain = heading.event.split([':', '/']).next().unwrap_or_default();
        let is_clock = CLOCKS.contains(&plain) && heading.period.is_some();
        let is_modifier = |text: &str| text.chars().all(|c| "ukhpPGHSD".contains(c));
        let short = match heading.event.rsplit_once(':') {
            _ if is_clock => "cpu",
            Some((name, modifiers)) if is_modifier(modifiers) => name,
            _ if heading.event.is_empty() => "samples",
            _ => heading.event,
        };
        let events = &mut self.import.builder.profile.events;
        let is_taken = events.rows().iter().take(256).any(|event| event.name == short);
        let name = if is_taken { heading.event } else { short }.into();
        let unit = if is_clock { Unit::Nanoseconds } else { Unit::Count };
        let event = events.push(Event { name, unit, period: 1 });
        self.events.insert(heading.event.into(), event);
        Ok(event)
    }

    fn close(&mut self) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        // A tracepoint's fields come before its address.
        if open.frames.is_empty() && syntax::call(&open.rest).is_some() {
            open.frames.push((open.rest, open.rest_source));
        }
        let (mut stack, mut enclosing) = (None, (u64::MAX, String::new()));
        for (line, source) in open.frames.into_iter().rev() {
            let call = syntax::call(&line).expect("it was read before");
            // perf names no binary for an inlined frame, which has the address of the one around it.
            if !call.inlined || call.address != enclosing.0 {
                enclosing = (call.address, call.binary.into());
            }
            let key = (line, source, enclosing.1.clone());
            let location = match self.locations.get(&key) {
                Some(&location) => location,
                None => {
                    self.import.spend_row(key.0.len() + key.1.len() + key.2.len())?;
                    let call = syntax::call(&key.0).expect("it was read before");
                    let location = self.location(Call { binary: &key.2, ..call }, &key.1)?;
                    *self.locations.entry(key).or_insert(location)
                }
            };
            stack = self.import.extend(stack, [location])?;
        }
        let stack = stack.unwrap_or_else(|| self.import.root(UNKNOWN));
        self.import.builder.sample(open.event, open.thread, stack, open.weight).time_ns =
            open.time_ns;
        self.import.spend(0)
    }

    fn location(&mut self, call: Call, source: &str) -> Result<Id<Location>> {
        let Call { address, symbol, binary, inlined } = call;
        let is_generated =
            binary.ends_with(".map") || binary.contains("/jitted-") || binary.starts_with("//anon");
        let module = Module { path: binary.into(), ..Module::default() };
        let (file, line, is_marked) = syntax::source_line(source).unwrap_or_default();
        let name = match (symbol, module.file_name()) {
            ("", "") => UNKNOWN.into(),
            // Each address would be a function of its own.
            ("", binary) => format!("[{}]", binary.trim_matches(['[', ']'])),
            _ => symbol.into(),
        };
        let kind = match () {
            _ if is_kernel(&module) => FrameKind::Kernel,
            _ if name == UNKNOWN => FrameKind::Marker,
            _ if is_generated => FrameKind::Unknown,
            _ => FrameKind::Native,
        };
        let function =
            self.import.function(Function { name, file: file.into(), signature: String::new() })?;
        let frame = Frame {
            line: Line::from_code(line),
            inlined: inlined || is_marked,
            ..Frame::new(function, kind)
        };
        let address = (!binary.is_empty() && !is_generated)
            .then(|| NativeAddress { module: self.import.builder.module(module), offset: address });
        self.import.location(Location {
            address,
            compiled: None,
            frames: vec![frame],
            needs_symbols: false,
        })
    }

    /// Times count from the first sample, and a period that never changes is the event's.
    fn finish(self) -> Profile {
        let mut profile = self.import.builder.profile;
        let times = profile.samples.iter().map(|sample| sample.time_ns).filter(|&time| time > 0);
        let (first, last) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
        profile.duration_ns = last - first;
        let mut periods: Vec<Option<u64>> = vec![None; profile.events.len()];
        for Sample { event, weight, .. } in &profile.samples {
            let period = periods[event.index()].get_or_insert(*weight);
            *period = if *period == *weight { (*weight).max(1) } else { 1 };
        }
        for sample in &mut profile.samples {
            let period = periods[sample.event.index()].unwrap_or(1);
            profile.events[sample.event].period = period;
            sample.weight /= period;
            sample.time_ns = if sample.time_ns == 0 { 0 } else { (sample.time_ns - first).max(1) };
        }
        if self.lost > 0 {
            profile
                .warnings
                .push(format!("perf lost {} records; give `perf record` a larger -m", self.lost));
        }
        profile
    }
}

fn is_kernel(module: &Module) -> bool {
    let name = module.file_name();
    module.path.starts_with("[kernel")
        || name.starts_with("vmlinux")
        || [".ko", ".ko.xz", ".ko.gz", ".ko.zst"].iter().any(|end| name.ends_with(end))
}

#[test]
fn a_folders_name_makes_no_binary_the_kernels() {
    let is_kernel = |path: &str| is_kernel(&Module { path: path.into(), ..Module::default() });
    for binary in ["[kernel.kallsyms]", "/boot/vmlinux-6.1", "/lib/modules/ext4.ko.xz"] {
        assert!(is_kernel(binary), "{binary}");
    }
    for binary in ["/home/j.kowalski/app", "/srv/vmlinux-tools/app", "/opt/app.kotlin"] {
        assert!(!is_kernel(binary), "{binary}");
    }
}
