//! An index of a module's functions, at 12 bytes each. Their names stay where they are.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, elf};
use stacktick_unwind::memory;
use stacktick_unwind::modules::Module;

use super::loaded;

pub const SYMBOL_SIZE: usize = size_of::<elf::Sym64<LE>>();
const BATCH: usize = 1024;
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

pub struct Symbols {
    source: Source,
    names: u64,
    functions: Vec<Function>,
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
        let data = &ReadCache::new(&file);
        let sections = elf::FileHeader64::<LE>::parse(data).ok()?.section_headers(LE, data).ok()?;
        let of_type = |kind| sections.iter().find(|section| section.sh_type(LE) == kind);
        let table = of_type(elf::SHT_SYMTAB).or_else(|| of_type(elf::SHT_DYNSYM))?;
        let names = sections.get(table.sh_link(LE) as usize)?.sh_offset(LE);
        let table = table.sh_offset(LE)..table.sh_offset(LE).checked_add(table.sh_size(LE))?;
        Self::index(Source::File(file), table, names)
    }

    pub fn of_memory(module: &'static Module) -> Option<Self> {
        let (table, names) = module.is_current().then(|| loaded::dynamic_symbols(module))??;
        Self::index(Source::Memory(module), table, names)
    }

    fn index(source: Source, table: Range<u64>, names: u64) -> Option<Self> {
        let end = table.end.min(table.start.saturating_add(MOST_SYMBOLS * SYMBOL_SIZE as u64));
        let (mut functions, mut batch) = (Vec::new(), vec![elf::Sym64::<LE>::default(); BATCH]);
        for position in (table.start..end).step_by(BATCH * SYMBOL_SIZE) {
            let count = BATCH.min((end - position) as usize / SYMBOL_SIZE);
            let length = source.read(position, object::bytes_of_slice_mut(&mut batch[..count]))?;
            functions.extend(batch[..length / SYMBOL_SIZE].iter().filter_map(|symbol| {
                let is_function = symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE);
                Some(Function {
                    size: symbol
                        .st_size(LE)
                        .try_into()
                        .ok()
                        .filter(|&size| is_function && size > 0)?,
                    start: symbol.st_value(LE).try_into().ok()?,
                    name: symbol.st_name(LE),
                })
            }));
        }
        functions.sort_unstable_by_key(|function| function.start);
        functions.shrink_to_fit();
        Some(Self { source, names, functions })
    }

    pub fn len(&self) -> usize {
        self.functions.len()
    }

    /// Never the name of a neighbour.
    pub fn name_at(&self, offset: u64) -> Option<String> {
        let after = self.functions.partition_point(|function| u64::from(function.start) <= offset);
        let function = self.functions[..after]
            .last()
            .filter(|f| offset - u64::from(f.start) < f.size.into())?;
        [256, LONGEST_NAME].into_iter().find_map(|room| {
            let mut name = vec![0; room];
            let length =
                self.source.read(self.names.checked_add(function.name.into())?, &mut name)?;
            let name = std::ffi::CStr::from_bytes_until_nul(&name[..length]).ok()?;
            (!name.is_empty()).then(|| name.to_string_lossy().into_owned())
        })
    }
}
