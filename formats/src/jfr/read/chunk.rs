//! One chunk, whose values are decoded on demand by the layouts in its metadata.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Text};
use super::metadata::{self, Field, Shape, Type, Types};
use crate::error::{Error, Result};
use crate::jfr::header::Header;
use crate::jfr::{CHECKPOINT_EVENT, METADATA_EVENT, damaged};

/// Real values nest two or three deep.
const MAX_NESTING: usize = 16;
/// Many small values can refer to one huge value. Real chunks use under a tenth of this.
const WORK_PER_BYTE: usize = 100;
const MIN_WORK: usize = 1 << 20;

pub struct Chunk<'a> {
    pub header: Header,
    bytes: &'a [u8],
    types: Types,
    constants: FxHashMap<(u64, u64), Cursor<'a>>,
    /// How many more bytes may be decoded.
    work_left: Cell<usize>,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// An absent field, or a float.
    None,
    Number(u64),
    Text(u64, Text<'a>),
    /// A type and a key.
    Constant(u64, u64),
    Struct(&'a Type, Cursor<'a>),
    Array(&'a Field, u64, Cursor<'a>),
}

impl Value<'_> {
    /// A number, or a constant's key.
    pub fn number(self) -> u64 {
        match self {
            Self::Number(number) | Self::Constant(_, number) => number,
            _ => 0,
        }
    }
}

impl<'a> Chunk<'a> {
    /// `spend` is told of the memory that each constant takes.
    pub fn parse(
        header: Header,
        bytes: &'a [u8],
        mut spend: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let metadata = bytes.get(header.metadata_position as usize..).unwrap_or_default();
        let types = metadata::parse(Cursor(metadata))?;
        let work_left = Cell::new(MIN_WORK + WORK_PER_BYTE * bytes.len());
        let mut chunk = Self { header, bytes, types, constants: FxHashMap::default(), work_left };

        let mut constants = FxHashMap::default();
        let mut events = Cursor(&bytes[Header::LEN..]);
        while !events.0.is_empty() {
            let (CHECKPOINT_EVENT, mut cursor) = events.event()? else { continue };
            for _start_duration_and_link in 0..3 {
                cursor.number()?;
            }
            let _reason = cursor.byte()?;
            for _ in 0..cursor.number()? {
                let type_id = cursor.number()?;
                for _ in 0..cursor.number()? {
                    spend(size_of::<((u64, u64), Cursor)>())?;
                    constants.entry((type_id, cursor.number()?)).or_insert(cursor);
                    chunk.skip(type_id, &mut cursor, 0)?;
                }
            }
        }
        chunk.constants = constants;
        Ok(chunk)
    }

    pub fn type_name(&self, id: u64) -> &str {
        self.types.get(&id).map_or("", |found| &found.name)
    }

    /// Every ordinary event, with the name of its type.
    pub fn events(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let mut events = Cursor(&self.bytes[Header::LEN..]);
        // `parse` has checked the framing, so the only error is the end.
        std::iter::from_fn(move || events.event().ok())
            .filter(|(id, _)| ![METADATA_EVENT, CHECKPOINT_EVENT].contains(id))
            .filter_map(|(id, fields)| {
                self.types.get(&id).map(|t| (&*t.name, Value::Struct(t, fields)))
            })
    }

    /// The value that a constant stands for, or `None` if the chunk lacks it.
    pub fn resolve<'s>(&'s self, value: Value<'s>) -> Result<Value<'s>> {
        let (Value::Constant(id, key) | Value::Text(id, Text::Constant(key))) = value else {
            return Ok(value);
        };
        self.constants.get(&(id, key)).map_or(Ok(Value::None), |&cursor| self.peek(id, cursor))
    }

