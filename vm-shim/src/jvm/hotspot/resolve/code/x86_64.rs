//! Blanks the constants of x86-64 code: immediates, and displacements from a register.

use stacktick_profile::Compilation;
use stacktick_unwind::arch::decode;

const STACK: u8 = 4;
const THREAD: u8 = 15;

/// `starts` are the offsets, in order, at which an instruction is known to start.
pub fn blank_constants(code: &mut [u8], starts: &[usize]) {
    let mut at = 0;
    while at < code.len() {
        let pc = code.as_ptr() as usize + at;
        match decode(pc).and_then(|(_, next)| code.get_mut(at..at + (next - pc))) {
            Some(instruction) => {
                at += instruction.len();
                if blank_operands(instruction).is_none() {
                    instruction.fill(Compilation::BLANK);
                }
            }
            // Any part of what we cannot decode may be a constant.
            None => {
                let next = starts.get(starts.partition_point(|&start| start <= at));
                let end = next.map_or(code.len(), |&next| next.min(code.len()));
                code[at..end].fill(Compilation::BLANK);
                at = end;
            }
        }
    }
}

/// The length is known, so whatever follows the address is the immediate.
fn blank_operands(instruction: &mut [u8]) -> Option<()> {
    let is_prefix = |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..0x50 | 0x64..0x68 | 0xf0 | 0xf2 | 0xf3);
    let prefixes = instruction.iter().position(|byte| !is_prefix(byte))?;
    let (prefixes, rest) = instruction.split_at_mut(prefixes);
    let rex = prefixes.last().filter(|&&prefix| prefix & 0xf0 == 0x40).copied().unwrap_or(0);
    let extends_base = match *rest {
        [0xc4 | 0x62, inverted, ..] => inverted & 0x20 == 0,
        _ => rex & 1 != 0,
    };
    let opcode_length = match *rest {
        // The distance of a jump or a call is no data.
        [0x70..=0x7f | 0xe0..0xe4 | 0xe8 | 0xe9 | 0xeb, ..] | [0x0f, 0x80..0x90, ..] => {
            return Some(());
        }
        // Nor is the size of a frame.
        [0x81 | 0x83, 0xc4 | 0xec, ..] if !extends_base => return Some(()),
        [opcode, ..] if lacks_modrm(opcode) => {
            blank_unless_small(&mut rest[1..], 1);
            return Some(());
        }
        [0x0f, 0x38 | 0x3a, ..] | [0xc5, ..] => 3,
        [0x0f, ..] => 2,
        [0xc4, ..] => 4,
        [0x62, ..] => 5,
        _ => 1,
    };
    // EVEX counts a short displacement in elements or in whole vectors.
    let unit = if rest[0] == 0x62 { 64 } else { 1 };
    let [modrm, rest @ ..] = rest.get_mut(opcode_length..)? else { return Some(()) };
    let (mode, has_sib) = (*modrm >> 6, *modrm >> 6 != 3 && *modrm & 7 == 4);
    let base = if has_sib { *rest.first()? } else { *modrm } & 7;
    let displacement_length = match mode {
        0 if base == 5 => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    let is_pc_relative = mode == 0 && !has_sib;
    let has_index = has_sib && (*rest.first()? >> 3 & 7 != 4 || rex & 2 != 0);
    let is_vms_own = !has_index && [STACK, THREAD].contains(&(base + 8 * u8::from(extends_base)));
    let (displacement, immediate) =
        rest[usize::from(has_sib)..].split_at_mut_checked(displacement_length)?;
    if !is_pc_relative && !is_vms_own {
        blank_unless_small(displacement, unit);
    }
    blank_unless_small(immediate, 1);
    Some(())
}

/// Among the opcodes that have any operand bytes.
fn lacks_modrm(opcode: u8) -> bool {
    matches!(opcode, 0x68 | 0x6a | 0xa0..0xa4 | 0xa8 | 0xa9 | 0xb0..0xc0 | 0xc2)
        || opcode < 0x40 && opcode & 6 == 4
}

