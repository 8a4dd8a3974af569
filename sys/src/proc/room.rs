//! How much memory this process may use.

use crate::with_std::*;
use std::fs;
use std::path::{Path, PathBuf};

/// The files with the limits of its control group, and of those above.
pub struct MemoryLimit(Vec<PathBuf>);

impl MemoryLimit {
    pub fn find() -> Self {
        let text = |name| fs::read_to_string(super::own(name)).unwrap_or_default();
        Self(limit_files(&text("cgroup"), &text("mountinfo")))
    }

    /// In bytes.
    pub fn read(&self) -> Option<u64> {
        // Version 1 writes a huge number for none, and version 2 a word.
        let limit = |file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
        self.0.iter().filter_map(limit).filter(|&bytes| bytes < 1 << 60).min()
    }
}

fn limit_files(groups: &str, mounts: &str) -> Vec<PathBuf> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let of_mount = |line: &str| {
        let (place, kind) = line.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
        let (root, top) = (place.next()?, Path::new(place.next()?));
        let (is_old, file) = match kind.next()? {
            "cgroup2" => (false, "memory.max"),
            "cgroup" if has_memory(kind.nth(1)?) => (true, "memory.limit_in_bytes"),
            _ => return None,
        };
        let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, group) =
            groups.find(|it| if is_old { has_memory(it.0) } else { it.0.is_empty() })?;
        let own = top.join(Path::new(group).strip_prefix(root).unwrap_or(Path::new("")));
        let folders = own.ancestors().take_while(|folder| folder.starts_with(top));
        Some(Vec::from_iter(folders.map(|folder| folder.join(file))))
    };
    mounts.lines().filter_map(of_mount).flatten().collect()
}

/// What the machine can give without swapping, in bytes.
pub fn available_memory() -> Option<u64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    // Linux has the first from 3.14.
    let value = |name| text.lines().find_map(|line| line.strip_prefix(name));
    let kilobytes = value("MemAvailable:").or_else(|| value("MemFree:"))?;
    Some(kilobytes.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_looked_for_up_to_the_mount() {
        let new = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";
        let expected = ["pod/app/", "pod/", ""]
            .map(|it| PathBuf::from(format!("/sys/fs/cgroup/{it}memory.max")));
        assert_eq!(limit_files("0::/pod/app\n", new), expected);
        let old = "1 2 0:3 /docker/1f /m ro - cgroup cgroup rw,memory\n1 2 0:4 / /c ro - cgroup cgroup rw,cpu";
        assert_eq!(
            limit_files("5:cpu:/\n4:memory:/docker/1f\n", old),
            [Path::new("/m/memory.limit_in_bytes")]
        );
    }
}
