//! Finds the very file that a module was loaded from.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use stacktick_profile::Module;
use stacktick_sys::{loader, proc};
use stacktick_unwind::modules;

const MOST_HELD: usize = 128;

/// Libraries that were opened as they were loaded, the latest first.
#[derive(Default)]
pub struct Files(VecDeque<Held>);

struct Held {
    path: PathBuf,
    file: File,
    stamp: Option<(u64, u64)>,
    modules_before: usize,
}

/// The size and the time of the last change.
fn stamp(file: &File) -> Option<(u64, u64)> {
    let file = file.metadata().ok()?;
    let changed = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    Some((file.size(), changed.as_nanos() as u64))
}

fn open(path: &Path) -> Option<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl Files {
    pub fn hold(&mut self, path: PathBuf) {
        let Some(file) = open(&path) else { return };
        let (same, stamp) = (identity(&file), stamp(&file));
        let latest = self.0.iter().find(|held| held.path == path);
        if latest.is_none_or(|held| (identity(&held.file), held.stamp) != (same, stamp)) {
            self.0.truncate(MOST_HELD - 1);
            self.0.push_front(Held { path, file, stamp, modules_before: modules::all().count() });
        }
    }

    pub fn find(&self, loaded: &modules::Module) -> (Module, Option<File>) {
        let path = path_of(loaded);
        let held = self.0.iter().filter(|held| [&*path, given_path(loaded)].contains(&&*held.path));
        // Without a build id, the file is the one that was there when the module was first met.
        let position = modules::all().position(|(_, module)| std::ptr::eq(module, loaded));
        let at_the_time = held.clone().find(|held| Some(held.modules_before) <= position);
        let expected =
            at_the_time.and_then(|held| held.stamp).filter(|_| loaded.build_id().is_empty());
        let held = held.filter_map(|held| held.file.try_clone().ok());
        let executable = loaded.path().is_empty().then(|| open(&proc::own("exe")));
        // Without a build id, a file that has taken the path would pass for the one that is gone.
        let is_replaced = || {
            loaded.build_id().is_empty()
                && mapping(loaded).is_some_and(|mapping| mapping.is_deleted)
        };
        let at_path = std::iter::once_with(|| open(&path).filter(|_| !is_replaced()));
        let mapped = std::iter::once_with(|| open(&mapping(loaded)?.link));
        let mut candidates =
            executable.flatten().into_iter().chain(held).chain(at_path.chain(mapped).flatten());
        let file = candidates.find(|file| {
            build_id(file).unwrap_or_default() == loaded.build_id()
                && expected.is_none_or(|expected| stamp(file) == Some(expected))
        });
        let module = Module {
            path: path.to_string_lossy().into_owned(),
            build_id: loaded.build_id().to_vec(),
            file_stamp: expected
                .or_else(|| stamp(file.as_ref()?))
                .filter(|_| loaded.build_id().is_empty()),
        };
        (module, file)
    }
}

fn given_path(loaded: &modules::Module) -> &Path {
    Path::new(OsStr::from_bytes(loaded.path()))
}

fn mapping(loaded: &modules::Module) -> Option<proc::Mapping> {
    if loaded.is_current() { proc::mapping_at(loaded.range().start) } else { None }
}

fn path_of(loaded: &modules::Module) -> PathBuf {
    let given = given_path(loaded);
    if loaded.range().start == loader::vdso() {
        return "[vdso]".into();
    }
    // Code that was loaded from memory has a path that means nothing to other processes.
    let is_usable =
        given.is_absolute() && !given.starts_with("/proc") && !given.starts_with("/dev/fd");
    let mapped = if is_usable { None } else { mapping(loaded).map(|mapping| mapping.path) };
    mapped.or_else(|| path::absolute(given).ok()).unwrap_or_else(proc::executable)
}

fn build_id(file: &File) -> Option<Vec<u8>> {
    let data = &super::reader::cached(file);
    let segments = elf::FileHeader64::<LE>::parse(data).ok()?.program_headers(LE, data).ok()?;
    let notes = segments.iter().filter_map(|segment| segment.notes(LE, data).ok()?).flatten();
    let mut notes = notes.map_while(Result::ok).filter(|note| note.name() == elf::ELF_NOTE_GNU);
    Some(notes.find(|note| note.n_type(LE) == elf::NT_GNU_BUILD_ID)?.desc().to_vec())
}
