//! What HotSpot's x86-64 instructions do.

use super::operation::Operation::{self, *};

pub const LONGEST_INSTRUCTION: usize = 15;
const STACK_POINTER: u8 = 4;
const THREAD: u8 = 15;
/// By the three bits that choose among the integer instructions.
const ARITHMETIC: [Operation; 8] = [Add, Mask, Add, Add, Mask, Add, Xor, Test];

/// Of an instruction with a ModRM byte.
#[derive(PartialEq)]
enum Operand {
    Register,
    /// The stack, or the nmethod's constants.
    Local,
    Thread,
    Heap,
}

#[derive(Default)]
struct Prefixes {
    is_locked: bool,
    is_wide: bool,
    /// The high bits of ModRM's two registers.
    high_register: u8,
    high_base: u8,
    /// 0 for the opcodes of one byte, and 1 to 3 for those after 0f, 0f38 and 0f3a.
    map: u8,
}

pub fn operation(code: [u8; LONGEST_INSTRUCTION]) -> Option<Operation> {
    let (prefixes, &[opcode, modrm, after, ..]) = split(&code)? else { return None };
    if let Some(operation) = without_operand(prefixes.map, opcode) {
        return Some(operation);
    }
    let (mode, group) = (modrm >> 6, modrm >> 3 & 7);
    let base = prefixes.high_base | if mode != 3 && modrm & 7 == 4 { after & 7 } else { modrm & 7 };
    let operand = match base {
        _ if mode == 3 => Operand::Register,
        _ if mode == 0 && modrm & 7 == 5 => Operand::Local,
        STACK_POINTER => Operand::Local,
        THREAD => Operand::Thread,
        _ => Operand::Heap,
    };
    let is_zeroing = mode == 3 && base == prefixes.high_register | group;
    Some(match (prefixes.map, opcode) {
        // A locked addition to the stack is the fence after a store.
        _ if prefixes.is_locked => [Atomic, Store][usize::from(operand == Operand::Local)],
        (0, 0x8d) => Add,
        (0, 0xf7) if group >= 6 => [DivideInts, DivideLongs][usize::from(prefixes.is_wide)],
        // A safepoint poll, a call or a jump, and prefetches.
        (0, 0x85) if modrm < 8 => Other,
        (0, 0xff) if group >= 2 => Other,
        (1, 0x0d | 0x18) => Other,
        _ if operand == Operand::Thread => Other,
        (map, _) if operand == Operand::Heap => access(map, opcode, group),
        (0, 0x31 | 0x33) if is_zeroing => Move,
        (0, 0xc1) if mode == 3 && after == 3 => Move,
        (map, _) => computation(map, opcode, group),
    })
}

fn split(mut code: &[u8]) -> Option<(Prefixes, &[u8])> {
    let mut prefixes = Prefixes::default();
    loop {
        let (length, map, inverted) = match *code {
            [prefix @ (0x2e | 0x3e | 0x40..0x50 | 0x66 | 0xf0 | 0xf2 | 0xf3), ..] => {
                prefixes.is_locked |= prefix == 0xf0;
                if prefix >> 4 == 4 {
                    prefixes.is_wide = prefix & 8 != 0;
                    (prefixes.high_register, prefixes.high_base) =
                        ((prefix & 4) << 1, (prefix & 1) << 3);
                }
                code = &code[1..];
                continue;
            }
            [0x0f, 0x38, ..] => (2, 2, None),
            [0x0f, 0x3a, ..] => (2, 3, None),
            [0x0f, ..] => (1, 1, None),
            [0xc5, ..] => (2, 1, None),
            [0xc4, bits, ..] => (3, bits & 0x1f, Some(bits)),
            [0x62, bits, ..] => (4, bits & 7, Some(bits)),
            _ => (0, 0, None),
        };
        let high_base = inverted.map_or(prefixes.high_base, |bits| !bits >> 2 & 8);
        return Some((Prefixes { map, high_base, ..prefixes }, code.get(length..)?));
    }
}

