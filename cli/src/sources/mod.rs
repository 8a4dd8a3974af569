//! Finding the source text of a profile's functions.
//!
//! A profile may come from anyone, and what is found here is printed or embedded in a page that
//! may be sent back. So a path in a profile is a hint and never a permission. A file is read only
//! if it is source code and one of these holds:
//! - it lies in a folder or archive that the user chose ([`roots`]);
//! - it is in the `src.zip` of the JDK that ran ([`java`]);
//! - the debug information of a binary on this machine names it ([`native`]).

mod java;
mod native;
mod roots;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use stacktick_profile::{Function, Id, Profile};

use crate::progress::with_progress;

const MAX_FILE_BYTES: u64 = 4 << 20;

const EXTENSIONS: &str = "c h cc hh cpp hpp cxx hxx c++ inc inl ipp tcc s asm cu m mm rs go zig d \
                          swift f f90 f95 pas adb dart py pyx js ts java kt scala groovy clj";

#[derive(clap::Args)]
pub struct SourceArgs {
    /// A folder, source jar, zip or JDK to find sources in; may be repeated
    #[arg(long, value_name = "PATH")]
    source_path: Vec<PathBuf>,
}

pub struct SourceFile {
    /// A path, or `archive!entry`. Like `text`, it must be escaped wherever it is shown.
    pub origin: String,
    pub text: String,
    /// The file was changed after the profile began, so its lines may have moved.
    pub is_newer: bool,
}

#[derive(Default)]
pub struct Sources {
    pub files: Vec<SourceFile>,
    /// Indexes into `files`, for the functions whose source was found.
    pub file_of: HashMap<Id<Function>, usize>,
}

/// One file that is looked for.
struct Wanted<'a> {
    /// A debug path, or for a JVM class the path below a source root: `java/util/HashMap.java`.
    path: PathBuf,
    /// The JVM package, which is empty for the default one. `None` for other languages.
    package: Option<&'a str>,
    functions: Vec<Id<Function>>,
    found: Option<SourceFile>,
}

impl SourceArgs {
    /// Fails only if a `--source-path` cannot be used. `debug_dirs` are those of `--debug-dir`.
    pub fn find(
        &self,
        profile: &Profile,
        functions: impl IntoIterator<Item = Id<Function>>,
        debug_dirs: &[PathBuf],
    ) -> Result<Sources> {
        let roots = roots::Roots::new(&self.source_path)?;
        let mut wanted = group_by_file(profile, functions);
        with_progress("Finding sources", || {
            let (mut classes, mut others): (Vec<_>, Vec<_>) =
                wanted.iter_mut().partition(|file| file.package.is_some());
            java::find(profile, &roots, &mut classes);
            native::find(profile, &roots, debug_dirs, &mut others);
        });
        let mut sources = Sources::default();
        for Wanted { functions, found, .. } in wanted {
            let Some(file) = found else { continue };
            sources.file_of.extend(functions.into_iter().map(|id| (id, sources.files.len())));
            sources.files.push(file);
        }
        Ok(sources)
    }
}

fn group_by_file(
    profile: &Profile,
    functions: impl IntoIterator<Item = Id<Function>>,
) -> Vec<Wanted<'_>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for id in functions.into_iter().collect::<BTreeSet<_>>() {
        let function = &profile.functions[id];
        let key = match java::source_path(function) {
            Some((path, package)) => (path, Some(package)),
            None if function.file.is_empty() => continue,
            None => (PathBuf::from(&function.file), None),
        };
        files.entry(key).or_default().push(id);
    }
    let wanted = |((path, package), functions)| Wanted { path, package, functions, found: None };
    files.into_iter().map(wanted).collect()
}

fn is_source_code(path: &Path) -> bool {
    match path.extension() {
        Some(extension) => EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)),
        None => path.starts_with("/usr/include/c++"),
    }
}

/// `path` must be canonical, so that a link cannot pass another kind of file off as source code.
fn read_file(path: &Path, profile: &Profile) -> Option<SourceFile> {
    let metadata = path.metadata().ok().filter(|file| file.is_file() && is_source_code(path))?;
    let start = SystemTime::UNIX_EPOCH + Duration::from_nanos(profile.start_unix_ns);
    Some(SourceFile {
        origin: path.display().to_string(),
        text: read_text(File::open(path).ok()?)?,
        is_newer: profile.start_unix_ns > 0 && metadata.modified().is_ok_and(|time| time > start),
    })
}

fn read_text(input: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    let length = input.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    (length as u64 <= MAX_FILE_BYTES).then(|| text.trim_start_matches('\u{feff}').to_owned())
}
