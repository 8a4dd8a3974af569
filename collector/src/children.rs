//! What the hooks learn of the process's children: which run without the agent, and what each cost.
//!
//! Notes are left from signal handlers and between `vfork` and `exec`, so that takes no lock and
//! allocates nothing. The time of a note that finds no room shows as unexplained.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use stacktick_profile::recording::StreamWriter;
use stacktick_sampler::doorbell;
use stacktick_sys::program::Obstacle;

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
pub enum Note {
    /// Without a name, the process is a copy of this one.
    Escape(u32, Option<ProgramName>, Obstacle),
    /// Takes an escape back.
    FailedExec(u32),
    /// With its CPU time.
    Reaped(u32, Duration),
    /// For a child whose id we never learn.
    ObstacleToAll(Obstacle),
}

/// By default there is room for none.
#[derive(Default)]
pub struct Notes {
    last_number: AtomicU64,
    /// For each slot: free, being written, or the number of its note.
    states: Box<[AtomicU64]>,
    /// Most processes never touch their pages.
    slots: Box<[UnsafeCell<MaybeUninit<Note>>]>,
}

// SAFETY: a slot's state says which one thread may use it.
unsafe impl Sync for Notes {}

impl Notes {
    pub fn new() -> Self {
        Self {
            last_number: 0.into(),
            states: (0..SLOTS).map(|_| FREE.into()).collect(),
            slots: (0..SLOTS).map(|_| MaybeUninit::uninit().into()).collect(),
        }
    }

    pub fn leave(&self, note: Note) {
        let number = self.last_number.fetch_add(1, Relaxed) + 1;
        let index = number as usize % SLOTS;
        if let Some((state, slot)) = self.states.get(index).zip(self.slots.get(index))
            && state.compare_exchange(FREE, WRITING, Acquire, Relaxed).is_ok()
        {
            // SAFETY: the state gives the slot to this thread.
            unsafe { (*slot.get()).write(note) };
            state.store(number, Release);
        }
        if number.is_multiple_of(SLOTS as u64 / 4) {
            doorbell::ring();
        }
        doorbell::rouse();
    }

    /// Oldest first. Only for the collector.
    fn take(&self) -> impl Iterator<Item = Note> {
        let take = |(state, slot): (&AtomicU64, &UnsafeCell<MaybeUninit<Note>>)| {
            let number = Some(state.load(Acquire)).filter(|it| ![FREE, WRITING].contains(it))?;
            // SAFETY: a slot that has a number has been written, and nobody writes it now.
            let note = unsafe { (*slot.get()).assume_init() };
            state.store(FREE, Release);
            Some((number, note))
        };
        let mut notes = Vec::from_iter(self.states.iter().zip(&self.slots).filter_map(take));
        notes.sort_unstable_by_key(|(number, _)| *number);
        notes.into_iter().map(|(_, note)| note)
    }
}

#[derive(Default)]
pub(crate) struct Children {
    has_warned: bool,
}

impl Children {
    /// The cost of a child that ends before sampling starts is left out.
    pub fn write_notes(
        &mut self,
        notes: &Notes,
        own_name: &str,
        is_sampling: bool,
        writer: &mut StreamWriter,
    ) {
        if notes.last_number.load(Relaxed) == 0 {
            return;
        }
        for note in notes.take() {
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
