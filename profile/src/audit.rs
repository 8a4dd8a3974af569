//! The CPU time that the kernel charged to a run, set against what was sampled.

use std::cmp::Reverse;

use crate::Profile;

/// What the processes' own CPU times leave out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// The kernel's figure for the whole process tree, or 0 if `record` did not state it.
    pub charged_ns: u64,
    /// What sampled processes used before the agent ran, and after its last chunk.
    pub start_and_exit_ns: u64,
    /// The dearest first.
    pub escapes: Vec<Escape>,
}

/// A program that ran without the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Escape {
    pub program: String,
    /// With the cure, if there is one. It follows "as".
    pub cause: String,
    pub processes: u64,
    /// With that of its descendants which were not sampled either. 0 if it is unknown.
    pub cpu_ns: u64,
}

impl Audit {
    pub(crate) fn add_escapes(&mut self, new: impl IntoIterator<Item = Escape>) {
        self.escapes.extend(new);
        self.escapes.sort_by(|a, b| (&a.program, &a.cause).cmp(&(&b.program, &b.cause)));
        self.escapes.dedup_by(|later, kept| {
            let is_same = (&later.program, &later.cause) == (&kept.program, &kept.cause);
            if is_same {
                kept.processes = kept.processes.saturating_add(later.processes);
                kept.cpu_ns = kept.cpu_ns.saturating_add(later.cpu_ns);
            }
            is_same
        });
        self.escapes.sort_by_key(|escape| Reverse(escape.cpu_ns));
    }
}

/// Nanoseconds of CPU time. All but `agent` add up to `used`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuAccount {
    pub used: f64,
    /// The host's threads while their timers ran.
    pub in_sampled_processes: f64,
    pub agent_thread: f64,
    pub escaped: f64,
    pub start_and_exit: f64,
    pub unexplained: f64,
    /// All of our own cost that can be measured: our thread, start-up and signal handler.
    pub agent: f64,
}

impl Profile {
    pub fn cpu_account(&self) -> CpuAccount {
        let sum = |part: fn(&crate::Process) -> u64| -> f64 {
            self.processes.rows().iter().map(|process| part(process) as f64).sum()
        };
        let (in_sampled_processes, agent_thread) = (sum(|it| it.cpu_ns), sum(|it| it.agent_cpu_ns));
        let stated = in_sampled_processes + agent_thread;
        let escaped: f64 = self.audit.escapes.iter().map(|escape| escape.cpu_ns as f64).sum();
        let start_and_exit = self.audit.start_and_exit_ns as f64;
        let used = match self.audit.charged_ns {
            0 => stated + escaped + start_and_exit,
            charged => stated.max(charged as f64),
        };
        // A program that began before a delay ended has also used time outside the recording.
        let escaped = escaped.min(used - stated);
        let start_and_exit = start_and_exit.min(used - stated - escaped);
        CpuAccount {
            used,
            in_sampled_processes,
            agent_thread,
            escaped,
            start_and_exit,
            unexplained: used - stated - escaped - start_and_exit,
            agent: agent_thread + sum(|it| it.agent_inline_cpu_ns),
        }
    }
}
