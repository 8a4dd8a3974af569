//! Bytes to instructions, for either CPU on any machine.

mod aarch64;
mod x86_64;

pub struct Instruction {
    pub address: u64,
    pub length: usize,
    /// Without the target.
    pub text: String,
    /// Of a direct jump or call. It is always the last operand.
    pub target: Option<u64>,
    pub flow: Flow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    /// It may go elsewhere and not come back.
    Jump,
}

/// Stands for bytes that the disassembler does not know.
const UNKNOWN: &str = "(unknown)";

/// Every byte is in exactly one instruction. `None` for an unknown CPU.
///
/// JIT code has no true addresses, and its blanked constants become `?`.
pub fn decode(
    architecture: &str,
    start: u64,
    bytes: &[u8],
    is_jit: bool,
) -> Option<Vec<Instruction>> {
    match architecture {
        "x86_64" => Some(x86_64::decode(start, bytes, is_jit)),
        "aarch64" => Some(aarch64::decode(start, bytes, is_jit)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_covered_by_instructions_without_gaps() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes = Vec::from_iter((0..200_001).map(|_| random.u8(..)));
        for architecture in ["x86_64", "aarch64"] {
            let mut next = 0x1000;
            for instruction in decode(architecture, next, &bytes, true).unwrap() {
                assert_eq!(instruction.address, next, "{architecture}");
                next += instruction.length as u64;
            }
            assert_eq!(next, 0x1000 + bytes.len() as u64, "{architecture}");
        }
    }

    #[test]
    fn blanked_constants_are_shown_as_such_in_jit_code_alone() {
        let texts = |architecture, bytes: &[u8], is_jit| {
            let all = decode(architecture, 0, bytes, is_jit).unwrap();
            Vec::from_iter(all.into_iter().map(|it| it.text)).join("; ")
        };
        let x86 = b"\x49\xba????????\x8d\x81????\x83\xc0?\x83\x7c\x88?\x05";
        let expected = "mov r10, ?; lea eax, [rcx+?]; add eax, ?; cmp dword ptr [rax+rcx*4+?], 5";
        assert_eq!(texts("x86_64", x86, true), expected);
        assert!(texts("x86_64", x86, false).contains("[rcx+0x3f3f3f3f]"));
        let arm = [0x1287_e7e2u32, 0x72a7_e7e2, 0x5280_00e1, 0x5203_6441, 0xb97c_fc20];
        let arm = arm.map(u32::to_le_bytes).concat();
        let expected =
            "mov w2, #?; movk w2, #?, lsl #16; mov w1, #0x7; eor w1, w2, #?; ldr w0, [x1, #?]";
        assert_eq!(texts("aarch64", &arm, true), expected);
        assert!(texts("aarch64", &arm, false).contains("movk w2, #0x3f3f"));
    }
}
