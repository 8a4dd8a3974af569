//! The Java names of threads, and what each is for.

use std::collections::VecDeque;
use std::sync::Mutex;

use stacktick_profile::ThreadRole;
use stacktick_sampler::Header;
use stacktick_unwind::memory::c_string;

use crate::ThreadDescription;
use crate::hotspot::thread::{THREAD_NAME, Thread};
use crate::hotspot::walk::frames::VmThread;
use crate::hotspot::walk::virtual_names;
use crate::hotspot::{HotSpot, Layout};
use crate::java::{self, names::role_of};

const LONGEST_NAME: usize = 256;
const MOST_REMEMBERED: usize = 1024;

/// For threads that have ended, and for when a collection hides the heap. The latest is last.
static LAST_NAMES: Mutex<VecDeque<(u32, String)>> = Mutex::new(VecDeque::new());

fn remember(tid: u32, name: &str) {
    // A Java thread must not wait for a collector that has stopped with the lock in hand.
    if let Ok(mut names) = LAST_NAMES.try_lock()
        && !java::is_forked_copy()
    {
        names.retain(|known| known.0 != tid);
        if names.len() == MOST_REMEMBERED {
            names.pop_front();
        }
        names.push_back((tid, name.to_owned()));
    }
}

fn recall(tid: u32) -> Option<String> {
    Some(
        (!java::is_forked_copy())
            .then(|| LAST_NAMES.lock())?
            .ok()?
            .iter()
            .rfind(|known| known.0 == tid)?
            .1
            .clone(),
    )
}

fn java_name(thread: Thread) -> Option<String> {
    let ((heap, object), mut buffer) = (thread.object()?, [0; LONGEST_NAME]);
    let name = heap.string(heap.field(object, &THREAD_NAME).ok()??, &mut buffer)?;
    heap.is_undisturbed().then(|| String::from_utf16_lossy(name))
}

/// JDK 8 does not tell the kernel. A thread without a name has something else in its place.
fn native_name(thread: Thread) -> Option<String> {
    let mut buffer = [0; 64];
    let name = str::from_utf8(c_string(thread.native_name()?, &mut buffer)?).ok()?;
    (role_of(name) != ThreadRole::Application).then(|| name.to_owned())
}

/// On a thread whose name will be wanted when it can no longer be read.
pub fn remember_current(vm: &'static HotSpot) {
    if let Some(thread) = Thread::current(&vm.layout)
        && let Some((tid, name)) = thread.tid().zip(java_name(thread))
    {
        remember(tid, &name);
    }
}

pub fn describe(layout: &'static Layout, sample: &Header, description: &mut ThreadDescription) {
    match VmThread::decode(sample.vm_thread) {
        Some(VmThread::Virtual { id }) => {
            let name = virtual_names::get(id).filter(|name| !name.is_empty());
            let name = name.map_or_else(
                || format!("VirtualThread #{id}"),
                |name| String::from_utf16_lossy(&name),
            );
            *description = ThreadDescription { id, name, role: ThreadRole::Virtual };
        }
        Some(VmThread::Platform { address, in_pause }) => {
            let living =
                Some(Thread(layout, address)).filter(|thread| thread.tid() == Some(sample.tid));
            let name = living.and_then(java_name).inspect(|name| remember(sample.tid, name));
            if let Some(name) = name.or_else(|| recall(sample.tid)).or_else(|| native_name(living?))
            {
                description.name = name;
            }
            let is_collecting = in_pause && description.name == "VM Thread";
            description.role =
                if is_collecting { ThreadRole::Gc } else { role_of(&description.name) };
        }
        None => {
            description.name = recall(sample.tid).unwrap_or(std::mem::take(&mut description.name));
            description.role = role_of(&description.name);
        }
    }
}

impl HotSpot {
    /// For another walker, so that its threads are described in the same way.
    pub fn current_thread(&'static self) -> u64 {
        let in_pause = self.layout.is_collecting();
        Thread::current(&self.layout)
            .map_or(0, |thread| VmThread::Platform { address: thread.1, in_pause }.encode())
    }

    pub fn describe_thread(&'static self, sample: &Header, description: &mut ThreadDescription) {
        describe(&self.layout, sample, description);
    }
}
