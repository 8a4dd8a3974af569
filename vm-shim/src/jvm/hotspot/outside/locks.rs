//! Which lock a thread waits for, and who holds it.

use stacktick_events::onlooker::{Holder, LockId, Share, Survey, WantedLock};
use stacktick_sampler::errand::Condition;
use stacktick_sys::memory::{follow, order_reads, read};
use stacktick_unwind::arch::WORD;

use super::{Outside, containers, java_threads};
use crate::jvm::hotspot::HotSpot;
use crate::jvm::hotspot::views::fields::{Field, OWNABLE, VIRTUAL_THREAD, last_injected};
use crate::jvm::hotspot::views::frames::VmThread;
use crate::jvm::hotspot::views::heap::{Heap, Object};
use crate::jvm::hotspot::views::layout::MonitorLayout;
use crate::jvm::hotspot::views::release::Change;
use crate::jvm::hotspot::views::thread::Thread;

/// A lock's id is an address, with one of these in its low bits.
const MONITOR: u64 = 0;
/// Whatever that thread of the VM's waits for.
const AWAITED_BY: u64 = 1;
/// A `java.util.concurrent` lock, until the next collection.
const OBJECT: u64 = 2;
const KIND_BITS: u64 = 3;

const REENTRANT_LOCK: &str = "java/util/concurrent/locks/ReentrantLock$Sync";

/// In place of a monitor's owner: a thread that took it before it was contended, and does not know.
const ANONYMOUS: usize = 1;
const BEING_DEFLATED: usize = 2;
const DEEPEST_LOCK_STACK: usize = 8;
/// Among so many virtual threads, one that holds a monitor while it is parked is looked for.
const MOST_SEARCHED: u64 = 4096;

/// In a probe. The monitor's own address lasts, even if a virtual thread leaves its carrier.
pub fn awaited_by_current(vm: &HotSpot) -> LockId {
    Thread::current(vm.layout).map_or(LockId::Unknown, |thread| match pending_monitor(thread) {
        Some(monitor) => LockId::Vm(monitor as u64 | MONITOR),
        None => awaited_by_thread(thread.1),
    })
}

pub fn awaited_by_thread(address: usize) -> LockId {
    LockId::Vm(address as u64 | AWAITED_BY)
}

fn pending_monitor(thread: Thread) -> Option<usize> {
    follow(thread.1 + thread.0.outside.monitors?.pending)
}

fn wanted(id: u64, object: Object) -> Option<WantedLock> {
    Some(WantedLock {
        id: LockId::Vm(id),
        class: object.class()?.spelling()?,
        address: object.address,
    })
}

/// What a thread has parked for, if that is a lock. A latch is built like one, but is none.
pub fn blocker_of(heap: &Heap, thread: Object) -> Option<WantedLock> {
    let blocker = heap.field(thread, Field::Blocker).ok()??;
    let class = blocker.class()?;
    let is_a = |name| class.ancestor(name).is_some();
    let is_lock = (is_a(OWNABLE) || is_a("java/util/concurrent/locks/StampedLock"))
        && !class.is_named("java/util/concurrent/CountDownLatch$Sync");
    is_lock.then(|| wanted(blocker.address as u64 | OBJECT, blocker))?
}

pub fn wanted_by(heap: &Heap, thread: Thread) -> Option<WantedLock> {
    match pending_monitor(thread) {
        Some(monitor) => {
            wanted(monitor as u64 | MONITOR, object_of(heap, thread.0.outside.monitors?, monitor)?)
        }
        None => blocker_of(
            heap,
            thread.current_object_in(heap).or_else(|| thread.object_in(heap).ok()?)?,
        ),
    }
}

fn object_of(heap: &Heap, fields: MonitorLayout, monitor: usize) -> Option<Object> {
    let field = monitor + fields.object;
    let is_handle = heap.layout().release.has(Change::ThreadBehindHandle);
    heap.root(if is_handle { follow(field)? } else { field }).ok()?
}

fn is_virtual(thread: &Object) -> bool {
    thread.class().is_some_and(|class| class.is_named(VIRTUAL_THREAD))
}

fn vm_thread_of(virtual_thread: Object) -> Option<u64> {
    Some(VmThread::Virtual { id: read(virtual_thread.place_of(Field::ThreadId)?)? }.encode())
}

/// Whether a thread has taken the object's lock without a monitor, as it does until another wants it.
fn has_on_lock_stack(thread: Thread, object: Object) -> Option<bool> {
    let (top, base) = thread.0.outside.monitors?.lock_stack?;
    let slots =
        (base..read::<u32>(thread.1 + top)? as usize).step_by(WORD).take(DEEPEST_LOCK_STACK);
    Some(slots.map(|slot| read(thread.1 + slot)).any(|locked| locked == Some(object.address)))
}

