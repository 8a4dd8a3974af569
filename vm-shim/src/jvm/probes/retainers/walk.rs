//! Copies the heap's references out, while the VM is stopped. No field's value is ever asked for.

use std::time::{Duration, Instant};
use std::{mem, ptr};

use jni_sys::{JNIEnv, jclass, jint, jlong};
use rustc_hash::FxHashMap;
use stacktick_events::memory::HeapBudget;
use stacktick_sys::with_std::*;

use crate::jvm::jvmti::{Env, call};

/// What the VM's table of tags and our graph take, with the room that both need to grow.
const BYTES_PER_OBJECT: u64 = 128;
const BYTES_PER_EDGE: u64 = 24;
const MOST_BYTES: u64 = 1 << 30;
const CALLS_PER_CHECK: u32 = 256;
const VISIT: jint = 0x100;
const ABORT: jint = 0x8000;
const INDEX_BITS: u32 = 27;
/// Objects are aligned, so their sizes fit a smaller number.
pub const SIZE_UNIT: u64 = 8;

/// JVMTI's kinds of reference.
pub mod kind {
    pub const CLASS: u32 = 1;
    pub const FIELD: u32 = 2;
    pub const ELEMENT: u32 = 3;
    pub const LOADER: u32 = 4;
    pub const STATIC_FIELD: u32 = 8;
    pub const JNI_GLOBAL: u32 = 21;
    pub const SYSTEM_CLASS: u32 = 22;
    pub const STACK_LOCAL: u32 = 24;
    pub const JNI_LOCAL: u32 = 25;
    pub const THREAD: u32 = 26;
}

#[derive(Clone, Copy, Default)]
pub struct Object {
    /// An object too, or 0 for one that was loaded a moment ago.
    pub class: u32,
    pub size: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    /// 0 for a root.
    pub from: u32,
    pub to: u32,
    label: u32,
}

impl Edge {
    pub fn kind(self) -> u32 {
        self.label >> INDEX_BITS
    }

    /// A field's as JVMTI counts them, or for a local variable that in [`Graph::methods`].
    pub fn index(self) -> usize {
        self.label as usize % (1 << INDEX_BITS)
    }
}

/// An object's tag is its position. The first is a stand-in for the roots.
pub struct Graph {
    pub objects: Vec<Object>,
    pub edges: Vec<Edge>,
    pub methods: FxHashMap<usize, u32>,
    pub stop: Duration,
    pub shortfall: Option<&'static str>,
    deadline: Instant,
    room: u64,
    calls: u32,
}

impl Graph {
    /// The class that has the field which an edge is, and the field's index there.
    pub fn field_of(&self, edge: Edge) -> Option<(u32, usize)> {
        match edge.kind() {
            kind::FIELD => Some((self.objects[edge.from as usize].class, edge.index())),
            kind::STATIC_FIELD => Some((edge.from, edge.index())),
            _ => None,
        }
    }
}

/// # Safety
/// `env` must be the calling thread's, and `jvmti` able to tag, and have tagged nothing.
pub unsafe fn walk(jvmti: Env, env: *mut JNIEnv, budget: HeapBudget) -> Option<Graph> {
    let mut objects = vec![Object::default()];
    let tag = |class: jclass| {
        // SAFETY: it is a local reference.
        unsafe { jvmti.set_tag(class, objects.len() as jlong) };
        objects.push(Object::default());
    };
    // SAFETY: the caller's promise.
    unsafe { jvmti.each_class(env, tag) };
    let (start, room) = (Instant::now(), budget.bytes.min(MOST_BYTES));
    let (edges, methods, stop, shortfall, calls) = Default::default();
    let mut graph = Graph {
        objects,
        edges,
        methods,
        stop,
        shortfall,
        deadline: start + budget.stop,
        room,
        calls,
    };
    let mut callbacks = [ptr::null(); 16];
    callbacks[1] = on_reference as *const ();
    // SAFETY: function 115 is `FollowReferences`, and the table is its `jvmtiHeapCallbacks`. It returns
    // only after the last call back.
    unsafe {
        call!(jvmti, 115, 0 => jint, 0 => usize, 0 => usize, callbacks.as_ptr() => *const *const (), &raw mut graph => *mut Graph)?;
    }
    graph.stop = start.elapsed();
    Some(graph)
}

unsafe extern "C" fn on_reference(
    kind: u32,
    info: *const usize,
    class_tag: jlong,
    _referrers_class: jlong,
    size: jlong,
    tag: *mut jlong,
    referrer: *const jlong,
    _length: jint,
    graph: *mut Graph,
) -> jint {
    // SAFETY: the VM passes our graph, to one call at a time, and a tag that may be changed. A field's
    // `info` starts with its index, and a local variable's has its method in the fourth word.
    unsafe {
        let graph = &mut *graph;
        if !graph.may_go_on() {
            return ABORT;
        }
        if *tag == 0 {
            *tag = graph.objects.len() as jlong;
            graph.objects.push(Object::default());
        }
        let (to, size) = (*tag as u32, (size as u64 / SIZE_UNIT).try_into().unwrap_or(u32::MAX));
        graph
            .objects
            .get_mut(to as usize)
            .into_iter()
            .for_each(|it| *it = Object { class: class_tag as u32, size });
        let index = match kind {
            // Each object has its class already.
            kind::CLASS => return VISIT,
            kind::FIELD | kind::STATIC_FIELD => *info.cast::<u32>(),
            kind::STACK_LOCAL => {
                let next = graph.methods.len() as u32;
                *graph.methods.entry(*info.add(3)).or_insert(next)
            }
            _ => 0,
        };
        let from =
            if kind >= kind::JNI_GLOBAL || referrer.is_null() { 0 } else { *referrer as u32 };
        graph.edges.push(Edge {
            from,
            to,
            label: (kind << INDEX_BITS) | (index % (1 << INDEX_BITS)),
        });
        VISIT
    }
}

impl Graph {
    fn may_go_on(&mut self) -> bool {
        const MORE: usize = CALLS_PER_CHECK as usize;
        let calls = self.calls;
        self.calls = calls.wrapping_add(1);
        if calls.is_multiple_of(CALLS_PER_CHECK) && self.shortfall.is_none() {
            let used = self.objects.len() as u64 * BYTES_PER_OBJECT
                + self.edges.len() as u64 * BYTES_PER_EDGE;
            if used > self.room
                || self.objects.try_reserve(MORE).and(self.edges.try_reserve(MORE)).is_err()
            {
                self.shortfall = Some("the walk would have taken too much memory");
            } else if Instant::now() > self.deadline {
                self.shortfall = Some("its time was up; allow more with --retainers=20s");
            }
        }
        self.shortfall.is_none()
    }
}
