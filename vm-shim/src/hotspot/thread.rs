//! A view of one of the VM's threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stacktick_sampler::threads::OtherThread;
use stacktick_unwind::arch::WORD;
use stacktick_unwind::memory::{follow, read};

use super::Layout;
use super::fields::Field;
use super::heap::{Heap, Moving, Object};
use super::method::is_plausible;

pub const THREAD_CLASS: &str = "java/lang/Thread";
pub static THREAD_NAME: Field = Field::new(THREAD_CLASS, "name");

/// HotSpot keeps the current thread under a thread-specific key. This is the key plus one.
static KEY: AtomicU32 = AtomicU32::new(0);

/// It may be a thread that runs no Java, in which case the fields of a Java thread are not its.
#[derive(Clone, Copy)]
pub struct Thread(pub &'static Layout, pub usize);

/// The last Java frame of a thread that has left Java code.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub sp: usize,
    /// 0 if it is the return address below `sp`.
    pub pc: usize,
    pub fp: usize,
}

impl Anchor {
    pub fn at(address: usize) -> Option<Self> {
        Some(Self {
            sp: follow(address)?,
            pc: read(address + WORD)?,
            fp: read(address + 2 * WORD)?,
        })
    }
}

fn specific(key: u32) -> usize {
    // SAFETY: glibc takes any key, and reads it without a lock or an allocation.
    unsafe { libc::pthread_getspecific(key) as usize }
}

impl Thread {
    #[inline]
    pub fn current(layout: &'static Layout) -> Option<Self> {
        let address = specific(KEY.load(Relaxed).checked_sub(1)?);
        (address != 0).then_some(Self(layout, address))
    }

    pub fn of(layout: &'static Layout, other: OtherThread) -> Option<Self> {
        let thread = Self(layout, other.specific(KEY.load(Relaxed).checked_sub(1)?)?);
        (thread.tid() == Some(other.tid)).then_some(thread)
    }

    /// As [`Self::current`], on a thread that is known to be the VM's. It learns the key.
    #[cold]
    pub fn find(layout: &'static Layout) -> Option<Self> {
        const KEYS: u32 = 1024;
        // SAFETY: it only reads the thread pointer.
        let own = unsafe { libc::pthread_self() } as usize;
        let is_it = |key: &u32| {
            let os_thread = Self(layout, specific(*key)).os_thread();
            os_thread.is_some_and(|os_thread| read(os_thread + layout.thread.pthread) == Some(own))
        };
        if KEY.load(Relaxed) == 0 {
            KEY.store((0..KEYS).find(is_it)? + 1, Relaxed);
        }
        Self::current(layout)
    }

    /// What [`Self::current`] and [`Self::anchor`] read.
    #[inline(always)]
    pub fn memory(thread: Option<Self>) -> [usize; 3] {
        let anchor = thread.map_or(0, |thread| thread.1 + thread.0.thread.anchor);
        [KEY.as_ptr() as usize, libc::pthread_getspecific as *const () as usize, anchor]
    }

    fn os_thread(self) -> Option<usize> {
        is_plausible(self.1)
            .then(|| follow(self.1 + self.0.thread.os_thread))?
            .filter(|&at| is_plausible(at))
    }

    pub fn tid(self) -> Option<u32> {
        read(self.os_thread()? + self.0.thread.tid)
    }

    pub fn anchor(self) -> Option<Anchor> {
        Anchor::at(self.1 + self.0.thread.anchor)
    }

    /// How many interpreter frames a deoptimization is building, if one is under way.
    pub fn frames_in_the_making(self) -> Option<u32> {
        read(follow(self.1 + self.0.thread.deoptimizing)? + self.0.thread.deoptimized_frames)
    }

    pub fn object_in(self, heap: &Heap) -> Result<Option<Object>, Moving> {
        let field = self.1 + self.0.thread.object;
        let slot = if self.0.release < 16 { Some(field) } else { follow(field) };
        slot.filter(|&slot| is_plausible(slot)).map_or(Ok(None), |slot| heap.root(slot))
    }

    /// What `Thread.currentThread` would give, where that can be a virtual thread.
    pub fn current_object_in(self, heap: &Heap) -> Option<Object> {
        heap.root(follow(self.1 + self.0.thread.current_object?)?).ok()?
    }

    /// Its `java.lang.Thread`, which only a Java thread has.
    pub fn object(self) -> Option<(Heap, Object)> {
        let heap = Heap::open(self.0)?.accepting_old_copies();
        let object = self.object_in(&heap).ok()??;
        object.class()?.ancestor(THREAD_CLASS).map(|_| (heap, object))
    }

    /// The address of the name of a thread that runs no Java, if it has one.
    pub fn native_name(self) -> Option<usize> {
        follow(self.1 + self.0.thread.native_name)
    }
}
