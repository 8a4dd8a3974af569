//! Frames that stand at a call, and so have a known shape.

use stacktick_sys::loader;
use stacktick_sys::memory::read;
use stacktick_unwind::Cursor;

use super::callers::{caller_by_frame_pointer, caller_by_size, interpreted_caller};
use super::sites::{Role, Site};
use super::{Next, Walk};
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::{CALL_WRAPPER_SLOT, METHOD_SLOT};
use crate::jvm::hotspot::views::frames::{JavaFrame, Position};
use crate::jvm::hotspot::views::thread::Anchor;

impl Walk<'_, '_> {
    /// Walks Java frames for as long as they last.
    #[inline(always)]
    pub(super) fn settled(&mut self, mut frame: Cursor) -> Option<Next> {
        while !self.stack.is_endless() {
            self.stack.mark(&frame);
            let caller = if self.code.interpreter.contains(&frame.pc) {
                if self.seeks_awaiters {
                    self.look_for_awaiters(&frame);
                }
                self.push_interpreted(frame.fp)?;
                interpreted_caller(frame.fp)?
            } else if frame.pc == self.code.call_stub_return {
                return self.entry(&frame);
            } else if let Some(site) = Site::at(self.layout, self.code, &frame) {
                site.memory(self.layout, frame.pc).into_iter().for_each(|at| self.stack.hint(at));
                if site.role == Role::Plain {
                    self.stack.push(site.frame(Position::AtCall));
                } else if let Some(end) = self.push_special(site, frame) {
                    return Some(end);
                }
                caller_by_size(frame.sp, site.frame_size)?
            } else {
                return self.stub(&frame);
            };
            // A frame that is being thawed or deoptimized may reach a little below its callee's.
            (caller.sp > frame.sp || caller.fp > frame.fp).then_some(())?;
            frame = caller;
        }
        None
    }

    /// Returns how the walk ends, if it ends at this frame.
    #[cold]
    fn push_special(&mut self, site: Site, frame: Cursor) -> Option<Next> {
        if site.role == Role::RunsAsync {
            self.push_with_awaiters(&site, Position::AtCall, &frame);
            return None;
        }
        let end = self.continuation_intrinsic(&site, &frame);
        if end.is_none() {
            self.stack.push(site.frame(Position::AtCall));
        }
        end
    }

    #[inline(always)]
    pub(super) fn push_interpreted(&mut self, fp: usize) -> Option<()> {
        let method = read(fp.wrapping_sub(METHOD_SLOT))?;
        let bytecode = read(fp.wrapping_sub(self.layout.bytecode_slot))?;
        self.stack.push(JavaFrame::Interpreted { method, bytecode });
        Some(())
    }

    /// Native code called Java here.
    fn entry(&mut self, frame: &Cursor) -> Option<Next> {
        (self.certain_depth, self.is_innermost) = (None, false);
        let wrapper: usize = read(frame.fp.wrapping_sub(CALL_WRAPPER_SLOT))?;
        self.anchor = Anchor::at(wrapper.wrapping_add(self.layout.thread.wrapper_anchor));
        caller_by_frame_pointer(frame).map(Next::Native)
    }

    fn stub(&mut self, frame: &Cursor) -> Option<Next> {
        let Some(blob) = self.code.blob_at(self.layout, frame.pc) else {
            return loader::is_loaded(frame.pc).then_some(Next::Native(*frame));
        };
        (!blob.is_nmethod()).then_some(())?;
        if self.is_return_barrier(blob, frame.pc) {
            return Some(self.frozen_frames());
        }
        if blob.name_starts_with(b"upcall_stub") {
            self.push_stub(frame.pc, blob);
            return caller_by_frame_pointer(frame).map(Next::Native);
        }
        let size = blob.frame_size()?;
        if size == 0 {
            return Some(self.top_stub(frame, blob));
        }
        self.push_stub(frame.pc, blob);
        let caller = caller_by_size(frame.sp, size)?;
        Some(Next::Settled(caller))
    }

    pub(super) fn push_stub(&mut self, pc: usize, blob: Blob) {
        self.stack.push(JavaFrame::Stub { pc, name: blob.name().unwrap_or(0) });
    }
}
