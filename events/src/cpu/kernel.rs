//! Puts kernel frames on the samples of time in the kernel.
//!
//! The two halves of a stack are taken at different moments. They are joined only if the thread
//! entered the kernel at the same instruction and stack depth, and for the same descriptor.

use std::collections::VecDeque;

use stacktick_profile::recording::{FunctionName, StreamWriter, WrittenSample};
use stacktick_profile::{Frame, FrameKind, Id, Module, NativeAddress, StackNode};

use super::perf::{Chain, KernelClock};

const MOST_WAITING: usize = 256;

pub struct KernelStacks {
    clock: KernelClock,
    waiting: VecDeque<Chain>,
}

impl KernelStacks {
    pub fn new(clock: KernelClock) -> Self {
        Self { clock, waiting: VecDeque::new() }
    }

    pub fn fetch(&mut self) {
        self.clock.drain(|chain| self.waiting.push_back(chain));
        self.waiting.drain(..self.waiting.len().saturating_sub(MOST_WAITING));
    }

    /// Shares the sample's weight among the kernel stacks that fit it. There may be none.
    pub fn split(
        &mut self,
        key: u64,
        sample: WrittenSample,
        kernel: &Module,
        writer: &mut StreamWriter,
    ) -> Vec<WrittenSample> {
        let mut parts = Vec::new();
        self.waiting.retain(|chain| {
            let fits = chain.key == key && (parts.len() as u64) < sample.weight;
            parts.extend(fits.then(|| WrittenSample {
                stack: extend(sample.stack, chain, kernel, writer),
                ..sample
            }));
            !fits
        });
        let count = parts.len() as u64;
        for (index, part) in (0..).zip(&mut parts) {
            part.weight = (sample.weight + index) / count;
        }
        parts
    }
}

fn extend(
    user: Id<StackNode>,
    chain: &Chain,
    kernel: &Module,
    writer: &mut StreamWriter,
) -> Id<StackNode> {
    let module = writer.module(kernel, 0);
    chain.addresses.iter().enumerate().rfold(user, |caller, (depth, address)| {
        let offset = address.wrapping_sub((depth > 0).into());
        let name = kernel.unnamed_frame(offset);
        let function = writer.function(FunctionName { name: &name, ..FunctionName::default() });
        let frames = [Frame::new(function, FrameKind::Kernel)];
        let location = writer.location(Some(NativeAddress { module, offset }), &frames);
        writer.node(Some(caller), location)
    })
}
