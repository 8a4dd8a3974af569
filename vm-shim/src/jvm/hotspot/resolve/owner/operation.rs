//! The kinds of machine instruction that point to different bytecodes.

use stacktick_sys::memory::copy;

use super::cpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Prepares an operand: a move, a constant, a spill, or the decoding of a pointer.
    Move,
    /// From the heap, even if it also computes: the wait for memory is the larger part.
    Load,
    Store,
    /// A comparison, or what depends on one.
    Test,
    Add,
    ShiftLeft,
    ShiftRight,
    /// And, or.
    Mask,
    Xor,
    Multiply,
    DivideInts,
    DivideLongs,
    /// Arithmetic and conversions in floating point.
    Float,
    Atomic,
    /// It points to no bytecode.
    Other,
}

impl Operation {
    pub fn at(pc: usize) -> Option<Self> {
        let mut code = [0; cpu::LONGEST_INSTRUCTION];
        copy(pc, &mut code)?;
        Some(cpu::operation(code).unwrap_or(Self::Other))
    }

    /// Few bytecodes make it, and a compiler has no use for it otherwise.
    pub fn is_rare(self) -> bool {
        use Operation::*;
        matches!(self, Xor | Multiply | DivideInts | DivideLongs | Float | Atomic)
    }
}

/// Defines a test that assembles each instruction, and checks its operation.
#[cfg(test)]
macro_rules! test_examples {
    ($($text:literal => $operation:ident,)*) => {
        core::arch::global_asm!(".globl examples", ".balign 16", "examples:", $($text, ".balign 16",)*);

        #[test]
        fn each_kind_of_instruction_is_told_from_the_others() {
            // SAFETY: the symbol is defined above, and only its address is taken.
            unsafe extern "C" {
                static examples: u8;
            }
            let addresses = (&raw const examples as usize..).step_by(16);
            for (pc, (text, operation)) in addresses.zip([$(($text, $operation)),*]) {
                assert_eq!(Operation::at(pc), Some(operation), "{text}");
            }
        }
    };
}
#[cfg(test)]
pub(super) use test_examples;
