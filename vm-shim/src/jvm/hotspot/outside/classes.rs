//! The JDK's classes that lead to its virtual threads. They are found among those that it has loaded
//! itself, since to ask for one would load it.

use stacktick_sys::memory::{follow, read};
use stacktick_sys::with_std::*;

use super::java_threads;
use crate::jvm::hotspot::views::fields::{THREAD, VIRTUAL_THREAD, offset_of};
use crate::jvm::hotspot::views::heap::{Heap, Object};
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::method::Class;
use crate::jvm::hotspot::views::release::Change;

const CONTAINERS: &str = "jdk/internal/vm/ThreadContainers";
const MOST_CLASSES: usize = 1 << 17;
/// A debugger adds it to any state.
const SUSPENDED: i32 = 1 << 8;

/// JVMTI's bits.
pub const RUNNABLE: u32 = 0x4;
const WAITING: u32 = 0x10;
const TIMED: u32 = 0x20;
const IN_WAIT: u32 = 0x100;
pub const PARKED: u32 = 0x200;
pub const BLOCKED: u32 = 0x400;

/// The states in which all of a virtual thread's frames are in the heap. Their numbers vary.
const UNMOUNTED: [(&str, u32); 10] = [
    ("PARKED", WAITING | PARKED),
    ("TIMED_PARKED", TIMED | PARKED),
    ("BLOCKED", BLOCKED),
    ("WAIT", WAITING | IN_WAIT),
    ("TIMED_WAIT", TIMED | IN_WAIT),
    ("STARTED", RUNNABLE),
    ("RUNNABLE", RUNNABLE),
    ("UNPARKED", RUNNABLE),
    ("UNBLOCKED", RUNNABLE),
    ("YIELDED", RUNNABLE),
];

/// A static field.
#[derive(Clone, Copy)]
pub struct Variable {
    class: Class,
    offset: usize,
}

#[derive(Default)]
pub struct Classes {
    /// Where the boot loader's list starts, and its newest class that has been looked at.
    list: Option<usize>,
    newest: usize,
    pub virtual_thread: Option<Class>,
    /// The sets of all executors, and of the threads that have none.
    pub registry: Option<Variable>,
    pub tracking_root: Option<Variable>,
    root: Option<Variable>,
    /// It takes the other's place under `-Djdk.trackAllThreads=false`.
    pub has_counting_root: bool,
    pub has_flocks: bool,
    states: Vec<(i32, u32)>,
}

impl Variable {
    fn new(class: Class, name: &str) -> Option<Self> {
        Some(Self { class, offset: offset_of(class, name)? as usize })
    }

    fn place(self, heap: &Heap) -> Option<usize> {
        let mirror = follow(self.class.1 + self.class.0.outside.classes?.mirror)?;
        Some(heap.root(mirror).ok()??.address + self.offset)
    }

    pub fn object(self, heap: &Heap) -> Option<Object> {
        heap.reference(self.place(heap)?).ok()?
    }
}

impl Classes {
    /// Looks at the classes that have been loaded since the last call.
    pub fn update(&mut self, layout: &'static Layout) -> Option<()> {
        let fields =
            layout.outside.classes.filter(|_| layout.release.has(Change::VirtualThreads))?;
        if self.list.is_none() {
            let thread = java_threads::all(layout).next()?.object()?.1.class()?.ancestor(THREAD)?;
            self.list = Some(follow(thread.1 + fields.loader)? + fields.first);
        }
        let first = follow(self.list?)?;
        let known = std::mem::replace(&mut self.newest, first);
        let all = std::iter::successors(Some(first), |&class| follow(class + fields.next));
        for class in all.take_while(|&class| class != known).take(MOST_CLASSES) {
            let class = Class(layout, class);
            if class.is_named(VIRTUAL_THREAD) {
                self.virtual_thread = Some(class);
            } else if class.is_named("jdk/internal/misc/ThreadFlock") {
                self.has_flocks = true;
            } else if let Some((variable, field)) = self.variable_in(class) {
                *variable = Variable::new(class, field);
                // A class is listed before it has its fields.
                if variable.is_none() {
                    self.newest = known;
                }
            }
        }
        // The verifier loads both kinds of root, so only the one that was chosen tells.
        let root = Heap::open(layout).and_then(|heap| self.root?.object(&heap)?.class()?.name());
        self.has_counting_root |=
            root.is_some_and(|it| it.is_joined(CONTAINERS, "$RootContainer$CountingRootContainer"));
        if self.states.is_empty() {
            self.states = self.read_states(layout).unwrap_or_default();
        }
        Some(())
    }

    fn variable_in(&mut self, class: Class) -> Option<(&mut Option<Variable>, &'static str)> {
        let name = class.name()?;
        if name.is(CONTAINERS) {
            self.root = Variable::new(class, "ROOT_CONTAINER");
            return Some((&mut self.registry, "CONTAINER_REGISTRY"));
        }
        let is_root = name.is_joined(CONTAINERS, "$RootContainer$TrackingRootContainer");
        is_root.then_some((&mut self.tracking_root, "VTHREADS"))
    }

    fn read_states(&self, layout: &'static Layout) -> Option<Vec<(i32, u32)>> {
        let (class, heap) = (self.virtual_thread?, Heap::open(layout)?);
        let number =
            |name| read::<i32>(Variable::new(class, name)?.place(&heap)?).filter(|&it| it != 0);
        let states = UNMOUNTED.iter().filter_map(|&(name, bits)| Some((number(name)?, bits)));
        Some(states.collect()).filter(|_| heap.is_undisturbed())
    }

    /// JVMTI's bits for the state of a virtual thread, unless it has a carrier or has ended.
    pub fn unmounted(&self, state: i32) -> Option<u32> {
        self.states.iter().find(|known| known.0 == state & !SUSPENDED).map(|known| known.1)
    }
}
