//! The event `retained`: a VM's objects by their paths from its roots, as the recording ends.

use std::time::Duration;

use stacktick_profile::recording::{Ending, StreamWriter, WrittenSample};
use stacktick_profile::{Event, FrameKind, ThreadRole, Unit};
use stacktick_sampler as sampler;
use stacktick_sys::proc::{self, MemoryLimit};

use crate::VmProbes;
use crate::source::{Round, Source};

const ABOUT: &[&str] = &["retained"];
const RECHECK: Duration = Duration::from_secs(1);

/// What a walk of the heap may take of the host.
#[derive(Clone, Copy)]
pub struct HeapBudget {
    pub stop: Duration,
    pub bytes: u64,
}

pub struct PathNode {
    /// It comes earlier.
    pub parent: Option<usize>,
    pub name: String,
    pub kind: FrameKind,
    /// Of the objects whose path ends here.
    pub bytes: u64,
}

pub struct Retainers {
    pub paths: Vec<PathNode>,
    pub stop: Duration,
    pub objects: u64,
    /// Why only a part of the heap was seen.
    pub shortfall: Option<&'static str>,
}

pub struct Retained {
    event: Event,
    vm: &'static dyn VmProbes,
    stop: Duration,
    limit: Option<MemoryLimit>,
    next_check: Duration,
    is_on: bool,
    is_written: bool,
}

impl Retained {
    pub fn new(stop: Duration, vm: &'static dyn VmProbes) -> Self {
        vm.expect();
        let event = Event { name: "retained".into(), unit: Unit::Bytes, period: 1 };
        Self {
            event,
            vm,
            stop,
            limit: None,
            next_check: Duration::ZERO,
            is_on: false,
            is_written: false,
        }
    }

    /// Half of what is left, since the walk must not be what gets the process killed.
    fn budget(&mut self) -> HeapBudget {
        let limit = self.limit.get_or_insert_with(MemoryLimit::find).read();
        let in_container =
            limit.zip(proc::anonymous_memory()).map(|(limit, used)| limit.saturating_sub(used));
        let left = in_container.into_iter().chain(proc::available_memory()).min();
        HeapBudget { stop: self.stop, bytes: left.unwrap_or(0) / 2 }
    }

    fn write(&self, found: Retainers, now: Duration, writer: &mut StreamWriter) {
        let (thread, mut stacks) =
            (writer.thread(0, "[heap]", ThreadRole::Application), Vec::new());
        for PathNode { parent, name, kind, bytes } in found.paths {
            let location = writer.named_location(&name, kind);
            let stack = writer.node(parent.map(|index| stacks[index]), location);
            stacks.push(stack);
            if bytes > 0 {
                writer.sample(
                    &self.event,
                    WrittenSample::new(now.as_micros() as u64, bytes, thread, stack),
                );
            }
        }
        writer.heap_walk(found.stop, found.objects);
        found.shortfall.inspect(|cause| {
            writer.warning_about(
                ABOUT,
                &format!(
                    "retained has only a part of the heap, and so its shares are skewed, as {cause}"
                ),
            )
        });
    }
}

impl Source for Retained {
    fn event(&self) -> (sampler::Event, &Event) {
        (sampler::Event::ALLOC, &self.event)
    }

    fn takes(&self, _: sampler::Event) -> bool {
        false
    }

    fn start(&mut self, _: Duration, _: &mut StreamWriter) {
        self.is_on = true;
    }

    fn stop(&mut self) {
        self.is_on = false;
        self.vm.want_retainers(None);
    }

    fn end_round(&mut self, Round { now, ending, .. }: Round, writer: &mut StreamWriter) {
        if self.is_written || ending == Ending::Exec {
            return;
        }
        if now >= self.next_check || !self.is_on {
            self.next_check = now + RECHECK;
            let budget = self.budget();
            self.vm.want_retainers(Some(budget));
        }
        let found = self.vm.take_retainers(!self.is_on);
        self.is_written = found.is_some() || !self.is_on;
        match found {
            Some(Ok(found)) => self.write(found, now, writer),
            Some(Err(cause)) => {
                writer.warning_about(ABOUT, &format!("the heap was not walked, as {cause}"))
            }
            None => {}
        }
        if self.is_written {
            self.vm.want_retainers(None);
        }
    }
}
