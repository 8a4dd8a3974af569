//! The Java names and states of threads, and what each is for.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use stacktick_profile::ThreadRole;
use stacktick_sampler::Header;
use stacktick_sys::memory::{c_string, read};
use stacktick_sys::tls::OtherThread;
use stacktick_sys::with_std::*;

use crate::ThreadDescription;
use crate::jvm::hotspot::views::fields::{Field, THREAD};
use crate::jvm::hotspot::views::frames::VmThread;
use crate::jvm::hotspot::views::heap::Heap;
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::release::Change;
use crate::jvm::hotspot::views::thread::Thread;
use crate::jvm::hotspot::walk::virtual_names;
use crate::jvm::names::role_of;
use crate::jvm::unforked::Unforked;

const LONGEST_NAME: usize = 256;
const MOST_REMEMBERED: usize = 1024;

pub struct Threads {
    layout: &'static Layout,
    /// For threads that have ended, and for when a GC hides the heap. The latest is last.
    last_names: Unforked<VecDeque<(u32, String)>>,
    /// By id, those of the virtual threads that the collector has just looked at.
    parked_names: Unforked<FxHashMap<u64, String>>,
}

fn java_name(thread: Thread) -> Option<String> {
    let ((heap, object), mut buffer) = (thread.object()?, [0; LONGEST_NAME]);
    let name = heap.string(heap.field(object, Field::ThreadName).ok()??, &mut buffer)?;
    heap.is_undisturbed().then(|| String::from_utf16_lossy(name))
}

/// JDK 8 does not tell the kernel. A thread without a name has something else in its place.
fn native_name(thread: Thread) -> Option<String> {
    let mut buffer = [0; 64];
    let name = str::from_utf8(c_string(thread.native_name()?, &mut buffer)?).ok()?;
    (role_of(name) != ThreadRole::Application).then(|| name.to_owned())
}

fn virtual_name(id: u64, name: String) -> String {
    if name.is_empty() { format!("VirtualThread #{id}") } else { name }
}

impl Threads {
    pub fn new(layout: &'static Layout) -> Self {
        Self { layout, last_names: Unforked::default(), parked_names: Unforked::default() }
    }

    /// Keeps a name until its sample is drained, and gives it as it is shown.
    pub fn note_parked(&self, id: u64, name: String) -> String {
        if let Some(mut names) = self.parked_names.lock().filter(|_| !name.is_empty()) {
            if names.len() >= 8 * MOST_REMEMBERED {
                names.clear();
            }
            names.insert(id, name.clone());
        }
        virtual_name(id, name)
    }

    fn remember(&self, tid: u32, name: &str) {
        let Some(mut names) = self.last_names.try_lock() else { return };
        names.retain(|known| known.0 != tid);
        if names.len() == MOST_REMEMBERED {
            names.pop_front();
        }
        names.push_back((tid, name.to_owned()));
    }

    fn recall(&self, tid: u32) -> Option<String> {
        Some(self.last_names.lock()?.iter().rfind(|known| known.0 == tid)?.1.clone())
    }

    /// On a thread whose name will be wanted when it can no longer be read.
    pub fn remember_current(&self) {
        if let Some(thread) = Thread::current(self.layout)
            && let Some((tid, name)) = thread.tid().zip(java_name(thread))
        {
            self.remember(tid, &name);
        }
    }

    pub fn describe(&self, sample: &Header, description: &mut ThreadDescription) {
        match VmThread::decode(sample.vm_thread) {
            Some(VmThread::Virtual { id }) => {
                let parked = self.parked_names.lock().and_then(|mut names| names.remove(&id));
                let mounted = || Some(String::from_utf16_lossy(&virtual_names::get::<Vec<_>>(id)?));
                let name = virtual_name(id, parked.or_else(mounted).unwrap_or_default());
                *description = ThreadDescription { id, name, role: ThreadRole::Virtual };
            }
            Some(VmThread::Platform { address, in_pause }) => {
                let living = Some(Thread(self.layout, address))
                    .filter(|thread| thread.tid() == Some(sample.tid));
                let name =
                    living.and_then(java_name).inspect(|name| self.remember(sample.tid, name));
                if let Some(name) =
                    name.or_else(|| self.recall(sample.tid)).or_else(|| native_name(living?))
                {
                    description.name = name;
                }
                let is_collecting = in_pause && description.name == "VM Thread";
                description.role =
                    if is_collecting { ThreadRole::Gc } else { role_of(&description.name) };
            }
            None => {
                description.name =
                    self.recall(sample.tid).unwrap_or(std::mem::take(&mut description.name));
                description.role = role_of(&description.name);
            }
        }
    }

    /// The `vm_thread` of a sample that another walker takes now. It may be called in the handler.
    pub fn current(&self) -> u64 {
        let in_pause = self.layout.is_collecting();
        Thread::current(self.layout)
            .map_or(0, |thread| VmThread::Platform { address: thread.1, in_pause }.encode())
    }

    /// The `tid` and `vm_thread` that a sample of the VM's thread at `address` would have.
    pub fn identify(&self, address: usize) -> Option<(u32, u64)> {
        let tid = Thread(self.layout, address).tid()?;
        Some((tid, VmThread::Platform { address, in_pause: false }.encode()))
    }

    /// Whether virtual threads run on it.
    pub fn is_carrier(&self, thread: OtherThread) -> bool {
        let class = Thread::of(self.layout, thread).and_then(|it| it.object()?.1.class());
        class.is_some_and(|class| class.is_named("jdk/internal/misc/CarrierThread"))
    }

    fn platform_thread(&self, sample: &Header) -> Option<Thread> {
        let VmThread::Platform { address, .. } = VmThread::decode(sample.vm_thread)? else {
            return None;
        };
        Some(Thread(self.layout, address)).filter(|it| it.tid() == Some(sample.tid))
    }

    /// ZGC mends a pointer only when it is used, and nobody uses those of a thread that waits.
    pub fn may_have_stale_pointers(&self, sample: &Header) -> bool {
        self.layout.uses_z() && self.platform_thread(sample).and_then(Thread::object).is_some()
    }

    /// The state of a sample's platform thread now, in JVMTI's bits.
    pub fn state(&self, sample: &Header) -> Option<u32> {
        // An old copy would hold an old state.
        let heap = Heap::open(self.layout)?;
        let object = self.platform_thread(sample)?.object_in(&heap).ok()??;
        object.class()?.ancestor(THREAD)?;
        let status = match self.layout.release.has(Change::ThreadHolder) {
            false => object.place_of(Field::ThreadStatus),
            true => heap.field(object, Field::ThreadHolder).ok()??.place_of(Field::HeldStatus),
        };
        read(status?).filter(|_| heap.is_undisturbed())
    }
}
