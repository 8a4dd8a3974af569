//! An isolate group's heap, and the classes that are built into the VM.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use stacktick_sys::memory::follow;
use stacktick_unwind::arch::WORD;

use super::function::Function;
use super::object::Object;
use super::table;
use crate::awaiters::Certainty;
use crate::dart::learned::LEARNED;
use crate::dart::learned::Mismatch;

const GROUP_CLASS_TABLE: usize = 0x18;
pub const CLASS_NAME: usize = 8;
/// Only the JIT's classes have this field, which moves all later ones.
pub const CLASS_USER_NAME: usize = 16;
const CLASS_FUNCTIONS: usize = 16;
/// Every program has more classes than this, and the built-in ones come first.
const BUILT_IN_IDS: usize = 200;

macro_rules! built_in {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy)]
        pub enum BuiltIn { $($variant),* }
        const NAMES: &[&str] = &[$($name),*];
    };
}

built_in! {
    Class "Class" PatchClass "PatchClass" Function "Function" ClosureData "ClosureData"
    Field "Field" Script "Script" Code "Code" InstructionsTable "InstructionsTable"
    CodeSourceMap "CodeSourceMap" Context "Context" Object "Object" Closure "_Closure"
    SuspendState "_SuspendState" GrowableList "_GrowableList" OneByteString "_OneByteString"
    TwoByteString "_TwoByteString" Uint16List "_Uint16List" Uint32List "_Uint32List" Null "Null"
}

const _: () = assert!(NAMES.len() <= 32, "each needs a place among the learned ids");

impl BuiltIn {
    fn id(self) -> Option<usize> {
        Some(LEARNED.ids.get(self as usize)?.load(Relaxed))
    }
}

impl Object {
    pub fn is(self, class: BuiltIn) -> bool {
        Some(self.class_id) == class.id()
    }

    pub fn only(self, class: BuiltIn) -> Option<Self> {
        self.is(class).then_some(self)
    }
}

#[derive(Clone, Copy)]
pub struct Heap {
    pub group: usize,
    classes: usize,
    pub is_precompiled: bool,
    /// Objects move only while every thread of the group is outside Dart code.
    pub certainty: Certainty,
}

impl Heap {
    /// For a thread that has a Dart frame, whose group is therefore set up.
    pub fn open(group: usize, is_precompiled: bool, certainty: Certainty) -> Option<Self> {
        (Mismatch::found() != Some(Mismatch::Core)).then_some(())?;
        let classes = follow(group.wrapping_add(GROUP_CLASS_TABLE)).unwrap_or(0);
        let heap = Self { group, classes, is_precompiled, certainty };
        if !LEARNED.is_validated.load(Acquire) {
            heap.validate().or_else(|| heap.reject(Mismatch::Core))?;
            LEARNED.is_validated.store(true, Release);
        }
        Some(heap)
    }

    pub fn is_still(&self) -> bool {
        self.certainty == Certainty::Certain
    }

    /// What is read while objects may be moving proves nothing.
    pub fn reject<T>(&self, mismatch: Mismatch) -> Option<T> {
        if self.is_still() {
            mismatch.report();
        }
        None
    }

    pub fn class(&self, id: usize) -> Option<Object> {
        Object::at(self.classes.wrapping_add(id * WORD))?.only(BuiltIn::Class)
    }

    /// A field that follows the name, by its offset in a precompiled class.
    pub fn class_field(&self, class: Object, offset: usize) -> Option<Object> {
        class.field(if self.is_precompiled { offset } else { offset + WORD })
    }

    #[cold]
    fn validate(&self) -> Option<()> {
        let name = |id: usize| Object::at(self.classes.wrapping_add(id * WORD))?.field(CLASS_NAME);
        for (wanted, slot) in NAMES.iter().zip(&LEARNED.ids) {
            let id = (1..BUILT_IN_IDS).find(|&id| name(id).is_some_and(|it| it.spells(wanted)))?;
            slot.store(id, Relaxed);
        }
        let object = self.class(BuiltIn::Object.id()?)?;
        object.field(CLASS_NAME)?.only(BuiltIn::OneByteString)?;
        if self.is_precompiled {
            return table::locate(self);
        }
        let methods = self.class_field(object, CLASS_FUNCTIONS)?.elements(64);
        let method = methods.filter_map(Function::new).find(|it| it.is_named("toString"))?;
        let traits = method.traits(self)?;
        (traits.is_method() && traits.is_visible() && !traits.is_async()).then_some(())
    }
}
