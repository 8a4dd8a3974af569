//! The binaries that a process has loaded. They are read from its memory, since their files may have
//! been replaced.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::pod::{Pod, from_bytes};

use crate::attach::Target;

const PAGE: u64 = 4096;
const LONGEST_CHAIN: u64 = 1 << 12;

pub struct Memory(File);

impl Memory {
    pub fn bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.0.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        Some(*from_bytes(&self.bytes(address, size_of::<T>())?).ok()?.0)
    }

    pub fn words(&self, range: Range<u64>) -> Vec<u64> {
        let bytes = self.bytes(range.start, (range.end - range.start) as usize).unwrap_or_default();
        bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Executable,
    Other,
    /// With those that an old glibc splits its functions among.
    CLibrary,
    Loader,
}

struct Binary {
    role: Role,
    bias: u64,
    code: Vec<Range<u64>>,
    /// Where its last executable segment leaves the rest of a page unused.
    slack: Range<u64>,
    tags: Vec<(u32, u64)>,
}

/// In the order in which the loader would search them.
pub struct Binaries {
    pub memory: Memory,
    all: Vec<Binary>,
    /// The code that may hold a lock which loading needs, or be half-way through a change.
    delicate: Vec<Range<u64>>,
    pub is_musl: bool,
}

impl Binaries {
    pub fn of(target: &Target) -> Result<Self> {
        let memory = Memory(
            File::open(format!("/proc/{}/mem", target.pid)).map_err(|it| target.refusal(it))?,
        );
        let vector =
            std::fs::read(format!("/proc/{}/auxv", target.pid)).map_err(|it| target.refusal(it))?;
        let words =
            Vec::from_iter(vector.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        let auxiliary =
            |key| words.chunks_exact(2).find(|pair| pair[0] == key).map_or(0, |pair| pair[1]);
        let maps = target.read("maps")?;
        let binary = |line: &str| {
            let fields = Vec::from_iter(line.split_whitespace());
            let start = u64::from_str_radix(fields.first()?.split('-').next()?, 16).ok()?;
            let path = fields.get(5).filter(|path| {
                !path.starts_with("/dev/") && (path.starts_with('/') || **path == "[vdso]")
            })?;
            (fields[2] == "00000000" && fields[1].starts_with('r') && fields[1].ends_with('p'))
                .then_some(())?;
            let (mut binary, name) = (Binary::at(start, &memory)?, path.rsplit('/').next()?);
            let is_of_c = ["libc.", "libc-", "libpthread", "libdl", "ld-musl", "[vdso]"]
                .iter()
                .any(|it| name.starts_with(it));
            binary.role = match binary.has(auxiliary(libc::AT_ENTRY)) {
                _ if is_of_c => Role::CLibrary,
                _ if start == auxiliary(libc::AT_BASE) || name.starts_with("ld-") => Role::Loader,
                true => Role::Executable,
                false => Role::Other,
            };
            // A file may be mapped as mere data too.
            let is_code = |line: &str| {
                line.split_once('-').is_some_and(|(from, rest)| {
                    u64::from_str_radix(from, 16) == Ok(binary.code[0].start / PAGE * PAGE)
                        && rest.contains("xp ")
                })
            };
            maps.lines().any(is_code).then_some(binary)
        };
        let mut all = Vec::from_iter(maps.lines().filter_map(binary));
        all.sort_by_key(|binary| binary.role);
        let is_delicate =
            |it: &&Binary| it.role >= Role::CLibrary || it.symbol("malloc", &memory).is_some();
        let delicate = all.iter().filter(is_delicate).flat_map(|it| it.code.clone()).collect();
        let is_musl = !all.iter().any(|it| it.symbol("gnu_get_libc_version", &memory).is_some());
        Ok(Self { memory, all, delicate, is_musl })
    }

    /// A sanitizer's stand-in comes before the C library's own.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        self.all.iter().find_map(|binary| binary.symbol(name, &self.memory))
    }

    pub fn is_delicate(&self, pc: u64) -> bool {
        self.delicate.iter().any(|code| code.contains(&pc))
    }

    pub fn is_of_loader(&self, pc: u64) -> bool {
        self.all.iter().any(|it| it.role == Role::Loader && it.has(pc))
    }

    pub fn is_of_c_library(&self, pc: u64) -> bool {
        self.all.iter().any(|it| it.role == Role::CLibrary && it.has(pc))
    }

    /// Whether the thread holds one of the loader's locks, as in a constructor. They are recursive
    /// mutexes among its variables: a state, a count, an owner, a number of users and a kind.
    pub fn is_in_loader(&self, tid: u32) -> bool {
        let words = self.symbol("_rtld_global").map(|it| self.memory.words(it)).unwrap_or_default();
        words.windows(3).any(|it| {
            it[0] >> 32 != 0 && it[1] as u32 == tid && it[2] == libc::PTHREAD_MUTEX_RECURSIVE as u64
        })
    }

