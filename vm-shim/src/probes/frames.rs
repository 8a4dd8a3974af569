//! The frames that only probes push. A subject's name travels within the sample, so that probes
//! share no table and a class may be unloaded at any time.

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{FrameKind, Id, Location};
use stacktick_sampler::{Header, RawFrame, Stack};

use crate::Resolver;
use crate::java::names::class_name;
use crate::jvmti::{FrameInfo, PortableResolver};

const CLASS: u8 = RawFrame::FIRST_VM_KIND - 1;
const PLAIN: u8 = CLASS - 1;
/// The subject is a method id, and the detail its bytecode index.
const METHOD: u8 = CLASS - 2;
const BYTES_PER_FRAME: usize = 15;
const LONGEST_NAME: usize = 64 * BYTES_PER_FRAME;

/// What is allocated or waited for, which becomes the innermost frame.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// By its signature, such as `[Ljava/lang/String;`.
    Class(&'a [u8]),
    /// The C library's function that was called, or a marker in square brackets.
    Plain(&'a str),
}

impl Subject<'_> {
    pub fn push(self, stack: &mut Stack) {
        self.frames().for_each(|frame| stack.push(frame));
    }

    pub(super) fn frames(self) -> impl Iterator<Item = RawFrame> {
        let (kind, name) = match self {
            Self::Class(signature) => (CLASS, signature),
            Self::Plain(name) => (PLAIN, name.as_bytes()),
        };
        name[..name.len().min(LONGEST_NAME)].chunks(BYTES_PER_FRAME).map(move |part| {
            let mut bytes = [0; 16];
            bytes[..part.len()].copy_from_slice(part);
            let bits = u128::from_le_bytes(bytes);
            RawFrame::new(kind, (bits >> 64) as usize, bits as u64)
        })
    }
}

pub(super) fn method(frame: &FrameInfo) -> RawFrame {
    const NATIVE_METHOD: i64 = -3;
    let index = if frame.location < 0 { NATIVE_METHOD } else { frame.location };
    RawFrame::new(METHOD, frame.method, index as u64)
}

/// The collector's half.
#[derive(Default)]
pub struct ProbeFrames {
    methods: PortableResolver,
    name: Vec<u8>,
}

impl ProbeFrames {
    pub fn forget(&mut self) {
        self.methods.forget();
    }

    /// The subject of a probe's sample, and the frames of the program's that led to it.
    pub fn split<'a>(
        &mut self,
        frames: &'a [RawFrame],
        writer: &mut StreamWriter,
    ) -> Option<(Id<Location>, &'a [RawFrame])> {
        let kind =
            frames.first().map(|frame| frame.kind()).filter(|&k| k == CLASS || k == PLAIN)?;
        let (name, callers) =
            frames.split_at(frames.iter().take_while(|f| f.kind() == kind).count());
        let bits = |part: &RawFrame| (part.subject() as u128) << 64 | u128::from(part.detail());
        self.name.clear();
        self.name.extend(name.iter().flat_map(|part| bits(part).to_le_bytes()).filter(|&b| b != 0));
        Some(if kind == CLASS {
            let class = writer.named_location(&class_name(&self.name), FrameKind::Class);
            (class, from_last_java_frame(callers).unwrap_or_else(|| past_the_agent(callers)))
        } else {
            let name = String::from_utf8_lossy(&self.name);
            let kind = if name.starts_with('[') { FrameKind::Class } else { FrameKind::Native };
            (writer.named_location(&name, kind), past_the_agent(callers))
        })
    }

    /// Gives `None` for a frame of another kind.
    pub fn method(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        (frame.kind() == METHOD).then(|| self.methods.frame(frame, sample, writer))?
    }
}

/// Leaves out the VM's way to the probe, which is the same for every sample.
fn from_last_java_frame(frames: &[RawFrame]) -> Option<&[RawFrame]> {
    let is_java = |&frame: &RawFrame| frame.kind() == METHOD || crate::hotspot::is_method(frame);
    frames.get(frames.iter().position(is_java)?..)
}

/// A walk starts in the agent.
fn past_the_agent(frames: &[RawFrame]) -> &[RawFrame] {
    let module = |frame: &RawFrame| frame.as_native()?.module;
    let own = frames.first().and_then(module);
    &frames[frames.iter().take_while(|frame| own.is_some() && module(frame) == own).count()..]
}
