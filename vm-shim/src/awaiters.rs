//! How a VM's walker adds an awaiter chain to a stack. It runs in the handler.
//!
//! The walker pushes the running frames, calls [`push_chain`], and goes on with the event loop's.

use stacktick_profile::Marker;
use stacktick_sampler::{self as sampler, RawFrame, Stack};

/// The outer part of a longer chain is cut.
pub const MAX_AWAITERS: usize = 256;
/// A step need not give a frame, so steps have a limit of their own, which also ends any cycle.
const MAX_STEPS: usize = 4 * MAX_AWAITERS;

/// What one step along a chain found.
pub enum Link {
    /// A function that waits, in any kind of frame that the VM's resolver knows.
    Frame(RawFrame),
    /// Plumbing, which gives no frame.
    Skip,
    /// Nobody else waits.
    End,
    /// The rest cannot be read.
    Cut,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Certain,
    /// The VM may be moving the objects that the chain is made of.
    Uncertain,
}

/// Takes links from `next`, innermost first. If nobody waits it pushes nothing and returns false.
pub fn push_chain(stack: &mut Stack, certainty: Certainty, mut next: impl FnMut() -> Link) -> bool {
    let mut frames = 0;
    let mut push = |frame: RawFrame| {
        if frames == 0 {
            push_gap(stack, certainty);
        }
        let has_room = frames < MAX_AWAITERS;
        stack.push(if has_room { frame } else { raw(Marker::AwaitersCut) });
        frames += 1;
        has_room
    };
    for step in 0..=MAX_STEPS {
        match if step < MAX_STEPS { next() } else { Link::Cut } {
            Link::Frame(frame) if push(frame) => {}
            Link::Skip => {}
            Link::Frame(_) | Link::End => break,
            Link::Cut => {
                push(raw(Marker::AwaitersCut));
                break;
            }
        }
    }
    if frames > 0 {
        stack.push(raw(Marker::Awaiters));
    }
    frames > 0
}

/// For a resumed function that nobody waits for. The event loop's frames give way all the same.
pub fn push_empty_chain(stack: &mut Stack, certainty: Certainty) {
    push_gap(stack, certainty);
    stack.push(raw(Marker::Awaiters));
}

fn push_gap(stack: &mut Stack, certainty: Certainty) {
    stack.push(raw(Marker::AsyncGap));
    if certainty == Certainty::Uncertain {
        stack.push(raw(Marker::AwaitersUncertain));
    }
}

fn raw(marker: Marker) -> RawFrame {
    sampler::Marker(marker as u8).into()
}