    /// Room for code, in a binary that is never unloaded.
    pub fn slack(&self, size: usize) -> Option<u64> {
        let mut lasting = self
            .all
            .iter()
            .filter(|it| it.role != Role::Other && it.tags.iter().any(|tag| tag.0 == elf::DT_RELA));
        lasting.find_map(|it| {
            Some(it.slack.start.next_multiple_of(16))
                .filter(|start| start + size as u64 + 8 <= it.slack.end)
        })
    }
}

impl Binary {
    fn at(start: u64, memory: &Memory) -> Option<Self> {
        let header =
            memory.read::<FileHeader64<LE>>(start).filter(|it| it.e_ident.magic == elf::ELFMAG)?;
        let places = (start.checked_add(header.e_phoff.get(LE))?..)
            .step_by(size_of::<ProgramHeader64<LE>>());
        let segments: Vec<ProgramHeader64<LE>> = places
            .take(header.e_phnum.get(LE).min(64).into())
            .map(|at| memory.read(at))
            .collect::<Option<_>>()?;
        let of_kind = |kind| segments.iter().filter(move |it| it.p_type.get(LE) == kind);
        let bias = start.wrapping_sub(of_kind(elf::PT_LOAD).next()?.p_vaddr.get(LE) / PAGE * PAGE);
        let range = |it: &ProgramHeader64<LE>| {
            let start = bias.wrapping_add(it.p_vaddr.get(LE));
            start..start.saturating_add(it.p_memsz.get(LE))
        };
        let code = Vec::from_iter(
            of_kind(elf::PT_LOAD).filter(|it| it.p_flags.get(LE) & elf::PF_X != 0).map(range),
        );
        let end = code.last()?.end;
        let next = of_kind(elf::PT_LOAD)
            .map(|it| range(it).start / PAGE * PAGE)
            .filter(|&it| it >= end / PAGE * PAGE && it > code[0].start)
            .min();
        let slack = end..end.checked_next_multiple_of(PAGE)?.min(next.unwrap_or(u64::MAX));
        let entries =
            range(of_kind(elf::PT_DYNAMIC).next()?).step_by(size_of::<Dyn64<LE>>()).take(256);
        let tags = entries
            .map_while(|at| memory.read::<Dyn64<LE>>(at))
            .map(|it| (it.d_tag.get(LE) as u32, it.d_val.get(LE)));
        Some(Self {
            role: Role::Other,
            bias,
            code,
            slack,
            tags: tags.take_while(|tag| tag.0 != elf::DT_NULL).collect(),
        })
    }

    fn has(&self, pc: u64) -> bool {
        self.code.iter().any(|code| code.contains(&pc))
    }

    /// glibc adds the bias to these pointers, and musl does not.
    fn table(&self, tag: u32) -> Option<u64> {
        let pointer = self.tags.iter().find(|it| it.0 == tag)?.1;
        Some(if pointer < self.bias { pointer + self.bias } else { pointer })
    }

    fn symbol(&self, name: &str, memory: &Memory) -> Option<Range<u64>> {
        let (symbols, strings) = (self.table(elf::DT_SYMTAB)?, self.table(elf::DT_STRTAB)?);
        let number = |at: u64| memory.read::<u32>(at).map(u64::from);
        let candidates: Vec<u64> = if let Some(table) = self.table(elf::DT_GNU_HASH) {
            let (count, first, buckets) =
                (number(table)?, number(table + 4)?, table + 16 + 8 * number(table + 8)?);
            let start = number(
                buckets + 4 * u64::from(elf::gnu_hash(name.as_bytes())).checked_rem(count)?,
            )?;
            let chain = buckets + 4 * count + 4 * start.checked_sub(first)?;
            let last = (0..LONGEST_CHAIN)
                .find(|index| number(chain + 4 * index).is_none_or(|hash| hash & 1 != 0))?;
            (start..=start + last).collect()
        } else {
            let table = self.table(elf::DT_HASH)?;
            let count = number(table)?;
            let start =
                number(table + 8 + 4 * u64::from(elf::hash(name.as_bytes())).checked_rem(count)?);
            let chain =
                std::iter::successors(start, |index| number(table + 8 + 4 * (count + index)));
            chain.take_while(|&index| index != 0).take(LONGEST_CHAIN as usize).collect()
        };
        let wanted = [name.as_bytes(), b"\0"].concat();
        candidates.into_iter().find_map(|index| {
            let symbol =
                memory.read::<Sym64<LE>>(symbols + index * size_of::<Sym64<LE>>() as u64)?;
            let is_it =
                memory.bytes(strings + u64::from(symbol.st_name.get(LE)), wanted.len())? == wanted;
            let start = self.bias.wrapping_add(symbol.st_value.get(LE));
            (is_it && symbol.st_shndx.get(LE) != elf::SHN_UNDEF)
                .then(|| start..start + symbol.st_size.get(LE).min(1 << 16))
        })
    }
}
