//! What can be told of a command before it runs.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{FileKind, LittleEndian as LE, ReadCache, elf};
use rustix::fs::{Access, access};
use rustix::process::{getgid, getuid};

use crate::words::say;

const USUAL_PATH: &str = "/bin:/usr/bin";

/// Searches as `execvp` will, so that a mistyped command costs no earlier recording its name.
pub fn find(name: &OsStr) -> io::Result<PathBuf> {
    let folders = match name.as_bytes().contains(&b'/') {
        true => vec![PathBuf::new()],
        false => {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or(USUAL_PATH.into())).collect()
        }
    };
    let mut existing =
        folders.iter().map(|folder| folder.join(name)).filter(|path| path.exists()).peekable();
    existing.peek().ok_or(io::ErrorKind::NotFound)?;
    let found = existing.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok());
    Ok(found.ok_or(io::ErrorKind::PermissionDenied)?)
}

/// With the status that a shell would give.
pub fn refuse(name: &OsStr, error: &io::Error) -> ExitCode {
    let (status, cause) = match error.kind() {
        io::ErrorKind::NotFound => {
            (127, "no such command or interpreter; check its name and PATH".into())
        }
        io::ErrorKind::PermissionDenied => {
            (126, "it is not an executable file; try chmod +x".into())
        }
        _ => (126, error.to_string()),
    };
    say(&format!("cannot run {}: {cause}", name.display()));
    ExitCode::from(status)
}

/// Why the loader will not preload the agent. The command's descendants may still get it.
pub fn obstacle(path: &Path) -> Option<String> {
    let file = File::open(path).ok()?;
    let mut line = Vec::new();
    BufReader::new((&file).take(256)).read_until(b'\n', &mut line).ok()?;
    let (path, file) = match line.strip_prefix(b"#!") {
        Some(rest) => {
            let interpreter = Path::new(OsStr::from_bytes(
                rest.trim_ascii().split(u8::is_ascii_whitespace).next()?,
            ));
            (interpreter, File::open(interpreter).ok()?)
        }
        None => (path, file),
    };
    Some(format!("{} cannot be profiled, as {}", path.display(), cause(&file)?))
}

fn cause(file: &File) -> Option<&'static str> {
    let (data, owner) = (&ReadCache::new(file), file.metadata().ok()?);
    let changes_user = owner.mode() & libc::S_ISUID != 0 && owner.uid() != getuid().as_raw();
    if changes_user || owner.mode() & libc::S_ISGID != 0 && owner.gid() != getgid().as_raw() {
        return Some("it is set-user-ID or set-group-ID; run stacktick as its owner");
    }
    if FileKind::parse(data).ok()? == FileKind::Elf32 {
        return Some("it is a 32-bit program; build it for x86-64");
    }
    let segments = elf::FileHeader64::<LE>::parse(data).ok()?.program_headers(LE, data).ok()?;
    match segments.iter().find_map(|segment| segment.interpreter(LE, data).ok()?) {
        None => Some(
            "it is statically linked; link it dynamically (for Go, -ldflags=-linkmode=external)",
        ),
        Some(loader) if String::from_utf8_lossy(loader).contains("musl") => {
            Some("it uses musl; build it for glibc")
        }
        Some(_) => None,
    }
}
