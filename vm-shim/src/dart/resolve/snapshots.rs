//! The snapshots that precompiled code is mapped from. Each is an ELF image, in a file of its own
//! or at the end of the executable.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

use stacktick_profile::Module;
use stacktick_sys::memory;
use stacktick_sys::with_std::*;
use stacktick_unwind::modules;

use crate::dart::learned::LEARNED;
use crate::extents::Extents;

/// The sizes of its name and contents, its type, and its name.
const BUILD_ID_NOTE: &[u8] = b"\x04\0\0\0\x10\0\0\0\x03\0\0\0GNU\0";
const BUILD_ID_SIZE: usize = 16;
/// A snapshot starts with its ELF header, its program headers and that note.
const HEAD_SIZE: usize = 1024;
const ELF_HEADER_SIZE: usize = 64;
const PROGRAM_HEADER_SIZE: usize = 56;
/// The type and flags of a loaded segment that can be read and run.
const CODE_SEGMENT: [u8; 8] = [1, 0, 0, 0, 5, 0, 0, 0];
const SEGMENT_ADDRESS: usize = 16;
const SEGMENT_SIZE: usize = 32;
const PAGE: usize = 4096;
const EXECUTABLE: &str = "/proc/thread-self/exe";

pub struct Snapshot {
    /// From the image's header, which has the virtual address 0, to the end of its code.
    pub range: Range<usize>,
    pub module: Module,
    /// Empty if the image was unmapped before we met it.
    code: Range<usize>,
    extents: Extents,
}

impl Snapshot {
    fn new(range: Range<usize>, path: String, build_id: Vec<u8>) -> Self {
        let module = Module { path, build_id, file_stamp: None };
        Self { range, module, code: 0..0, extents: Extents::default() }
    }

    /// It groups the frames of a snapshot that turns out to have no symbols.
    pub fn function_start(&mut self, address: usize) -> Option<usize> {
        if !self.code.contains(&address) {
            return None;
        }
        Some(self.extents.around(address, self.code.clone())?.start)
    }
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

    pub fn containing(&mut self, address: usize) -> Option<&mut Snapshot> {
        if !self.known.iter().any(|snapshot| snapshot.range.contains(&address)) {
            let read = || fs::read("/proc/thread-self/maps").unwrap_or_default();
            let maps = self.maps.get_or_insert_with(|| String::from_utf8_lossy(&read()).into());
            let gone = || once_loaded(address).or_else(|| once_appended(address));
            self.known.push(mapped(maps, address).or_else(gone)?);
        }
        self.known.iter_mut().find(|snapshot| snapshot.range.contains(&address))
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
    Some(Snapshot { code: code.clone(), ..Snapshot::new(start..code.end, path, build_id) })
}

/// A snapshot that the loader had opened, and that a handler met before it was closed.
fn once_loaded(address: usize) -> Option<Snapshot> {
    let (_, loaded) = modules::all().rev().find(|(_, it)| it.range().contains(&address))?;
    let path = std::path::absolute(&*String::from_utf8_lossy(loaded.path())).ok()?;
    let (path, build_id) = (path.to_string_lossy().into_owned(), loaded.build_id().to_vec());
    Some(Snapshot::new(loaded.range(), path, build_id))
}

/// The snapshot at the end of the executable, which a short program unmaps before any drain.
fn once_appended(address: usize) -> Option<Snapshot> {
    let file = File::open(EXECUTABLE).ok()?;
    let (mut trailer, mut head) = ([0; 8], [0; HEAD_SIZE]);
    file.read_exact_at(&mut trailer, file.metadata().ok()?.len().checked_sub(16)?).ok()?;
    file.read_exact_at(&mut head, u64::from_le_bytes(trailer)).ok()?;
    let build_id = build_id_in(&head)?;
    let word = |bytes: &[u8], at: usize| Some(usize::from_le_bytes(*bytes[at..].first_chunk()?));
    let mut segments = head[ELF_HEADER_SIZE..].chunks_exact(PROGRAM_HEADER_SIZE);
    let code = segments.find(|header| header.starts_with(&CODE_SEGMENT))?;
    let end = LEARNED.first_code_end.load(Relaxed);
    let start =
        end.checked_sub(word(code, SEGMENT_ADDRESS)?)?.checked_sub(word(code, SEGMENT_SIZE)?)?;
    (start.is_multiple_of(PAGE) && (start..end).contains(&address)).then_some(())?;
    let path = fs::read_link(EXECUTABLE).ok()?.to_string_lossy().into_owned();
    Some(Snapshot::new(start..end, path, build_id))
}

fn build_id(image: usize) -> Option<Vec<u8>> {
    let mut head = [0; HEAD_SIZE];
    memory::copy(image, &mut head).and_then(|()| build_id_in(&head))
}

fn build_id_in(head: &[u8]) -> Option<Vec<u8>> {
    let mut notes = head.strip_prefix(b"\x7fELF")?.windows(BUILD_ID_NOTE.len() + BUILD_ID_SIZE);
    notes.find_map(|note| Some(note.strip_prefix(BUILD_ID_NOTE)?.to_vec()))
}
