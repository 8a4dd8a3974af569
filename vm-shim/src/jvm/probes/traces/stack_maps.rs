//! The types that a method's variables have at the targets of its jumps, which the verifier checks.

use stacktick_sys::with_std::*;

use super::class_file::{Method, NewConstants, Reader, put};

const STATIC: u16 = 0x8;
const FULL_FRAME: u8 = 255;

/// A tag, and for two of them a number.
#[derive(Clone, Copy)]
pub struct Type(u8, u16);

const TOP: Type = Type(0, 0);
const LONG: Type = Type(4, 0);
const OBJECT: u8 = 7;
/// With the offset of the instruction that made it.
const UNINITIALIZED: u8 = 8;

pub struct Frame {
    pub offset: usize,
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
}

impl Type {
    pub fn object(class: u16) -> Self {
        Self(OBJECT, class)
    }

    fn read(reader: &mut Reader) -> Option<Self> {
        let tag = reader.u8()?;
        Some(Self(tag, if tag >= OBJECT { reader.u16()? } else { 0 }))
    }

    fn slots(self) -> usize {
        1 + usize::from(matches!(self.0, 3 | 4))
    }
}

/// The variables that a method starts with.
pub fn parameters(
    method: &Method,
    this_class: u16,
    constants: &mut NewConstants,
) -> Option<Vec<Type>> {
    let mut types =
        Vec::from_iter((method.access & STATIC == 0).then_some(Type::object(this_class)));
    let mut rest = method.descriptor.strip_prefix(b"(")?;
    while !rest.starts_with(b")") {
        let element = rest.iter().position(|&byte| byte != b'[')?;
        let end = if rest[element] == b'L' {
            rest.iter().position(|&byte| byte == b';')?
        } else {
            element
        };
        let (descriptor, others) = rest.split_at(end + 1);
        types.push(match descriptor {
            [b'L', class @ .., b';'] => Type::object(constants.class(class)?),
            [b'[', ..] => Type::object(constants.class(descriptor)?),
            b"F" => Type(2, 0),
            b"D" => Type(3, 0),
            b"J" => LONG,
            _ => Type(1, 0),
        });
        rest = others;
    }
    Some(types)
}

/// Each frame of the table tells how it differs from the one before.
pub fn read(table: &[u8], mut locals: Vec<Type>) -> Option<Vec<Frame>> {
    let (reader, mut frames, mut next) = (&mut Reader::new(table), Vec::new(), 0);
    let types = |reader: &mut Reader, count: u16| {
        (0..count).map(|_| Type::read(reader)).collect::<Option<Vec<_>>>()
    };
    for _ in 0..reader.u16()? {
        let kind = reader.u8()?;
        let offset =
            next + usize::from(if kind < 128 { (kind % 64).into() } else { reader.u16()? });
        let stack_size = match kind {
            0..64 => 0,
            64..128 | 247 => 1,
            248..=251 => {
                locals.truncate(locals.len().checked_sub((251 - kind).into())?);
                0
            }
            252..=254 => {
                locals.extend(types(reader, (kind - 251).into())?);
                0
            }
            FULL_FRAME => {
                locals = reader.u16().and_then(|count| types(reader, count))?;
                reader.u16()?
            }
            _ => return None,
        };
        frames.push(Frame { offset, locals: locals.clone(), stack: types(reader, stack_size)? });
        next = offset + 1;
    }
    Some(frames)
}

impl Frame {
    /// Gives it the offsets of rewritten code.
    pub fn relocate(&mut self, moved: impl Fn(usize) -> Option<usize>) -> Option<()> {
        self.offset = moved(self.offset)?;
        for made in self.locals.iter_mut().chain(&mut self.stack).filter(|it| it.0 == UNINITIALIZED)
        {
            made.1 = moved(made.1.into())? as u16;
        }
        Some(())
    }
}

/// The table, in which each frame also has a long in the variable `slot`.
pub fn write(frames: Vec<Frame>, slot: u16) -> Option<Vec<u8>> {
    let (mut out, mut next) = (Vec::new(), 0);
    put(&mut out, &[frames.len().try_into().ok()?]);
    for Frame { offset, mut locals, stack } in frames {
        let unused = usize::from(slot).checked_sub(locals.iter().map(|it| it.slots()).sum())?;
        locals.extend(std::iter::repeat_n(TOP, unused).chain([LONG]));
        out.push(FULL_FRAME);
        put(&mut out, &[offset.checked_sub(next)? as u16]);
        next = offset + 1;
        for types in [locals, stack] {
            put(&mut out, &[types.len() as u16]);
            for Type(tag, number) in types {
                out.push(tag);
                put(&mut out, &[number][..(tag >= OBJECT).into()]);
            }
        }
    }
    Some(out)
}
