//! What a class's constant pool and annotations say of it.

use stacktick_sys::memory::{copy, follow, read};
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::WORD;

use crate::jvm::hotspot::views::method::{Class, Pool, Symbol};
use crate::jvm::hotspot::views::release::Change;

const LONGEST_ARRAY: usize = 1 << 20;
const DEEPEST_ANNOTATION: u32 = 16;

/// In the VM's own spelling and encoding.
pub struct MethodReference {
    pub class: Vec<u8>,
    pub name: Vec<u8>,
    pub signature: Vec<u8>,
}

/// The value of an annotation's element.
pub enum Value {
    Int(i32),
    Text(Vec<u8>),
    Array(Vec<Value>),
    Other,
}

pub type Elements = Vec<(Vec<u8>, Value)>;

fn byte_array(slot: usize) -> Option<Vec<u8>> {
    let array = follow(slot)?;
    let mut bytes = vec![0; (read::<u32>(array)? as usize).min(LONGEST_ARRAY)];
    copy(array + size_of::<u32>(), &mut bytes).map(|()| bytes)
}

impl Symbol {
    /// The bytes are modified UTF-8.
    pub fn to_vec(self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes).map(|()| bytes)
    }

    pub fn copy_to(self, bytes: &mut Vec<u8>) -> Option<()> {
        let text = self.text()?;
        bytes.resize(text.len(), 0);
        copy(text.start, bytes)
    }
}

impl Pool {
    fn entry(self, index: u16) -> Option<usize> {
        read(self.1 + self.0.class.pool_entries + usize::from(index) * WORD)
    }

    /// The two indexes of an entry that refers to others.
    fn halves(self, index: u16) -> Option<(u16, u16)> {
        self.entry(index).map(|entry| (entry as u16, (entry >> 16) as u16))
    }

    pub fn text(self, index: u16) -> Option<Vec<u8>> {
        self.symbol(index)?.to_vec()
    }

    /// JDK 8 has the class itself there, or until it is needed its name with the low bit set.
    fn class_name(self, index: u16) -> Option<Vec<u8>> {
        match self.entry(index)? {
            _ if self.0.release.has(Change::Modules) => self.text(self.halves(index)?.1),
            class if class & 1 == 0 => Class(self.0, class).name()?.to_vec(),
            name => Symbol(self.0, name - 1).to_vec(),
        }
    }

    /// The methods that the class's code calls.
    pub fn methods(self) -> Option<Vec<MethodReference>> {
        const METHOD_TAGS: [u8; 2] = [10, 11];
        let tags = (0..=u16::MAX).zip(byte_array(self.1 + self.0.class.pool_tags)?);
        let method = |(index, _)| {
            let (class, member) = self.halves(index)?;
            let (name, signature) = self.halves(member)?;
            let (name, signature) = (self.text(name)?, self.text(signature)?);
            Some(MethodReference { class: self.class_name(class)?, name, signature })
        };
        tags.filter(|entry| METHOD_TAGS.contains(&entry.1)).map(method).collect()
    }
}

impl Class {
    /// The elements of the annotation with this descriptor. The VM keeps the class file's bytes.
    pub fn annotation(self, descriptor: &str) -> Option<Elements> {
        let layout = &self.0.class;
        let bytes = byte_array(follow(self.1 + layout.annotations)? + layout.class_annotations)?;
        let mut reader = Reader { pool: self.pool()?, bytes: bytes.into_iter() };
        let mut all = (0..reader.short()?).map_while(|_| reader.annotation(0));
        all.find(|found| found.0 == descriptor.as_bytes()).map(|found| found.1)
    }
}

/// Reads the structures of the JVM specification's section 4.7.16.
struct Reader {
    pool: Pool,
    bytes: std::vec::IntoIter<u8>,
}

impl Reader {
    fn short(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes([self.bytes.next()?, self.bytes.next()?]))
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        self.short().and_then(|index| self.pool.text(index))
    }

    fn annotation(&mut self, depth: u32) -> Option<(Vec<u8>, Elements)> {
        let descriptor = self.text()?;
        let elements = (0..self.short()?).map(|_| Some((self.text()?, self.value(depth)?)));
        Some((descriptor, elements.collect::<Option<_>>()?))
    }

    fn value(&mut self, depth: u32) -> Option<Value> {
        let depth = Some(depth + 1).filter(|&depth| depth < DEEPEST_ANNOTATION)?;
        Some(match self.bytes.next()? {
            b'I' => Value::Int(self.short().and_then(|index| self.pool.entry(index))? as i32),
            b's' => Value::Text(self.text()?),
            b'[' => {
                Value::Array((0..self.short()?).map(|_| self.value(depth)).collect::<Option<_>>()?)
            }
            b'@' => self.annotation(depth).map(|_| Value::Other)?,
            b'e' => self.short().and(self.short()).map(|_| Value::Other)?,
            _ => self.short().map(|_| Value::Other)?,
        })
    }
}
