//! A dump as it is shown. Its fields are those of the JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::SystemTime;

use serde::Serialize;
use stacktick_profile::{Marker, Profile};
use stacktick_protocol::messages::{self, DumpedThread, PARKED, ParkedGroup};

use super::frames::{Choice, Frame};
use super::locks::{self, Cycle, Lock, ThreadId};
use crate::attach::ThreadIds;

/// JVMTI's bits, in the order in which they decide.
const JAVA_STATES: [(u32, &str); 4] =
    [(0x400, "BLOCKED"), (0x20, "TIMED_WAITING"), (0x10, "WAITING"), (0x4, "RUNNABLE")];
const JAVA_WAITS: [(u32, &str); 3] =
    [(0x400 | 0x100, "on object monitor"), (0x200, "parking"), (0x40, "sleeping")];

#[derive(Serialize)]
pub struct Dump {
    pub pid: u32,
    pub name: String,
    pub runtime: Option<String>,
    pub time: String,
    pub left_out: Vec<String>,
    pub threads: Vec<Thread>,
    /// Those without a carrier. The largest group comes first.
    pub virtual_threads: Vec<Group>,
    pub deadlocks: Vec<Cycle>,
}

/// Threads with the same stack, which want the same lock if any.
#[derive(Serialize)]
pub struct Group {
    pub count: usize,
    pub virtual_ids: Vec<u64>,
    /// Of the first few.
    pub names: Vec<String>,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Serialize)]
pub struct Thread {
    pub name: String,
    pub tid: u32,
    pub virtual_id: Option<u64>,
    pub state: &'static str,
    /// Why it has no frames, or only its top ones.
    pub error: Option<String>,
    #[serde(flatten)]
    pub activity: Activity,
}

#[derive(Serialize)]
pub struct Activity {
    pub java_state: Option<&'static str>,
    pub java_wait: Option<&'static str>,
    pub wants: Option<Lock>,
    /// Only the locks that others want.
    pub holds: BTreeSet<Lock>,
    pub frame_count: Option<usize>,
    pub java_frame_count: Option<usize>,
    /// The counts leave out the middle of the stack.
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<Vec<Frame>>,
}

impl Dump {
    pub fn new(
        pid: u32,
        raw: &messages::Dump,
        profile: &Profile,
        ids: &[ThreadIds],
        choice: &Choice,
    ) -> Self {
        let stacks = profile.samples.iter().map(|it| (profile.threads[it.thread].tid, it.stack));
        let stacks: HashMap<_, _> = stacks.collect();
        let ids: HashMap<_, _> = ids.iter().map(|ids| (ids.inner, ids.outer)).collect();
        let outer = |tid: u32| *ids.get(&tid).unwrap_or(&tid);
        let activity = |id: u64, places, java_state, wants: &Option<_>| {
            let frames = stacks.get(&id).map(|&stack| choice.frames(profile, stack, places));
            let wants = wants
                .as_ref()
                .and_then(|it| Lock::new(it, frames.as_deref().unwrap_or_default(), outer));
            Activity::new(java_state, wants, frames, choice)
        };
        let threads = raw.threads.iter().map(|it| {
            Thread::new(
                it,
                outer(it.tid),
                activity(it.tid.into(), &it.places, it.java_state, &it.wants),
            )
        });
        // Code of different tiers has other addresses, but reads the same.
        let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
        for (id, ParkedGroup { ids, names, java_state, wants }) in (PARKED..).zip(&raw.parked) {
            let frames = stacks
                .get(&id)
                .map(|&stack| choice.frames(profile, stack, &[]))
                .unwrap_or_default();
            let key = (
                Vec::from_iter(frames.into_iter().map(|it| (it.name, it.line))),
                java_state,
                wants,
            );
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                let (virtual_ids, activity) =
                    (Vec::new(), activity(id, &[], Some(*java_state), wants));
                groups.push(Group { count: 0, virtual_ids, names: names.clone(), activity });
            }
            groups[position].count += ids.len();
            groups[position].virtual_ids.extend(ids);
        }
        let process = profile.processes.rows().first().cloned().unwrap_or_default();
        let mut dump = Self {
            pid,
            name: process.name,
            runtime: Some(process.runtime).filter(|runtime| !runtime.is_empty()),
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            left_out: raw.gaps.clone(),
            threads: threads.collect(),
            virtual_threads: groups,
            deadlocks: Vec::new(),
        };
        dump.virtual_threads
            .sort_by_key(|group| (Reverse(group.count), group.virtual_ids.iter().min().copied()));
        dump.deadlocks = locks::cycles(&dump.wants());
        dump.note_holders();
        dump
    }

    pub fn wants(&self) -> BTreeMap<ThreadId, &Lock> {
        let threads = self.threads.iter().map(|thread| (thread.id(), &thread.activity));
        let parked = self
            .virtual_threads
            .iter()
            .flat_map(|group| group.ids().map(|id| (id, &group.activity)));
        threads
            .chain(parked)
            .filter_map(|(id, activity)| Some((id, activity.wants.as_ref()?)))
            .collect()
    }

    fn note_holders(&mut self) {
        let mut held = locks::held(self.wants().into_values());
        for thread in &mut self.threads {
            thread.activity.holds = held.remove(&thread.id()).unwrap_or_default();
        }
        for group in &mut self.virtual_threads {
            group.activity.holds =
                group.ids().filter_map(|id| held.remove(&id)).flatten().collect();
        }
    }

    /// Those that are known.
    pub fn names(&self) -> HashMap<ThreadId, &str> {
        let parked = self.virtual_threads.iter().flat_map(|group| group.ids().zip(&group.names));
        let all = self.threads.iter().map(|thread| (thread.id(), &thread.name)).chain(parked);
        all.map(|(id, name)| (id, name.as_str())).collect()
    }
}

impl Group {
    pub fn ids(&self) -> impl Iterator<Item = ThreadId> {
        self.virtual_ids.iter().copied().map(ThreadId::VirtualId)
    }
}

impl Thread {
    fn new(raw: &DumpedThread, tid: u32, activity: Activity) -> Self {
        Self {
            name: raw.name.clone(),
            tid,
            virtual_id: raw.virtual_id,
            state: match char::from_u32(raw.kernel_state) {
                Some('R') => "running",
                Some('D') => "uninterruptible",
                Some('T' | 't') => "stopped",
                _ => "sleeping",
            },
            error: raw.trouble.clone(),
            activity,
        }
    }

    pub fn id(&self) -> ThreadId {
        self.virtual_id.map_or(ThreadId::Tid(self.tid), ThreadId::VirtualId)
    }
}

impl Activity {
    fn new(
        java_state: Option<u32>,
        wants: Option<Lock>,
        frames: Option<Vec<Frame>>,
        choice: &Choice,
    ) -> Self {
        let named = |names: &[(u32, &'static str)]| {
            names.iter().find(|name| java_state.unwrap_or(0) & name.0 != 0).map(|name| name.1)
        };
        let count = |counts: fn(&&Frame) -> bool| {
            frames.as_ref().map(|frames| frames.iter().filter(counts).count())
        };
        Self {
            java_state: named(&JAVA_STATES),
            java_wait: named(&JAVA_WAITS),
            wants,
            holds: BTreeSet::new(),
            frame_count: count(|_| true),
            java_frame_count: count(|frame| frame.is_java() && !frame.awaiting),
            truncated: frames.iter().flatten().any(|frame| frame.is(Marker::Truncated)),
            frames: choice.window(frames.unwrap_or_default()),
        }
    }
}
