//! What the kernel has charged to the command's whole tree, whether or not it was sampled.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use stacktick_profile::recording::StreamWriter;
use stacktick_protocol::Options;
use stacktick_protocol::proc::Stat;

pub struct Audit {
    writer: StreamWriter,
    starts: Option<Instant>,
    ends: Option<Instant>,
    /// What the children that we have reaped have used.
    reaped: Duration,
    /// What the tree used during the delay.
    skipped: Duration,
    is_over: bool,
}

impl Audit {
    pub fn new(options: &Options) -> Self {
        let starts = Instant::now() + options.delay;
        Self {
            writer: StreamWriter::outside_processes(RandomState::new().hash_one(())),
            starts: (!options.delay.is_zero()).then_some(starts),
            ends: options.duration.map(|duration| starts + duration),
            reaped: Duration::ZERO,
            skipped: Duration::ZERO,
            is_over: false,
        }
    }

    pub fn note_escape(&mut self, pid: u32, program: &str, cause: &str) {
        self.writer.escape(pid, program, cause);
    }

    pub fn note_reaped(&mut self, pid: u32, cost: Duration) {
        self.reaped += cost;
        if self.starts.is_none() && !self.is_over {
            self.writer.reaped(pid, cost);
        }
    }

    /// Measures the tree if the delay or the duration has just ended, and says when the next does.
    pub fn keep_schedule(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if self.starts.take_if(|start| now >= *start).is_some() {
            self.skipped = self.reaped + living_descendants(std::process::id(), |_, _| ());
        }
        if self.ends.take_if(|end| now >= *end).is_some() {
            self.end(false);
        }
        self.starts.or(self.ends)
    }

    pub fn warn(&mut self, text: &str) {
        // After the duration, nobody would have sampled them anyway.
        if !self.is_over {
            self.writer.warning(text);
        }
    }

    /// The total is of no use to a file that holds only the end of the run.
    pub fn end(&mut self, has_rotated: bool) {
        if self.starts.is_none() && !self.is_over {
            let living =
                living_descendants(std::process::id(), |pid, cost| self.writer.reaped(pid, cost));
            self.writer.set_charged((self.reaped + living).saturating_sub(self.skipped));
        }
        if has_rotated {
            self.writer.set_charged(Duration::ZERO);
        }
        self.is_over = true;
    }

    pub fn take_chunks(&mut self) -> Vec<u8> {
        self.writer.take_chunks()
    }
}

/// Gives `visit` what each has used with its own descendants, and returns the sum.
pub fn living_descendants(root: u32, mut visit: impl FnMut(u32, Duration)) -> Duration {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for folder in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = folder.file_name().to_str().and_then(|name| name.parse::<u32>().ok());
        if let Some((pid, (parent, cost))) = pid.and_then(|pid| Some((pid, parent_and_cost(pid)?)))
        {
            children.entry(parent).or_default().push((pid, cost));
        }
    }
    add_up(root, &mut children, &mut visit)
}

fn add_up(
    parent: u32,
    children: &mut BTreeMap<u32, Vec<(u32, Duration)>>,
    visit: &mut impl FnMut(u32, Duration),
) -> Duration {
    let totals = children.remove(&parent).into_iter().flatten().map(|(pid, own)| {
        let total = own + add_up(pid, children, visit);
        visit(pid, total);
        total
    });
    totals.sum()
}

/// The cost includes that of the children that it has reaped.
fn parent_and_cost(pid: u32) -> Option<(u32, Duration)> {
    Stat::of(pid).map(|stat| (stat.parent, stat.cpu))
}
