//! Native addresses to functions, inlined callers, files and lines.
//!
//! ```
//! # let mut profile = stacktick_profile::Profile::default();
//! stacktick_symbolizer::Symbolizer::new(vec!["symbols".into()]).symbolize(&mut profile);
//! ```
//!
//! Internal to stacktick: any release may change it.

mod code;
mod dart;
mod dwarf;
mod elf;
mod error;
mod expand;
mod go;
mod kernel;
mod locate;
mod metered;
mod module;
mod names;
mod plt;
mod rust;
mod split;
mod symbols;
mod vdso;

use std::collections::BTreeMap;
use std::path::PathBuf;

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{
    Frame, FrameKind, Function, Id, Interner, Location, Module, NativeAddress, Profile, Table,
};

pub use crate::code::MachineCode;
use crate::dwarf::SourceFrame;
use crate::module::{Questions, Resolved};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

pub struct Symbolizer {
    debug_dirs: Vec<PathBuf>,
}

impl Symbolizer {
    /// Debug files are looked for in `debug_dirs`, and then in `/usr/lib/debug`.
    pub fn new(mut debug_dirs: Vec<PathBuf>) -> Self {
        debug_dirs.push(SYSTEM_DEBUG_DIR.into());
        Self { debug_dirs }
    }

    /// Names every location that needs symbols, and adds a warning for each file that could not
    /// be used. A location keeps `needs_symbols` until debug information covers it, so a later
    /// call with more debug files improves the rest.
    pub fn symbolize(&self, profile: &mut Profile) {
        let mut pending: BTreeMap<Id<Module>, Vec<(u64, Id<Location>)>> = BTreeMap::new();
        for (id, location) in profile.locations.iter() {
            if let Some(address) = location.address.filter(|_| location.needs_symbols) {
                pending.entry(address.module).or_default().push((address.offset, id));
            }
        }
        if pending.is_empty() {
            return;
        }

        let mut functions = Interner::of(&profile.functions);
        // A compiled Dart program is two modules with one path.
        let mut problems: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (id, mut locations) in pending {
            let module = &profile.modules[id].clone();
            locations.sort_unstable();
            let (offsets, locations): (Vec<u64>, Vec<Id<Location>>) = locations.into_iter().unzip();
            let start = |&at: &Id<Location>| module.unnamed_start(recorded_name(profile, at));
            let starts: Vec<_> = locations.iter().map(start).collect();
            let is_repeat = profile.symbolized.contains(&id);
            let questions = Questions { module, offsets: &offsets, starts: &starts, is_repeat };
            let mut found = Vec::new();
            let Some(resolved) = module::resolve(questions, &self.debug_dirs, &mut found) else {
                continue;
            };
            problems.entry(module.path.clone()).or_default().extend(found);
            for ((location, start), resolved) in locations.into_iter().zip(starts).zip(resolved) {
                rewrite(profile, &mut functions, location, start.is_some(), resolved);
            }
        }
        for (path, mut problems) in problems {
            problems.dedup();
            replace_warning(&mut profile.warnings, &path, &problems);
        }
    }

    /// A profile of nothing but these addresses, with the location of each.
    pub fn look_up(
        &self,
        modules: &Table<Module>,
        addresses: &[NativeAddress],
    ) -> (Profile, Vec<Id<Location>>) {
        let mut builder = ProfileBuilder::default();
        builder.profile.modules = modules.clone();
        let unnamed = builder.frame("", "", FrameKind::Native);
        let locations = Vec::from_iter(addresses.iter().map(|&address| {
            let (address, frames) = (Some(address), vec![unnamed]);
            builder.location(Location { address, compiled: None, frames, needs_symbols: true })
        }));
        self.symbolize(&mut builder.profile);
        (builder.profile, locations)
    }

    /// The functions that cover the sorted `offsets`, from a file of the build that ran. An error
    /// completes a sentence that starts with the module's path.
    pub fn machine_code(
        &self,
        module: &Module,
        offsets: &[u64],
    ) -> Result<Vec<MachineCode>, String> {
        code::functions(module, offsets, &self.debug_dirs).map_err(|error| error.to_string())
    }
}

fn recorded_name(profile: &Profile, location: Id<Location>) -> &str {
    &profile.functions[profile.locations[location].frames[0].function].name
}

fn rewrite(
    profile: &mut Profile,
    functions: &mut Interner<Function>,
    location: Id<Location>,
    is_unnamed: bool,
    Resolved { symbol, mut source }: Resolved,
) {
    let recorded = profile.locations[location].frames[0];
    let recorded_name = recorded_name(profile, location);
    let has_lines = !source.is_empty();
    if !has_lines {
        source.push(SourceFrame::default());
    }

    // The symbol table outranks DWARF for the outermost frame: it knows the public alias, and
    // the function then has one name whether debug information is installed or not.
    source[0].name = symbol.or(source[0].name.take()).or_else(|| {
        Some(if is_unnamed { recorded_name.into() } else { names::readable(recorded_name) })
    });
    let frames = source.into_iter().enumerate().filter_map(|(depth, frame)| {
        let file = frame.file.strip_prefix("file://").map_or(frame.file.clone(), str::to_owned);
        let function = Function { name: frame.name?, file, signature: String::new() };
        let function = functions.intern(&mut profile.functions, function);
        Some(Frame {
            function,
            line: frame.line,
            inlined: depth > 0,
            hidden: frame.hidden,
            ..recorded
        })
    });
    profile.locations[location].frames = frames.collect();
    profile.locations[location].needs_symbols = !has_lines;
}

/// A file has at most one warning, which tells of the latest attempt.
fn replace_warning(warnings: &mut Vec<String>, path: &str, problems: &[String]) {
    let prefix = format!("Frames in {path} may lack names or lines: ");
    warnings.retain(|warning| !warning.starts_with(&prefix));
    // The jar deletes its agent, which has no lines to lose.
    if !problems.is_empty() && !path.ends_with("/libstacktick.so") {
        let problems = problems.join("; ");
        warnings.push(format!(
            "{prefix}{problems}. Give --debug-dir a folder with the build that ran."
        ));
    }
}
