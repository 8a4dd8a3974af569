//! Works out where the CPU time went that no process's own chunks account for.
//!
//! A process states its clocks in each chunk, and its parent states what it cost in all. The
//! difference is the time of a program that ran without the agent, or else of starting and ending.

use rustc_hash::FxHashMap;

use super::wire;
use crate::{Audit, Escape};

/// One process, from its `fork` to its end. Times are in microseconds.
#[derive(Default)]
struct Life {
    parent: Option<usize>,
    is_followed: bool,
    /// As of its last chunk.
    own_clock: u64,
    children_clock: u64,
    /// With all its descendants.
    total: Option<u64>,
    /// Its parent's `children_clock` includes it.
    was_reaped_by_followed: bool,
    /// The program that it runs without the agent, and the cause.
    escape: Option<(String, String)>,
}

#[derive(Default)]
pub(super) struct Auditor {
    lives: Vec<Life>,
    living: FxHashMap<u32, usize>,
    audit: Audit,
    escapes: FxHashMap<(String, String), (u64, u64)>,
}

impl Auditor {
    fn index_of(&mut self, pid: u32) -> usize {
        *self.living.entry(pid).or_insert_with(|| {
            self.lives.push(Life::default());
            self.lives.len() - 1
        })
    }

    /// For a stream's first chunk in this file. Returns the life that its chunks belong to.
    pub fn begin_stream(&mut self, process: &wire::Process) -> usize {
        let (index, parent) = (self.index_of(process.pid), self.index_of(process.parent_pid));
        let life = &mut self.lives[index];
        life.parent = Some(parent);
        life.is_followed = true;
        let (escape, unseen) =
            (life.escape.take(), process.start_clock_us.saturating_sub(life.own_clock));
        self.charge(escape, unseen);
        index
    }

    /// `life` is `None` for a chunk that `record` wrote.
    pub fn add(&mut self, life: Option<usize>, body: &mut wire::Body) {
        if let Some(life) = life.map(|index| &mut self.lives[index]) {
            (life.own_clock, life.children_clock) = (body.own_clock_us, body.children_clock_us);
        }
        for wire::Escape { pid, program, cause } in body.escapes.drain(..) {
            let index = self.index_of(pid);
            self.lives[index].escape = (!cause.is_empty()).then_some((program, cause));
        }
        for &[pid, total] in body.reaped.as_chunks().0 {
            if let Some(index) = self.living.remove(&(pid as u32)) {
                let ended = &mut self.lives[index];
                (ended.total, ended.was_reaped_by_followed) = (Some(total), life.is_some());
            }
        }
        self.audit.charged_ns = self.audit.charged_ns.max(body.charged_us.saturating_mul(1000));
    }

    fn charge(&mut self, escape: Option<(String, String)>, time_us: u64) {
        let total = match escape {
            Some(escape) => {
                let (count, total) = self.escapes.entry(escape).or_default();
                *count += 1;
                total
            }
            None => &mut self.audit.start_and_exit_ns,
        };
        *total = total.saturating_add(time_us.saturating_mul(1000));
    }

    pub fn finish(mut self) -> Audit {
        let lives = std::mem::take(&mut self.lives);
        let stated = |life: &Life| life.own_clock.saturating_add(life.children_clock);
        let mut known = Vec::from_iter(lives.iter().map(stated));
        for life in lives.iter().filter(|life| !life.was_reaped_by_followed) {
            if let Some(parent) = life.parent {
                known[parent] = known[parent].saturating_add(life.total.unwrap_or(stated(life)));
            }
        }
        for (life, known) in lives.into_iter().zip(known) {
            if life.is_followed || life.escape.is_some() {
                self.charge(life.escape, life.total.unwrap_or(0).saturating_sub(known));
            }
        }
        let escapes = self.escapes.into_iter();
        self.audit.add_escapes(escapes.map(|((program, cause), (processes, cpu_ns))| Escape {
            program,
            cause,
            processes,
            cpu_ns,
        }));
        self.audit
    }
}
