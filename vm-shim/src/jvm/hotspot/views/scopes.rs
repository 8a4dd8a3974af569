//! The methods that are inlined at one pc of an nmethod, and their local variables.

use stacktick_sys::memory::{follow, read};
use stacktick_unwind::arch::WORD;
use stacktick_unwind::code::Home;

use super::code::Blob;
use super::cpu::GENERAL_REGISTERS;
use super::frames::Position;
use super::method::Method;
use super::stream::Stream;

/// A row of the table of pcs: an offset into the code, one into the scopes, and two more ints.
const ROW_SIZE: usize = 16;
const DEEPEST_INLINING: usize = 1024;

#[derive(Clone, Copy)]
pub struct Scope {
    nmethod: Blob,
    pub method: Method,
    /// The bytecode index, or `None` at the method's entry.
    pub index: Option<u32>,
    /// Offsets into the nmethod's scopes, or 0.
    caller: u32,
    locals: u32,
}

/// What a compiler says of a local variable that holds an object.
pub enum Local {
    Pointer(Home),
    Compressed(Home),
    /// Nothing else refers to the object, so it was never allocated.
    Dissolved,
    Unknown,
}

/// Innermost first. There are none where the nmethod says nothing of the pc.
pub fn at(nmethod: Blob, offset: u32, position: Position) -> impl Iterator<Item = Scope> {
    // A row describes the instructions that end at its pc.
    let row = match position {
        _ if nmethod.is_native_wrapper() => None,
        Position::OutsideBody => None,
        Position::AtCall => first_row_from(nmethod, offset),
        Position::Interrupted => first_row_from(nmethod, offset.wrapping_add(1)),
    };
    row.and_then(|row| Scope::read(nmethod, row.scope)).into_iter().flat_map(Scope::outwards)
}

/// The innermost scope at a return address, if the VM may stop a frame there. Only then does it
/// know the variables.
pub fn at_safepoint(nmethod: Blob, offset: u32) -> Option<Scope> {
    let row =
        first_row_from(nmethod, offset).filter(|row| row.pc == nmethod.1 + offset as usize)?;
    Scope::read(nmethod, row.scope).filter(|scope| scope.is_at_safepoint())
}

/// The first place after `pc` that the nmethod describes, and the innermost scope there.
pub fn after(nmethod: Blob, pc: usize) -> Option<(usize, Scope)> {
    let row = first_row_from(nmethod, (pc - nmethod.1) as u32 + 1)?;
    Some((row.pc, Scope::read(nmethod, row.scope)?))
}

/// The last place up to `pc` that the nmethod describes, and the innermost scope there.
pub fn before(nmethod: Blob, pc: usize) -> Option<(usize, Scope)> {
    let rows = Rows::of(nmethod)?;
    let row = rows.get(rows.first_from(pc + 1)?.checked_sub(1)?)?;
    Some((row.pc, Scope::read(nmethod, row.scope)?))
}

/// The innermost scope of each row, unless there are more than `most`.
pub fn all(nmethod: Blob, most: usize) -> Option<impl Iterator<Item = Scope>> {
    let rows = Rows::of(nmethod).filter(|rows| rows.count <= most)?;
    Some((0..rows.count).filter_map(move |index| Scope::read(nmethod, rows.get(index)?.scope)))
}

/// Every method that a scope can have, mixed with the classes and profiles that the code refers to.
pub fn candidates(nmethod: Blob) -> impl Iterator<Item = Method> {
    const MOST: usize = 1 << 16;
    let [start, end] = nmethod.0.blob.metadata.map(|place| place.of(nmethod.1));
    let slots = start.zip(end).map_or(0..0, |(start, end)| start..end).step_by(WORD).take(MOST);
    slots.filter_map(follow).map(move |address| Method(nmethod.0, address))
}

impl Scope {
    fn stream(nmethod: Blob, offset: u32) -> Option<Stream> {
        let scopes = nmethod.0.blob.scopes.of(nmethod.1).filter(|_| offset != 0)?;
        Some(Stream::new(nmethod.0, scopes + offset as usize))
    }

    fn read(nmethod: Blob, offset: u32) -> Option<Self> {
        let mut stream = Self::stream(nmethod, offset)?;
        let [caller, method, index, locals] = [(); 4].map(|()| stream.unsigned());
        let [metadata, _] = nmethod.0.blob.metadata;
        let metadata = metadata.of(nmethod.1)?;
        let method = follow(metadata + method?.checked_sub(1)? as usize * WORD)?;
        Some(Self {
            nmethod,
            method: Method(nmethod.0, method),
            // Indexes are stored plus one, so that 0 can be the method's entry.
            index: index?.checked_sub(1),
            caller: caller?,
            locals: locals?,
        })
    }

