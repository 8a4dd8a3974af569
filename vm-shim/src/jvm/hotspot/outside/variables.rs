//! The VM's variables and functions that its tables leave out, from the symbol table in its library's file.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC, STT_OBJECT, SectionHeader64, Sym64};
use object::pod::{Pod, bytes_of_slice_mut};
use rustc_hash::FxHashMap;
use stacktick_sys::with_std::*;
use stacktick_unwind::modules;

const LARGEST_SECTION: u64 = 64 << 20;
/// It is exported too, which shows whether the file is still the one that was loaded.
const WITNESS: &[u8] = b"gHotSpotVMStructs";

fn read<T: Pod>(file: &File, position: u64, size: u64) -> Option<Vec<T>> {
    let count = Some(size).filter(|&size| size <= LARGEST_SECTION)? as usize / size_of::<T>();
    // SAFETY: any bytes are a valid `Pod`.
    let mut rows = vec![unsafe { std::mem::zeroed::<T>() }; count];
    file.read_exact_at(bytes_of_slice_mut(&mut rows), position).ok().map(|()| rows)
}

/// Where those are whose symbols are wanted. `address` lies in the library.
pub fn find(
    address: usize,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<FxHashMap<Vec<u8>, Range<usize>>> {
    let module = modules::containing(address)?.module;
    let file = &File::open(OsStr::from_bytes(module.path())).ok()?;
    let header =
        *read::<FileHeader64<LE>>(file, 0, size_of::<FileHeader64<LE>>() as u64)?.first()?;
    let size = u64::from(header.e_shnum.get(LE)) * size_of::<SectionHeader64<LE>>() as u64;
    let sections = read::<SectionHeader64<LE>>(file, header.e_shoff.get(LE), size)?;
    let table = sections.iter().find(|section| section.sh_type.get(LE) == SHT_SYMTAB)?;
    let strings = sections.get(table.sh_link.get(LE) as usize)?;
    let names = read::<u8>(file, strings.sh_offset.get(LE), strings.sh_size.get(LE))?;
    let symbols = read::<Sym64<LE>>(file, table.sh_offset.get(LE), table.sh_size.get(LE))?;
    let variables = symbols
        .iter()
        .filter(|it| [STT_OBJECT, STT_FUNC].contains(&it.st_type()))
        .filter_map(|symbol| {
            let name =
                names.get(symbol.st_name.get(LE) as usize..)?.split(|&byte| byte == 0).next()?;
            let start = module.image().bias.wrapping_add(symbol.st_value.get(LE) as usize);
            let range = start..start.saturating_add(symbol.st_size.get(LE) as usize);
            (is_wanted(name) || name == WITNESS).then(|| (name.to_vec(), range))
        });
    let found = FxHashMap::from_iter(variables);
    (found.get(WITNESS)?.start == module.image().dynamic()?.exported(WITNESS)?).then_some(found)
}
