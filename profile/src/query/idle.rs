//! Tells waiting for work from waiting that holds work up.

use rustc_hash::FxHashMap;

use crate::{Id, Location, Profile, Sample, StackNode, ThreadRole, ThreadState};

/// How the names end of the functions in which well-known pools wait for a task.
const WAITS_FOR_WORK: [&str; 16] = [
    "concurrent.ThreadPoolExecutor.getTask",
    "concurrent.ForkJoinPool.awaitWork",
    "concurrent.DelayScheduler.loop",
    "VirtualThread.takeVirtualThreadListToUnblock",
    "ref.Reference.waitForReferencePendingList",
    "ref.Reference.tryHandlePending",
    "ref.ReferenceQueue.remove",
    "java.util.TimerThread.mainLoop",
    "tomcat.util.threads.ThreadPoolExecutor.getTask",
    "jetty.util.thread.QueuedThreadPool$Runner.idleJobPoll",
    "netty.channel.nio.NioEventLoop.select",
    "netty.channel.epoll.EpollEventLoop.epollWait",
    "CoroutineScheduler$Worker.park",
    "multi_thread::park::Parker::park",
    "rayon_core::sleep::Sleep::sleep",
    "gomp_barrier_wait_end",
];
/// A thread that spends this share of its time in one wait does nothing else to speak of.
const NEARLY_ALL: f64 = 0.95;

/// Knows the samples of a pool's thread that has no task, and of a VM's own that has no work.
pub struct Idleness<'a> {
    profile: &'a Profile,
    is_idle_stack: Vec<bool>,
}

impl<'a> Idleness<'a> {
    pub fn new(profile: &'a Profile, samples: &[Sample]) -> Self {
        let is_known = |name: &str| WAITS_FOR_WORK.iter().any(|end| name.ends_with(end));
        let functions: Vec<_> =
            profile.functions.rows().iter().map(|f| is_known(&f.name)).collect();
        let waits = |at: &Location| at.frames.iter().any(|frame| functions[frame.function.index()]);
        let mut is_idle_stack: Vec<bool> = Vec::with_capacity(profile.stacks.len());
        for node in profile.stacks.rows() {
            let above = node.caller.is_some_and(|caller| is_idle_stack[caller.index()]);
            is_idle_stack.push(above || waits(&profile.locations[node.location]));
        }
        for stack in shared_lasting_waits(profile, samples) {
            is_idle_stack[stack.index()] = true;
        }
        Self { profile, is_idle_stack }
    }

    pub fn is_idle(&self, sample: &Sample) -> bool {
        let role = self.profile.threads[sample.thread].role;
        let is_of_vm = matches!(role, ThreadRole::Jit | ThreadRole::Gc | ThreadRole::Vm);
        sample.state == ThreadState::Sleeping
            && (is_of_vm || self.is_idle_stack[sample.stack.index()])
    }
}

/// An unknown pool shows as several lasting threads that spend their whole time at one stack.
fn shared_lasting_waits(
    profile: &Profile,
    samples: &[Sample],
) -> impl Iterator<Item = Id<StackNode>> {
    let (mut totals, mut waits) = (FxHashMap::<_, f64>::default(), FxHashMap::<_, f64>::default());
    for sample in samples {
        let thread = (sample.event, sample.thread);
        *totals.entry(thread).or_default() += sample.weight as f64;
        if sample.state == ThreadState::Sleeping {
            *waits.entry((thread, sample.stack)).or_default() += sample.weight as f64;
        }
    }
    let mut threads = FxHashMap::<_, usize>::default();
    for ((thread, stack), weight) in waits {
        let lasts =
            2.0 * weight * profile.events[thread.0].period as f64 >= profile.duration_ns as f64;
        *threads.entry(stack).or_default() +=
            usize::from(lasts && weight >= NEARLY_ALL * totals[&thread]);
    }
    threads.into_iter().filter(|(_, count)| *count > 1).map(|(stack, _)| stack)
}
