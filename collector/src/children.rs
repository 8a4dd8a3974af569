//! What the hooks learn of the process's children: which run without the agent, and what each cost.
//!
//! Notes are left from signal handlers and between `vfork` and `exec`, so that takes no lock and
//! allocates nothing. The time of a note that finds no room shows as unexplained.

use std::cell::UnsafeCell;
use std::io::ErrorKind;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use rustix::fs::Access;
use stacktick_profile::recording::StreamWriter;
use stacktick_sampler::doorbell;
use stacktick_sys::program::Obstacle;

use crate::{clock, control};

const SLOTS: usize = 512;
const FREE: u64 = 0;
const WRITING: u64 = u64::MAX;

/// A program's file name, cut short and padded with zeros.
#[derive(Clone, Copy)]
pub struct ProgramName([u8; 40]);

impl ProgramName {
    pub fn new(name: &[u8]) -> Self {
        Self(std::array::from_fn(|index| name.get(index).copied().unwrap_or(0)))
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').to_owned()
    }
}

#[derive(Clone, Copy)]
enum Note {
    /// Without a name, it is a copy of this process.
    Escape(u32, Option<ProgramName>, Obstacle),
    FailedExec(u32),
    Reaped(u32, Duration),
    ObstacleToAll(Obstacle),
}

struct Slot {
    /// Free, being written, or the number of its note.
    state: AtomicU64,
    note: UnsafeCell<Option<Note>>,
}

// SAFETY: the state says which one thread may use the note.
unsafe impl Sync for Slot {}

static NOTES: [Slot; SLOTS] =
    [const { Slot { state: AtomicU64::new(FREE), note: UnsafeCell::new(None) } }; SLOTS];
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

fn leave(note: Note) {
    let number = LAST_NUMBER.fetch_add(1, Relaxed) + 1;
    let slot = &NOTES[number as usize % SLOTS];
    if slot.state.compare_exchange(FREE, WRITING, Acquire, Relaxed).is_ok() {
        // SAFETY: the state gives the note to this thread.
        unsafe { *slot.note.get() = Some(note) };
        slot.state.store(number, Release);
    }
    if number.is_multiple_of(SLOTS as u64 / 4) {
        doorbell::ring();
    }
}

pub fn note_escape(pid: u32, name: ProgramName, obstacle: Obstacle) {
    leave(Note::Escape(pid, Some(name), obstacle));
}

/// Takes back [`note_escape`].
pub fn note_failed_exec(pid: u32) {
    leave(Note::FailedExec(pid));
}

/// For a child whose id we never learn.
pub fn note_obstacle_to_all(obstacle: Obstacle) {
    leave(Note::ObstacleToAll(obstacle));
}

/// In the parent, after a `fork`.
pub fn note_fork(child: u32) {
    if let Some(obstacle) = obstacle_to_recording() {
        leave(Note::Escape(child, None, obstacle));
    } else if !stacktick_sys::limits::has_descriptors_for_agent() {
        leave(Note::Escape(child, None, Obstacle::DescriptorLimit));
    }
}

/// Each process opens the recording anew, by its path.
pub fn obstacle_to_recording() -> Option<Obstacle> {
    let options = control::options().filter(|options| options.starts)?;
    let error = rustix::fs::access(&options.output, Access::READ_OK | Access::WRITE_OK).err()?;
    if error.kind() != ErrorKind::NotFound {
        return Some(Obstacle::UnwritableRecording);
    }
    // On a file system without links, a rotating recording is missing for a moment.
    options.rotate.is_none().then_some(Obstacle::MissingRecording)
}

pub fn note_reaped(pid: u32, usage: &libc::rusage) {
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    if doorbell::is_open() {
        leave(Note::Reaped(pid, time(usage.ru_utime) + time(usage.ru_stime)));
    }
}

/// `reap` gives the id of the child whose state it has collected, or 0. It must not block.
pub fn reaping(reap: impl FnOnce() -> libc::pid_t) -> libc::pid_t {
    let (before, pid) = (clock::children_cpu(), reap());
    let cost = clock::children_cpu().saturating_sub(before);
    // A child that has only stopped adds nothing.
    if pid > 0 && !cost.is_zero() && doorbell::is_open() {
        leave(Note::Reaped(pid as u32, cost));
    }
    pid
}

/// Oldest first. Only for the collector.
fn take_notes() -> impl Iterator<Item = Note> {
    let take = |slot: &Slot| {
        let number = Some(slot.state.load(Acquire)).filter(|it| ![FREE, WRITING].contains(it))?;
        // SAFETY: nobody writes to a slot that holds a number.
        let note = unsafe { *slot.note.get() };
        slot.state.store(FREE, Release);
        Some((number, note?))
    };
    let mut notes = Vec::from_iter(NOTES.iter().filter_map(take));
    notes.sort_unstable_by_key(|(number, _)| *number);
    notes.into_iter().map(|(_, note)| note)
}

pub(crate) fn forget_after_fork() {
    if LAST_NUMBER.swap(0, Relaxed) > 0 {
        let used = NOTES.iter().filter(|slot| slot.state.load(Relaxed) != FREE);
        used.for_each(|slot| slot.state.store(FREE, Relaxed));
    }
}

#[derive(Default)]
pub(crate) struct Children {
    has_warned: bool,
}

impl Children {
    /// The cost of a child that ends before sampling starts is left out.
    pub fn write_notes(&mut self, own_name: &str, is_sampling: bool, writer: &mut StreamWriter) {
        if LAST_NUMBER.load(Relaxed) == 0 {
            return;
        }
        for note in take_notes() {
            match note {
                Note::Escape(pid, name, obstacle) => {
                    let name = name.map_or(own_name.to_owned(), |name| name.text());
                    writer.escape(pid, &name, obstacle.cause());
                }
                Note::FailedExec(pid) => writer.escape(pid, "", ""),
                Note::Reaped(pid, cost) if is_sampling => writer.reaped(pid, cost),
                Note::ObstacleToAll(obstacle) if !self.has_warned => {
                    self.has_warned = true;
                    let cause = obstacle.cause();
                    writer.warning(&format!(
                        "a shell command of {own_name}'s was not sampled, as {cause}"
                    ));
                }
                Note::Reaped(..) | Note::ObstacleToAll(_) => {}
            }
        }
    }
}
