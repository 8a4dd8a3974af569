//! Whether the tables lead to what every JVM is known to have. This, and no list of versions,
//! decides whether our own walker is used.

use super::views::code::CodeCache;
use super::views::fields::{Field, THREAD};
use super::views::layout::Layout;
use super::views::method::Class;
use super::views::thread::Thread;

pub enum Verdict {
    Sound,
    /// A GC was in the way.
    Undecided,
    Unsound(&'static str),
}

/// On a Java thread, once the VM is up.
pub fn examine(layout: &'static Layout, code: &CodeCache) -> Verdict {
    let Some(thread) = Thread::find(layout) else {
        return Verdict::Unsound("its threads cannot be found");
    };
    if !has_call_stub(layout, code) {
        return Verdict::Unsound("its code cache is not laid out as its tables say");
    }
    let before = layout.heap_epoch();
    match named_class(thread).map(has_known_methods) {
        Some(Some(true)) => Verdict::Sound,
        Some(_) => Verdict::Unsound("its methods are not laid out as its tables say"),
        // A concurrent GC moves objects between its pauses too.
        None if before != layout.heap_epoch() || before.is_none() => Verdict::Undecided,
        None if before != Some(0) && layout.moves_concurrently() => Verdict::Undecided,
        None => Verdict::Unsound("its heap is not laid out as its tables say"),
    }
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
