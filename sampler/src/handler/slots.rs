//! Where the frame at each depth goes in a sample.

/// A deeper stack keeps half of this at each end, with `[truncated]` between them.
pub const MAX_FRAMES: usize = 4096;
pub const STACK_SLOTS: usize = MAX_FRAMES + 1;
pub const HALF: usize = MAX_FRAMES / 2;

/// Past the limit, the outer half goes round, so that it ends up holding the root.
#[inline(always)]
pub fn slot_of(depth: usize) -> usize {
    if depth < MAX_FRAMES { depth } else { HALF + depth % HALF }
}
