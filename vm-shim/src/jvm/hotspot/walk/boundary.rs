//! The library methods that call async work. Each keeps what waits for that work in a local
//! variable, since it needs it afterwards.
//!
//! The handler does not look for them until the collector has met one in a sample.

use stacktick_sys::atomic::AtomicU64;
use stacktick_sys::atomic::Ordering::{Relaxed, SeqCst};
use stacktick_sys::memory::read;

use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::frames::Position;
use crate::jvm::hotspot::views::method::Method;
use crate::jvm::hotspot::views::scopes::{self, Scope};

pub const CONTINUATION: &str = "kotlin/coroutines/jvm/internal/BaseContinuationImpl";
pub const FUTURE: &str = "java/util/concurrent/CompletableFuture";

const DUP: u8 = 0x59;
const ASTORE: u8 = 0x3a;
const INVOKE_VIRTUAL: u8 = 0xb6;
const INVOKE_STATIC: u8 = 0xb8;
const INVOKE_INTERFACE: u8 = 0xb9;

/// The number of the variable that holds the future, by the class of the method.
const IN_FUTURE: u8 = 0;
const IN_TASK: u8 = 1;
const IN_DEPENDENT: u8 = 2;

/// These run on the dependent future. Later releases have moved most of them into `tryFire`.
const FUTURES_OWN: [&str; 13] = [
    "uniApply",
    "uniAccept",
    "uniRun",
    "uniWhenComplete",
    "uniHandle",
    "uniExceptionally",
    "uniCompose",
    "biApply",
    "biAccept",
    "biRun",
    "orApply",
    "orAccept",
    "orRun",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    /// The variable is the running continuation's completion.
    Coroutines,
    /// The variable is the future that the running function will complete.
    Futures,
}

#[derive(Clone, Copy)]
pub struct Boundary {
    pub library: Library,
    pub local: u8,
}

#[inline(always)]
fn filter_bit(method: Method) -> Option<(&'static AtomicU64, u64)> {
    let hash = (method.1 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
    Some((method.0.learned.boundaries.get(hash as usize / 64)?, 1 << (hash % 64)))
}

#[inline(always)]
pub fn may_be(method: Method) -> bool {
    filter_bit(method).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
}

/// Returns whether the method is a boundary that was not known.
pub fn note(method: Method) -> bool {
    let place = Boundary::of(method).and_then(|_| filter_bit(method));
    let is_new = place.is_some_and(|(word, bit)| word.fetch_or(bit, SeqCst) & bit == 0);
    if is_new {
        method.0.boundaries.fetch_add(1, SeqCst);
    }
    is_new
}

/// Whether a boundary is calling its work at this return address.
pub fn is_run_at(nmethod: Blob, offset: u32) -> bool {
    scopes::at(nmethod, offset, Position::AtCall).any(|scope| boundary_in(scope).is_some())
}

/// Whether a boundary is among the methods that were compiled into it.
pub fn is_run_in(nmethod: Blob) -> bool {
    scopes::candidates(nmethod).any(|method| Boundary::known(method).is_some())
}

pub fn boundary_in(scope: Scope) -> Option<Boundary> {
    Boundary::at(scope.method, || scope.bytecode())
}

impl Boundary {
    /// If the method is one, and the collector has met it.
    pub fn known(method: Method) -> Option<Self> {
        may_be(method).then(|| Self::of(method))?
    }

    /// If the method is one, and is calling the work at that address in its bytecode.
    pub fn at(method: Method, bytecode: impl FnOnce() -> Option<usize>) -> Option<Self> {
        let boundary = Self::known(method)?;
        let call = match boundary.library {
            Library::Coroutines => INVOKE_VIRTUAL,
            Library::Futures => INVOKE_INTERFACE,
        };
        (read(bytecode()?) == Some(call)).then_some(boundary)
    }

    /// Whether that instruction of the method calls one of the variable's. A task's `run` makes no
    /// other virtual calls.
    pub fn calls_variable_at(self, bytecode: usize) -> bool {
        (self.library, self.local) == (Library::Futures, IN_TASK)
            && read(bytecode) == Some(INVOKE_VIRTUAL)
    }

    fn of(method: Method) -> Option<Self> {
        let (class, name) = (method.holder()?.name()?, method.name()?);
        if class.is(CONTINUATION) && name.is("resumeWith") {
            return Some(Self { library: Library::Coroutines, local: completion(method)? });
        }
        class.starts_with(FUTURE.as_bytes()).then_some(())?;
        let is_in = |nested: &str| class.has_at(FUTURE.len(), nested.as_bytes());
        let local = if class.is(FUTURE) {
            FUTURES_OWN.iter().any(|own| name.is(own)).then_some(IN_FUTURE)?
        } else if name.is("run") {
            (is_in("$AsyncSupply") || is_in("$AsyncRun")).then_some(IN_TASK)?
        } else {
            (name.is("tryFire") && (is_in("$Uni") || is_in("$Or"))).then_some(IN_DEPENDENT)?
        };
        Some(Self { library: Library::Futures, local })
    }
}

/// Its number depends on Kotlin's version. It is the first variable that is checked for null.
fn completion(resume_with: Method) -> Option<u8> {
    resume_with.bytecodes()?.find_map(|at| match read::<u64>(at)?.to_le_bytes() {
        [DUP, INVOKE_STATIC, _, _, ASTORE, local, ..] => Some(local),
        _ => None,
    })
}
