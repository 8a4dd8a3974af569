//! The outermost fields of a profile, one at a time. Decoding a whole profile at once would let
//! two bytes of a hostile file claim a hundred of memory.

use prost::Message;

use super::damaged;
use crate::error::{Error, Result};

pub const SAMPLE: usize = 2;
pub const MAPPING: usize = 3;
pub const LOCATION: usize = 4;
pub const FUNCTION: usize = 5;
pub const STRING: usize = 6;
/// `profile.proto` ends at 15, and has room to grow.
const MAX_TAG: usize = 31;
const MAX_FIELD_BYTES: usize = 4 << 20;

const VARINT: usize = 0;
const DELIMITED: usize = 2;

pub struct Field<'a> {
    pub tag: usize,
    /// With the key and the length, so itself a profile.
    pub whole: &'a [u8],
    pub payload: &'a [u8],
}

pub fn all(mut bytes: &[u8]) -> impl Iterator<Item = Result<Field<'_>>> {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| next(&mut bytes).inspect_err(|_| bytes = &[]))
    })
}

pub fn messages<M: Message + Default>(bytes: &[u8], tag: usize) -> impl Iterator<Item = Result<M>> {
    all(bytes)
        .filter(move |field| !field.as_ref().is_ok_and(|field| field.tag != tag))
        .map(|field| M::decode(field?.payload).map_err(damaged))
}

/// pprof has no signature, but its first fields hold small numbers that names hardly ever do.
pub fn recognizes(head: &[u8]) -> bool {
    let is_binary = |field: Field| field.whole.iter().any(|&byte| byte <= 6);
    // Text can pass for a field or two by chance. A real field can be cut off by the head's end.
    let is_text = head.is_ascii() && all(head).take(3).any(|field| field.is_err());
    !is_text && all(head).take(8).flatten().any(is_binary)
}

fn next<'a>(bytes: &mut &'a [u8]) -> Result<Field<'a>> {
    let start = *bytes;
    let mut varint = || prost::decode_length_delimiter(&mut *bytes).map_err(damaged);
    let key = varint()?;
    let len = match (key >> 3, key & 7) {
        (1..=MAX_TAG, DELIMITED) => varint()?,
        (7..=MAX_TAG, VARINT) => varint().map(|_| 0)?,
        _ => return Err(damaged("a field is of no known kind")),
    };
    let payload = bytes.split_off(..len).ok_or_else(|| damaged("it ends within a field"))?;
    if len > MAX_FIELD_BYTES {
        return Err(Error::TooLarge);
    }
    Ok(Field { tag: key >> 3, whole: &start[..start.len() - bytes.len()], payload })
}
