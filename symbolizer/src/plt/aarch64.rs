//! The stubs of AArch64: `adrp x16; ldr x17, [x16, ...]; add x16; br x17`. Branch protection adds an
//! instruction at the start or before the jump.

use object::elf;

use super::{Cpu, Stub};

pub const CPU: Cpu = Cpu {
    machine: elf::EM_AARCH64,
    relative: elf::R_AARCH64_RELATIVE,
    indirect: elf::R_AARCH64_IRELATIVE,
    stub_at,
};

const JUMP: u32 = 0xd61f_0220;
const LONGEST: usize = 6;

fn stub_at(section: &[u8], start: u64, position: usize) -> Option<Stub> {
    let word = |index: usize| Some(u32::from_le_bytes(*section.get(4 * index..)?.first_chunk()?));
    let jump = (position / 4..).take(LONGEST).find(|&index| word(index) == Some(JUMP))?;
    let slot = |index: usize| {
        let page = word(index).filter(|page| page & 0x9f00_001f == 0x9000_0010)?;
        let load = word(index + 1).filter(|load| load & 0xffc0_03ff == 0xf940_0211)?;
        let pages = (page << 8) as i32 >> 13 << 2 | (page >> 29 & 3) as i32;
        let own_page = start.checked_add(4 * index as u64)? & !0xfff;
        own_page.checked_add_signed((i64::from(pages) << 12) + i64::from(load >> 10 & 0xfff) * 8)
    };
    let slots = [3, 4].into_iter().filter_map(|back| slot(jump.checked_sub(back)?)).collect();
    Some(Stub { slots, lazy_index: None })
}
