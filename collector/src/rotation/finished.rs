//! The finished files of a recording, `NAME.20250131T235959.123Z.tick`, and how many are kept.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::RawDir;
use stacktick_profile::recording::RunFile;

/// What follows NAME, with a zero for each digit.
const SUFFIX: &[u8] = b".00000000T000000.000Z.tick";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    All,
    Files(u64),
    Bytes(u64),
}

impl Keep {
    /// A count such as `60`, or a size such as `1.5gb` or `500 mib`, in lower case.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale: u64 = match unit {
            "" => return number.parse().ok().filter(|&count| count > 0).map(Self::Files),
            "b" => 1,
            // A bare `m` could as well mean minutes.
            "k" | "kb" => 1_000,
            "mb" => 1_000_000,
            "g" | "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "ki" | "kib" => 1 << 10,
            "mi" | "mib" => 1 << 20,
            "gi" | "gib" => 1 << 30,
            "ti" | "tib" => 1 << 40,
            _ => return None,
        };
        let bytes = number.trim().parse::<f64>().ok()? * scale as f64;
        (bytes >= 1.0).then_some(Self::Bytes(bytes as u64))
    }

    pub(crate) fn encode(self) -> Option<String> {
        match self {
            Self::All => None,
            Self::Files(count) => Some(count.to_string()),
            Self::Bytes(size) => Some(format!("{size}b")),
        }
    }
}

pub struct Finished<'a> {
    folder: &'a Path,
    stem: &'a [u8],
}

impl<'a> Finished<'a> {
    /// `live` is absolute.
    pub fn beside(live: &'a Path) -> Self {
        let name = live.file_name().unwrap_or_default().as_bytes();
        let stem = name.strip_suffix(b".tick").unwrap_or(name);
        Self { folder: live.parent().unwrap_or(live), stem }
    }

    /// A name that no other file has.
    pub fn path_for(&self, file: &RunFile, mut start: Duration) -> PathBuf {
        loop {
            let time = humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + start);
            let suffix = format!(".{time}.tick").replace(['-', ':'], "");
            let name = [self.stem, suffix.as_bytes()].concat();
            let path = self.folder.join(OsStr::from_bytes(&name));
            if fs::symlink_metadata(&path).is_err() || file.is_at(&path) {
                return path;
            }
            start += Duration::from_millis(1);
        }
    }

    /// Deletes the oldest. `newest` always stays, as other processes may still be appending to it.
    pub fn prune(&self, keep: Keep, newest: &Path) {
        let (Keep::Files(limit) | Keep::Bytes(limit)) = keep else { return };
        let cost = |path: &Path| match keep {
            Keep::Bytes(_) => fs::symlink_metadata(path).map_or(0, |file| file.len()),
            _ => 1,
        };
        let mut total = cost(newest);
        for path in self.list().iter().rev().filter(|&path| path != newest) {
            total += cost(path);
            if total > limit {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Oldest first. `read_dir` would call the host's `malloc`.
    fn list(&self) -> Vec<PathBuf> {
        let (mut paths, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 4096]);
        let Ok(folder) = File::open(self.folder) else { return paths };
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            let zeroed = |&byte: &u8| if byte.is_ascii_digit() { b'0' } else { byte };
            let is_suffix = |rest: &[u8]| rest.iter().map(zeroed).eq(SUFFIX.iter().copied());
            if name.strip_prefix(self.stem).is_some_and(is_suffix) {
                paths.push(self.folder.join(OsStr::from_bytes(name)));
            }
        }
        paths.sort_unstable();
        paths
    }
}
