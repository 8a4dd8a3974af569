//! The classes that chains are made of: what each means, and where it keeps its links.

use stacktick_sys::memory::read;
use stacktick_unwind::PcCache;

use crate::jvm::hotspot::views::fields::offset_of;
use crate::jvm::hotspot::views::frames::{Verb, Waiter};
use crate::jvm::hotspot::views::heap::{Heap, Moving, Object};
use crate::jvm::hotspot::views::method::Class;
use crate::jvm::hotspot::walk::boundary::{CONTINUATION, FUTURE, Library};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unknown,
    /// A suspended Kotlin function: its completion, its label and its context.
    Suspended,
    /// The context of a coroutine that has no dispatcher and no job.
    EmptyContext,
    /// Stands for the object that it links to.
    Relay,
    /// What `suspend fun main` or `runBlocking` completes, for a thread that waits.
    Main,
    /// A coroutine or another job: its state, and its node in its parent's list.
    Job,
    /// The state of a job that has no list.
    NoNodes,
    /// A node in a job's list: the one before it.
    Node,
    /// A node, and the job whose list it is in.
    ChildNode,
    /// A node, and the continuation that it resumes.
    WaitingNode,
    /// Its result, and its newest dependent.
    Future,
    /// A future's dependent: the next older one, and the future and function that it may have.
    Dependent(Verb),
    /// The next older dependent, and the dependent of two futures that it stands for.
    Twin,
}

impl Kind {
    /// Whether a chain of that library can start at it.
    pub fn starts(self, library: Library) -> bool {
        match library {
            Library::Futures => self == Self::Future,
            Library::Coroutines => {
                matches!(self, Self::Suspended | Self::Relay | Self::Job | Self::Main)
            }
        }
    }
}

