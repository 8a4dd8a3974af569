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
pub fn decode(architecture: &str, start: u64, bytes: &[u8]) -> Option<Vec<Instruction>> {
    match architecture {
        "x86_64" => Some(x86_64::decode(start, bytes)),
        "aarch64" => Some(aarch64::decode(start, bytes)),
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
            for instruction in decode(architecture, next, &bytes).unwrap() {
                assert_eq!(instruction.address, next, "{architecture}");
                next += instruction.length as u64;
            }
            assert_eq!(next, 0x1000 + bytes.len() as u64, "{architecture}");
        }
    }
}
