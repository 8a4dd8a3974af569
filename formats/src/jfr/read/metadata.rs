//! A chunk's types, from the tree of elements in its metadata event.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use crate::error::{Error, Result};
use crate::jfr::{METADATA_EVENT, damaged};

/// A JDK's own takes about 100 KB.
const MAX_METADATA_BYTES: usize = 4 << 20;
/// A real tree has five levels: root, metadata, class, field and annotation.
const MAX_DEPTH: usize = 16;
const MAX_NUMBER_LEN: usize = 20;

pub type Types = FxHashMap<u64, Type>;

pub struct Type {
    pub name: Rc<str>,
    pub shape: Shape,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Byte,
    Number,
    /// A float or a double, by its size. Nothing that we read needs the value.
    Opaque(u64),
    Text,
    Struct,
}

pub struct Field {
    pub name: Rc<str>,
    pub type_id: u64,
    /// The field holds a key in the constant pool of its type.
    pub is_constant: bool,
    pub is_array: bool,
}

pub fn parse(mut at: Cursor) -> Result<Types> {
    let (METADATA_EVENT, mut cursor) = at.event()? else {
        return Err(damaged("a chunk has no metadata"));
    };
    if cursor.0.len() > MAX_METADATA_BYTES {
        return Err(Error::TooLarge);
    }
    for _start_duration_and_id in 0..3 {
        cursor.number()?;
    }
    let strings = (0..cursor.number()?).map(|_| Ok(cursor.text()?.decode().into()));
    let strings: Vec<Rc<str>> = strings.collect::<Result<_>>()?;
    let mut parser = Parser { cursor, strings: &strings, types: Types::default() };
    parser.element(0)?;
    Ok(parser.types)
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    strings: &'a [Rc<str>],
    types: Types,
}

impl<'a> Parser<'a> {
    fn string(&mut self) -> Result<&'a Rc<str>> {
        let index = self.cursor.number()? as usize;
        self.strings.get(index).ok_or_else(|| damaged("its metadata lacks a string"))
    }

    /// Notes the types in an element, and returns the element if it is a field.
    fn element(&mut self, depth: usize) -> Result<Option<Field>> {
        if depth > MAX_DEPTH {
            return Err(damaged("its metadata is nested too deeply"));
        }
        let tag = self.string()?;
        let (mut name, mut id, mut class) = (None, None, None);
        let (mut is_constant, mut is_array) = (false, false);
        for _ in 0..self.cursor.number()? {
            let (key, value) = (self.string()?, self.string()?);
            let number = || (value.len() <= MAX_NUMBER_LEN).then(|| value.parse::<u64>().ok())?;
            match &**key {
                "name" => name = Some(value.clone()),
                "id" => id = number(),
                "class" => class = number(),
                "constantPool" => is_constant = true,
                "dimension" => is_array = number() != Some(0),
                _ => {}
            }
        }
        let mut fields = Vec::new();
        for _ in 0..self.cursor.number()? {
            fields.extend(self.element(depth + 1)?);
        }
        match (&**tag, name, id, class) {
            ("class", Some(name), Some(id), _) => {
                // JDK 9 and 10 have the same events under another name.
                let name = match name.strip_prefix("com.oracle.") {
                    Some(later) if later.starts_with("jdk.") => later.into(),
                    _ => name,
                };
                self.types.insert(id, Type { shape: shape(&name), name, fields });
                Ok(None)
            }
            ("field", Some(name), _, Some(type_id)) => {
                Ok(Some(Field { name, type_id, is_constant, is_array }))
            }
            ("class" | "field", ..) => Err(damaged("a type or field has no name or id")),
            _ => Ok(None),
        }
    }
}

fn shape(name: &str) -> Shape {
    match name {
        "boolean" | "byte" => Shape::Byte,
        "char" | "short" | "int" | "long" => Shape::Number,
        "float" => Shape::Opaque(4),
        "double" => Shape::Opaque(8),
        "java.lang.String" => Shape::Text,
        _ => Shape::Struct,
    }
}
