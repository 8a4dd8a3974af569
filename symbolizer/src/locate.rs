//! Finds the files that describe a module, and checks that they are of the build that ran.

use std::path::{Path, PathBuf};

use stacktick_profile::Module;

use crate::elf::Elf;
use crate::error::{Error, Result};
use crate::{dart, vdso};

/// The files of one build: the binary first if it still exists, and last the one with DWARF if
/// there is one. `problems` gets a note of each file that was in the right place but unusable.
pub fn files(
    module: &Module,
    needs_binary: bool,
    debug_dirs: &[PathBuf],
    problems: &mut Vec<String>,
) -> Vec<Elf> {
    let mut files = Vec::new();
    let mut refused = Vec::new();
    match binary(module) {
        Ok(binary) if binary.has_dwarf() => return vec![binary],
        Ok(binary) => files.push(binary),
        Err(error) if needs_binary => refused.push(format!("the file {error}")),
        Err(_) => {}
    }

    let link = files.first().and_then(debug_link);
    let belongs = |file: &Elf| match (&module.build_id[..], file.build_id()) {
        ([], _) if same_build(module, file) => true,
        ([], _) | (_, []) => link.as_ref().is_some_and(|l| l.crc == crc32fast::hash(file.bytes())),
        (ours, theirs) => ours == theirs,
    };
    for path in candidates(module, link.as_ref(), debug_dirs) {
        match open(&path, module).and_then(|file| only_if(file, belongs)) {
            Ok(file) if file.has_dwarf() => {
                files.push(file);
                return files;
            }
            Ok(file) => files.push(file),
            Err(Error::Missing) => {}
            Err(error) => refused.push(format!("{} {error}", path.display())),
        }
    }
    if files.first().is_some_and(dart::is_snapshot) {
        match dart::debug_file(module, debug_dirs) {
            Some(file) => files.push(file),
            None => problems.push("its debug information was saved in another file".into()),
        }
        return files;
    }
    let given = debug_dirs.iter().filter(|dir| *dir != Path::new(crate::SYSTEM_DEBUG_DIR));
    let count = files.len();
    for file in under_any_name(module, given.map(PathBuf::as_path)) {
        let is_last = file.has_dwarf();
        if files.iter().all(|known| known.path != file.path) {
            files.push(file);
        }
        if is_last {
            break;
        }
    }
    // What was loaded from memory never was a file that could be found.
    if files.len() == count && !module.path.starts_with("/memfd:") {
        problems.append(&mut refused);
    }
    files
}

/// The files directly in `folders` that have the module's build id.
pub fn under_any_name<'a>(
    module: &Module,
    folders: impl Iterator<Item = &'a Path>,
) -> impl Iterator<Item = Elf> {
    const MOST_FILES_IN_FOLDER: usize = 1000;
    folders
        .filter(|_| !module.build_id.is_empty())
        .filter_map(|folder| std::fs::read_dir(folder).ok())
        .flat_map(|entries| entries.take(MOST_FILES_IN_FOLDER).flatten())
        .filter_map(|entry| Elf::open(&entry.path()).ok())
        .filter(|file| file.build_id() == module.build_id)
}

/// The file into which `dwz` moved what several debug files have in common.
pub fn supplement(file: &Elf, debug_dirs: &[PathBuf]) -> Result<Option<Elf>> {
    let Some((path, build_id)) = file.link(".gnu_debugaltlink") else { return Ok(None) };
    // Files under .build-id are often symbolic links, and the path is relative to the target.
    let beside = file.path.canonicalize()?.with_file_name("").join(&path);
    let relative = path.strip_prefix(crate::SYSTEM_DEBUG_DIR).ok();
    let relative = relative.or(path.file_name().map(Path::new));
    let in_dirs = debug_dirs
        .iter()
        .flat_map(|dir| by_build_id(dir, &build_id).chain(relative.map(|r| dir.join(r))));
    let found = std::iter::once(beside)
        .chain(in_dirs)
        .find_map(|path| open_if(&path, |file| file.build_id() == build_id).ok());
    found.map(Some).ok_or_else(|| Error::NoSupplement(path.display().to_string()))
}

pub fn binary(module: &Module) -> Result<Elf> {
    let file =
        if module.path == vdso::PATH { vdso::own()? } else { open(module.path.as_ref(), module)? };
    same_build(module, &file).then_some(file).ok_or(Error::OtherBuild)
}

fn same_build(module: &Module, file: &Elf) -> bool {
    if module.build_id.is_empty() {
        module.file_stamp.is_some() && module.file_stamp == file.stamp
    } else {
        module.build_id == file.build_id()
    }
}

fn open_if(path: &Path, belongs: impl Fn(&Elf) -> bool) -> Result<Elf> {
    only_if(Elf::open(path)?, belongs)
}

/// A compiled Dart program is two modules in one file.
fn open(path: &Path, module: &Module) -> Result<Elf> {
    let file = Elf::open(path)?;
    match dart::appended_at(&file) {
        Some(offset) if !same_build(module, &file) => file.inner(offset),
        _ => Ok(file),
    }
}

fn only_if(file: Elf, belongs: impl Fn(&Elf) -> bool) -> Result<Elf> {
    belongs(&file).then_some(file).ok_or(Error::OtherBuild)
}

struct DebugLink {
    name: PathBuf,
    crc: u32,
}

fn debug_link(binary: &Elf) -> Option<DebugLink> {
    let (path, rest) = binary.link(".gnu_debuglink")?;
    Some(DebugLink { name: path.file_name()?.into(), crc: u32::from_le_bytes(*rest.last_chunk()?) })
}

/// GDB's places, then copies of the binary in the debug folders.
fn candidates(module: &Module, link: Option<&DebugLink>, debug_dirs: &[PathBuf]) -> Vec<PathBuf> {
    let own = Path::new(&module.path);
    let folder = own.parent().unwrap_or(own);
    let mut names: Vec<PathBuf> = link.map(|link| link.name.clone()).into_iter().collect();
    names.push(format!("{}.debug", module.file_name()).into());
    names.push(module.file_name().into());

    let mut folders = vec![folder.to_owned(), folder.join(".debug")];
    for dir in debug_dirs {
        folders.extend([dir.join(folder.strip_prefix("/").unwrap_or(folder)), dir.clone()]);
    }
    let by_id = debug_dirs.iter().flat_map(|dir| by_build_id(dir, &module.build_id));
    let by_name = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let mut paths = Vec::new();
    for path in by_id.chain(by_name) {
        if path != own && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The layouts of debug packages and of debuginfod's cache.
fn by_build_id(dir: &Path, build_id: &[u8]) -> impl Iterator<Item = PathBuf> + use<> {
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let paths = hex.split_at_checked(2).map(|(head, tail)| {
        [dir.join(format!(".build-id/{head}/{tail}.debug")), dir.join(&hex).join("debuginfo")]
    });
    paths.into_iter().flatten()
}
