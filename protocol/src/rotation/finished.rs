//! The finished files of a recording, `NAME.20250131T235959.123Z.tick`, and how many are kept.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use stacktick_profile::recording::RunFile;
use stacktick_sys::proc;

use crate::{Keep, Options};

/// What follows NAME, with a zero for each digit.
const SUFFIX: &[u8] = b".00000000T000000.000Z.tick";

fn stem(live: &Path) -> &[u8] {
    let name = live.file_name().unwrap_or_default().as_bytes();
    name.strip_suffix(b".tick").unwrap_or(name)
}

/// The name of a run that finds `wanted` and the lower numbers in use: `app.2.tick`.
pub fn numbered(wanted: &Path, number: u32) -> PathBuf {
    if number < 2 {
        return wanted.to_owned();
    }
    let extension = &wanted.file_name().unwrap_or_default().as_bytes()[stem(wanted).len()..];
    let name = [stem(wanted), format!(".{number}").as_bytes(), extension].concat();
    wanted.with_file_name(OsStr::from_bytes(&name))
}

pub struct Finished<'a> {
    folder: &'a Path,
    stem: &'a [u8],
    /// The stem without the run's number. All runs that asked for it share one `keep`.
    wanted_stem: &'a [u8],
}

impl<'a> Finished<'a> {
    /// The output must be absolute.
    pub fn of(options: &'a Options) -> Self {
        let (live, number) = (&options.output, options.run.map_or(1, |run| run.number));
        let stem = stem(live);
        let wanted_stem = stem.strip_suffix(format!(".{number}").as_bytes()).filter(|_| number > 1);
        Self {
            folder: live.parent().unwrap_or(live),
            stem,
            wanted_stem: wanted_stem.unwrap_or(stem),
        }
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

    /// Deletes the oldest files of whichever name has the most, so that a stream of short runs
    /// cannot push out a service's files. `newest` stays, as others may still be appending to it.
    pub fn prune(&self, keep: Keep, newest: &Path) {
        let (Keep::Files(limit) | Keep::Bytes(limit)) = keep else { return };
        let cost = |path: &Path| match keep {
            Keep::Bytes(_) => fs::symlink_metadata(path).map_or(0, |file| file.len()),
            _ => 1,
        };
        let mut names = Vec::new();
        for (number, mut paths) in self.list() {
            let total: u64 = paths.iter().map(|path| cost(path)).sum();
            paths.retain(|path| path != newest);
            paths.sort_unstable_by(|a, b| b.cmp(a));
            names.push((total, number, paths));
        }
        while names.iter().map(|(total, ..)| total).sum::<u64>() > limit {
            let prunable = names.iter_mut().filter(|(.., paths)| !paths.is_empty());
            let largest = prunable.max_by_key(|(total, number, _)| (*total, *number));
            let Some((total, oldest)) = largest.and_then(|it| Some((&mut it.0, it.2.pop()?)))
            else {
                return;
            };
            *total = total.saturating_sub(cost(&oldest));
            let _ = fs::remove_file(oldest);
        }
    }

    /// By the number of their run's name.
    fn list(&self) -> BTreeMap<u32, Vec<PathBuf>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        let Ok(folder) = File::open(self.folder) else { return found };
        proc::each_name_in(&folder, |name| {
            let Some(number) = self.number_in(name) else { return };
            let path = self.folder.join(OsStr::from_bytes(name));
            // Somebody may have chosen such a name for a recording of their own.
            let opening = || RunFile::open(&path).ok()?.opening();
            if number == 1 || opening().is_some_and(|opening| opening.is_renamed) {
                found.entry(number).or_default().push(path);
            }
        });
        found
    }

    fn number_in(&self, name: &[u8]) -> Option<u32> {
        let rest = name.strip_prefix(self.wanted_stem)?;
        let (number, suffix) = rest.split_at(rest.len().checked_sub(SUFFIX.len())?);
        let zeroed = |&byte: &u8| if byte.is_ascii_digit() { b'0' } else { byte };
        if !suffix.iter().map(zeroed).eq(SUFFIX.iter().copied()) {
            return None;
        }
        if number.is_empty() {
            return Some(1);
        }
        str::from_utf8(number.strip_prefix(b".")?).ok()?.parse().ok().filter(|&number| number > 1)
    }
}
