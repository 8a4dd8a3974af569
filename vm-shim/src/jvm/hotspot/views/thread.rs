//! A view of one of the VM's threads.

use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::memory::{follow, read};
use stacktick_sys::thread;
use stacktick_sys::tls::{self, OtherThread};
use stacktick_unwind::arch::WORD;

use super::fields::THREAD;
use super::heap::{Heap, Moving, Object};
use super::layout::Layout;
use super::method::is_plausible;
use super::release::Change;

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

impl Thread {
    #[inline]
    pub fn current(layout: &'static Layout) -> Option<Self> {
        Some(Self(layout, layout.thread_key.get()?))
    }

    pub fn of(layout: &'static Layout, other: OtherThread) -> Option<Self> {
        let thread = Self(layout, layout.thread_key.of(other)?);
        (thread.tid() == Some(other.tid)).then_some(thread)
    }

    /// As [`Self::current`], on a thread that is known to be the VM's. It learns the key.
    #[cold]
    pub fn find(layout: &'static Layout) -> Option<Self> {
        let is_it = |&(_, value): &(u32, usize)| {
            let os_thread = Self(layout, value).os_thread();
            os_thread.and_then(|it| read(it + layout.thread.pthread)) == Some(thread::descriptor())
        };
        if !layout.thread_key.exists() {
            layout.thread_key.adopt(tls::values().find(is_it)?.0);
        }
        Self::current(layout)
    }

    /// Whether the frame with this stack pointer is known to have been mended since the last pause.
    ///
    /// ZGC moves objects while threads run, and mends an outer frame only when the thread is about
    /// to return to it. Until then the frame's variables may lead to memory that other objects have
    /// taken. The thread's polling word says how far the mending has come.
    pub fn has_mended(self, sp: usize) -> bool {
        /// A safepoint or a handshake is pending, and the word holds no address.
        const ARMED: usize = 1;
        let offset = self.0.learned.polling_word.load(Relaxed) as usize;
        offset != 0
            && read(self.1 + offset).is_some_and(|word: usize| word & ARMED == 0 && sp <= word)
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
        let slot = if self.0.release.has(Change::ThreadBehindHandle) {
            follow(field)
        } else {
            Some(field)
        };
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
        object.class()?.ancestor(THREAD).map(|_| (heap, object))
    }

    /// The address of the name of a thread that runs no Java, if it has one.
    pub fn native_name(self) -> Option<usize> {
        follow(self.1 + self.0.thread.native_name)
    }
}
