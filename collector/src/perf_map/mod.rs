//! Names for generated code, from the `/tmp/perf-PID.map` that many JITs can write.

mod history;
mod names;

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use rustc_hash::{FxBuildHasher, FxHashMap};
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Location, Marker};
use stacktick_sys::arch;
use stacktick_sys::proc::Stat;

use self::history::{History, Name};

const LONGEST_LINE: u64 = 4096;
/// Each takes some 50 bytes of the agent's memory. Names stay in the file until they are sampled.
const MOST_ENTRIES: usize = 500_000;

#[derive(Default)]
pub struct PerfMap {
    file: Option<File>,
    has_looked: bool,
    /// How far the file has been read, and when, in [`arch::ticks`].
    position: u64,
    read_at: u64,
    modified: Option<SystemTime>,
    /// The last line read. If it is no longer there, the file has been written anew.
    last_line: Vec<u8>,
    last_line_at: u64,
    round_starts: [u64; 2],
    history: History,
    locations: FxHashMap<u64, Id<Location>>,
    has_warned: bool,
}

impl PerfMap {
    /// The map has no times, so a line is dated by the readings before and after it.
    pub fn begin_round(&mut self) {
        self.history.forget_before(self.round_starts[0]);
        self.round_starts = [self.round_starts[1], arch::ticks()];
        self.has_looked = false;
        self.read();
    }

    pub fn close_file(&mut self) {
        *self = Self::default();
    }

    pub fn forget(&mut self) {
        self.locations.clear();
    }

    /// What was at `address` at the time `ticks`.
    pub fn location(
        &mut self,
        address: usize,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        if self.file.is_none() && !std::mem::replace(&mut self.has_looked, true) {
            self.file = open();
        }
        if ticks > self.read_at {
            self.read();
        }
        if self.history.len() >= MOST_ENTRIES && !std::mem::replace(&mut self.has_warned, true) {
            writer.warning(&format!("code past the perf map's first {MOST_ENTRIES} has no name"));
        }
        if self.history.has_forgotten(ticks) {
            return Some(writer.marker(Marker::Unloaded));
        }
        let candidates = self.history.candidates(address, ticks);
        let (&first, others) = candidates.split_first()?;
        if others.iter().any(|&other| self.text(other) != self.text(first)) {
            return Some(writer.marker(Marker::Unloaded));
        }
        if let Some(&known) = self.locations.get(&first.offset) {
            return Some(known);
        }
        let Some(text) = self.text(first) else {
            self.start_over();
            return Some(writer.marker(Marker::Unloaded));
        };
        let location = names::location(&text, writer);
        self.locations.insert(first.offset, location);
        Some(location)
    }

    fn text(&self, name: Name) -> Option<String> {
        let mut bytes = vec![0; name.length.into()];
        self.file.as_ref()?.read_exact_at(&mut bytes, name.offset).ok()?;
        (checksum(&bytes) == name.checksum).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The map has been written anew, and no longer says what earlier samples were in.
    fn start_over(&mut self) {
        (self.position, self.locations, self.last_line) = Default::default();
        self.history = History::starting_at(arch::ticks());
    }

    fn read(&mut self) -> Option<()> {
        let mut file = self.file.as_ref()?;
        let after = std::mem::replace(&mut self.read_at, arch::ticks());
        let facts = file.metadata().ok()?;
        let (size, modified) = (facts.len(), facts.modified().ok());
        if std::mem::replace(&mut self.modified, modified) != modified {
            // Each name is checked again, in case the change was more than an append.
            self.locations.clear();
        }
        let written = after..arch::ticks();
        let mut found = vec![0; self.last_line.len()];
        if file.read_exact_at(&mut found, self.last_line_at).is_err() || found != self.last_line {
            self.start_over();
            file = self.file.as_ref()?;
        }
        (size > self.position).then_some(())?;
        file.seek(SeekFrom::Start(self.position)).ok()?;
        let (mut lines, mut line) = (BufReader::new(file.take(size - self.position)), Vec::new());
        loop {
            line.clear();
            let mut length = (&mut lines).take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
            if !line.ends_with(b"\n") {
                // The rest of a short line has yet to be written. A long one is cut.
                (length as u64 == LONGEST_LINE).then_some(())?;
                length += lines.skip_until(b'\n').ok()?;
            }
            if let Some((code, text)) = names::split(&line) {
                let offset = self.position + text.start as u64;
                let name =
                    Name { offset, length: text.len() as u16, checksum: checksum(&line[text]) };
                self.history.remove(code.clone(), written.clone());
                if self.history.len() < MOST_ENTRIES {
                    self.history.add(code, name, written.start);
                }
            }
            self.last_line.clone_from(&line);
            self.last_line_at = self.position;
            self.position += length as u64;
        }
    }
}

fn checksum(name: &[u8]) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

/// Anybody can write to `/tmp`, and maps outlive their processes, whose ids come round again.
fn open() -> Option<File> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    let facts = file.metadata().ok()?;
    let is_ours = [0, nix::unistd::geteuid().as_raw()].contains(&facts.uid());
    let age = facts.modified().ok()?.elapsed().unwrap_or_default();
    (facts.is_file() && is_ours && process_age().is_none_or(|ours| age <= ours)).then_some(file)
}

fn process_age() -> Option<Duration> {
    /// Files are dated by the kernel's last tick.
    const SLACK: Duration = Duration::from_millis(20);
    Some(Stat::own()?.age()? + SLACK)
}