/// Likewise for a parked thread, which has moved that list to the start of its newest chunk.
fn has_frozen_lock(heap: &Heap, thread: Object, object: Object) -> Option<bool> {
    let continuation = heap.field(thread, Field::OwnContinuation).ok()??;
    let chunk = heap.field(continuation, Field::NewestChunk).ok()??;
    let (class, mut slots) = (chunk.class()?, (0..).step_by(WORD));
    let count = usize::from(read::<u8>(chunk.address + last_injected(class)? as usize)?);
    let start = chunk.address + class.instance_size()?;
    // A collection turns the pointers into the heap's own kind.
    let is_it = |slot| {
        let kept = heap.reference(start + slot).ok().flatten().map(|it| it.address);
        [kept, read(start + slot)].contains(&Some(object.address))
    };
    Some(slots.by_ref().take(count.min(DEEPEST_LOCK_STACK)).any(is_it))
}

impl Outside {
    pub(super) fn find_holder(&mut self, heap: &Heap, lock: LockId) -> Option<Holder> {
        let LockId::Vm(id) = lock else { return None };
        let address = (id & !KIND_BITS) as usize;
        let (holder, condition) = match id & KIND_BITS {
            MONITOR => self.holder_of_monitor(heap, address)?,
            AWAITED_BY => {
                self.heap_of_ids = Some(*heap);
                return self
                    .find_holder(heap, wanted_by(heap, Thread(self.vm.layout, address))?.id);
            }
            _ => {
                self.heap_of_ids.filter(Heap::is_undisturbed)?;
                let lock = heap.variable(address, true, |_| true).ok()??;
                lock.class()?.ancestor(OWNABLE)?;
                let Some(owner) = heap.field(lock, Field::Owner).ok()? else {
                    // The other kinds can be held without an owner.
                    return lock.class()?.ancestor(REENTRANT_LOCK).map(|_| Holder::Nobody);
                };
                let condition = Condition::of(lock.place_of(Field::Owner)?)?;
                order_reads();
                (heap.field(lock, Field::Owner).ok()??.address == owner.address).then_some(())?;
                (self.holder_that_is(heap, owner, condition)?, condition)
            }
        };
        order_reads();
        condition.holds().then_some(holder)
    }

    /// `thread` is a `java.lang.Thread`.
    fn holder_that_is(
        &mut self,
        heap: &Heap,
        thread: Object,
        condition: Condition,
    ) -> Option<Holder> {
        let (platform, vm_thread) = match is_virtual(&thread) {
            false => (thread, 0),
            true => match self.read_parked(heap, thread, false) {
                Some(parked) => return Some(Holder::Parked(parked)),
                None => (heap.field(thread, Field::Carrier).ok()??, vm_thread_of(thread)?),
            },
        };
        let tid = Thread(self.vm.layout, follow(platform.place_of(Field::VmsThread)?)?).tid()?;
        Some(Holder::Mounted { tid, vm_thread, condition })
    }

    fn holder_of_monitor(&mut self, heap: &Heap, monitor: usize) -> Option<(Holder, Condition)> {
        let (layout, fields) = (self.vm.layout, self.vm.layout.outside.monitors?);
        let owner = read::<usize>(monitor + fields.owner).filter(|&it| it != BEING_DEFLATED)?;
        let condition = Condition { address: monitor + fields.owner, value: owner as u32 };
        if owner == 0 {
            return Some((Holder::Nobody, condition));
        }
        let object = (owner == ANONYMOUS).then(|| object_of(heap, fields, monitor)).flatten();
        let holds = |thread: &Thread| match (object, fields.owner_id) {
            (Some(object), _) => has_on_lock_stack(*thread, object),
            (None, Some(id)) => Some(read(thread.1 + id) == Some(owner)),
            // It is the thread, or a place in the frame that took the lock.
            (None, None) => {
                let depth = read::<usize>(thread.1 + fields.stack_base)?.wrapping_sub(owner);
                Some(
                    thread.1 == owner || (1..=read(thread.1 + fields.stack_size)?).contains(&depth),
                )
            }
        };
        if let Some(thread) = java_threads::all(layout).find(|thread| holds(thread) == Some(true)) {
            let carried = thread.current_object_in(heap).filter(is_virtual);
            let vm_thread = carried.map_or(Some(0), vm_thread_of)?;
            return Some((Holder::Mounted { tid: thread.tid()?, vm_thread, condition }, condition));
        }
        // Only where owners go by their ids can one be parked.
        fields.owner_id?;
        self.classes.update(layout);
        let survey = Survey {
            share: Share::ALL,
            is_for_locks: false,
            is_exhaustive: true,
            most_work: MOST_SEARCHED,
        };
        let (threads, _) = containers::virtual_threads(heap, &self.classes, &survey).ok()?;
        let mut holders =
            threads.into_iter().map(|(thread, _)| thread).filter(|&thread| match object {
                Some(object) => has_frozen_lock(heap, thread, object) == Some(true),
                None => thread.place_of(Field::ThreadId).and_then(read) == Some(owner),
            });
        Some((
            Holder::Parked(holders.find_map(|thread| self.read_parked(heap, thread, false))?),
            condition,
        ))
    }
}
