//! Where a Java class keeps a field.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use stacktick_unwind::memory::{follow, read};

use super::heap::Object;
use super::method::Class;
use super::stream::Stream;

const ARRAY_DATA: usize = 4;
const DEEPEST_HIERARCHY: usize = 32;

/// A field of one of the JDK's classes, which is looked up in the first object that is asked.
pub struct Field {
    class: &'static str,
    name: &'static str,
    offset: AtomicU32,
}

impl Field {
    pub const fn new(class: &'static str, name: &'static str) -> Self {
        Self { class, name, offset: AtomicU32::new(0) }
    }

    /// The field's address in an object that is known to be of the class.
    pub fn of(&self, object: Object) -> Option<usize> {
        if self.offset.load(Relaxed) == 0 {
            self.offset
                .store(offset_of(object.class()?.ancestor(self.class)?, self.name)?, Relaxed);
        }
        Some(object.address + self.offset.load(Relaxed) as usize)
    }
}

impl Class {
    /// Itself, or the superclass of that name.
    pub fn ancestor(self, name: &str) -> Option<Self> {
        self.lineage().find(|class| class.is_named(name))
    }

    /// Itself, and then its superclasses.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |class| class.parent()).take(DEEPEST_HIERARCHY)
    }
}

/// Looks only at the fields that the class itself declares.
pub fn offset_of(class: Class, name: &str) -> Option<u32> {
    let (pool, table) = (class.pool()?, follow(class.1 + class.0.class.fields)? + ARRAY_DATA);
    let is_it = |index: u32| pool.symbol(index as u16).is_some_and(|symbol| symbol.is(name));
    match class.0.class.field_count {
        Some(count) => in_array(table, read(class.1 + count)?, is_it),
        None => in_stream(Stream::new(class.0, table), is_it),
    }
}

/// Six shorts a field: the name is the second, and the last two hold the offset and a tag.
fn in_array(table: usize, count: u16, is_it: impl Fn(u32) -> bool) -> Option<u32> {
    let mut rows = (table..).step_by(12).take(count.into());
    let row = rows.find(|row| read::<u16>(row + 2).is_some_and(|name| is_it(name.into())))?;
    Some(read::<u32>(row + 8)? >> 2)
}

fn in_stream(mut stream: Stream, is_it: impl Fn(u32) -> bool) -> Option<u32> {
    /// An initial value, a generic signature and a contention group each add a number.
    const WITH_EXTRA: u32 = 0b10101;
    let (count, _injected) = (stream.unsigned()?, stream.unsigned()?);
    for _ in 0..count.min(u16::MAX.into()) {
        let [name, _signature, offset, _access, flags] = [(); 5].map(|()| stream.unsigned());
        if is_it(name?) {
            return offset;
        }
        for _ in 0..(flags? & WITH_EXTRA).count_ones() {
            stream.unsigned()?;
        }
    }
    None
}
