//! Which inlined methods were running, in compiled code that a signal interrupted.

use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;

use super::owner::Owner;
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::frames::{JavaFrame, Part, Position};
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::scopes::{self, Scope};
use crate::jvm::hotspot::walk::boundary::boundary_in;
use crate::skid::{Running, Skids};

/// The frame at the instruction that had just finished. `None` leaves it where it is.
pub fn step_back(
    layout: &'static Layout,
    top: JavaFrame,
    skid: Skid,
    skids: &mut Skids,
) -> Option<JavaFrame> {
    let JavaFrame::Compiled { nmethod, compile_id, offset, position: Position::Interrupted, part } =
        top
    else {
        return None;
    };
    let blob = Some(Blob(layout, nmethod)).filter(|blob| blob.is_still(compile_id))?;
    let (code, pc) = (blob.code_start()?..blob.stubs_start()?, nmethod + offset as usize);
    let Running::At(running) = skids.running(code, compile_id, pc, skid) else { return None };
    let is_in_body = running >= blob.frame_complete()?;
    let position = if is_in_body { Position::Interrupted } else { Position::OutsideBody };
    let new_offset = (running - nmethod) as u32;

    // The handler chose the awaiters by the pc, so the frame must stay within the same task.
    let scopes: Vec<_> = scopes::at(blob, new_offset, position).collect();
    let task = scopes.iter().skip(1).position(|&scope| boundary_in(scope).is_some());
    let part = match (part, task) {
        (Part::Whole, None) => Part::Whole,
        (Part::Inner(depth), Some(index)) => {
            let runner = scopes::at(blob, offset, Position::Interrupted).nth(depth.into())?;
            let depth = u8::try_from(index + 1).ok().filter(|&depth| depth <= Part::DEEPEST)?;
            runner.is_same_call(scopes[index + 1]).then_some(Part::Inner(depth))?
        }
        _ => return None,
    };
    Some(JavaFrame::Compiled { nmethod, compile_id, offset: new_offset, position, part })
}

/// What is certain of the scopes `inner`, which the nmethod gives for `offset` inside `outer`, and
/// whether the instruction may belong to a method that is inlined in them.
pub fn certain_scopes(
    nmethod: Blob,
    offset: u32,
    inner: &[Scope],
    outer: &[Scope],
) -> (Vec<Scope>, bool) {
    if let Some(owner) = Owner::of(nmethod, nmethod.1 + offset as usize) {
        let mut scopes = Vec::from_iter(owner.scope.outwards());
        scopes.truncate(scopes.len().saturating_sub(outer.len()));
        // The handler chose the awaiters by the row, so the frame must stay within the same task.
        if scopes.last().zip(inner.last()).is_some_and(|(found, given)| found.is_same_call(*given))
        {
            return (scopes, owner.is_doubtful);
        }
    }
    (Vec::from_iter(inner.last().copied()), inner.len() > 1)
}

/// The nmethod's own method, for the slow paths that follow its last row.
pub fn scope_past_rows(nmethod: Blob, offset: u32) -> Option<Scope> {
    let pc = (!nmethod.is_native_wrapper()).then_some(nmethod.1 + offset as usize)?;
    scopes::before(nmethod, pc)?.1.outwards().last()
}
