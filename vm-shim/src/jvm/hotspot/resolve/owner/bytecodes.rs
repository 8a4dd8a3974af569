//! Which operations a bytecode can compile to, with its checks and the GC's barriers.

use std::ops::Range;

use stacktick_sys::memory::{copy, read};
use stacktick_sys::with_std::*;

use super::operation::Operation::{self, *};
use crate::jvm::hotspot::views::method::Method;
use crate::jvm::hotspot::views::release::Change;
use crate::jvm::hotspot::views::scopes::Scope;
use crate::jvm::probes::traces::opcodes;

const ILOAD: u8 = 0x15;
const ALOAD_0: u8 = 0x2a;
const GETFIELD: u8 = 0xb4;
const PUTFIELD: u8 = 0xb5;
const INVOKEVIRTUAL: u8 = 0xb6;
const MONITORENTER: u8 = 0xc2;
const FIRST_REWRITTEN: u8 = 203;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bytecode {
    opcode: u8,
    /// The interpreter has found that this `putfield` stores no reference.
    is_primitive: bool,
}

impl Bytecode {
    /// The interpreter rewrites the bytecodes that it has run to faster ones of the same length.
    fn restore(byte: u8) -> Self {
        let opcode = match byte {
            203..=210 | 234 => GETFIELD,
            211..=219 | 235 => PUTFIELD,
            220..=223 | 236 => ALOAD_0,
            224..=226 | 237 => ILOAD,
            227 | 233 => INVOKEVIRTUAL,
            228 | 229 => opcodes::LOOKUPSWITCH,
            230 => opcodes::LDC,
            231 => opcodes::LDC_W,
            232 => opcodes::RETURN,
            plain => plain,
        };
        Self { opcode, is_primitive: (212..=219).contains(&byte) }
    }

    /// A synchronized method takes its lock at its entry, and gives it back where it returns.
    fn in_method(method: Method, byte: u8) -> Option<Self> {
        if byte >= FIRST_REWRITTEN && method.0.release.has(Change::ValueFields) {
            return None;
        }
        let bytecode = Self::restore(byte);
        let unlocks = opcodes::is_return(bytecode.opcode) && method.is_synchronized()?;
        Some(if unlocks { Self::restore(MONITORENTER) } else { bytecode })
    }

    pub fn at(scope: Scope) -> Option<Self> {
        let byte = match scope.bytecode() {
            Some(address) => read(address)?,
            None => opcodes::RETURN,
        };
        Self::in_method(scope.method, byte)
    }

    /// Those that start within `indexes`, which must start at one. `None` if some are unknown.
    pub fn all(method: Method, indexes: Range<u32>) -> Option<Vec<(u32, Self)>> {
        let place = method.bytecodes()?;
        let mut code = vec![0; place.len()];
        copy(place.start, &mut code)?;
        let (mut all, mut index) = (Vec::new(), indexes.start as usize);
        while index < code.len().min(indexes.end as usize) {
            all.push((index as u32, Self::in_method(method, code[index])?));
            code[index] = Self::restore(code[index]).opcode;
            index += opcodes::decode(&code, index)?.length;
        }
        Some(all)
    }

    pub fn is_invoke(self) -> bool {
        (INVOKEVIRTUAL..=0xba).contains(&self.opcode)
    }

    pub fn is_division(self) -> bool {
        self.may_make(DivideInts) || self.may_make(DivideLongs)
    }

    pub fn is_allocation(self) -> bool {
        (0xbb..=0xbd).contains(&self.opcode)
    }

    /// Whether its code has branches of its own, which may end at the next instruction.
    pub fn may_branch_inside(self) -> bool {
        self.is_invoke()
            || self.is_allocation()
            || [DivideInts, DivideLongs, Xor, Atomic].iter().any(|&it| self.may_make(it))
                && self.may_make(Test)
    }

    pub fn may_make(self, operation: Operation) -> bool {
        let operations: &[Operation] = match self.opcode {
            opcodes::GETSTATIC => &[Load],
            // Array loads, getfield and arraylength.
            0x2e..=0x35 | GETFIELD | 0xbe => &[Load, Test, Add],
            // Stores of what may be a reference: aastore, putstatic and putfield.
            0x53 | opcodes::PUTSTATIC | PUTFIELD if !self.is_primitive => {
                &[Store, Load, Test, Add, ShiftRight, Xor]
            }
            0x4f..=0x56 => &[Store, Load, Test, Add],
            PUTFIELD => &[Store, Test],
            // Each kind of arithmetic comes for int, long, float and double in turn.
            0x60..=0x77 if self.opcode & 2 != 0 => &[Float],
            0x60..=0x67 | 0x74 | 0x75 | 0x84 => &[Add],
            0x68 | 0x69 => &[Multiply, ShiftLeft, Add],
            // A constant divisor becomes a multiplication.
            0x6c | 0x70 => &[DivideInts, Test, Multiply, ShiftLeft, ShiftRight, Add, Mask],
            0x6d | 0x71 => &[DivideLongs, Test, Multiply, ShiftLeft, ShiftRight, Add, Mask],
            0x78 | 0x79 => &[ShiftLeft, Mask, Add],
            0x7a..=0x7d => &[ShiftRight, Mask],
            0x7e..=0x81 => &[Mask],
            0x82 | 0x83 => &[Xor],
            0x86 | 0x87 | 0x89..=0x90 => &[Float, Test],
            // Comparisons, branches and switches.
            0x94..=0xa6 | 0xaa | 0xab | 0xc6 | 0xc7 => &[Test],
            _ if self.is_invoke() => &[Load, Store, Test, Atomic],
            _ if self.is_allocation() => &[Store, Test, Add, ShiftLeft, ShiftRight, Mask],
            // athrow, checkcast and instanceof.
            0xbf..=0xc1 => &[Load, Test, Add],
            MONITORENTER | 0xc3 => &[Atomic, Load, Store, Test, Add, Mask, Xor],
            _ => &[],
        };
        operations.contains(&operation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn makers(operation: Operation) -> Vec<u8> {
        (0..=u8::MAX).filter(|&byte| Bytecode::restore(byte).may_make(operation)).collect()
    }

    #[test]
    fn a_division_comes_only_from_a_quotient_or_a_remainder_of_its_width() {
        assert_eq!([DivideInts, DivideLongs].map(makers), [[0x6c, 0x70], [0x6d, 0x71]]);
    }

    #[test]
    fn a_field_store_has_the_xor_of_a_barrier_unless_it_is_known_to_be_primitive() {
        let [unresolved, reference, int] = [PUTFIELD, 211, 217].map(|it| makers(Xor).contains(&it));
        assert!(unresolved && reference && !int);
    }
}
