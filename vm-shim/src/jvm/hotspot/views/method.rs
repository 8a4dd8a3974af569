//! Views of methods, classes and their names.

use core::ops::Range;

use stacktick_sys::memory::{follow, read};
use stacktick_unwind::arch::{ADDRESS_LIMIT, WORD};

use super::layout::Layout;
use super::release::Change;
use super::stream::Stream;

#[derive(Clone, Copy)]
pub struct Method(pub &'static Layout, pub usize);
#[derive(Clone, Copy)]
pub struct Class(pub &'static Layout, pub usize);
#[derive(Clone, Copy)]
pub struct Pool(pub &'static Layout, pub usize);
#[derive(Clone, Copy)]
pub struct Symbol(pub &'static Layout, pub usize);

/// Metadata is aligned, which tells most other words from it without the cost of a fault.
fn metadata(slot: usize) -> Option<usize> {
    follow(slot).filter(|&address| is_plausible(address))
}

pub fn is_plausible(address: usize) -> bool {
    address.is_multiple_of(WORD) && (1 << 16..ADDRESS_LIMIT).contains(&address)
}

impl Method {
    fn constant_part(self) -> Option<usize> {
        is_plausible(self.1).then(|| metadata(self.1 + self.0.method.constant))?
    }

    fn pool(self) -> Option<Pool> {
        Some(Pool(self.0, metadata(self.constant_part()? + self.0.method.pool)?))
    }

    fn symbol(self, index_field: usize) -> Option<Symbol> {
        self.pool()?.symbol(read(self.constant_part()? + index_field)?)
    }

    pub fn holder(self) -> Option<Class> {
        Some(Class(self.0, metadata(self.pool()?.1 + self.0.class.pool_holder)?))
    }

    pub fn name(self) -> Option<Symbol> {
        self.symbol(self.0.method.name)
    }

    pub fn signature(self) -> Option<Symbol> {
        self.symbol(self.0.method.signature)
    }

    /// A method's signature starts with a parenthesis, which other memory hardly ever leads to.
    pub fn is_valid(self) -> bool {
        self.signature().is_some_and(|signature| signature.starts_with(b"("))
    }

    pub fn source_file(self) -> Option<Symbol> {
        let (pool, holder) = (self.pool()?, self.holder()?);
        let (pool, owner) = if self.0.release.has(Change::SourceFileInPool) {
            (pool, pool.1)
        } else {
            (holder.pool()?, holder.1)
        };
        pool.symbol(read(owner + self.0.class.source_file)?)
    }

    pub fn is_native(self) -> Option<bool> {
        const NATIVE: u16 = 0x100;
        Some(read::<u16>(self.1 + self.0.method.access)? & NATIVE != 0)
    }

    pub fn is_synchronized(self) -> Option<bool> {
        const SYNCHRONIZED: u16 = 0x20;
        Some(read::<u16>(self.1 + self.0.method.access)? & SYNCHRONIZED != 0)
    }

    fn constant_flags(self) -> Option<u16> {
        read(self.constant_part()? + self.0.method.constant_flags)
    }

    /// Whether the VM leaves it out of stack traces. JDK 8's tables do not say.
    pub fn is_hidden(self) -> bool {
        const IN_METHOD: u16 = 1 << 3;
        const IN_CONSTANT_PART: u16 = 1 << 12;
        let bit = match self.0.method.flags {
            Some(flags) => read::<u16>(self.1 + flags).map(|flags| flags & IN_METHOD),
            None => self
                .constant_flags()
                .filter(|_| self.0.release.has(Change::VirtualThreads))
                .map(|flags| flags & IN_CONSTANT_PART),
        };
        bit.is_some_and(|bit| bit != 0)
    }

    pub fn bytecodes(self) -> Option<Range<usize>> {
        let constant = self.constant_part()?;
        let start = constant + self.0.method.code;
        Some(start..start + usize::from(read::<u16>(constant + self.0.method.code_size)?))
    }

    /// Pairs of a bytecode index and the line that starts there.
    pub fn lines(self) -> Option<impl Iterator<Item = (i32, i32)>> {
        const HAS_LINES: u16 = 1;
        const LONG_FORM: u8 = 0xff;
        (self.constant_flags()? & HAS_LINES != 0).then_some(())?;
        let (mut stream, mut index, mut line) =
            (Stream::new(self.0, self.bytecodes()?.end), 0i32, 0i32);
        let pairs = core::iter::from_fn(move || {
            let (index_step, line_step) = match stream.byte().filter(|&byte| byte != 0)? {
                LONG_FORM => (stream.signed()?, stream.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (index, line) = (index.wrapping_add(index_step), line.wrapping_add(line_step));
            Some((index, line))
        });
        Some(pairs.take(u16::MAX.into()))
    }
}

impl Class {
    pub fn name(self) -> Option<Symbol> {
        is_plausible(self.1).then(|| Some(Symbol(self.0, metadata(self.1 + self.0.class.name)?)))?
    }

    pub fn is_named(self, name: &str) -> bool {
        self.name().is_some_and(|own| own.is(name))
    }

    pub fn parent(self) -> Option<Self> {
        Some(Self(self.0, metadata(self.1 + self.0.class.parent)?))
    }

    pub fn pool(self) -> Option<Pool> {
        Some(Pool(self.0, metadata(self.1 + self.0.class.pool)?))
    }

    pub fn methods(self) -> Option<impl Iterator<Item = Method>> {
        let array = metadata(self.1 + self.0.class.methods)?;
        let slots = (array + WORD..).step_by(WORD).take(read::<u16>(array)?.into());
        Some(slots.filter_map(move |slot| Some(Method(self.0, metadata(slot)?))))
    }

    /// In bytes. The low bits of the same word are flags.
    pub fn instance_size(self) -> Option<usize> {
        Some(read::<u32>(self.1 + self.0.class.instance_size)? as usize & !(WORD - 1))
    }
}

impl Pool {
    pub fn symbol(self, index: u16) -> Option<Symbol> {
        (1..read::<i32>(self.1 + self.0.class.pool_length)?)
            .contains(&index.into())
            .then_some(())?;
        Some(Symbol(
            self.0,
            metadata(self.1 + self.0.class.pool_entries + usize::from(index) * WORD)?,
        ))
    }
}

impl Symbol {
    /// The bytes are modified UTF-8.
    pub fn text(self) -> Option<Range<usize>> {
        let start = self.1 + self.0.class.symbol_text;
        Some(start..start + usize::from(read::<u16>(self.1 + self.0.class.symbol_length)?))
    }

    pub fn starts_with(self, prefix: &[u8]) -> bool {
        self.has_at(0, prefix)
    }

    pub fn has_at(self, offset: usize, part: &[u8]) -> bool {
        self.text().is_some_and(|text| {
            text.len() >= offset + part.len() && has_bytes(text.start + offset, part)
        })
    }

    pub fn is(self, name: &str) -> bool {
        self.text()
            .is_some_and(|text| text.len() == name.len() && has_bytes(text.start, name.as_bytes()))
    }

    pub fn is_joined(self, start: &str, end: &str) -> bool {
        self.text().is_some_and(|text| text.len() == start.len() + end.len())
            && self.has_at(start.len(), end.as_bytes())
            && self.starts_with(start.as_bytes())
    }
}

pub fn has_bytes(address: usize, expected: &[u8]) -> bool {
    (address..).zip(expected).all(|(address, &byte)| read(address) == Some(byte))
}
