//! Looks up one module's addresses in all of its files.

use std::path::PathBuf;

use stacktick_profile::Module;

use crate::dwarf::{self, SourceFrame};
use crate::elf::Elf;
use crate::error::Result;
use crate::names::Language;
use crate::{dart, kernel, locate, names, plt, symbols};

#[derive(Default)]
pub struct Resolved {
    pub symbol: Option<String>,
    /// Outermost first. Empty if no debug information covers the address.
    pub source: Vec<SourceFrame>,
}

/// One answer for each of the sorted `offsets`. A damaged part of a file costs only what that
/// part would have told, and adds to `problems`.
pub fn resolve(
    module: &Module,
    offsets: &[u64],
    debug_dirs: &[PathBuf],
    problems: &mut Vec<String>,
) -> Vec<Resolved> {
    if module.path == Module::KERNEL {
        let names = kernel::names(module, offsets).into_iter();
        return names.map(|symbol| Resolved { symbol, source: Vec::new() }).collect();
    }
    let files = locate::files(module, debug_dirs, problems);
    let mut resolved: Vec<Resolved> = offsets.iter().map(|_| Resolved::default()).collect();

    let embedded = files.first().and_then(|file| noted(file, file.mini_debug_info(), problems));
    let tables = files.iter().chain(&embedded);
    let tables: Vec<_> =
        tables.flat_map(|file| noted(file, symbols::tables(file), problems)).collect();
    let language =
        if files.iter().any(dart::is_snapshot) { Language::Dart } else { Language::Native };
    let mut demangler = names::Cache::new(language);
    for (answer, symbol) in resolved.iter_mut().zip(symbols::covering(&tables, offsets)) {
        answer.symbol = symbol.map(|symbol| demangler.readable(symbol));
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
            dwarf::frames(file, supplement.as_ref(), offsets, language, found)
        });
        noted(file, outcome, problems);
    }
    resolved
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
