//! What can be told of a command before it runs.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nix::unistd::{AccessFlags, access};
use stacktick_protocol::limits;
use stacktick_protocol::program::{self, Obstacle};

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
    let found = existing.find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok());
    Ok(found.ok_or(io::ErrorKind::PermissionDenied)?)
}

/// With the status that a shell would give.
pub fn refuse(name: &OsStr, error: &io::Error) -> ExitCode {
    let (status, cause) = match error.kind() {
        io::ErrorKind::NotFound if name.to_string_lossy().parse::<u32>().is_ok() => {
            (127, "no such command; a running process needs --pid".into())
        }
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
pub fn obstacle(path: &Path) -> Option<Obstacle> {
    if !limits::has_room_for_agent() {
        return Some(Obstacle::MemoryLimit);
    }
    program::obstacle_in(&CString::new(path.as_os_str().as_bytes()).ok()?)
}