    /// Several fields of a struct, or of a constant that is one, in a single pass.
    pub fn fields<'s, const N: usize>(
        &'s self,
        of: Value<'s>,
        names: [&str; N],
    ) -> Result<[Value<'s>; N]> {
        let mut values = [Value::None; N];
        let Value::Struct(layout, mut cursor) = self.resolve(of)? else { return Ok(values) };
        for field in &layout.fields {
            if let Some(index) = names.iter().position(|&name| name == &*field.name) {
                let mut at = cursor;
                values[index] = match field.is_array {
                    true => Value::Array(field, at.number()?, at),
                    false => self.peek_element(field, at)?,
                };
            }
            self.skip_field(field, &mut cursor, 0)?;
        }
        Ok(values)
    }

    pub fn elements<'s>(&'s self, array: Value<'s>) -> impl Iterator<Item = Result<Value<'s>>> {
        let array =
            if let Value::Array(field, len, at) = array { Some((field, len, at)) } else { None };
        array.into_iter().flat_map(move |(field, len, mut cursor)| {
            (0..len).map(move |_| {
                let element = self.peek_element(field, cursor)?;
                self.skip_element(field, &mut cursor, 0).map(|()| element)
            })
        })
    }

    /// A string, or the one that a symbol, a frame type or the like wraps. Empty if there is none.
    pub fn text<'s>(&'s self, mut value: Value<'s>) -> Result<String> {
        for _ in 0..MAX_NESTING {
            value = match self.resolve(value)? {
                constant @ Value::Text(_, Text::Constant(_)) => constant,
                Value::Text(_, text) => {
                    let text = text.decode();
                    return self.work(text.len()).map(|()| text);
                }
                Value::Struct(Type { fields, .. }, at) if fields.len() == 1 => {
                    self.peek_element(&fields[0], at)?
                }
                _ => break,
            };
        }
        Ok(String::new())
    }

    fn layout(&self, id: u64) -> Result<&Type> {
        self.types.get(&id).ok_or_else(|| damaged("a value has an unknown type"))
    }

    fn peek_element<'s>(&'s self, field: &Field, mut at: Cursor<'s>) -> Result<Value<'s>> {
        match field.is_constant {
            true => Ok(Value::Constant(field.type_id, at.number()?)),
            false => self.peek(field.type_id, at),
        }
    }

    fn peek<'s>(&'s self, id: u64, mut at: Cursor<'s>) -> Result<Value<'s>> {
        let layout = self.layout(id)?;
        Ok(match layout.shape {
            Shape::Byte => Value::Number(at.byte()?.into()),
            Shape::Number => Value::Number(at.number()?),
            Shape::Opaque(_) => Value::None,
            Shape::Text => Value::Text(id, self.read_text(&mut at)?),
            Shape::Struct => Value::Struct(layout, at),
        })
    }

    fn read_text<'s>(&self, cursor: &mut Cursor<'s>) -> Result<Text<'s>> {
        let text = cursor.text()?;
        if let Text::Utf16(bytes) = text {
            self.work(bytes.len())?;
        }
        Ok(text)
    }

    fn skip_field(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<()> {
        self.work(1)?;
        let count = if field.is_array { cursor.number()? } else { 1 };
        (0..count).try_for_each(|_| self.skip_element(field, cursor, depth))
    }

    fn skip_element(&self, field: &Field, cursor: &mut Cursor, depth: usize) -> Result<()> {
        self.work(1)?;
        if field.is_constant {
            cursor.number().map(drop)
        } else {
            self.skip(field.type_id, cursor, depth)
        }
    }

    fn skip(&self, id: u64, cursor: &mut Cursor, depth: usize) -> Result<()> {
        let layout = self.layout(id)?;
        match layout.shape {
            Shape::Byte => cursor.byte().map(drop),
            Shape::Number => cursor.number().map(drop),
            Shape::Opaque(len) => cursor.take(len).map(drop),
            Shape::Text => self.read_text(cursor).map(drop),
            Shape::Struct if depth > MAX_NESTING || layout.fields.is_empty() => {
                Err(damaged("a type is empty or contains itself"))
            }
            Shape::Struct => {
                layout.fields.iter().try_for_each(|field| self.skip_field(field, cursor, depth + 1))
            }
        }
    }

    fn work(&self, amount: usize) -> Result<()> {
        self.work_left.set(self.work_left.get().checked_sub(amount).ok_or(Error::TooLarge)?);
        Ok(())
    }
}
