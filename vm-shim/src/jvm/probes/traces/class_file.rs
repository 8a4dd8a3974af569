//! As much of a class file's structure as it takes to replace some methods' code. All else is copied
//! byte for byte, which no crate that reads and writes class files does.

use std::ops::Range;

use stacktick_sys::with_std::*;

const UTF8: u8 = 1;
const CLASS: u8 = 7;
const STRING: u8 = 8;
pub const FIELD: u8 = 9;
pub const METHOD: u8 = 10;
const NAME_AND_TYPE: u8 = 12;
const POOL_START: usize = 10;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let part = self.bytes.get(self.position..)?.get(..length)?;
        self.position += length;
        Some(part)
    }

    pub fn u8(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    pub fn i32(&mut self) -> Option<i32> {
        Some(i32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    /// Each one's name, and where its contents are.
    pub fn attributes(&mut self) -> Option<Vec<(u16, Range<usize>)>> {
        let count = self.u16()?;
        let attribute = |_| {
            let (name, length) = (self.u16()?, usize::try_from(self.i32()?).ok()?);
            self.take(length).map(|_| (name, self.position - length..self.position))
        };
        (0..count).map(attribute).collect()
    }
}

pub fn put(out: &mut Vec<u8>, numbers: &[u16]) {
    out.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
}

pub fn put_sized(out: &mut Vec<u8>, contents: &[u8]) {
    out.extend((contents.len() as u32).to_be_bytes());
    out.extend(contents);
}

/// Constants to follow a pool's own. Each function gives `None` once the pool is full.
pub struct NewConstants {
    /// The index of the next.
    pub count: u16,
    pub bytes: Vec<u8>,
}

impl NewConstants {
    pub fn after(count: u16) -> Self {
        Self { count, bytes: Vec::new() }
    }

    fn add(&mut self, tag: u8, numbers: &[u16], rest: &[u8]) -> Option<u16> {
        let next = self.count.checked_add(1)?;
        self.bytes.push(tag);
        put(&mut self.bytes, numbers);
        self.bytes.extend(rest);
        Some(std::mem::replace(&mut self.count, next))
    }

    pub fn text(&mut self, text: &[u8]) -> Option<u16> {
        self.add(UTF8, &[text.len().try_into().ok()?], text)
    }

    pub fn class(&mut self, name: &[u8]) -> Option<u16> {
        let name = self.text(name)?;
        self.add(CLASS, &[name], &[])
    }

    pub fn string(&mut self, text: &[u8]) -> Option<u16> {
        let text = self.text(text)?;
        self.add(STRING, &[text], &[])
    }

    pub fn long(&mut self, value: u64) -> Option<u16> {
        let index = self.add(5, &[], &value.to_be_bytes());
        self.count = self.count.checked_add(1)?;
        index
    }

    /// Of a [`FIELD`] or a [`METHOD`]: its class, name and descriptor.
    pub fn member(&mut self, tag: u8, [class, name, descriptor]: [&str; 3]) -> Option<u16> {
        let parts = [self.text(name.as_bytes())?, self.text(descriptor.as_bytes())?];
        let parts = [self.class(class.as_bytes())?, self.add(NAME_AND_TYPE, &parts, &[])?];
        self.add(tag, &parts, &[])
    }
}

pub struct Method<'a> {
    pub access: u16,
    pub name: &'a [u8],
    pub descriptor: &'a [u8],
    /// The contents of its attribute `Code`.
    pub code: Range<usize>,
}

pub struct ClassFile<'a> {
    pub bytes: &'a [u8],
    /// By index. Other kinds of constant are empty.
    texts: Vec<&'a [u8]>,
    pool_end: usize,
    pub this_class: u16,
    /// Those that have code.
    pub methods: Vec<Method<'a>>,
}

impl<'a> ClassFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader { bytes, position: POOL_START - 2 };
        let (count, mut texts) = (reader.u16()?, vec![&[][..]]);
        while texts.len() < count.into() {
            let tag = reader.u8()?;
            let length = match tag {
                UTF8 => reader.u16()?.into(),
                CLASS | STRING | 16 | 19 | 20 => 2,
                15 => 3,
                3 | 4 | 9..=12 | 17 | 18 => 4,
                5 | 6 => 8,
                _ => return None,
            };
            let contents = reader.take(length)?;
            // A long or a double takes two places.
            texts.extend(std::iter::repeat_n(
                if tag == UTF8 { contents } else { &[] },
                1 + usize::from(matches!(tag, 5 | 6)),
            ));
        }
        let pool_end = reader.position;
        let [_access, this_class, _parent, interfaces] = [(); 4].map(|()| reader.u16());
        reader.take(2 * usize::from(interfaces?))?;
        for _field in 0..reader.u16()? {
            reader.take(6).and_then(|_| reader.attributes())?;
        }
        let (text, mut methods) = (|index: u16| texts.get(usize::from(index)).copied(), Vec::new());
        for _ in 0..reader.u16()? {
            let (access, name, descriptor) =
                (reader.u16()?, text(reader.u16()?)?, text(reader.u16()?)?);
            let code = reader.attributes()?.into_iter().find(|it| text(it.0) == Some(b"Code"));
            methods.extend(code.map(|(_, code)| Method { access, name, descriptor, code }));
        }
        Some(Self { bytes, texts, pool_end, this_class: this_class?, methods })
    }

    pub fn text(&self, index: u16) -> Option<&'a [u8]> {
        self.texts.get(usize::from(index)).copied()
    }

    pub fn new_constants(&self) -> NewConstants {
        NewConstants::after(self.texts.len() as u16)
    }

    /// `codes` come in the order of the file.
    pub fn with(&self, constants: &NewConstants, codes: &[(Range<usize>, Vec<u8>)]) -> Vec<u8> {
        let mut out = self.bytes[..POOL_START - 2].to_vec();
        put(&mut out, &[constants.count]);
        out.extend(self.bytes[POOL_START..self.pool_end].iter().chain(&constants.bytes));
        let mut copied = self.pool_end;
        for (old, new) in codes {
            out.extend(&self.bytes[copied..old.start - size_of::<u32>()]);
            put_sized(&mut out, new);
            copied = old.end;
        }
        out.extend(&self.bytes[copied..]);
        out
    }
}
