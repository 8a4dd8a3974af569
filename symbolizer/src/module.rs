//! Looks up one module's addresses in all of its files.

use std::path::PathBuf;

use stacktick_profile::Module;

use crate::dwarf::{self, DebugFiles, SourceFrame};
use crate::elf::Elf;
use crate::error::Result;
use crate::names::Language;
use crate::{dart, go, kernel, locate, names, plt, symbols};

#[derive(Default)]
pub struct Resolved {
    pub symbol: Option<String>,
    /// Outermost first. Empty if no debug information covers the address.
    pub source: Vec<SourceFrame>,
}

/// What is asked of a module.
pub struct Questions<'a> {
    pub module: &'a Module,
    /// In order.
    pub offsets: &'a [u64],
    /// For each offset that the agent could not name, where its function starts.
    pub starts: &'a [Option<u64>],
    /// They have had their answers from the binary before, and only debug files could add to them.
    pub is_repeat: bool,
}

/// One answer for each offset, or `None` if a repeat finds nothing to go by. A damaged part of a
/// file costs only what that part would have told, and adds to `problems`.
pub fn resolve(
    Questions { module, offsets, starts, is_repeat }: Questions,
    debug_dirs: &[PathBuf],
    problems: &mut Vec<String>,
) -> Option<Vec<Resolved>> {
    if module.path == Module::KERNEL {
        let names = kernel::names(module, offsets).into_iter();
        return Some(names.map(|symbol| Resolved { symbol, source: Vec::new() }).collect());
    }
    let files = locate::files(module, !is_repeat, debug_dirs, problems);
    if is_repeat && files.is_empty() && problems.is_empty() {
        return None;
    }
    let mut resolved: Vec<Resolved> = offsets.iter().map(|_| Resolved::default()).collect();

    let embedded = files.first().and_then(|file| noted(file, file.mini_debug_info(), problems));
    let tables = files.iter().chain(&embedded);
    let tables: Vec<_> =
        tables.flat_map(|file| noted(file, symbols::tables(file), problems)).collect();
    let language =
        if files.iter().any(dart::is_snapshot) { Language::Dart } else { Language::Native };
    let mut demangler = names::Cache::new(language);
    let go = files.iter().find_map(go::Table::of);
    let sizeless = symbols::sizeless(&tables, &starts.iter().flatten().copied().collect());
    for (index, symbol) in symbols::covering(&tables, offsets).into_iter().enumerate() {
        let symbol = symbol
            .or_else(|| go.as_ref()?.name(offsets[index]))
            .or_else(|| sizeless.get(&starts[index]?).copied());
        resolved[index].symbol = symbol.map(|symbol| demangler.readable(symbol));
    }

    for (index, name) in files.first().map(|vm| dart::vm_names(vm, offsets)).unwrap_or_default() {
        resolved[index].symbol.get_or_insert(name);
    }

    for file in &files {
        for (index, target) in noted(file, plt::targets(file, &tables, offsets), problems) {
            resolved[index].symbol = Some(format!("{}@plt", demangler.readable(target)));
        }
    }

    if let Some(file) = files.last().filter(|file| file.has_dwarf()) {
        let outcome = locate::supplement(file, debug_dirs).and_then(|supplement| {
            let found = |index: usize, frames| resolved[index].source = frames;
            let (supplement, binary) = (supplement.as_ref(), module.path.as_ref());
            let files = DebugFiles { file, supplement, binary, debug_dirs };
            dwarf::frames(files, offsets, language, found)
        });
        noted(file, outcome, problems);
    }
    Some(resolved)
}

fn noted<T: Default>(file: &Elf, outcome: Result<T>, problems: &mut Vec<String>) -> T {
    outcome.unwrap_or_else(|error| {
        let problem = format!("{} {error}", file.path.display());
        if !problems.contains(&problem) {
            problems.push(problem);
        }
        T::default()
    })
}