fn without_operand(map: u8, opcode: u8) -> Option<Operation> {
    Some(match (map, opcode) {
        (0, ..0x40) if opcode & 4 != 0 => ARITHMETIC[usize::from(opcode >> 3)],
        (0, 0x70..0x80 | 0xa8 | 0xa9) | (1, 0x80..0x90) => Test,
        (0, 0x50..0x60 | 0x90..0x9a | 0xb0..0xc0) | (1, 0x1f | 0x77) => Move,
        (0, 0xaa | 0xab) => Store,
        (0, 0x68 | 0x6a | 0x9a..0xb0 | 0xc2 | 0xc3 | 0xc9..0xd0 | 0xe0..0xf6) => Other,
        (1, 0x05 | 0x0b | 0x31 | 0xa2 | 0xc8..0xd0) => Other,
        _ => return None,
    })
}

fn access(map: u8, opcode: u8, group: u8) -> Operation {
    match (map, opcode) {
        (0, 0x86 | 0x87) => Atomic,
        (0, ..0x38) if opcode & 2 == 0 => Store,
        (0, 0x80..0x84) if group != 7 => Store,
        (0, 0x88 | 0x89 | 0xc6 | 0xc7 | 0xfe | 0xff) => Store,
        (1, 0x11 | 0x29 | 0x2b | 0x7f | 0xd6 | 0xe7) => Store,
        _ => Load,
    }
}

fn computation(map: u8, opcode: u8, group: u8) -> Operation {
    match (map, opcode) {
        (0, ..0x40) => ARITHMETIC[usize::from(opcode >> 3)],
        (0, 0x80..0x84) => ARITHMETIC[usize::from(group)],
        (0, 0xf6 | 0xf7) => {
            [Test, Test, Xor, Add, Multiply, Multiply, Other, Other][usize::from(group)]
        }
        (0, 0xfe | 0xff) => Add,
        (0, 0x69 | 0x6b) | (1, 0xaf) => Multiply,
        (0, 0xc0 | 0xc1 | 0xd0..0xd4) if group >= 4 => {
            [ShiftLeft, ShiftRight][usize::from(group & 1)]
        }
        (0, 0x84 | 0x85) | (1, 0x2e | 0x2f | 0x40..0x50 | 0x90..0xa0) => Test,
        (0, 0x63 | 0x88..0x8c | 0xc6 | 0xc7) => Move,
        (1, 0x10 | 0x11 | 0x28 | 0x29 | 0x6e | 0x6f | 0x7e | 0x7f) => Move,
        (1, 0xb6 | 0xb7 | 0xbe | 0xbf | 0xd6) => Move,
        (1, 0x2a | 0x2c | 0x2d | 0x58..=0x5c | 0x5e) => Float,
        _ => Other,
    }
}

#[cfg(test)]
super::operation::test_examples! {
    "mov rdx, rax" => Move,
    "mov r10, [rsp + 8]" => Move,
    "xor r9d, r9d" => Move,
    "shl r10, 3" => Move,
    "cqo" => Move,
    "add rdi, [r10 + rax + 16]" => Load,
    "mov r8d, [r12 + r10 * 8 + 12]" => Load,
    "cmp dword ptr [rbp + 8], 7" => Load,
    "vmovdqu32 zmm0, [r12 + 16]" => Load,
    "mov [r13], r8d" => Store,
    "vmovdqu [rdi], ymm0" => Store,
    "lock add dword ptr [rsp - 64], 0" => Store,
    "cmp edx, r9d" => Test,
    "cmovl ecx, ebp" => Test,
    "lea rdi, [rax + rax * 4]" => Add,
    "shl rax, 9" => ShiftLeft,
    "shr r8, 30" => ShiftRight,
    "and eax, 511" => Mask,
    "xor r8, rax" => Xor,
    "imul r8, r9" => Multiply,
    "idiv r10d" => DivideInts,
    "idiv r13" => DivideLongs,
    "vdivsd xmm0, xmm0, xmm1" => Float,
    "lock xadd [r10 + 16], rcx" => Atomic,
    "cmp r10, [r15 + 472]" => Other,
    "test [r10], eax" => Other,
    "vsqrtsd xmm0, xmm0, xmm0" => Other,
}
