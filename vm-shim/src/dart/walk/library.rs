//! Objects of `dart:async`. Their class ids and their fields' offsets depend on the program, so
//! both are found by name, the first time that a class is met.

use stacktick_unwind::arch::WORD;

use super::heap::{BuiltIn, CLASS_NAME, Heap};
use super::object::{CLASS_ID_MASK, Object, key_of};
use crate::dart::learned::LEARNED;
use crate::dart::learned::Mismatch;

const CLASS_FIELDS: usize = 32;
const CLASS_LIBRARY: usize = 64;
const CLASS_SUPER_TYPE: usize = 80;
const LIBRARY_URL: usize = 16;
const TYPE_FLAGS: usize = 16;
const TYPE_CLASS_ID_SHIFT: u32 = 3;
const FIELD_NAME: usize = 8;
const FIELD_OFFSET_IN_WORDS: usize = 40;
/// Only in precompiled code, where a field that is always an `int` is stored as a plain number.
const FIELD_FLAGS: usize = 84;
const FIELD_IS_UNBOXED: u16 = 1 << 4;
const MOST_FIELDS: usize = 64;
const MOST_SUPERCLASSES: usize = 6;

const FOREIGN: u64 = 0xff;
/// Set in the byte of an unboxed field.
const UNBOXED: u8 = 0x80;

/// The fields that the VM's own stack traces read, which a compiler may therefore not drop.
const CLASSES: [(&str, &[&str]); 10] = [
    ("_Future", &["_resultOrListeners"]),
    ("_FutureListener", &["state", "callback", "result"]),
    ("_SyncCompleter", &["future"]),
    ("_AsyncCompleter", &["future"]),
    ("_AsyncStarStreamController", &["controller", "asyncStarBody"]),
    ("_SyncStreamController", &["_state", "_varData"]),
    ("_AsyncStreamController", &["_state", "_varData"]),
    ("_StreamControllerAddStreamState", &["_varData", "addStreamFuture"]),
    ("_ControllerSubscription", &["_onData", "_onError", "_onDone"]),
    ("_StreamIterator", &["_stateData", "_hasValue"]),
];

/// A null field is the VM's null object.
#[derive(Clone, Copy)]
pub enum Async {
    Future { listeners: Option<Object> },
    Listener { state: usize, callback: Object, result: Object },
    Completer { future: Object },
    Generator { controller: Object, body: Object },
    Controller { is_sync: bool, state: usize, data: Object },
    AddedStream { subscription: Object, done: Object },
    Subscription { on_data: Object, on_error: Object, on_done: Object },
    Iterator { data: Option<Object>, has_value: Object },
    Other,
}

impl Heap {
    /// `None` if the object cannot be read.
    pub fn view(&self, object: Object) -> Option<Async> {
        let class = self.class(object.class_id)?;
        let key = key_of([class.address, object.class_id, class.raw(CLASS_NAME)?]);
        let [index, offsets @ ..] =
            LEARNED.shapes.get(key).or_else(|| self.learn(class, key))?.to_le_bytes();
        let offset = |nth: usize| Some(usize::from(offsets.get(nth)? & !UNBOXED) * WORD);
        let field = |nth| object.field(offset(nth)?);
        let number = |nth: usize| match offsets.get(nth)? & UNBOXED {
            0 => object.small_integer(offset(nth)?),
            _ => object.raw(offset(nth)?),
        };
        Some(match index {
            0 => Async::Future { listeners: field(0) },
            1 => Async::Listener { state: number(0)?, callback: field(1)?, result: field(2)? },
            2 | 3 => Async::Completer { future: field(0)? },
            4 => Async::Generator { controller: field(0)?, body: field(1)? },
            5 | 6 => Async::Controller { is_sync: index == 5, state: number(0)?, data: field(1)? },
            7 => Async::AddedStream { subscription: field(0)?, done: field(1)? },
            8 => {
                Async::Subscription { on_data: field(0)?, on_error: field(1)?, on_done: field(2)? }
            }
            9 => Async::Iterator { data: field(0), has_value: field(1)? },
            _ => Async::Other,
        })
    }

    #[cold]
    fn learn(&self, class: Object, key: u64) -> Option<u64> {
        let name = class.field(CLASS_NAME)?;
        let shape = match (0..).zip(CLASSES).find(|(_, (wanted, _))| name.spells(wanted)) {
            Some((index, (_, fields))) => {
                self.shape(class, index, fields).or_else(|| self.reject(Mismatch::Fields))?
            }
            None => FOREIGN,
        };
        if self.is_still() {
            LEARNED.shapes.insert(key, shape);
        }
        Some(shape)
    }

    fn shape(&self, class: Object, index: u64, fields: &[&str]) -> Option<u64> {
        let url = self.class_field(class, CLASS_LIBRARY)?.field(LIBRARY_URL)?;
        if !url.spells("dart:async") {
            let is_text = url.is(BuiltIn::OneByteString) || url.is(BuiltIn::TwoByteString);
            return is_text.then_some(FOREIGN);
        }
        (1..).zip(fields).try_fold(index, |shape, (nth, name)| {
            Some(shape | u64::from(self.offset_in_words(class, name)?) << (8 * nth))
        })
    }

    fn offset_in_words(&self, class: Object, name: &str) -> Option<u8> {
        let superclass = |&class: &Object| {
            let flags: u32 = self.class_field(class, CLASS_SUPER_TYPE)?.raw(TYPE_FLAGS)?;
            self.class((flags >> TYPE_CLASS_ID_SHIFT) as usize & CLASS_ID_MASK)
        };
        let field = core::iter::successors(Some(class), superclass)
            .take(MOST_SUPERCLASSES)
            .filter_map(|class| self.class_field(class, CLASS_FIELDS))
            .flat_map(|fields| fields.elements(MOST_FIELDS))
            .find(|field| field.is(BuiltIn::Field) && field.field_spells(FIELD_NAME, name))?;
        let words = field.small_integer(FIELD_OFFSET_IN_WORDS)?.try_into().ok();
        let words = words.filter(|words| (1..UNBOXED).contains(words))?;
        let is_unboxed =
            self.is_precompiled && field.raw::<u16>(FIELD_FLAGS)? & FIELD_IS_UNBOXED != 0;
        Some(if is_unboxed { words | UNBOXED } else { words })
    }
}
