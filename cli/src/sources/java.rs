//! Sources of JVM classes, which know only their package and their file's bare name.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use object::Object;
use stacktick_profile::{Function, Module, Profile};

use super::roots::Roots;
use super::{SourceFile, Wanted, read_file, read_text};

const EXTENSIONS: [&str; 5] = [".java", ".kt", ".scala", ".groovy", ".clj"];

/// The path below a source root, and the package. `None` if this is no JVM method.
pub fn source_path(function: &Function) -> Option<(PathBuf, &str)> {
    let (class, _method) = function.name.rsplit_once('.')?;
    let package = class.rsplit_once('.').map_or("", |(package, _)| package);
    let file = function.file.rsplit('/').next()?;
    let is_jvm = EXTENSIONS.iter().any(|extension| file.ends_with(extension));
    is_jvm.then(|| (package.split('.').chain([file]).collect(), package))
}

pub fn find(profile: &Profile, roots: &Roots, wanted: &mut [&mut Wanted]) {
    // Archives that are known to match come first; a folder may hold another version.
    let jdks = profile.modules.rows().iter().filter_map(jdk_archive);
    for archive in roots.archives.iter().cloned().chain(jdks) {
        find_in_archive(&archive, wanted);
    }
    for folder in &roots.folders {
        if wanted.iter().all(|file| file.found.is_some()) {
            return;
        }
        let files = folder.files();
        find_among_files(profile, &files, wanted);
        for jar in source_jars(profile, &files) {
            find_in_archive(jar, wanted);
        }
    }
}

/// The `src.zip` of the JDK that `module` belongs to, if it is a JVM and still the one that ran.
fn jdk_archive(module: &Module) -> Option<PathBuf> {
    let path = Path::new(&module.path);
    if module.file_name() != "libjvm.so" || !path.is_file() {
        return None;
    }
    let data = object::ReadCache::new(File::open(path).ok()?);
    let build_id = object::File::parse(&data).ok()?.build_id().ok()?.unwrap_or_default();
    if !module.build_id.is_empty() && module.build_id != build_id {
        return None;
    }
    // From JDK 9 on it is in lib/, beside server/. JDK 8 has it above jre/lib/amd64/server/.
    let candidates = [2, 5].into_iter().filter_map(|levels| path.ancestors().nth(levels));
    candidates.map(|folder| folder.join("src.zip")).find(|archive| archive.is_file())
}

/// Of several versions of a library, the one on the recorded command line comes first.
fn source_jars<'a>(profile: &Profile, files: &'a [PathBuf]) -> Vec<&'a PathBuf> {
    let words = || profile.processes.rows().iter().flat_map(|process| &process.command);
    let ranked = |path: &'a PathBuf| {
        let jar = format!("{}.jar", path.file_name()?.to_str()?.strip_suffix("-sources.jar")?);
        Some((!words().any(|word| word.contains(&jar)), path))
    };
    let mut jars: Vec<_> = files.iter().filter_map(ranked).collect();
    jars.sort();
    jars.into_iter().map(|(_, path)| path).collect()
}

fn find_among_files(profile: &Profile, files: &[PathBuf], wanted: &mut [&mut Wanted]) {
    let by_name = by_file_name(files.iter().map(PathBuf::as_path));
    for file in wanted.iter_mut().filter(|file| file.found.is_none()) {
        let candidates = candidates(&by_name, file).into_iter();
        file.found = candidates.filter_map(|path| read_file(path, profile)).find(|s| fits(s, file));
    }
}

fn find_in_archive(path: &Path, wanted: &mut [&mut Wanted]) -> Option<()> {
    wanted.iter().find(|file| file.found.is_none())?;
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path).ok()?)).ok()?;
    let entries: Vec<PathBuf> = archive.file_names().map(PathBuf::from).collect();
    let by_name = by_file_name(entries.iter().map(PathBuf::as_path));
    let mut read = |entry: &Path| {
        let text = read_text(archive.by_name(entry.to_str()?).ok()?)?;
        let origin = format!("{}!{}", path.display(), entry.display());
        Some(SourceFile { origin, text, is_newer: false })
    };
    for file in wanted.iter_mut().filter(|file| file.found.is_none()) {
        let candidates = candidates(&by_name, file).into_iter();
        file.found = candidates.filter_map(&mut read).find(|source| fits(source, file));
    }
    Some(())
}

type ByFileName<'a> = HashMap<Option<&'a std::ffi::OsStr>, Vec<&'a Path>>;

fn by_file_name<'a>(paths: impl Iterator<Item = &'a Path>) -> ByFileName<'a> {
    let mut index = ByFileName::new();
    paths.for_each(|path| index.entry(path.file_name()).or_default().push(path));
    index
}

/// Files of the right name, with those in the package's own folder first. Kotlin, Scala and
/// single-file programs need not be there.
fn candidates<'a>(by_name: &ByFileName<'a>, wanted: &Wanted) -> Vec<&'a Path> {
    let mut paths = by_name.get(&wanted.path.file_name()).cloned().unwrap_or_default();
    paths.sort_by_key(|path| !path.ends_with(&wanted.path));
    paths
}

/// Whether the file declares the wanted package.
fn fits(source: &SourceFile, wanted: &Wanted) -> bool {
    let declared = source.text.lines().filter_map(|line| {
        let line = line.trim_start();
        let rest = line.strip_prefix("package ").or_else(|| line.strip_prefix("(ns "))?;
        rest.split([';', ' ', '\t', ')']).find(|word| !word.is_empty())
    });
    let declared: Vec<_> = declared.collect();
    let package = wanted.package.unwrap_or_default();
    match wanted.path.extension().and_then(|extension| extension.to_str()) {
        // A namespace's last part is its class, and its dashes become underscores.
        Some("clj") => declared.iter().any(|name| name.replace('-', "_").starts_with(package)),
        // Scala may spread a package over several clauses.
        _ => declared.contains(&package) || declared.join(".") == package,
    }
}
