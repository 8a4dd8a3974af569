//! The handler's half: asks the VM for its frames, and sets them among the native ones.

use core::ffi::c_void;
use core::ops::Range;
use core::{ptr, slice};

use stacktick_sampler::{MAX_FRAMES, Marker, RawFrame, Stack, Walker, walk_native};
use stacktick_unwind::arch::Context;
use stacktick_unwind::{Cursor, Step};

use super::Custom;

/// For each half of a stack. Both wait in the sample's own room, as the signal stack is small.
const DEPTH: usize = MAX_FRAMES / 4;
const ENTRY_FRAME: u32 = 1;
const ERROR_CODES: Range<i32> = -10..0;

#[derive(Clone, Copy)]
#[repr(C)]
struct Frame {
    method: u64,
    position: i32,
    flags: u32,
}

const _: () = assert!(size_of::<Frame>() == size_of::<RawFrame>());
const _: () = assert!(align_of::<Frame>() == align_of::<RawFrame>());

#[repr(C)]
pub struct Trace {
    count: i32,
    frames: *mut Frame,
}

impl Walker for Custom {
    fn walk(&self, mut top: Cursor, context: Option<&Context>, stack: &mut Stack) {
        let mut is_merged = false;
        stack.extend_with(|room| {
            let Some((room, for_vm)) = room.split_at_mut_checked(3 * DEPTH) else { return 0 };
            let Some((out, for_native)) = room.split_at_mut_checked(2 * DEPTH) else { return 0 };
            let frames = self.ask(context, for_vm);
            if frames.is_ok_and(<[_]>::is_empty) {
                return 0;
            }
            is_merged = true;
            let (native, ending) = native_frames(top, for_native);
            let mut slots = out.iter_mut();
            self.merge(native, ending, frames, |frame| {
                slots.next().into_iter().for_each(|slot| *slot = frame);
            });
            2 * DEPTH - slots.len()
        });
        if !is_merged && walk_native(&mut top, stack, |_| false) == Step::Failed {
            stack.push(Marker::BROKEN);
        }
    }
}

impl Custom {
    fn ask<'a>(
        &self,
        context: Option<&Context>,
        room: &'a mut [RawFrame],
    ) -> Result<&'a [Frame], Marker> {
        let depth = room.len().min(DEPTH - 1);
        let frames = room.as_mut_ptr().cast();
        let mut trace = Trace { count: 0, frames };
        let context = context.map_or(ptr::null_mut(), |context| context.address() as *mut c_void);
        // SAFETY: the header's contract. The room holds `depth` frames.
        unsafe { (self.walk)(&mut trace, depth as i32, context) };
        match usize::try_from(trace.count) {
            // SAFETY: they are within the room, and any bytes are a valid frame.
            Ok(count) if count <= depth => Ok(unsafe { slice::from_raw_parts(frames, count) }),
            _ if ERROR_CODES.contains(&trace.count) => Err(Marker(-trace.count as u8)),
            _ => Err(Marker::UNKNOWN_STATE),
        }
    }

    /// Each call of the interpreter gets one run of the VM's frames. They are paired from the
    /// root, since at the top a call may have begun that the VM does not know of yet, or the
    /// reverse. Without a root they are paired from the top.
    fn merge(
        &self,
        native: &[RawFrame],
        ending: Option<Marker>,
        frames: Result<&[Frame], Marker>,
        mut push: impl FnMut(RawFrame),
    ) {
        let interprets = |frame: RawFrame| {
            frame.as_native().is_some_and(|frame| self.interpreter.contains(&frame.address))
        };
        let frames = frames.inspect_err(|&marker| push(marker.into())).unwrap_or_default();
        let is_cut = frames.len() >= DEPTH - 1;
        let mut runs = frames.split_inclusive(|frame| frame.flags & ENTRY_FRAME != 0);
        let calls = native.iter().filter(|&&frame| interprets(frame)).count();
        let count = if is_cut || ending.is_some() { calls } else { runs.clone().count() };
        let raw = |frame: &Frame| {
            RawFrame::new(RawFrame::FIRST_VM_KIND, frame.position as u32 as usize, frame.method)
        };
        runs.by_ref().take(count.saturating_sub(calls)).flatten().map(raw).for_each(&mut push);
        let mut empty_calls = 0..calls.saturating_sub(count);
        for &frame in native {
            if interprets(frame)
                && empty_calls.next().is_none()
                && let Some(run) = runs.next()
            {
                run.iter().map(raw).for_each(&mut push);
                if is_cut && runs.clone().next().is_none() {
                    push(Marker::TRUNCATED.into());
                }
            }
            push(frame);
        }
        // Their calls of the interpreter lie beyond where the native walk ended.
        runs.flatten().map(raw).for_each(&mut push);
        ending.into_iter().for_each(|marker| push(marker.into()));
    }
}

/// With the reason why they stop short of the root.
fn native_frames(mut cursor: Cursor, room: &mut [RawFrame]) -> (&[RawFrame], Option<Marker>) {
    let (mut count, mut ending) = (0, Some(Marker::TRUNCATED));
    // Two slots of the merged stack are left for markers.
    for slot in room.iter_mut().take(DEPTH - 2) {
        let (frame, step) = cursor.step();
        if let Some(frame) = frame {
            (*slot, count) = (frame.into(), count + 1);
        }
        if step != Step::Caller {
            ending = (step == Step::Failed).then_some(Marker::BROKEN);
            break;
        }
    }
    (room.get(..count).unwrap_or_default(), ending)
}
