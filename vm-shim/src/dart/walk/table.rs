//! From an address in precompiled code to its function, by the table that the VM itself uses.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use stacktick_sys::memory::{follow, read};
use stacktick_unwind::arch::WORD;

use super::code::Code;
use super::function::Function;
use super::heap::{BuiltIn, Heap};
use super::object::Object;
use crate::dart::learned::LEARNED;

const GROUP_OBJECT_STORE: usize = 0x20;
const OBJECT_STORE_SLOTS: usize = 400;
const LIST_DATA: usize = 24;
/// There is a table for each deferred part of the program that has been loaded.
const MOST_TABLES: usize = 64;

const CODES: usize = 8;
const INDEX: usize = 24;
const START: usize = 32;
const END: usize = 40;

const INDEX_LENGTH: usize = 4;
/// Entries before this one have had their objects dropped from the snapshot.
const INDEX_FIRST_WITH_CODE: usize = 8;
const INDEX_ENTRIES: usize = 16;
const ENTRY_SIZE: usize = 8;

#[derive(Clone)]
pub struct Table {
    object: Object,
    pub range: Range<usize>,
}

/// A function or a stub.
pub struct Entry {
    pub start: usize,
    pub function: Option<Function>,
}

pub fn locate(heap: &Heap) -> Option<()> {
    let is_sound = |table: Table| {
        let entry = table.entry(table.range.end.checked_sub(1)?)?;
        table
            .range
            .contains(&entry.start)
            .then(|| LEARNED.first_code_end.store(table.range.end, Relaxed))
    };
    let has_table = |&slot: &usize| tables(heap, slot).next().and_then(is_sound).is_some();
    LEARNED.tables_slot.store((0..OBJECT_STORE_SLOTS).find(has_table)?, Relaxed);
    Some(())
}

fn tables(heap: &Heap, slot: usize) -> impl Iterator<Item = Table> {
    let store = follow(heap.group.wrapping_add(GROUP_OBJECT_STORE));
    let list = store.and_then(|store| Object::at(store.wrapping_add(slot * WORD)));
    let array = list.and_then(|list| list.only(BuiltIn::GrowableList)?.field(LIST_DATA));
    array.into_iter().flat_map(|array| array.elements(MOST_TABLES)).map_while(|object| {
        object.only(BuiltIn::InstructionsTable)?;
        Some(Table { object, range: object.raw(START)?..object.raw(END)? })
    })
}

impl Table {
    pub fn containing(heap: &Heap, address: usize) -> Option<Self> {
        tables(heap, LEARNED.tables_slot.load(Relaxed)).find(|table| table.range.contains(&address))
    }

    pub fn entry(&self, address: usize) -> Option<Entry> {
        let index: usize = self.object.raw(INDEX)?;
        let number = |offset: usize| read::<u32>(index.wrapping_add(offset)).map(|it| it as usize);
        let start = |entry: usize| {
            Some(self.range.start.wrapping_add(number(INDEX_ENTRIES + entry * ENTRY_SIZE)?))
        };
        let found = super::last_where(number(INDEX_LENGTH)?, |it| Some(start(it)? <= address))?;
        let code = found.checked_sub(number(INDEX_FIRST_WITH_CODE)?);
        let code = code.and_then(|code| Code::new(self.object.field(CODES)?.element(code)?));
        Some(Entry { start: start(found)?, function: code.and_then(Code::function) })
    }
}
