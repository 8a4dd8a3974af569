//! Whether the tables lead to what every JVM is known to have. This, and no list of versions,
//! decides whether our own walker is used.

use stacktick_sampler::{RawFrame, STACK_SLOTS, Stack};
use stacktick_sys::memory::read;
use stacktick_sys::with_std::*;
use stacktick_unwind::Cursor;
use stacktick_unwind::arch::WORD;

use super::views::code::{Blob, CodeCache};
use super::views::fields::{Field, THREAD};
use super::views::frames::JavaFrame;
use super::views::layout::Layout;
use super::views::method::{Class, Method};
use super::views::thread::Thread;
use super::walk;

/// A thread may wake while its frames are read, but not each time.
const ATTEMPTS: usize = 3;

pub enum Verdict {
    Sound,
    /// A GC was in the way.
    Undecided,
    Unsound(&'static str),
}

/// On a Java thread, once the VM is up.
pub fn examine(
    layout: &'static Layout,
    code: &CodeCache,
    threads: impl FnOnce() -> Vec<usize>,
) -> Verdict {
    let Some(thread) = Thread::find(layout) else {
        return Verdict::Unsound("its threads cannot be found");
    };
    if !has_call_stub(layout, code) {
        return Verdict::Unsound("its code cache is not laid out as its tables say");
    }
    let before = layout.heap_epoch();
    match named_class(thread).map(has_known_methods) {
        Some(Some(true)) => {
            examine_frames(code, threads().into_iter().map(|at| Thread(layout, at)))
        }
        Some(_) => Verdict::Unsound("its methods are not laid out as its tables say"),
        // A concurrent GC moves objects between its pauses too.
        None if before != layout.heap_epoch() || before.is_none() => Verdict::Undecided,
        None if before != Some(0) && layout.moves_concurrently() => Verdict::Undecided,
        None => Verdict::Unsound("its heap is not laid out as its tables say"),
    }
}

/// The threads that serve references wait for work nearly always, under a method named `run`.
fn examine_frames(code: &CodeCache, threads: impl Iterator<Item = Thread>) -> Verdict {
    const PACKAGE: &[u8] = b"java/lang/ref/";
    let is_known = |thread: &Thread| {
        let name = thread.object().and_then(|(_, object)| object.class()?.name());
        name.is_some_and(|name| name.starts_with(PACKAGE))
    };
    let is_root = |method: Method| {
        let holder = method.holder().and_then(|holder| holder.name());
        holder.is_some_and(|name| name.starts_with(PACKAGE))
            && method.name().is_some_and(|it| it.is("run"))
    };
    let attempts = threads.filter(is_known).flat_map(|thread| [thread; ATTEMPTS]);
    let mut failures = 0;
    for methods in attempts.filter_map(|thread| waiting_methods(code, thread)) {
        if methods.iter().all(Option::is_some)
            && methods.last().copied().flatten().is_some_and(is_root)
        {
            return Verdict::Sound;
        }
        failures += 1;
    }
    match failures {
        ..ATTEMPTS => Verdict::Undecided,
        _ => Verdict::Unsound("its frames are not laid out as those of earlier releases"),
    }
}

/// Innermost first, if the thread is outside Java code. A frame that makes no sense is `None`.
pub(super) fn waiting_methods(code: &CodeCache, thread: Thread) -> Option<Vec<Option<Method>>> {
    let (layout, anchor) = (thread.0, thread.anchor()?);
    let pc = Some(anchor.pc).filter(|&pc| pc != 0).or_else(|| read(anchor.sp - WORD))?;
    let (top, mut slots) =
        (Cursor::at_return(pc, anchor.sp, anchor.fp), vec![RawFrame::default(); STACK_SLOTS]);
    let frames = Stack::collect(slots.as_mut_slice().try_into().ok()?, |stack| {
        walk::run(layout, code, Some(thread), top, stack);
    });
    let method = |frame| match frame {
        JavaFrame::Interpreted { method, bytecode } => {
            let method = Method(layout, method);
            let is_within = method.bytecodes().is_some_and(|code| code.contains(&bytecode));
            Some((is_within || method.is_native() == Some(true)).then_some(method))
        }
        JavaFrame::Compiled { nmethod, .. } => Some(Blob(layout, nmethod).method()),
        _ => None,
    };
    let methods = frames.iter().filter_map(|&frame| method(JavaFrame::from_raw(frame)?)).collect();
    (thread.anchor()?.sp == anchor.sp).then_some(methods)
}

/// Every call from C to Java returns into that stub.
fn has_call_stub(layout: &'static Layout, code: &CodeCache) -> bool {
    let stub = code.blob_at(layout, code.call_stub_return);
    stub.is_some_and(|stub| stub.name_starts_with(b"StubRoutines"))
        && code.blob_at(layout, code.interpreter.start).is_some()
}

/// `java.lang.Thread`, by way of the thread's object, if that has a name.
fn named_class(thread: Thread) -> Option<Class> {
    let (heap, object) = thread.object()?;
    heap.string(heap.field(object, Field::ThreadName).ok()??, &mut [0; 1])?;
    object.class()?.ancestor(THREAD)
}

fn has_known_methods(thread: Class) -> Option<bool> {
    let find = |name| thread.methods()?.find(|method| method.name().is_some_and(|it| it.is(name)));
    let (run, current) = (find("run")?, find("currentThread")?);
    let length = run.bytecodes()?.len() as i32;
    // An image that was linked without debug information has no lines.
    let has_true_lines =
        run.lines().into_iter().flatten().all(|(index, line)| index < length && line > 0);
    Some(
        has_true_lines
            && run.signature()?.is("()V")
            && run.holder()?.is_named(THREAD)
            && run.source_file().is_none_or(|file| file.is("Thread.java"))
            && !run.is_native()?
            && current.is_native()?,
    )
}
