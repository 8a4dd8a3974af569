//! An ELF file that nobody vouches for.

use std::borrow::Cow;
use std::fs::{self, Metadata, OpenOptions};
use std::io::ErrorKind;
use std::ops::Deref;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, SectionTable};

use crate::error::{Error, Result};
use crate::expand;

pub type Header = FileHeader64<LE>;
pub type Section = SectionHeader64<LE>;

pub struct Elf {
    pub path: PathBuf,
    /// Size and modification time, as in [`stacktick_profile::Module`].
    pub stamp: Option<(u64, u64)>,
    bytes: Box<dyn Deref<Target = [u8]>>,
}

struct Tail(Box<dyn Deref<Target = [u8]>>, usize);

impl Deref for Tail {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.get(self.1..).unwrap_or_default()
    }
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        // Checked before opening, since merely opening a device can have effects, and again
        // after, since the path may have changed.
        let regular = |found: Metadata| found.is_file().then_some(found).ok_or(Error::NotRegular);
        regular(fs::metadata(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Error::Missing,
            _ => error.into(),
        })?)?;
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
        let metadata = regular(file.metadata()?)?;
        let modified = modified_ns(&metadata);
        // SAFETY: the mapping is read-only and lives while one module is looked up. Like the
        // loader, we rely on nobody rewriting a binary in place meanwhile; linkers and package
        // managers replace the file instead.
        let map = unsafe { Mmap::map(&file) }?;
        Ok(Self { stamp: Some((metadata.len(), modified)), ..Self::new(path, map)? })
    }

    pub fn new(path: &Path, bytes: impl Deref<Target = [u8]> + 'static) -> Result<Self> {
        Header::parse(&*bytes)?.endian()?;
        Ok(Self { path: path.into(), stamp: None, bytes: Box::new(bytes) })
    }

    /// The image that starts `offset` bytes into this one.
    pub fn inner(self, offset: usize) -> Result<Self> {
        Self::new(&self.path, Tail(self.bytes, offset))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn header(&self) -> Result<&Header> {
        Ok(Header::parse(self.bytes())?)
    }

    pub fn sections(&self) -> Result<SectionTable<'_, Header>> {
        Ok(self.header()?.sections(LE, self.bytes())?)
    }

    /// Stripping leaves headers behind for sections whose contents are gone; those do not count.
    pub fn section(&self, name: &str) -> Result<Option<&Section>> {
        let sections = self.sections()?;
        let index = self.header()?.section_strings_index(LE, self.bytes()).ok();
        let Some(names) = index.and_then(|index| sections.section(index).ok()) else {
            return Ok(None);
        };
        let names = names.data(LE, self.bytes())?;
        // Comparing in place keeps the cost per section fixed, however long its name is.
        let wanted = [name.as_bytes(), b"\0"].concat();
        Ok(sections.iter().find(|section| {
            section.sh_type(LE) != elf::SHT_NOBITS
                && names.get(section.sh_name(LE) as usize..).is_some_and(|n| n.starts_with(&wanted))
        }))
    }

    /// A section's bytes, expanded if they are compressed. Empty if there is no such section.
    pub fn contents(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        if let Some(section) = self.section(name)? {
            let stored = section.data(LE, self.bytes())?;
            let compressed = section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) != 0;
            return Ok(if compressed { expand::section(stored)?.into() } else { stored.into() });
        }
        if let Some(rest) = name.strip_prefix(".debug_")
            && let Some(section) = self.section(&format!(".zdebug_{rest}"))?
        {
            return Ok(expand::gnu_section(section.data(LE, self.bytes())?)?.into());
        }
        Ok(Cow::default())
    }

    pub fn has_dwarf(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| matches!(self.section(name), Ok(Some(_))))
    }

    /// Empty if the file has none.
    pub fn build_id(&self) -> &[u8] {
        /// Real files have a handful. Without a limit, overlapping ones would take square time.
        const MAX_NOTE_AREAS: usize = 64;
        let bytes = self.bytes();
        // A split debug file's segments describe the original, so sections come first.
        let sections = self.sections().map(|table| table.iter()).unwrap_or_default();
        let segments = self.header().ok().and_then(|header| header.program_headers(LE, bytes).ok());
        let in_sections = sections.filter_map(|section| section.notes(LE, bytes).ok()?);
        let in_segments =
            segments.into_iter().flatten().filter_map(|segment| segment.notes(LE, bytes).ok()?);
        let mut areas = in_sections.chain(in_segments).take(MAX_NOTE_AREAS);
        areas.find_map(build_id_in).unwrap_or_default()
    }

    /// The symbol table that Fedora and its kin keep in stripped files (MiniDebugInfo).
    pub fn mini_debug_info(&self) -> Result<Option<Self>> {
        let stored = self.contents(".gnu_debugdata")?;
        (!stored.is_empty()).then(|| Self::new(&self.path, expand::xz(&stored)?)).transpose()
    }

    /// The path in a section that links to another file, and the bytes after its terminator.
    pub fn link(&self, section: &str) -> Option<(PathBuf, Vec<u8>)> {
        let contents = self.contents(section).ok()?;
        let end = contents.iter().take(libc::PATH_MAX as usize).position(|&byte| byte == 0)?;
        let path = String::from_utf8_lossy(&contents[..end]).into_owned();
        Some((path.into(), contents[end + 1..].to_vec()))
    }
}

pub fn modified_ns(file: &Metadata) -> u64 {
    (file.mtime() as u64).wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec() as u64)
}

fn build_id_in<'a>(notes: NoteIterator<'a, Header>) -> Option<&'a [u8]> {
    notes
        .map_while(|note| note.ok())
        .find(|note| note.n_type(LE) == elf::NT_GNU_BUILD_ID && note.name() == elf::ELF_NOTE_GNU)
        .map(|note| note.desc())
}
