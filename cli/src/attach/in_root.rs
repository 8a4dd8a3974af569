//! Opens a path as another process would, whose root folder is not ours.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::sys::stat::Mode;

const MOST_LINKS: usize = 40;

/// Neither a link nor `..` leads out of the root. `openat2` does the same, but only from Linux 5.6.
pub fn open(root: &OwnedFd, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
    let steps = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut ahead, mut folders, mut links) = (steps(path), Vec::<OwnedFd>::new(), 0);
    let step = |folder: &OwnedFd, name: &Path, flags| {
        openat(folder.as_fd(), name, flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
    };
    while let Some(name) = ahead.pop() {
        let (here, name) = (folders.last().unwrap_or(root), Path::new(&name));
        if name.has_root() {
            folders.clear();
        } else if name == ".." {
            folders.pop();
        } else if let Ok(target) = readlinkat(here, name) {
            links += 1;
            if links > MOST_LINKS {
                return Err(Errno::ELOOP.into());
            }
            ahead.extend(steps(target.as_ref()));
        } else if ahead.is_empty() {
            return Ok(step(here, name, flags)?);
        } else if name != "." {
            folders.push(step(here, name, OFlag::O_PATH | OFlag::O_DIRECTORY)?);
        }
    }
    Ok(step(folders.last().unwrap_or(root), ".".as_ref(), flags)?)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_and_parents_stay_inside_the_root() {
        let outside = tempfile::TempDir::new().unwrap();
        let root = outside.path().join("root");
        fs::create_dir_all(root.join("folder")).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::write(root.join("file"), "inside").unwrap();
        let links = [("whole", "/file"), ("up", "../../file"), ("top", "/"), ("loop", "loop")];
        for (name, target) in links {
            symlink(target, root.join("folder").join(name)).unwrap();
        }
        let root = File::open(root).unwrap().into();
        let read = |path: &str| {
            io::read_to_string(File::from(open(&root, path.as_ref(), OFlag::O_RDONLY)?))
        };
        for path in ["/file", "/../file", "/folder/whole", "/folder/up", "/folder/top/../file"] {
            assert_eq!(read(path).unwrap(), "inside", "{path}");
        }
        assert_eq!(read("/folder/loop").unwrap_err().raw_os_error(), Some(Errno::ELOOP as i32));
    }
}
