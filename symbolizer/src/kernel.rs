//! The kernel's functions, whose addresses hold only until the machine restarts.

use std::fs;

use stacktick_profile::Module;

/// One answer for each address.
pub fn names(module: &Module, addresses: &[u64]) -> Vec<Option<String>> {
    let is_running = *module == Module::of_running_kernel();
    let table = is_running.then(|| fs::read_to_string("/proc/kallsyms").ok()).flatten();
    let mut symbols: Vec<_> =
        table.iter().flat_map(|table| table.lines()).filter_map(parse).collect();
    symbols.sort_by_key(|symbol| symbol.0);
    let name = |address: &u64| {
        // Symbols have no sizes here, so the last one may not reach this far.
        let next = symbols.partition_point(|symbol| symbol.0 <= *address);
        symbols.get(next).and(symbols.get(next.checked_sub(1)?))?.1.map(str::to_owned)
    };
    addresses.iter().map(name).collect()
}

/// Only code has a name. All addresses read as zero for a user who may not know them.
fn parse(line: &str) -> Option<(u64, Option<&str>)> {
    let mut words = line.split_ascii_whitespace();
    let address = u64::from_str_radix(words.next()?, 16).ok()?;
    let (kind, name) = (words.next()?, words.next()?);
    Some((address, matches!(kind, "t" | "T" | "w" | "W").then_some(name)))
}
