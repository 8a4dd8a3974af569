//! The lock that a dumped thread waits for, and its holder.

use stacktick_events::onlooker::{self, Holder, Onlooker};
use stacktick_protocol::messages::WantedLock;
use stacktick_sampler::Stack;
use stacktick_sys::arch::Sleep;
use stacktick_sys::{memory, mutex, thread};
use stacktick_vm_shim::Resolver;

pub fn of_vm(
    lock: &onlooker::WantedLock,
    vm: &mut dyn Onlooker,
    names: &dyn Resolver,
) -> WantedLock {
    let (holder_tid, vm_thread) = match vm.holder(lock.id) {
        Some(Holder::Mounted { tid, vm_thread, .. }) => (tid, vm_thread),
        Some(Holder::Parked(thread)) => (0, thread.vm_thread),
        Some(Holder::Nobody) | None => (0, 0),
    };
    let (class, address) = (names.class(&lock.class, &[]).0, lock.address as u64);
    WantedLock { class, address, holder_tid, holder_virtual_id: vm_thread & !Stack::VIRTUAL }
}

/// What it would be if the thread sleeps in a mutex.
pub fn of_sleep(sleep: Sleep) -> Option<WantedLock> {
    let word = (sleep.number as libc::c_long == libc::SYS_futex).then_some(sleep.arguments[0])?;
    let address = mutex::around_futex(word);
    let owner = mutex::owner_word(address).and_then(memory::read::<i32>).unwrap_or(0);
    let holder =
        Some((owner & mutex::OWNER_BITS) as u32).filter(|&tid| tid != 0 && thread::exists(tid));
    Some(WantedLock {
        address: address as u64,
        holder_tid: holder.unwrap_or(0),
        ..WantedLock::default()
    })
}
