//! The raw frames that the walker records and the resolver reads.

use stacktick_sampler::{RawFrame, Stack};

const INTERPRETED: u8 = RawFrame::FIRST_VM_KIND;
const STUB: u8 = INTERPRETED + 1;
const AT_CALL: u8 = INTERPRETED + 2;
const INTERRUPTED: u8 = INTERPRETED + 3;
const OUTSIDE_BODY: u8 = INTERPRETED + 4;
const SUSPENDED: u8 = INTERPRETED + 5;
const STAGE: u8 = INTERPRETED + 6;
const COMPILING: u8 = INTERPRETED + 7;
/// A compiled frame's part lies above its address.
const PART_SHIFT: u32 = 48;
const OUTER: u8 = 0x80;

/// How a compiled frame's pc is to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Position {
    /// It is a return address.
    AtCall = AT_CALL,
    Interrupted = INTERRUPTED,
    /// In a prologue or an epilogue, where nothing is inlined.
    OutsideBody = OUTSIDE_BODY,
}

/// An awaiter chain can lie between two of the methods that are inlined in one frame. The number,
/// from 1 to [`Self::DEEPEST`], is how many of them are inside it.
#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    Inner(u8),
    Outer(u8),
}

impl Part {
    pub const DEEPEST: u8 = OUTER - 1;
}

/// The class of an object that waits.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub class: usize,
    /// Part of the address of its name, which tells it from a class that takes its place.
    pub stamp: u32,
}

/// The method by which a future calls a dependent stage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Apply,
    Accept,
    Run,
}

#[derive(Clone, Copy)]
pub enum JavaFrame {
    /// `bytecode` is an address, or 0 before the first.
    Interpreted { method: usize, bytecode: usize },
    /// `offset` is from the start of the nmethod.
    Compiled { nmethod: usize, compile_id: u32, offset: u32, position: Position, part: Part },
    /// `name` is the address of its blob's name, which is never freed.
    Stub { pc: usize, name: usize },
    /// A Kotlin continuation, and the number of the call that it is suspended in.
    Suspended { waiter: Waiter, label: u32 },
    /// The function of a future's dependent stage.
    Stage { waiter: Waiter, verb: Verb },
    /// The method that a JIT thread works on.
    Compiling { method: usize },
}

impl From<JavaFrame> for RawFrame {
    #[inline(always)]
    fn from(frame: JavaFrame) -> Self {
        match frame {
            JavaFrame::Interpreted { method, bytecode } => {
                Self::new(INTERPRETED, method, bytecode as u64)
            }
            JavaFrame::Compiled { nmethod, compile_id, offset, position, part } => {
                let part = match part {
                    Part::Whole => 0,
                    Part::Inner(depth) => depth,
                    Part::Outer(depth) => depth | OUTER,
                };
                let subject = nmethod | usize::from(part) << PART_SHIFT;
                Self::new(position as u8, subject, pair(compile_id, offset))
            }
            JavaFrame::Suspended { waiter, label } => {
                Self::new(SUSPENDED, waiter.class, pair(waiter.stamp, label))
            }
            JavaFrame::Stage { waiter, verb } => {
                Self::new(STAGE, waiter.class, pair(waiter.stamp, verb as u32))
            }
            JavaFrame::Compiling { method } => Self::new(COMPILING, method, 0),
            JavaFrame::Stub { pc, name } => Self::new(STUB, pc, name as u64),
        }
    }
}

#[inline(always)]
fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl JavaFrame {
    pub fn from_raw(raw: RawFrame) -> Option<Self> {
        let (subject, detail) = (raw.subject(), raw.detail());
        let (high, low) = ((detail >> 32) as u32, detail as u32);
        let waiter = Waiter { class: subject, stamp: high };
        let position = match raw.kind() {
            INTERPRETED => {
                return Some(Self::Interpreted { method: subject, bytecode: detail as usize });
            }
            STUB => return Some(Self::Stub { pc: subject, name: detail as usize }),
            COMPILING => return Some(Self::Compiling { method: subject }),
            SUSPENDED => return Some(Self::Suspended { waiter, label: low }),
            STAGE => {
                let verb = *[Verb::Apply, Verb::Accept, Verb::Run].get(low as usize)?;
                return Some(Self::Stage { waiter, verb });
            }
            AT_CALL => Position::AtCall,
            INTERRUPTED => Position::Interrupted,
            OUTSIDE_BODY => Position::OutsideBody,
            _ => return None,
        };
        let part = match (subject >> PART_SHIFT) as u8 {
            0 => Part::Whole,
            depth @ ..OUTER => Part::Inner(depth),
            depth => Part::Outer(depth - OUTER),
        };
        let nmethod = subject % (1 << PART_SHIFT);
        Some(Self::Compiled { nmethod, compile_id: high, offset: low, position, part })
    }
}

/// What a sample's `vm_thread` holds.
#[derive(Clone, Copy)]
pub enum VmThread {
    /// The VM's own structure for it, and whether a collection was under way.
    Platform {
        address: usize,
        in_pause: bool,
    },
    Virtual {
        id: u64,
    },
}

const VIRTUAL: u64 = Stack::VIRTUAL;
const IN_PAUSE: u64 = 1;

impl VmThread {
    #[inline(always)]
    pub fn encode(self) -> u64 {
        match self {
            Self::Platform { address, in_pause } => address as u64 | u64::from(in_pause),
            Self::Virtual { id } => VIRTUAL | id,
        }
    }

    pub fn decode(word: u64) -> Option<Self> {
        match word {
            0 => None,
            VIRTUAL.. => Some(Self::Virtual { id: word & !VIRTUAL }),
            _ => Some(Self::Platform {
                address: (word & !IN_PAUSE) as usize,
                in_pause: word & IN_PAUSE != 0,
            }),
        }
    }
}
