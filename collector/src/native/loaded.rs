//! Where a loaded module keeps its dynamic symbols.

use std::ops::Range;

use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB};
use stacktick_unwind::elf::Dynamic;
use stacktick_unwind::memory::read;
use stacktick_unwind::modules::Module;

use super::symbols::SYMBOL_SIZE;

/// The table, and the start of its names.
pub fn dynamic_symbols(module: &Module) -> Option<(Range<u64>, u64)> {
    let dynamic = Dynamic { address: module.dynamic, bias: module.bias };
    let by_hash = dynamic.pointer(DT_HASH).and_then(|table| read::<u32>(table + 4));
    let count = by_hash.or_else(|| count_by_gnu_hash(dynamic.pointer(DT_GNU_HASH)?))?;
    let table = dynamic.pointer(DT_SYMTAB)? as u64;
    Some((table..table + u64::from(count) * SYMBOL_SIZE as u64, dynamic.pointer(DT_STRTAB)? as u64))
}

/// The last symbol ends the chain of the last bucket that is in use.
fn count_by_gnu_hash(table: usize) -> Option<u32> {
    let word = |index: usize| read::<u32>(table + 4 * index);
    let (buckets, first_hashed, filter_words) = (word(0)? as usize, word(1)?, word(2)? as usize);
    let (first_bucket, first_link) = (4 + 2 * filter_words, 4 + 2 * filter_words + buckets);
    let mut last = (first_bucket..first_link).map_while(word).max()?;
    while word(first_link + last.checked_sub(first_hashed)? as usize)? & 1 == 0 {
        last = last.checked_add(1)?;
    }
    Some(last + 1)
}