fn blank_unless_small(constant: &mut [u8], unit: u32) {
    let Some((&low, high)) = constant.split_first() else { return };
    let (low, sign) = (low as i8, if low < 0x80 { 0 } else { 0xff });
    let size = u32::from(low.unsigned_abs()) * unit;
    if size > Compilation::LARGEST_KEPT || high.iter().any(|&byte| byte != sign) {
        constant.fill(Compilation::BLANK);
    }
}

#[cfg(test)]
mod tests {
    use stacktick_sys::with_std::*;

    use super::*;

    /// In hexadecimal, with `??` for a blank.
    fn blanked(code: &str, starts: &[usize]) -> String {
        let mut code =
            Vec::from_iter(code.split(' ').map(|it| u8::from_str_radix(it, 16).unwrap()));
        blank_constants(&mut code, starts);
        Vec::from_iter(code.iter().map(|byte| format!("{byte:02x}"))).join(" ").replace("3f", "??")
    }

    #[test]
    fn all_constants_go_but_the_smallest_and_the_vms_own() {
        for (code, expected) in [
            // mov r10, imm64; xor eax, imm32; imul eax, ecx, imm32
            ("49 ba 01 02 03 04 05 06 07 08", "49 ba ?? ?? ?? ?? ?? ?? ?? ??"),
            ("35 01 02 03 04", "35 ?? ?? ?? ??"),
            ("69 c1 01 02 03 04", "69 c1 ?? ?? ?? ??"),
            // lea eax, [r12 + disp32]; mov [rsp + 8], imm32; cmp [rip + disp32], imm32
            ("41 8d 84 24 01 02 03 04", "41 8d 84 24 ?? ?? ?? ??"),
            ("c7 44 24 08 01 02 03 04", "c7 44 24 08 ?? ?? ?? ??"),
            ("81 3d 01 02 03 04 01 02 03 04", "81 3d 01 02 03 04 ?? ?? ?? ??"),
            // vmovdqu ymm0, [rax + disp32], and the same with zmm0
            ("c5 fe 6f 80 01 02 03 04", "c5 fe 6f 80 ?? ?? ?? ??"),
            ("62 f1 7e 48 6f 80 01 02 03 04", "62 f1 7e 48 6f 80 ?? ?? ?? ??"),
            // xor eax, 'h'; add eax, -'h'; cmp ecx, 10000; lea eax, [rsi + 'h']
            ("83 f0 68", "83 f0 ??"),
            ("83 c0 98", "83 c0 ??"),
            ("81 f9 10 27 00 00", "81 f9 ?? ?? ?? ??"),
            ("8d 46 68", "8d 46 ??"),
            // mov eax, [rdi + 'h'], and the same with r12, whose low bits are those of r15 and rsp
            ("8b 47 68", "8b 47 ??"),
            ("41 8b 44 24 68", "41 8b 44 24 ??"),
            // add r12, 'h'; lea eax, [r15 + rax + 'h']; vmovd xmm16, [rax + 'h']
            ("49 83 c4 68", "49 83 c4 ??"),
            ("41 8d 44 07 68", "41 8d 44 07 ??"),
            ("62 e1 7d 08 6e 40 1a", "62 e1 7d 08 6e 40 ??"),
        ] {
            assert_eq!(blanked(code, &[]), expected);
        }
        for plain in [
            // cmp ecx, 31; mov rax, -2; call; jne; vzeroupper; ret
            "83 f9 1f 48 c7 c0 fe ff ff ff e8 01 02 03 04 0f 85 01 02 03 04 c5 f8 77 c3",
            // sub rsp, 0x40; mov rax, [rsp + 0x68]; mov rax, [r15 + 0x1b8]; mov eax, [rsi + 0x10]
            "48 83 ec 40 48 8b 44 24 68 49 8b 87 b8 01 00 00 8b 46 10",
        ] {
            assert_eq!(blanked(plain, &[]), plain);
        }
    }

    #[test]
    fn what_cannot_be_decoded_goes_up_to_the_next_known_instruction() {
        assert_eq!(blanked("90 06 01 02 c3 b8 01", &[1, 4]), "90 ?? ?? ?? c3 ?? ??");
    }
}
