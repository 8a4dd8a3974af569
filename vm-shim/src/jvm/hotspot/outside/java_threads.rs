//! The VM's list of its Java threads, which it may change while it is read.

use stacktick_sys::memory::{follow, read};
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::WORD;

use crate::jvm::hotspot::views::layout::{Layout, ThreadList};
use crate::jvm::hotspot::views::thread::Thread;

const MOST_THREADS: usize = 1 << 16;

pub fn all(layout: &'static Layout) -> impl Iterator<Item = Thread> {
    let (linked, array) = match layout.outside.threads {
        Some(ThreadList::Linked { first, next }) => (Some((first, next)), None),
        Some(ThreadList::Array { list, length, threads }) => {
            let array =
                |list| Some((follow(list + threads)?, read::<u32>(list + length)? as usize));
            (None, follow(list).and_then(array))
        }
        None => (None, None),
    };
    let linked = linked.into_iter().flat_map(|(first, next)| {
        std::iter::successors(follow(first), move |&thread| follow(thread + next))
    });
    let array = array.into_iter().flat_map(|(start, length)| (start..).step_by(WORD).take(length));
    linked.chain(array.filter_map(follow)).take(MOST_THREADS).map(move |at| Thread(layout, at))
}
