//! From a JFR file's events to samples.

mod chunk;
mod constants;
mod cursor;
mod metadata;
mod samples;
mod settings;
mod unread;

use std::io::Read;

use stacktick_profile::secrets::{mask_command, mask_text};
use stacktick_profile::{Event, Id, Process, Profile, Table};

use self::chunk::{Chunk, Value};
use self::settings::{DATADOG_CPU, Settings};
use self::unread::Unread;
use super::damaged;
use super::header::Header;
use crate::error::{Error, Result};
use crate::import::Import;

const MAX_CHUNK_BYTES: u64 = 2 << 30;
/// A report shows the first event unless it is told otherwise. Unlisted ones are second.
const EVENT_ORDER: [&str; 12] = [
    "cpu",
    "",
    "cpu-time",
    "wall",
    "alloc",
    "alloc-tlab",
    "lock",
    "nativelock",
    "nativemem",
    "live",
    "native",
    "park",
];

pub fn read(input: &mut dyn Read, mut import: Import) -> Result<Profile> {
    let process = import.builder.profile.processes.push(Process::default());
    let (settings, unread) = Default::default();
    let mut reader = Reader { import, process, settings, unread, dropped_bytes: 0, end_unix_ns: 0 };
    let mut bytes = Vec::new();
    for number in 1.. {
        match reader.chunk(input, &mut bytes) {
            Ok(true) => {}
            Ok(false) => break,
            Err(Error::Damaged { problem, .. }) if number > 1 => {
                reader
                    .import
                    .warn(format!("the JFR file ends early, at chunk {number}: {problem}"));
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(reader.finish())
}

struct Reader<'a> {
    import: Import<'a>,
    process: Id<Process>,
    settings: Settings,
    unread: Unread,
    /// Of the events that the JVM had no room for.
    dropped_bytes: u64,
    end_unix_ns: u64,
}

impl Reader<'_> {
    /// Whether there was another chunk.
    fn chunk(&mut self, input: &mut dyn Read, bytes: &mut Vec<u8>) -> Result<bool> {
        bytes.clear();
        if input.take(Header::LEN as u64).read_to_end(bytes)? == 0 {
            return Ok(false);
        }
        let header = Header::decode(bytes)?;
        if header.size > MAX_CHUNK_BYTES {
            return Err(damaged("a chunk claims more than 2 GiB"));
        }
        input.take(header.size - Header::LEN as u64).read_to_end(bytes)?;
        if bytes.len() as u64 != header.size {
            return Err(damaged("it ends within a chunk"));
        }
        let chunk = Chunk::parse(header, bytes, |bytes| self.import.spend(bytes))?;

        let start = &mut self.import.builder.profile.start_unix_ns;
        if *start == 0 || header.start_unix_ns < *start {
            *start = header.start_unix_ns;
        }
        self.end_unix_ns =
            self.end_unix_ns.max(header.start_unix_ns.saturating_add(header.duration_ns));
        for (name, event) in chunk.events() {
            match name {
                "jdk.ActiveSetting" => self.settings.note(&chunk, event)?,
                "jdk.JVMInformation" => self.describe_process(&chunk, event)?,
                "jdk.DataLoss" => {
                    let [amount] = chunk.fields(event, ["amount"])?;
                    self.dropped_bytes = self.dropped_bytes.saturating_add(amount.number());
                }
                _ => {}
            }
        }
        samples::add(&chunk, &self.settings, self.process, &mut self.unread, &mut self.import)?;
        Ok(true)
    }

    fn describe_process(&mut self, chunk: &Chunk, event: Value) -> Result<()> {
        let [vm, options, arguments, pid] =
            chunk.fields(event, ["jvmName", "jvmArguments", "javaArguments", "pid"])?;
        let (options, arguments) = (chunk.text(options)?, chunk.text(arguments)?);
        self.import.spend(16 * (options.len() + arguments.len()))?;
        self.import.builder.profile.processes[self.process] = Process {
            pid: pid.number() as u32,
            name: "java".into(),
            command: command(&options, &arguments),
            runtime: chunk.text(vm)?,
            ..Process::default()
        };
        Ok(())
    }

    fn finish(self) -> Profile {
        let mut profile = self.import.builder.profile;
        profile.warnings.extend(self.unread.warning());
        if let bytes @ 1.. = self.dropped_bytes {
            profile
                .warnings
                .push(format!("the JVM dropped {bytes} bytes of events while it recorded"));
        }
        if profile.events.rows().iter().all(|event| event.name != "cpu") {
            for id in (0..profile.events.len()).map(Id::from_index) {
                if profile.events[id].name == DATADOG_CPU {
                    profile.events[id].name = "cpu".into();
                }
            }
        }
        let rank =
            |event: &Event| EVENT_ORDER.iter().position(|&name| name == event.name).unwrap_or(1);
        let mut events: Vec<_> = profile.events.iter().collect();
        events.sort_by_key(|&(_, event)| rank(event));
        let mut ordered = Table::default();
        let mut new_ids: Vec<_> =
            events.into_iter().map(|(id, event)| (id, ordered.push(event.clone()))).collect();
        new_ids.sort_unstable();
        profile.events = ordered;

        profile.duration_ns = self.end_unix_ns.saturating_sub(profile.start_unix_ns);
        for sample in &mut profile.samples {
            sample.event = new_ids[sample.event.index()].1;
            // 0 would mean that the sample has no time.
            sample.time_ns = sample.time_ns.saturating_sub(profile.start_unix_ns).max(1);
            profile.duration_ns = profile.duration_ns.max(sample.time_ns);
        }
        // A period can change during a recording. Merging makes one event of each name.
        let mut names: Vec<_> = profile.events.rows().iter().map(|event| &event.name).collect();
        names.sort_unstable();
        let repeats = names.windows(2).any(|pair| pair[0] == pair[1]);
        if repeats { stacktick_profile::merge([profile]) } else { profile }
    }
}

/// JFR joins arguments with spaces. The JVM's own start with a dash, so they can be told apart
/// even where a value has spaces.
fn command(options: &str, arguments: &str) -> Vec<String> {
    let mut words = vec!["java".to_owned()];
    for (index, option) in options.split(" -").enumerate().filter(|(_, text)| !text.is_empty()) {
        words.push(if index == 0 { option.into() } else { format!("-{option}") });
    }
    let mut words = mask_command(&words);
    words.extend(mask_text(arguments).split_whitespace().map(str::to_owned));
    words
}
