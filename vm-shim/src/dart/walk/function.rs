//! Functions, closures, and the links by which a closure names who waits for it.

use stacktick_unwind::arch::WORD;

use super::heap::{BuiltIn, Heap};
use super::object::Object;

const ENTRY_POINT: usize = 8;
const NAME: usize = 24;
const OWNER: usize = 32;
const DATA: usize = 48;
const PRECOMPILED_TRAITS: usize = 72;
const JIT_POSITION: usize = 96;
const JIT_TRAITS: usize = 104;

const DATA_PARENT: usize = 16;
/// The context's depth is in bits 2 to 9, and the variable's index in bits 10 to 17.
const DATA_AWAITER_LINK: usize = 32;
const NO_LINK: u8 = 255;

const CLOSURE_FUNCTION: usize = 32;
const CLOSURE_CONTEXT: usize = 40;
const CONTEXT_PARENT: usize = 16;
const CONTEXT_VARIABLES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Function(pub Object);

/// The VM's `kind_tag`.
#[derive(Clone, Copy)]
pub struct Traits(u32);

impl Traits {
    fn kind(self) -> u32 {
        self.0 & 31
    }

    pub fn is_method(self) -> bool {
        self.kind() == 0
    }

    pub fn is_closure(self) -> bool {
        self.kind() == 1
    }

    pub fn is_tear_off(self) -> bool {
        self.kind() == 2
    }

    pub fn is_constructor(self) -> bool {
        self.kind() == 5
    }

    /// `async` or `async*`.
    pub fn is_async(self) -> bool {
        self.0 >> 14 & 1 != 0
    }

    /// Whether the VM's own stack traces show it.
    pub fn is_visible(self) -> bool {
        self.0 >> 20 & 1 != 0
    }
}

impl Function {
    pub fn new(object: Object) -> Option<Self> {
        object.only(BuiltIn::Function).map(Self)
    }

    pub fn traits(self, heap: &Heap) -> Option<Traits> {
        self.0.raw(if heap.is_precompiled { PRECOMPILED_TRAITS } else { JIT_TRAITS }).map(Traits)
    }

    pub fn entry_point(self) -> Option<usize> {
        self.0.raw(ENTRY_POINT)
    }

    /// Where its declaration starts in its script. Only the JIT keeps this.
    pub fn position(self) -> Option<i32> {
        self.0.raw(JIT_POSITION)
    }

    pub fn name(self) -> Option<Object> {
        self.0.field(NAME)
    }

    pub fn is_named(self, name: &str) -> bool {
        self.0.field_spells(NAME, name)
    }

    /// A class, or a patch of one.
    pub fn owner(self) -> Option<Object> {
        self.0.field(OWNER)
    }

    /// The function around a closure, or the one that was torn off.
    pub fn parent(self) -> Option<Self> {
        Self::new(self.closure_data()?.field(DATA_PARENT)?)
    }

    /// Where a closure of this function holds its awaiter: a context's depth and an index in it.
    pub fn awaiter_link(self) -> Option<(u8, u8)> {
        let bits: u32 = self.closure_data()?.raw(DATA_AWAITER_LINK)?;
        Some(((bits >> 2) as u8, (bits >> 10) as u8)).filter(|&(depth, _)| depth != NO_LINK)
    }

    fn closure_data(self) -> Option<Object> {
        self.0.field(DATA)?.only(BuiltIn::ClosureData)
    }
}

#[derive(Clone, Copy)]
pub struct Closure {
    object: Object,
    pub function: Function,
}

impl Closure {
    pub fn new(object: Object) -> Option<Self> {
        let function = Function::new(object.only(BuiltIn::Closure)?.field(CLOSURE_FUNCTION)?)?;
        Some(Self { object, function })
    }

    /// The object whose method this is a tear-off of.
    pub fn receiver(self, heap: &Heap) -> Option<Object> {
        self.function.traits(heap)?.is_tear_off().then(|| self.object.field(CLOSURE_CONTEXT))?
    }

    /// The variable that is marked `@pragma('vm:awaiter-link')`.
    pub fn awaiter(self, heap: &Heap) -> Option<Object> {
        let (depth, index) = self.function.awaiter_link()?;
        self.receiver(heap).or_else(|| {
            let innermost = self.object.field(CLOSURE_CONTEXT)?;
            let context = (0..depth).try_fold(innermost, |it, _| it.field(CONTEXT_PARENT))?;
            context.only(BuiltIn::Context)?.field(CONTEXT_VARIABLES + usize::from(index) * WORD)
        })
    }
}
