//! Finds the instruction that was running when a timer fired.
//!
//! A signal's pc is one instruction late, so a load that misses the cache would be blamed on
//! whatever follows it. The way back is not always the previous address: it takes the function's
//! branches to tell. Where they leave a doubt the pc stays, since that instruction surely runs.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;
use stacktick_unwind::code::Control;

/// In bytes of code. A larger function keeps its pcs.
const LARGEST_FUNCTION: usize = 1 << 20;
/// In bytes of code, whose tables take less than that.
const MOST_REMEMBERED: usize = 2 << 20;

/// The functions that samples have interrupted, each decoded once.
#[derive(Default)]
pub struct Skids {
    functions: FxHashMap<(usize, u32), Function>,
    remembered: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Running {
    At(usize),
    /// Whatever entered the function.
    Entry,
}

impl Skids {
    /// `code` is the function that holds `pc`, and `version` tells it from earlier ones there.
    pub fn running(&mut self, code: Range<usize>, version: u32, pc: usize, skid: Skid) -> Running {
        if let Some(call) = skid.system_call_before(pc) {
            return Running::At(call);
        }
        if skid == Skid::NONE || code.len() > LARGEST_FUNCTION || !code.contains(&pc) {
            return Running::At(pc);
        }
        if self.remembered > MOST_REMEMBERED {
            *self = Self::default();
        }
        let function = self.functions.entry((code.start, version)).or_insert_with(|| {
            self.remembered += code.len() + size_of::<Function>();
            Function::decode(code)
        });
        function.running(pc, skid).unwrap_or(Running::At(pc))
    }
}

struct Function {
    start: usize,
    /// A bit for each byte at which an instruction starts.
    instructions: Vec<u64>,
    /// The direct jumps within the function, in order of their targets.
    edges: Vec<Edge>,
    /// The indirect jump, if there is just one.
    dispatch: Option<usize>,
}

/// Offsets into the function.
#[derive(Clone, Copy)]
struct Edge {
    target: u32,
    source: u32,
}

impl Function {
    fn decode(code: Range<usize>) -> Self {
        let mut instructions = vec![0; code.len().div_ceil(64)];
        let (mut edges, mut dispatches, mut pc) = (Vec::new(), Vec::new(), code.start);
        while pc < code.end {
            // Past an unknown instruction, nothing says where the next one starts.
            let Some((control, next)) = Control::at(pc) else { break };
            let offset = pc - code.start;
            instructions[offset / 64] |= 1 << (offset % 64);
            match control {
                Control::Jump(target) | Control::Branch(target) if code.contains(&target) => {
                    edges
                        .push(Edge { target: (target - code.start) as u32, source: offset as u32 });
                }
                Control::IndirectJump => dispatches.push(pc),
                _ => {}
            }
            pc = next;
        }
        edges.sort_unstable_by_key(|edge| edge.target);
        edges.shrink_to_fit();
        let dispatch = dispatches.pop().filter(|_| dispatches.is_empty());
        Self { start: code.start, instructions, edges, dispatch }
    }

    fn running(&self, pc: usize, skid: Skid) -> Option<Running> {
        if !self.has_instruction_at(pc) {
            return None;
        }
        let jumps: Vec<usize> =
            self.jumps_to(pc).filter(|&jump| skid.takes_branch(jump) != Some(false)).collect();
        let mut loops = jumps.iter().filter(|&&jump| self.closes_loop(jump, pc));
        match (loops.next(), loops.next()) {
            // A loop goes round more often than it is entered.
            (Some(&jump), None) => return Some(Running::At(jump)),
            (Some(_), Some(_)) => return None,
            (None, _) => {}
        }
        if pc == self.start {
            return Some(Running::Entry);
        }
        let previous = self.falls_into(pc).filter(|&at| skid.takes_branch(at) != Some(true));
        let running = match (previous, &jumps[..]) {
            (Some(previous), []) => previous,
            (None, &[jump]) => jump,
            (None, []) => self.dispatch?,
            // It guards the code between them, so it has run on either way here.
            (Some(_), &[jump]) if skid.takes_branch(jump).is_some() && self.guards(jump, pc) => {
                jump
            }
            _ => return None,
        };
        Some(Running::At(running))
    }

    fn has_instruction_at(&self, pc: usize) -> bool {
        let offset = pc - self.start;
        self.instructions.get(offset / 64).is_some_and(|bits| bits >> (offset % 64) & 1 == 1)
    }

    /// Those whose targets are in `code`, as addresses of sources.
    fn jumps_into(&self, code: Range<usize>) -> impl Iterator<Item = usize> {
        let [first, end] = [code.start, code.end]
            .map(|pc| self.edges.partition_point(|edge| self.start + (edge.target as usize) < pc));
        self.edges[first..end].iter().map(|edge| self.start + edge.source as usize)
    }

    fn jumps_to(&self, pc: usize) -> impl Iterator<Item = usize> {
        self.jumps_into(pc..pc + 1)
    }

    /// The previous instruction, unless it never goes on or is padding that nothing reaches.
    fn falls_into(&self, pc: usize) -> Option<usize> {
        let mut backwards = (self.start..pc).rev().filter(|&at| self.has_instruction_at(at));
        let previous = backwards.clone().next()?;
        let is_padding = |at| matches!(Control::at(at), Some((Control::Padding, _)));
        let real = backwards.find(|&at| !is_padding(at) || self.jumps_to(at).next().is_some());
        let goes_on = |at| Control::at(at).is_some_and(|(control, _)| control.may_fall_through());
        real.is_none_or(goes_on).then_some(previous)
    }

    /// A slow path jumps back too, but is entered from before its target.
    fn closes_loop(&self, jump: usize, head: usize) -> bool {
        jump >= head && self.jumps_into(head + 1..jump + 1).all(|source| source >= head)
    }

    fn guards(&self, branch: usize, join: usize) -> bool {
        branch < join && self.jumps_into(branch + 1..join).all(|source| source > branch)
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod x86_64;
