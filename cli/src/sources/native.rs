//! Sources that are named by a path in debug information.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use stacktick_profile::Profile;
use stacktick_symbolizer::Symbolizer;

use super::roots::Roots;
use super::{SourceFile, Wanted, read_file};

pub fn find(profile: &Profile, roots: &Roots, debug_dirs: &[PathBuf], wanted: &mut [&mut Wanted]) {
    for file in wanted.iter_mut().filter(|file| file.path.is_absolute()) {
        let inside = roots.folders.iter().find_map(|folder| folder.resolve(&file.path));
        file.found = inside.and_then(|path| read_file(&path, profile));
    }
    let is_elsewhere =
        |file: &Wanted| file.found.is_none() && file.path.is_absolute() && file.path.is_file();
    let elsewhere = wanted.iter().filter(|file| is_elsewhere(file)).map(|file| &**file);
    let confirmed = named_by_local_binaries(profile, debug_dirs, elsewhere);
    for file in wanted.iter_mut().filter(|file| file.found.is_none()) {
        file.found = if is_elsewhere(file) && confirmed.contains(&file.path) {
            fs::canonicalize(&file.path).ok().and_then(|path| read_file(&path, profile))
        } else {
            find_moved(profile, roots, file)
        };
    }
}

/// Looks up an address of each file again, trusting nothing but this machine's own binaries.
fn named_by_local_binaries<'a>(
    profile: &Profile,
    debug_dirs: &[PathBuf],
    files: impl Iterator<Item = &'a Wanted<'a>>,
) -> HashSet<PathBuf> {
    let mut unasked: HashSet<_> = files.map(|file| file.path.as_path()).collect();
    let mut addresses = Vec::new();
    for location in profile.locations.rows().iter().filter(|location| location.address.is_some()) {
        for frame in &location.frames {
            if unasked.remove(Path::new(&profile.functions[frame.function].file)) {
                addresses.extend(location.address);
            }
        }
    }
    let (answers, _) = Symbolizer::new(debug_dirs.to_vec()).look_up(&profile.modules, &addresses);
    answers.functions.rows().iter().map(|function| function.file.clone().into()).collect()
}

/// For a program that was built elsewhere: tries ever shorter ends of its path in each folder.
fn find_moved(profile: &Profile, roots: &Roots, wanted: &Wanted) -> Option<SourceFile> {
    const LONGEST_END: usize = 16;
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let parts: Vec<_> =
        wanted.path.components().rev().take_while(is_name).take(LONGEST_END).collect();
    let ends = (1..=parts.len()).rev().map(|length| parts[..length].iter().rev().collect());
    ends.flat_map(|end: PathBuf| {
        roots.folders.iter().filter_map(move |folder| folder.resolve(&end))
    })
    .filter_map(|path| read_file(&path, profile))
    .find(|source| mentions_most_functions(profile, source, wanted))
}

/// Tells this project's `src/lib.rs` or `util.c` from a dependency's.
fn mentions_most_functions(profile: &Profile, source: &SourceFile, wanted: &Wanted) -> bool {
    let words: HashSet<_> = source.text.split(|c| !is_in_identifier(c)).collect();
    let names = wanted.functions.iter().filter_map(|&id| own_name(&profile.functions[id].name));
    let mentioned: HashMap<_, _> = names.map(|name| (name, words.contains(name))).collect();
    2 * mentioned.values().filter(|&&is_mentioned| is_mentioned).count() > mentioned.len()
}

/// The last identifier outside all brackets: `push` in `Vec<T>::push::{{closure}}`.
fn own_name(name: &str) -> Option<&str> {
    let mut depth = 0u32;
    let mut last = None;
    for piece in name.split_inclusive(|c| !is_in_identifier(c)) {
        let word = piece.trim_end_matches(|c| !is_in_identifier(c));
        let is_suffix = matches!(word, "const" | "cold" | "part" | "isra" | "constprop");
        if depth == 0 && !is_suffix && word.starts_with(|c: char| !c.is_ascii_digit()) {
            last = Some(word);
        }
        match &piece[word.len()..] {
            "<" | "(" | "{" | "[" => depth += 1,
            ">" | ")" | "}" | "]" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    last
}

fn is_in_identifier(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
