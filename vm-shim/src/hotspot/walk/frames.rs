//! The raw frames that the walker records and the resolver reads.

use stacktick_sampler::RawFrame;

const INTERPRETED: u8 = RawFrame::FIRST_VM_KIND;
const STUB: u8 = INTERPRETED + 1;
const AT_CALL: u8 = INTERPRETED + 2;
const INTERRUPTED: u8 = INTERPRETED + 3;
const OUTSIDE_BODY: u8 = INTERPRETED + 4;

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

#[derive(Clone, Copy)]
pub enum JavaFrame {
    /// `bytecode` is an address, or 0 before the first.
    Interpreted { method: usize, bytecode: usize },
    /// `offset` is from the start of the nmethod.
    Compiled { nmethod: usize, compile_id: u32, offset: u32, position: Position },
    /// `name` is the address of its blob's name, which is never freed.
    Stub { pc: usize, name: usize },
}

impl From<JavaFrame> for RawFrame {
    #[inline(always)]
    fn from(frame: JavaFrame) -> Self {
        match frame {
            JavaFrame::Interpreted { method, bytecode } => {
                Self::new(INTERPRETED, method, bytecode as u64)
            }
            JavaFrame::Compiled { nmethod, compile_id, offset, position } => {
                Self::new(position as u8, nmethod, u64::from(compile_id) << 32 | u64::from(offset))
            }
            JavaFrame::Stub { pc, name } => Self::new(STUB, pc, name as u64),
        }
    }
}

impl JavaFrame {
    pub fn from_raw(raw: RawFrame) -> Option<Self> {
        let (subject, detail) = (raw.subject(), raw.detail());
        let position = match raw.kind() {
            INTERPRETED => {
                return Some(Self::Interpreted { method: subject, bytecode: detail as usize });
            }
            STUB => return Some(Self::Stub { pc: subject, name: detail as usize }),
            AT_CALL => Position::AtCall,
            INTERRUPTED => Position::Interrupted,
            OUTSIDE_BODY => Position::OutsideBody,
            _ => return None,
        };
        Some(Self::Compiled {
            nmethod: subject,
            compile_id: (detail >> 32) as u32,
            offset: detail as u32,
            position,
        })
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

const VIRTUAL: u64 = 1 << 63;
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
