//! The snapshots that precompiled code is mapped from. Each is an ELF image, in a file of its own
//! or at the end of the executable.

use std::fs;
use std::ops::Range;

use stacktick_profile::Module;
use stacktick_unwind::{memory, modules};

/// The sizes of its name and contents, its type, and its name.
const BUILD_ID_NOTE: &[u8] = b"\x04\0\0\0\x10\0\0\0\x03\0\0\0GNU\0";
const BUILD_ID_SIZE: usize = 16;

pub struct Snapshot {
    /// From the image's header, which has the virtual address 0, to the end of its code.
    pub range: Range<usize>,
    pub module: Module,
}

/// They stay known when the VM unmaps them, which it does before the last samples are drained.
#[derive(Default)]
pub struct Snapshots {
    known: Vec<Snapshot>,
    /// Read at most once in a drain.
    maps: Option<String>,
}

impl Snapshots {
    /// Returns whether another image has taken the place of any.
    pub fn drop_replaced(&mut self) -> bool {
        let before = self.known.len();
        self.known.retain(|it| build_id(it.range.start).is_none_or(|id| id == it.module.build_id));
        self.maps = None;
        self.known.len() < before
    }

    /// Whether `address` is in code that the VM generated, such as a callback's trampoline.
    pub fn is_unnamed(&mut self, address: usize) -> bool {
        self.containing(address).is_none() && memory::read::<u8>(address).is_some()
    }

    pub fn containing(&mut self, address: usize) -> Option<&Snapshot> {
        if !self.known.iter().any(|snapshot| snapshot.range.contains(&address)) {
            let read = || fs::read("/proc/thread-self/maps").unwrap_or_default();
            let maps = self.maps.get_or_insert_with(|| String::from_utf8_lossy(&read()).into());
            self.known.push(mapped(maps, address).or_else(|| once_loaded(address))?);
        }
        self.known.iter().find(|snapshot| snapshot.range.contains(&address))
    }
}

fn mapped(maps: &str, address: usize) -> Option<Snapshot> {
    let mut downwards = maps.lines().rev().filter_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some((start?..end?, &line[line.find('/')?..]))
    });
    let (code, path) = downwards.find(|(range, _)| range.contains(&address))?;
    let mut before = downwards.take_while(|mapping| mapping.1 == path).map(|it| it.0.start);
    let (start, build_id) = before.find_map(|start| Some((start, build_id(start)?)))?;
    let path = path.strip_suffix(" (deleted)").unwrap_or(path).to_owned();
    Some(Snapshot { range: start..code.end, module: Module { path, build_id, file_stamp: None } })
}

/// A snapshot that the loader had opened, and that a handler met before it was closed.
fn once_loaded(address: usize) -> Option<Snapshot> {
    let (_, loaded) = modules::all().rev().find(|(_, it)| it.range().contains(&address))?;
    let path = std::path::absolute(&*String::from_utf8_lossy(loaded.path())).ok()?;
    let (path, build_id) = (path.to_string_lossy().into_owned(), loaded.build_id().to_vec());
    Some(Snapshot { range: loaded.range(), module: Module { path, build_id, file_stamp: None } })
}

/// A snapshot's note comes straight after its program headers.
fn build_id(image: usize) -> Option<Vec<u8>> {
    let mut start = [0; 1024];
    memory::copy(image, &mut start).filter(|()| start.starts_with(b"\x7fELF"))?;
    let mut notes = start.windows(BUILD_ID_NOTE.len() + BUILD_ID_SIZE);
    notes.find_map(|note| Some(note.strip_prefix(BUILD_ID_NOTE)?.to_vec()))
}
