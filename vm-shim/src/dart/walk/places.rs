//! Copies the names and lines of the JIT's code to the journal, while a frame keeps them alive.

use stacktick_sampler::RawFrame;
use stacktick_unwind::arch::WORD;

use super::code::{Code, Inlined, MOST_SCOPES};
use super::function::Function;
use super::heap::{BuiltIn, CLASS_NAME, CLASS_USER_NAME, Heap};
use super::object::{Object, STRING_DATA, key_of};
use crate::dart::journal::{self, LONGEST_RECORD, Scope, Style};
use crate::dart::{JITTED, NAMELESS, STUB};

const CLASS_SCRIPT: usize = 56;
const PATCH_CLASS: usize = 8;
const PATCH_SCRIPT: usize = 16;
const SCRIPT_URL: usize = 8;
const SCRIPT_RESOLVED_URL: usize = 16;
const SCRIPT_LINE_STARTS: usize = 24;
const TYPED_LIST_LENGTH: usize = 16;
const TYPED_LIST_DATA: usize = 24;

/// A longer URL keeps its end.
const LONGEST_URL: usize = 300;
const DEEPEST_CLOSURE: usize = 16;

/// The frame for an offset in `code`, or for somewhere in it.
pub fn in_code(heap: &Heap, code: Code, offset: Option<usize>) -> RawFrame {
    let Some(function) = code.function() else { return RawFrame::new(STUB, 0, 0) };
    let key = key_of([code.stamp(), offset.unwrap_or(usize::MAX), identity(function) as usize]);
    frame(journal::find(key).or_else(|| add_place(heap, key, code, function, offset)))
}

/// The frame for a function that is yet to be called.
pub fn declaration(heap: &Heap, function: Function) -> RawFrame {
    let add = || {
        let is_tear_off = function.traits(heap)?.is_tear_off();
        let function = if is_tear_off { function.parent()? } else { function };
        scope(heap, function, function.position()?)
    };
    let key = key_of([identity(function) as usize]);
    let keep = heap.is_still().then_some(key);
    frame(journal::find(key).or_else(|| Some(journal::add(keep, &add()?.words()))))
}

fn frame(position: Option<usize>) -> RawFrame {
    position.map_or(RawFrame::new(NAMELESS, 0, 0), |position| RawFrame::new(JITTED, position, 0))
}

/// Differs for a function that has taken the address of a freed or moved one.
fn identity(function: Function) -> u64 {
    let address = |object: Option<Object>| object.map_or(0, |object| object.address);
    let position = function.position().unwrap_or(0) as usize;
    key_of([function.0.address, address(function.name()), address(function.owner()), position])
}

#[cold]
fn add_place(
    heap: &Heap,
    key: u64,
    code: Code,
    function: Function,
    offset: Option<usize>,
) -> Option<usize> {
    let nowhere = Inlined::at_start(0);
    let (mut room, alone) = ([nowhere; MOST_SCOPES], [nowhere]);
    let scopes = offset.and_then(|offset| code.scopes_at(offset, &mut room)).unwrap_or(&alone);
    let mut record = [[0; 2]; MOST_SCOPES];
    for (depth, (inlined, words)) in scopes.iter().zip(&mut record).enumerate() {
        let function = if depth == 0 { function } else { code.inlined_function(inlined.index)? };
        *words = scope(heap, function, inlined.position)?.words();
    }
    Some(journal::add(heap.is_still().then_some(key), record.get(..scopes.len())?.as_flattened()))
}

fn scope(heap: &Heap, function: Function, position: i32) -> Option<Scope> {
    let owner = function.owner()?;
    let (class, script) = match owner.only(BuiltIn::PatchClass) {
        Some(patch) => (patch.field(PATCH_CLASS)?, patch.field(PATCH_SCRIPT)),
        None => (owner, heap.class_field(owner, CLASS_SCRIPT)),
    };
    let script = script.and_then(|script| script.only(BuiltIn::Script));
    let key = identity(function);
    let texts = || add_function(heap, key, function, class.only(BuiltIn::Class)?, script);
    Some(Scope {
        function: journal::find(key).or_else(texts)?,
        line: script.and_then(|script| line_at(script, position)).unwrap_or(0),
        is_hidden: !function.traits(heap)?.is_visible(),
    })
}

fn line_at(script: Object, position: i32) -> Option<u32> {
    let (position, starts) = (u32::try_from(position).ok()?, script.field(SCRIPT_LINE_STARTS)?);
    let start = |line: usize| match starts.is(BuiltIn::Uint16List) {
        true => starts.raw::<u16>(TYPED_LIST_DATA + line * 2).map(u32::from),
        false => starts.only(BuiltIn::Uint32List)?.raw(TYPED_LIST_DATA + line * 4),
    };
    let lines = starts.small_integer(TYPED_LIST_LENGTH)? as u32 as usize;
    Some(super::last_where(lines, |line| Some(start(line)? <= position))? as u32 + 1)
}

#[cold]
#[inline(never)]
fn add_function(
    heap: &Heap,
    key: u64,
    function: Function,
    class: Object,
    script: Option<Object>,
) -> Option<usize> {
    let first_text = |object: Object, offsets: [usize; 2]| {
        offsets.into_iter().filter_map(|offset| object.field(offset)).find(|&it| is_text(it))
    };
    let is_closure = |function: &Function| function.traits(heap).is_some_and(|it| it.is_closure());
    let nest = core::iter::successors(Some(function), |it| is_closure(it).then(|| it.parent())?);
    let nest = nest.take(DEEPEST_CLOSURE);
    let is_constructor = nest.clone().last()?.traits(heap)?.is_constructor();

    let mut texts = Texts { words: [0; LONGEST_RECORD], length: 0 };
    texts.push_byte(if is_constructor { Style::Constructor } else { Style::Plain } as u8);
    match script.and_then(|script| first_text(script, [SCRIPT_RESOLVED_URL, SCRIPT_URL])) {
        Some(url) => texts.push(url, LONGEST_URL)?,
        None => texts.push_byte(0),
    }
    texts.push(first_text(class, [CLASS_USER_NAME, CLASS_NAME])?, LONGEST_URL)?;
    for function in nest {
        texts.push(function.name().filter(|&name| is_text(name))?, LONGEST_URL)?;
    }
    let record = texts.words.get(..texts.length.div_ceil(WORD))?;
    Some(journal::add(heap.is_still().then_some(key), record))
}

fn is_text(object: Object) -> bool {
    object.is(BuiltIn::OneByteString) || object.is(BuiltIn::TwoByteString)
}

/// UTF-8, packed into words. What does not fit is left out.
struct Texts {
    words: [usize; LONGEST_RECORD],
    length: usize,
}

impl Texts {
    fn push_byte(&mut self, byte: u8) {
        if let Some(word) = self.words.get_mut(self.length / WORD) {
            *word |= usize::from(byte) << (self.length % WORD * 8);
            self.length += 1;
        }
    }

    /// The last `most` characters of `text`, and a 0.
    fn push(&mut self, text: Object, most: usize) -> Option<()> {
        let length = text.string_length()? as u32 as usize;
        let units = (length.saturating_sub(most)..length).map_while(|index| {
            match text.is(BuiltIn::OneByteString) {
                true => text.raw::<u8>(STRING_DATA + index).map(u16::from),
                false => text.raw(STRING_DATA + index * 2),
            }
        });
        for character in char::decode_utf16(units) {
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.push_byte(byte));
        }
        self.push_byte(0);
        Some(())
    }
}
