//! What is special about Dart's snapshots, and about its VM's executables.

use std::fs;
use std::path::{Path, PathBuf};

use stacktick_profile::Module;

use crate::elf::Elf;

/// Ends a file that `dart compile exe` made, after the snapshot's offset.
const TRAILER: [u8; 8] = [0xdc, 0xdc, 0xf6, 0xf6, 0, 0, 0, 0];

pub fn appended_at(executable: &Elf) -> Option<usize> {
    let offset = executable.bytes().strip_suffix(&TRAILER)?.last_chunk()?;
    u64::from_le_bytes(*offset).try_into().ok()
}

pub fn is_snapshot(file: &Elf) -> bool {
    let starts =
        |section, start: &[u8]| file.contents(section).is_ok_and(|it| it.starts_with(start));
    starts(".dynstr", b"\0_kDart") || starts(".strtab", b"\0_kDart")
}

/// `--save-debugging-info` takes any name, and leaves no link to it in the snapshot.
pub fn debug_file(module: &Module, debug_dirs: &[PathBuf]) -> Option<Elf> {
    let folders = debug_dirs.iter().map(PathBuf::as_path).chain(Path::new(&module.path).parent());
    crate::locate::under_any_name(module, folders).find(Elf::has_dwarf)
}

/// A stub has one name, whether it is the VM's own copy or the program's.
pub fn readable(raw: &str) -> String {
    match raw.strip_prefix("stub _iso_stub_") {
        Some(stub) => format!("stub {}", stub.strip_suffix("Stub").unwrap_or(stub)),
        None => raw.to_owned(),
    }
}

/// The SDK's stripped `dartvm` has a list of its functions beside it: their number, an address, a
/// size and a name's offset for each, and the names. Gives the index and name of each offset.
pub fn vm_names(vm: &Elf, offsets: &[u64]) -> Vec<(usize, String)> {
    let read = || {
        let path = vm.path.ends_with("dartvm").then(|| vm.path.with_extension("sym"))?;
        let fits = |it: fs::Metadata| it.is_file() && it.len() < vm.bytes().len() as u64;
        fs::metadata(&path).is_ok_and(fits).then(|| fs::read(path).ok())?
    };
    let list = read().unwrap_or_default();
    let Some((count, rest)) = list.split_first_chunk() else { return Vec::new() };
    let size = u32::from_le_bytes(*count) as usize * 12;
    let (entries, names) = rest.split_at_checked(size).unwrap_or_default();
    let entries: &[[[u8; 4]; 3]] = entries.as_chunks().0.as_chunks().0;
    let name = |offset: u64| {
        let after = entries.partition_point(|it| u64::from(u32::from_le_bytes(it[0])) <= offset);
        let [start, size, name] = entries[..after].last()?.map(u32::from_le_bytes);
        (offset.checked_sub(start.into())? < size.into()).then_some(())?;
        let name = std::ffi::CStr::from_bytes_until_nul(names.get(name as usize..)?).ok()?;
        Some(crate::names::readable(&name.to_string_lossy()))
    };
    offsets.iter().enumerate().filter_map(|(index, &offset)| Some((index, name(offset)?))).collect()
}
