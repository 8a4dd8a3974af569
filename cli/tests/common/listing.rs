//! Reads what `report --asm` prints.

#![allow(dead_code, reason = "each test binary uses its own part")]

#[derive(Debug)]
pub struct Instruction {
    /// In samples.
    pub own: u64,
    pub total: u64,
    pub address: u64,
    pub text: String,
    /// Empty if they are those of the instruction before, and it has no samples.
    pub scopes: String,
}

pub fn instructions(listing: &str) -> Vec<Instruction> {
    let parse = |line: &str| {
        let columns = |from, to: usize| String::from_iter(line.chars().take(to).skip(from));
        let samples = |from| columns(from, from + 8).trim().replace(',', "").parse().unwrap_or(0);
        let address = u64::from_str_radix(columns(42, 51).trim(), 16).ok()?;
        let is_row = columns(51, 53) == "  ";
        let rest = columns(53, usize::MAX);
        let (text, scopes) = rest.split_once("  ").unwrap_or((&rest, ""));
        let (text, scopes) = (text.into(), scopes.trim().into());
        is_row.then(|| Instruction { own: samples(12), total: samples(34), address, text, scopes })
    };
    listing.lines().filter_map(parse).collect()
}