/// A class name in two parts, and for each link the names that its field has had.
type Rule = (&'static str, &'static str, Kind, &'static [&'static [&'static str]]);

const KOTLIN: &str = "kotlin/coroutines/jvm/internal/";
const KOTLINX: &str = "kotlinx/coroutines/";
const BEFORE: &[&str] = &["_prev$volatile", "_prev"];
const WAITING: &[&[&str]] = &[BEFORE, &["continuation"]];
const PARENT: &[&str] = &["_parentHandle$volatile", "_parentHandle"];
const DEPENDENT: &[&[&str]] = &[&["next"], &["dep"], &["fn"]];

/// A class follows the rule of its nearest ancestor that has one.
const RULES: [Rule; 30] = [
    ("", "java/lang/Object", Kind::Unknown, &[]),
    // A sequence's generator runs for its caller, which the machine stack shows.
    (KOTLIN, "RestrictedContinuationImpl", Kind::Unknown, &[]),
    (CONTINUATION, "", Kind::Suspended, &[&["completion"], &["label"], &["_context"]]),
    ("", "kotlin/coroutines/EmptyCoroutineContext", Kind::EmptyContext, &[]),
    (KOTLIN, "RunSuspend", Kind::Main, &[]),
    (KOTLINX, "internal/ScopeCoroutine", Kind::Relay, &[&["uCont"]]),
    (KOTLINX, "internal/DispatchedContinuation", Kind::Relay, &[&["continuation"]]),
    (KOTLINX, "CancellableContinuationImpl", Kind::Relay, &[&["delegate"]]),
    (KOTLINX, "flow/internal/SafeCollector", Kind::Relay, &[&["completion_", "completion"]]),
    (KOTLINX, "debug/internal/DebugProbesImpl$CoroutineOwner", Kind::Relay, &[&["delegate"]]),
    (KOTLINX, "JobSupport$Finishing", Kind::Relay, &[&["list"]]),
    (KOTLINX, "JobSupport", Kind::Job, &[&["_state$volatile", "_state"], PARENT]),
    // A scope's own job has a long list of children, and is joined only when the scope ends.
    (KOTLINX, "JobImpl", Kind::Job, &[&[], PARENT]),
    (KOTLINX, "BlockingCoroutine", Kind::Main, &[]),
    (KOTLINX, "Empty", Kind::NoNodes, &[]),
    (KOTLINX, "internal/LockFreeLinkedListNode", Kind::Node, &[BEFORE]),
    (KOTLINX, "ChildHandleNode", Kind::ChildNode, &[BEFORE, &["job"]]),
    (KOTLINX, "ResumeOnCompletion", Kind::WaitingNode, WAITING),
    (KOTLINX, "ResumeAwaitOnCompletion", Kind::WaitingNode, WAITING),
    (KOTLINX, "AwaitAll$AwaitAllNode", Kind::WaitingNode, WAITING),
    (FUTURE, "", Kind::Future, &[&["result"], &["stack"]]),
    (FUTURE, "$Completion", Kind::Dependent(Verb::Apply), DEPENDENT),
    (FUTURE, "$UniAccept", Kind::Dependent(Verb::Accept), DEPENDENT),
    (FUTURE, "$BiAccept", Kind::Dependent(Verb::Accept), DEPENDENT),
    (FUTURE, "$OrAccept", Kind::Dependent(Verb::Accept), DEPENDENT),
    (FUTURE, "$UniWhenComplete", Kind::Dependent(Verb::Accept), DEPENDENT),
    (FUTURE, "$UniRun", Kind::Dependent(Verb::Run), DEPENDENT),
    (FUTURE, "$BiRun", Kind::Dependent(Verb::Run), DEPENDENT),
    (FUTURE, "$OrRun", Kind::Dependent(Verb::Run), DEPENDENT),
    (FUTURE, "$CoCompletion", Kind::Twin, &[&["next"], &["base"]]),
];

/// By class, 16 bits each from the low end: its links' offsets, or 0, and the index of its rule.
static SHAPES: PcCache<256> = PcCache::new();
const RULE_SHIFT: u32 = 48;
/// Also for a version of a library that lacks a field, where a chain must not seem to end.
const UNKNOWN: u64 = 0;

/// An object whose class has been looked up.
#[derive(Clone, Copy)]
pub struct Shaped {
    pub kind: Kind,
    pub class: Class,
    pub address: usize,
    name: usize,
    shape: u64,
}

impl Shaped {
    pub fn new(object: Object) -> Result<Self, Moving> {
        let class = object.class().ok_or(Moving)?;
        let name = class.name().ok_or(Moving)?.1;
        let key = (class.1 ^ name.rotate_left(32)) as u64;
        let shape = SHAPES.get(key).or_else(|| {
            let shape = look_up(class)?;
            SHAPES.insert(key, shape);
            Some(shape)
        });
        let shape = shape.ok_or(Moving)?;
        let kind = RULES.get((shape >> RULE_SHIFT) as usize).ok_or(Moving)?.2;
        Ok(Self { kind, class, address: object.address, name, shape })
    }

    fn field(self, link: u32) -> Option<usize> {
        let offset = (self.shape >> (16 * link)) as u16;
        (offset != 0).then_some(self.address + usize::from(offset))
    }

    /// `None` if the field is null, or the class has none.
    pub fn link(self, heap: &Heap, link: u32) -> Result<Option<Self>, Moving> {
        let object = self.field(link).map_or(Ok(None), |field| heap.reference(field))?;
        object.map(Self::new).transpose()
    }

    pub fn number(self, link: u32) -> Option<u32> {
        read(self.field(link)?)
    }

    pub fn waiter(self) -> Waiter {
        Waiter { class: self.class.1, stamp: self.name as u32 }
    }
}

#[cold]
fn look_up(class: Class) -> Option<u64> {
    let (index, ancestor) = class.lineage().find_map(|ancestor| {
        let name = ancestor.name()?;
        let index = RULES.iter().position(|rule| name.is_joined(rule.0, rule.1))?;
        Some((index, ancestor))
    })?;
    // A subclass may have a field of the same name, which counts only if the library has none.
    let offset = |names: &[&str]| {
        let mut holders = ancestor.lineage().chain(class.lineage());
        holders.find_map(|holder| names.iter().find_map(|name| offset_of(holder, name)))
    };
    let (_, _, kind, links) = *RULES.get(index)?;
    let mut shape = (index as u64) << RULE_SHIFT;
    for (link, names) in links.iter().enumerate().filter(|link| !link.1.is_empty()) {
        match offset(names).and_then(|at| u16::try_from(at).ok()) {
            Some(offset) => shape |= u64::from(offset) << (16 * link),
            // Only subclasses have these.
            None if link > 0 && matches!(kind, Kind::Suspended | Kind::Dependent(_)) => {}
            None => return Some(UNKNOWN),
        }
    }
    Some(shape)
}