    /// Itself, and then the scopes that it is inlined in.
    pub fn outwards(self) -> impl Iterator<Item = Self> {
        core::iter::successors(Some(self), |scope| Self::read(scope.nmethod, scope.caller))
            .take(DEEPEST_INLINING)
    }

    /// The address of the instruction that it is at.
    pub fn bytecode(self) -> Option<usize> {
        Some(self.method.bytecodes()?.start + self.index? as usize)
    }

    /// Of an innermost scope. Only a safepoint says where the variables are.
    pub fn is_at_safepoint(self) -> bool {
        self.outwards().any(|scope| scope.locals != 0)
    }

    pub fn is_outermost(self) -> bool {
        self.caller == 0
    }

    /// Whether both are in the same inlined copy of one method.
    pub fn is_same_call(self, other: Self) -> bool {
        let callers =
            |scope: Self| scope.outwards().skip(1).map(|scope| (scope.method.1, scope.index));
        self.method.1 == other.method.1 && callers(self).eq(callers(other))
    }

    /// Whether both are at one bytecode of the same call.
    pub fn is_same_place(self, other: Self) -> bool {
        self.index == other.index && self.is_same_call(other)
    }

    /// Another bytecode of the same call.
    pub fn at(self, index: Option<u32>) -> Self {
        Self { index, locals: 0, ..self }
    }

    /// The variables before it must not be longs or doubles.
    pub fn local(self, number: u8) -> Option<Local> {
        const LOCATION: u32 = 0;
        const LAST_OF_ONE_NUMBER: u32 = 2;
        const OBJECT_ID: u32 = 6;
        let mut stream = Self::stream(self.nmethod, self.locals)?;
        (u32::from(number) < stream.unsigned()?).then_some(())?;
        let mut next = || {
            let tag =
                stream.unsigned().filter(|&tag| tag <= LAST_OF_ONE_NUMBER || tag == OBJECT_ID);
            tag.zip(stream.unsigned())
        };
        for _ in 0..number {
            next()?;
        }
        Some(match next()? {
            (LOCATION, location) => located(location).unwrap_or(Local::Unknown),
            (OBJECT_ID, _) => Local::Dissolved,
            _ => Local::Unknown,
        })
    }
}

/// From the low end: a type (4 bits), whether it is in a register, and a count of 32-bit slots.
fn located(location: u32) -> Option<Local> {
    const POINTER: u32 = 2;
    const COMPRESSED: u32 = 8;
    let slots = location >> 5;
    let home = match location >> 4 & 1 {
        0 => Home::Stack((slots * 4).try_into().ok()?),
        // A poll may name a vector register, whose number differs between releases. Another
        // safepoint must serve then.
        _ => Home::Register((slots / 2).try_into().ok().filter(|&it| it < GENERAL_REGISTERS)?),
    };
    match location & 15 {
        POINTER => Some(Local::Pointer(home)),
        COMPRESSED => Some(Local::Compressed(home)),
        _ => None,
    }
}

struct Row {
    pc: usize,
    scope: u32,
}

/// An nmethod's table of pcs, which is in their order.
struct Rows {
    code: usize,
    start: usize,
    count: usize,
}

impl Rows {
    #[inline(always)]
    fn of(nmethod: Blob) -> Option<Self> {
        let [start, end] = nmethod.0.blob.pcs.map(|place| place.of(nmethod.1));
        let count = end?.checked_sub(start?)? / ROW_SIZE;
        Some(Self { code: nmethod.code_start()?, start: start?, count })
    }

    /// The index of the first row at or after `pc`.
    #[inline(always)]
    fn first_from(&self, pc: usize) -> Option<usize> {
        let offset = pc.wrapping_sub(self.code) as i32;
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = (low + high) / 2;
            let is_before = read::<i32>(self.start + middle * ROW_SIZE)? < offset;
            if is_before { low = middle + 1 } else { high = middle }
        }
        Some(low)
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<Row> {
        let row = (index < self.count).then_some(self.start + index * ROW_SIZE)?;
        Some(Row { pc: self.code.wrapping_add(read::<i32>(row)? as usize), scope: read(row + 4)? })
    }
}

fn first_row_from(nmethod: Blob, offset: u32) -> Option<Row> {
    let rows = Rows::of(nmethod)?;
    rows.get(rows.first_from(nmethod.1 + offset as usize)?)
}
