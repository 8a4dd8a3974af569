//! The stubs of x86-64.

use object::elf;

use super::{Cpu, Stub};

pub const CPU: Cpu = Cpu {
    machine: elf::EM_X86_64,
    relative: elf::R_X86_64_RELATIVE,
    indirect: elf::R_X86_64_IRELATIVE,
    stub_at,
};

fn stub_at(section: &[u8], start: u64, position: usize) -> Option<Stub> {
    // Linkers disagree on `sh_entsize`. A bare jump padded by a two-byte nop is the short form.
    let size = if matches!(section, [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]) { 8 } else { 16 };
    let position = position / size * size;
    let code = section.get(position..)?.get(..size)?;
    let slots = jump_slots(code, start + position as u64).collect();
    Some(Stub { slots, lazy_index: pushed_index(code) })
}

/// The operands of whatever looks like `jmp *slot(%rip)`.
fn jump_slots(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    code.windows(6).zip(6u64..).filter_map(move |(instruction, end)| {
        let distance = i32::from_le_bytes(*instruction.strip_prefix(&[0xff, 0x25])?.first_chunk()?);
        address.checked_add(end)?.checked_add_signed(distance.into())
    })
}

/// With branch tracking, the lazy half of a stub is `endbr64; push $index`.
fn pushed_index(code: &[u8]) -> Option<usize> {
    let operand = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa, 0x68])?;
    Some(u32::from_le_bytes(*operand.first_chunk()?) as usize)
}
