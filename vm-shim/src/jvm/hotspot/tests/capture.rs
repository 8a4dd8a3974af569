//! The memory and registers of a real JVM's thread, as they were at one moment.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::IoSliceMut;

use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use stacktick_sys::arch::{Context, SMALLEST_PAGE as PAGE};
use stacktick_sys::memory::{Live, Memory};
use stacktick_sys::replay;
use stacktick_sys::with_std::*;

use super::registers;

pub struct Capture {
    thread: Pid,
    pub context: Context,
    pub thread_pointer: usize,
    /// Each page is copied when it is first read, for as long as the thread is stopped.
    pages: RefCell<BTreeMap<usize, Option<Vec<u8>>>>,
    is_stopped: Cell<bool>,
}

impl Capture {
    /// Stops the thread wherever it is, and runs `work` on its memory. Once the thread has gone on,
    /// it runs `work` again, on nothing but what was captured.
    pub fn twice<T>(thread: Pid, work: impl Fn(&'static Self) -> T) -> [T; 2] {
        ptrace::seize(thread, ptrace::Options::empty()).unwrap();
        ptrace::interrupt(thread).unwrap();
        let signal = match waitpid(thread, Some(WaitPidFlag::__WALL)).unwrap() {
            WaitStatus::Stopped(_, signal) => Some(signal),
            _ => None,
        };
        let ((context, thread_pointer), pages) = (registers::of(thread), RefCell::default());
        let capture = Self { thread, context, thread_pointer, pages, is_stopped: true.into() };
        let capture: &Self = Box::leak(Box::new(capture));
        let first = replay::with(capture, || work(capture));
        capture.is_stopped.set(false);
        ptrace::detach(thread, signal).unwrap();
        let second = replay::with(capture, || work(capture));
        capture.pages.take();
        [first, second]
    }

    fn fetch(&self, base: usize) -> Option<Vec<u8>> {
        let (mut page, from) = (vec![0; PAGE], [RemoteIoVec { base, len: PAGE }]);
        let is_read = self.is_stopped.get()
            && process_vm_readv(self.thread, &mut [IoSliceMut::new(&mut page)], &from).is_ok();
        is_read.then_some(page)
    }
}

impl Memory for Capture {
    fn copy(&self, address: usize, into: &mut [u8]) -> Option<()> {
        // A walk reads the registers where the kernel would have saved them.
        if address.wrapping_sub(self.context.address()) < size_of::<Context>() {
            return Live.copy(address, into);
        }
        let mut pages = self.pages.borrow_mut();
        for (offset, byte) in into.iter_mut().enumerate() {
            let at = address.checked_add(offset)?;
            let page = pages.entry(at / PAGE).or_insert_with(|| self.fetch(at / PAGE * PAGE));
            *byte = page.as_ref()?[at % PAGE];
        }
        Some(())
    }
}
