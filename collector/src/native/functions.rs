//! The bounds and name of the function at an address, from whatever a module has.

use std::ops::Range;

use stacktick_unwind::modules::Module;
use stacktick_vm_shim::extents::Extents;

use super::symbols::Symbols;

/// Its offsets are the file's own addresses.
pub struct Functions {
    module: &'static Module,
    symbols: Symbols,
    extents: Extents,
}

impl Functions {
    pub fn new(module: &'static Module, symbols: Symbols) -> Self {
        Self { module, symbols, extents: Extents::default() }
    }

    pub fn len(&self) -> usize {
        self.symbols.len() + self.extents.count()
    }

    /// All addresses within these have one name.
    pub fn symbol_bounds(&self, offset: u64) -> Option<Range<u64>> {
        self.symbols.function_before(offset).filter(|code| code.contains(&offset))
    }

    /// The bounds that a symbol or the unwind rules state.
    pub fn stated_bounds(&self, offset: u64) -> Option<Range<u64>> {
        let by_rules = || self.ruled_before(offset).filter(|code| code.contains(&offset));
        self.symbol_bounds(offset).or_else(by_rules)
    }

    /// Where the function starts, and its name, which is never that of a neighbour.
    pub fn describe(&mut self, offset: u64) -> (u64, Option<String>) {
        let bounds = self.stated_bounds(offset).or_else(|| self.decoded_bounds(offset));
        let start = bounds.map_or(offset, |code| code.start);
        (start, self.symbols.name_at(start, offset))
    }

    fn ruled_before(&self, offset: u64) -> Option<Range<u64>> {
        let module = Some(self.module).filter(|module| module.is_current())?;
        module.function_before(self.address(offset)).map(|code| self.offsets(code))
    }

    fn decoded_bounds(&mut self, offset: u64) -> Option<Range<u64>> {
        let module = Some(self.module).filter(|module| module.is_current())?;
        let segment = self.offsets(module.image().code_around(self.address(offset))?);
        let between = self.symbols.gap_around(offset);
        let after_rules = self.ruled_before(offset).map_or(0, |code| code.end);
        let start = segment.start.max(between.start).max(after_rules);
        let code = self.address(start)..self.address(segment.end.min(between.end));
        let found = self.extents.around(self.address(offset), code)?;
        Some(self.offsets(found))
    }

    fn address(&self, offset: u64) -> usize {
        self.module.bias.wrapping_add(offset as usize)
    }

    fn offsets(&self, code: Range<usize>) -> Range<u64> {
        let [start, end] = [code.start, code.end].map(|at| at.wrapping_sub(self.module.bias));
        start as u64..end as u64
    }
}
