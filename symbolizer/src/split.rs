//! The `.dwo` files, or their `.dwp` package, in which `-gsplit-dwarf` keeps inlined functions.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use addr2line::gimli::{Dwarf, DwarfPackage, SectionId};
use typed_arena::Arena;

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::metered::{Meter, Metered};

/// Keeps what the lookups borrow.
#[derive(Default)]
pub struct Store {
    files: Arena<Elf>,
    expanded: Arena<Vec<u8>>,
}

pub struct SplitUnits<'a> {
    store: &'a Store,
    meter: &'a Meter,
    binary: &'a Path,
    debug_dirs: &'a [PathBuf],
    package: OnceCell<Option<DwarfPackage<Metered<'a>>>>,
}

impl<'a> SplitUnits<'a> {
    pub fn new(
        store: &'a Store,
        meter: &'a Meter,
        binary: &'a Path,
        debug_dirs: &'a [PathBuf],
    ) -> Self {
        Self { store, meter, binary, debug_dirs, package: OnceCell::new() }
    }

    /// A unit of another build has another id.
    pub fn load(&self, wanted: SplitDwarfLoad<Metered<'a>>) -> Result<Arc<Dwarf<Metered<'a>>>> {
        if let Some(package) = self.package.get_or_init(|| self.find_package())
            && let Some(unit) = package.find_cu(wanted.dwo_id, &wanted.parent)?
        {
            return Ok(unit.into());
        }
        let [folder, name] = [wanted.comp_dir, wanted.path].map(|text| {
            PathBuf::from(&*String::from_utf8_lossy(text.map_or(&[], |text| text.slice())))
        });
        let is_wanted = |dwarf: &Dwarf<Metered<'a>>| {
            let unit = dwarf.units().next().ok().flatten().and_then(|it| dwarf.unit(it).ok());
            unit.is_some_and(|unit| unit.dwo_id == Some(wanted.dwo_id))
        };
        let read = |file| Dwarf::load(|id| self.section(file, id)).ok().filter(is_wanted);
        let found = self.files_like(folder.join(&name)).find_map(read);
        let mut dwarf = found.ok_or_else(|| Error::NoSplitUnit(name.display().to_string()))?;
        dwarf.make_dwo(&wanted.parent);
        Ok(dwarf.into())
    }

    fn find_package(&self) -> Option<DwarfPackage<Metered<'a>>> {
        let empty = Metered::new(&[], self.meter, SectionId::DebugInfo);
        let read = |file| DwarfPackage::load(|id| self.section(file, id), empty).ok();
        self.files_like(self.binary.with_added_extension("dwp")).find_map(read)
    }

    /// The file at `path`, and those of its name beside the binary and in the debug folders.
    fn files_like(&self, path: PathBuf) -> impl Iterator<Item = &'a Elf> {
        let name = PathBuf::from(path.file_name().unwrap_or_default());
        let folders =
            self.binary.parent().into_iter().chain(self.debug_dirs.iter().map(|it| &**it));
        let paths = std::iter::once(path).chain(folders.map(move |folder| folder.join(&name)));
        paths.filter_map(|path| Some(&*self.store.files.alloc(Elf::open(&path).ok()?)))
    }

    fn section(&self, file: &'a Elf, id: SectionId) -> Result<Metered<'a>> {
        let name = id.dwo_name();
        let bytes = match name.map(|name| file.contents(name)).transpose()?.unwrap_or_default() {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.store.expanded.alloc(bytes),
        };
        self.meter.allow_for(bytes.len(), file.bytes().len());
        Ok(Metered::new(bytes, self.meter, id))
    }
}
