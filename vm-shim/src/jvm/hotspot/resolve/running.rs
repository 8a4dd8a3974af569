//! Which inlined methods were running, in compiled code that a signal interrupted.

use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;
use stacktick_unwind::code::Control;

use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::frames::{JavaFrame, Part, Position};
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::scopes::{self, Scope};
use crate::jvm::hotspot::walk::boundary::boundary_in;
use crate::skid::{Running, Skids};

const MOST_STEPS: usize = 4000;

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

/// What is certain of the scopes `inner`, which the nmethod gives for `offset` inside `outer`.
///
/// Those scopes belong to the next place that the compiler described. Even C2 leaves some
/// instructions out, and then a branch may lead elsewhere: into another inlined method, or out of
/// one that never runs. So only the methods that every way on has in common are kept.
pub fn certain_scopes(nmethod: Blob, offset: u32, inner: &[Scope], outer: &[Scope]) -> Vec<Scope> {
    let outermost = || inner.last().copied().into_iter().collect();
    let Some(ends) = described_ahead(nmethod, nmethod.1 + offset as usize) else {
        return outermost();
    };
    let is_on_every_way = |scope: &Scope| {
        ends.iter().all(|end| end.outwards().any(|other| other.is_same_call(*scope)))
    };
    let first = ends.first().into_iter().flat_map(|first| first.outwards());
    let mut common: Vec<_> = first.filter(is_on_every_way).collect();
    common.truncate(common.len().saturating_sub(outer.len()));
    match common.last().zip(inner.last()) {
        Some((found, given)) if found.is_same_call(*given) => common,
        _ => outermost(),
    }
}

/// The innermost scope at the first described place on each way from `pc`. `None` if some way
/// leaves the method without one.
fn described_ahead(nmethod: Blob, pc: usize) -> Option<Vec<Scope>> {
    let body = nmethod.code_start()?..nmethod.stubs_start()?;
    let (mut starts, mut ends, mut steps) = (vec![pc], Vec::new(), 0..MOST_STEPS);
    let mut followed = 0;
    while let Some(&start) = starts.get(followed) {
        followed += 1;
        if !body.contains(&start) {
            return None;
        }
        let (described, scope) = scopes::after(nmethod, start).unzip();
        let mut pc = start;
        loop {
            steps.next()?;
            let (control, next) = Control::at(pc)?;
            if described.is_some_and(|described| next >= described) {
                ends.extend(scope);
                break;
            }
            match control {
                Control::Jump(target) | Control::Branch(target) if !starts.contains(&target) => {
                    starts.push(target);
                }
                Control::IndirectJump | Control::Return | Control::Trap => return None,
                _ => {}
            }
            if !control.may_fall_through() {
                break;
            }
            pc = next;
        }
    }
    Some(ends)
}
