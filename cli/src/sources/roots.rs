//! The folders and archives that the user has opened to us.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

/// How many entries of one folder tree are looked at.
const MAX_ENTRIES: usize = 200_000;

pub struct Roots {
    /// Each `--source-path`, then the current folder.
    pub folders: Vec<Folder>,
    pub archives: Vec<PathBuf>,
}

pub struct Folder {
    /// Canonical.
    pub path: PathBuf,
    /// Whether subfolders count. Standing in one's home or in `/` does not open all that is below.
    is_deep: bool,
}

impl Roots {
    pub fn new(source_path: &[PathBuf]) -> Result<Self> {
        let mut roots = Self { folders: Vec::new(), archives: Vec::new() };
        for given in source_path {
            let unusable = |error: &dyn std::error::Error| {
                let given = given.display();
                anyhow!("cannot use --source-path {given}: {error}; give a folder, a jar or a zip")
            };
            let path = fs::canonicalize(given).map_err(|error| unusable(&error))?;
            if path.is_dir() {
                let jdk_sources = ["lib/src.zip", "src.zip"].map(|name| path.join(name));
                roots.archives.extend(jdk_sources.into_iter().filter(|archive| archive.is_file()));
                roots.folders.push(Folder { path, is_deep: true });
            } else {
                let file = File::open(&path).map_err(|error| unusable(&error))?;
                zip::ZipArchive::new(file).map_err(|error| unusable(&error))?;
                roots.archives.push(path);
            }
        }
        if let Ok(path) = fs::canonicalize(".") {
            let home = std::env::home_dir().and_then(|home| fs::canonicalize(home).ok());
            let is_deep = !home.unwrap_or_else(|| "/".into()).starts_with(&path);
            roots.folders.push(Folder { path, is_deep });
        }
        Ok(roots)
    }
}

impl Folder {
    /// The canonical form of `path`, if the file exists and neither a link nor `..` leads out.
    /// Hidden folders hold settings and keys rather than a program's code.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let path = fs::canonicalize(self.path.join(path)).ok()?;
        let inside = path.strip_prefix(&self.path).ok()?;
        let is_open = !inside.iter().any(is_hidden) && (self.is_deep || inside.iter().count() == 1);
        is_open.then_some(path)
    }

    /// Its regular files, the shallowest first. Links are not followed.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut pending = VecDeque::from([self.path.clone()]);
        let mut budget = MAX_ENTRIES;
        while let Some(folder) = pending.pop_front().filter(|_| budget > 0) {
            let Ok(entries) = fs::read_dir(folder) else { continue };
            let mut entries: Vec<_> = entries.flatten().take(budget).collect();
            budget -= entries.len();
            entries.sort_by_cached_key(fs::DirEntry::file_name);
            for entry in entries.iter().filter(|entry| !is_hidden(&entry.file_name())) {
                match entry.file_type() {
                    Ok(kind) if kind.is_file() => files.push(entry.path()),
                    Ok(kind) if kind.is_dir() && self.is_deep => pending.push_back(entry.path()),
                    _ => {}
                }
            }
        }
        files
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
