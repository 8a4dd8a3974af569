//! An index of a module's functions, at 12 bytes each. Their names stay where they are.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf};
use stacktick_sys::elf::{DT_STRTAB, DT_SYMTAB, SYMBOL_SIZE};
use stacktick_sys::memory;
use stacktick_unwind::modules::Module;

const BATCH: usize = 1024;
const BLOCK: usize = 32;
/// The rest of a larger table is left to the symbolizer.
const MOST_SYMBOLS: u64 = 1 << 20;
const LONGEST_NAME: usize = 16 << 10;

enum Source {
    File(File),
    /// For a module whose file is gone.
    Memory(&'static Module),
}

#[derive(Clone, Copy)]
struct Function {
    start: u32,
    size: u32,
    name: u32,
}

#[derive(Default)]
pub struct Symbols {
    /// With the position of the names.
    source: Option<(Source, u64)>,
    functions: List,
    /// Assembly often gives its functions no size. These too start one.
    entries: List,
    /// These may start one, or lie inside it.
    labels: List,
}

#[derive(Default)]
struct List {
    rows: Vec<Function>,
    /// The start of each block of rows. A search then misses the cache in one block alone.
    blocks: Vec<u32>,
}

impl Source {
    /// Returns how much was read.
    fn read(&self, position: u64, into: &mut [u8]) -> Option<usize> {
        match self {
            Self::File(file) => file.read_at(into, position).ok(),
            Self::Memory(module) => {
                let length = into.len().min(module.range().end.checked_sub(position as usize)?);
                memory::copy(position as usize, &mut into[..length])?;
                module.is_current().then_some(length)
            }
        }
    }
}

impl Symbols {
    pub fn of_file(file: File) -> Option<Self> {
        let data = &super::reader::cached(&file);
        let sections = elf::FileHeader64::<LE>::parse(data).ok()?.section_headers(LE, data).ok()?;
        let of_type = |kind| sections.iter().find(|section| section.sh_type(LE) == kind);
        let table = of_type(elf::SHT_SYMTAB).or_else(|| of_type(elf::SHT_DYNSYM))?;
        let names = sections.get(table.sh_link(LE) as usize)?.sh_offset(LE);
        let table = table.sh_offset(LE)..table.sh_offset(LE).checked_add(table.sh_size(LE))?;
        Self::index(Source::File(file), table, names)
    }

    pub fn of_memory(module: &'static Module) -> Option<Self> {
        let dynamic = module.image().dynamic().filter(|_| module.is_current())?;
        let (table, names) = (dynamic.pointer(DT_SYMTAB)?, dynamic.pointer(DT_STRTAB)?);
        let end = table + dynamic.symbol_count()? * SYMBOL_SIZE;
        Self::index(Source::Memory(module), table as u64..end as u64, names as u64)
    }

    fn index(source: Source, table: Range<u64>, names: u64) -> Option<Self> {
        let end = table.end.min(table.start.saturating_add(MOST_SYMBOLS * SYMBOL_SIZE as u64));
        let (mut index, mut batch) = (Self::default(), vec![elf::Sym64::<LE>::default(); BATCH]);
        for position in (table.start..end).step_by(BATCH * SYMBOL_SIZE) {
            let count = BATCH.min((end - position) as usize / SYMBOL_SIZE);
            let length = source.read(position, object::bytes_of_slice_mut(&mut batch[..count]))?;
            batch[..length / SYMBOL_SIZE].iter().for_each(|symbol| _ = index.add(symbol));
        }
        [&mut index.functions, &mut index.entries, &mut index.labels]
            .into_iter()
            .for_each(List::sort);
        Some(Self { source: Some((source, names)), ..index })
    }

    fn add(&mut self, symbol: &elf::Sym64<LE>) -> Option<()> {
        let function = Function {
            size: symbol.st_size(LE).try_into().ok()?,
            start: symbol.st_value(LE).try_into().ok()?,
            name: symbol.st_name(LE),
        };
        let list = match (symbol.st_type(), function.size) {
            _ if symbol.is_undefined(LE) || symbol.is_absolute(LE) => return None,
            (elf::STT_FUNC | elf::STT_NOTYPE, 1..) => &mut self.functions,
            (elf::STT_NOTYPE, 0) if symbol.is_local() => &mut self.labels,
            (elf::STT_FUNC | elf::STT_NOTYPE, 0) => &mut self.entries,
            _ => return None,
        };
        list.rows.push(function);
        Some(())
    }

    pub fn len(&self) -> usize {
        self.functions.rows.len() + self.entries.rows.len() + self.labels.rows.len()
    }

    /// The last function with a size that starts at or before `offset`.
    pub fn function_before(&self, offset: u64) -> Option<Range<u64>> {
        self.functions.around(offset).0.map(Function::code)
    }

    /// The code around `offset` in which no function is known to start or to end.
    pub fn gap_around(&self, offset: u64) -> Range<u64> {
        let (before, after): (Vec<_>, Vec<_>) =
            [&self.functions, &self.entries].into_iter().map(|list| list.around(offset)).unzip();
        let start = before.into_iter().flatten().map(|function| function.code().end).max();
        let end = after.into_iter().flatten().map(|function| function.code().start).min();
        start.unwrap_or(0)..end.unwrap_or(u64::MAX)
    }

    /// The name of the function at `start`, unless its size says that it ends before `offset`.
    pub fn name_at(&self, start: u64, offset: u64) -> Option<String> {
        let function =
            [&self.functions, &self.entries, &self.labels].into_iter().find_map(|list| {
                list.around(start).0.filter(|function| {
                    function.code().start == start
                        && (function.size == 0 || offset < function.code().end)
                })
            })?;
        let (source, names) = self.source.as_ref()?;
        [256, LONGEST_NAME].into_iter().find_map(|room| {
            let mut name = vec![0; room];
            let length = source.read(names.checked_add(function.name.into())?, &mut name)?;
            let name = std::ffi::CStr::from_bytes_until_nul(&name[..length]).ok()?;
            // AArch64 marks code and data with `$x` and `$d`.
            let is_name = !matches!(name.to_bytes(), [b'$', b'x' | b'd', ..] if function.size == 0);
            (is_name && !name.is_empty()).then(|| name.to_string_lossy().into_owned())
        })
    }
}

impl Function {
    fn code(self) -> Range<u64> {
        self.start.into()..u64::from(self.start) + u64::from(self.size)
    }
}

impl List {
    fn sort(&mut self) {
        self.rows.sort_unstable_by_key(|function| function.start);
        self.rows.shrink_to_fit();
        self.blocks = self.rows.chunks(BLOCK).map(|block| block[0].start).collect();
    }

    /// The last that starts at or before `offset`, and the next.
    fn around(&self, offset: u64) -> (Option<Function>, Option<Function>) {
        let begun = self.blocks.partition_point(|&start| u64::from(start) <= offset);
        let first = begun.saturating_sub(1) * BLOCK;
        let block = self.rows[first..].iter().take(BLOCK);
        let after = first + block.filter(|function| u64::from(function.start) <= offset).count();
        (self.rows[..after].last().copied(), self.rows.get(after).copied())
    }
}
