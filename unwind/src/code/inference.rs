//! Proves who called code that has no unwind rules, by running it on paper up to a return.
//!
//! Code leaves its frame rightly on every path, taken or not, so any path will do. The one danger
//! is a call that never returns, after which comes other code. Paths without calls go first.
//!
//! [`super::Lookahead`] is the quick way, for code that is known to be about to enter or leave.

use core::ops::Range;

use super::paths::{Calls, Instruction, Path, Paths};
use super::{Effect, Place};
use crate::Cursor;
use crate::arch::{LINK, PUSHED_BY_CALL, Register, WORD, call_target, decode, direct_target, go};
use crate::eh_frame::{Cfa, Row, Saved};
use stacktick_sys::memory::read;

const MOST_STORES: usize = 24;
const MOST_PATHS: usize = 4;
const DEEPEST_CALLEE: u32 = 3;
/// Any other address may be null, stale or a device's, on a path that would not be taken.
const STACK_REACH: usize = 1 << 20;

pub enum Inference {
    /// The frame is left in this way whenever it stands at this pc.
    Row(Row),
    /// The same, but the return address is that of an interrupted instruction: see [`go`].
    Preemption(Row),
    /// The way to the caller leads through other registers or memory, and holds only this time.
    Caller(Cursor),
    /// The code takes its stack pointer from where we cannot see, as after a change of stacks.
    OtherStack,
    /// There is a path, but this time the return address at its end could not be read.
    Unreadable,
}

/// `bounds` are those of the code that may be followed.
#[inline(never)]
pub fn infer(frame: &Cursor, bounds: &Range<usize>) -> Option<Inference> {
    let mut doubt = None;
    for calls in [Calls::Avoid, Calls::Pass] {
        for path in Paths::new(frame.pc, bounds.clone(), calls).take(MOST_PATHS) {
            match Machine::run(frame, path) {
                Some((Inference::OtherStack, _)) => doubt = Some(Inference::OtherStack),
                Some((_, true)) if !all_calls_return(frame, path, bounds) => {}
                Some((inference, _)) => return Some(inference),
                None => doubt = doubt.or(Some(Inference::Unreadable)),
            }
        }
    }
    doubt
}

/// The stack pointer at a call ahead whose return address passes `is_wanted`.
#[inline(never)]
pub fn sp_at_call(
    frame: &Cursor,
    bounds: Range<usize>,
    is_wanted: &dyn Fn(usize) -> bool,
) -> Option<usize> {
    let ends_well =
        |path: &Path| matches!(decode(path.end), Some((Effect::Call, next)) if is_wanted(next));
    let path = Paths::new(frame.pc, bounds, Calls::Seek).find(ends_well)?;
    let mut machine = Machine::new(frame);
    path.instructions().try_for_each(|instruction| machine.apply(instruction.effect))?;
    Some(machine.get(Register::SP)?.number)
}

fn all_calls_return(frame: &Cursor, path: Path, bounds: &Range<usize>) -> bool {
    let own = (!frame.is_interrupted()).then(|| call_target(frame.pc));
    own.into_iter().chain(callees(path)).all(|callee| returns(callee, bounds, DEEPEST_CALLEE))
}

/// `None` for an indirect call.
fn callees(path: Path) -> impl Iterator<Item = Option<usize>> {
    let calls = path.instructions().filter(|instruction| instruction.effect == Effect::Call);
    calls.map(|call| direct_target(call.pc, call.next))
}

#[inline(never)]
fn returns(function: Option<usize>, bounds: &Range<usize>, depth: u32) -> bool {
    let Some((function, depth)) = function.zip(depth.checked_sub(1)) else { return false };
    // An import's stub ends a path, but says nothing of the function that it leads to.
    let ends_in_return = |path: &Path| matches!(decode(path.end), Some((Effect::Return, _)));
    let first = |calls| Paths::new(function, bounds.clone(), calls).find(ends_in_return);
    let path = first(Calls::Avoid).or_else(|| first(Calls::Pass));
    path.is_some_and(|path| callees(path).all(|callee| returns(callee, bounds, depth)))
}

#[derive(Clone, Copy)]
struct Value {
    number: usize,
    origin: Origin,
}

/// How a value follows from the registers at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// It is that register's, plus this.
    Register(Register, i32),
    /// It is in memory, so far from where that register points.
    Slot(Register, i32),
    Other,
}

struct Machine {
    stack: usize,
    registers: [Option<Value>; Register::COUNT],
    /// They shadow memory.
    stores: [(usize, Option<Value>); MOST_STORES],
    store_count: usize,
    highest_call: usize,
}

impl Machine {
    fn new(frame: &Cursor) -> Self {
        let initial = |number: usize| {
            let register = Register(number as u8);
            Some(Value { number: frame.register(register)?, origin: Origin::Register(register, 0) })
        };
        Self {
            stack: frame.sp,
            registers: core::array::from_fn(initial),
            stores: [(0, None); MOST_STORES],
            store_count: 0,
            highest_call: if frame.is_interrupted() { 0 } else { frame.sp },
        }
    }

    /// Also says whether the path makes a call with nothing of its own on the stack. It would look
    /// so if a call that never returns had led into the next function.
    #[inline(never)]
    fn run(frame: &Cursor, path: Path) -> Option<(Inference, bool)> {
        let mut machine = Self::new(frame);
        let mut is_preemption = false;
        for Instruction { pc, effect, .. } in path.instructions() {
            is_preemption |= effect == Effect::Pop(None) && go::ends_preemption(pc);
            machine.apply(effect)?;
        }
        let Some(sp) = machine.get(Register::SP) else {
            return Some((Inference::OtherStack, false));
        };
        let pc = LINK.map_or_else(|| machine.load(sp), |link| machine.get(link));
        let pc = pc.filter(|_| sp.number >= frame.sp)?;
        let fp = machine.get(Register::FP).map_or(0, |fp| fp.number);
        let caller = Cursor::at_return(pc.number, sp.number.wrapping_add(PUSHED_BY_CALL), fp);
        let inference = match machine.row(sp, pc) {
            Some(row) if is_preemption => Inference::Preemption(row),
            Some(row) => Inference::Row(row),
            None => Inference::Caller(caller),
        };
        Some((inference, machine.highest_call >= sp.number))
    }

    /// For the stack pointer at the return, and the return address.
    fn row(&self, sp: Value, pc: Value) -> Option<Row> {
        let Origin::Register(from @ (Register::SP | Register::FP), top) = sp.origin else {
            return None;
        };
        let frame = top.checked_add(PUSHED_BY_CALL as i32)?;
        let saved = |register, value: Option<Value>| match value.map(|value| value.origin) {
            None => Some(Saved::Undefined),
            Some(origin) if origin == Origin::Register(register, 0) => Some(Saved::Unchanged),
            Some(Origin::Slot(base, at)) if base == from => at.checked_sub(frame).map(Saved::At),
            Some(_) => None,
        };
        Some(Row {
            cfa: Cfa::Register(from, frame),
            return_address: saved(LINK.unwrap_or(Register::PC), Some(pc))?,
            fp: saved(Register::FP, self.get(Register::FP))?,
            // Not every calling convention keeps it.
            auxiliary: saved(Register::AUXILIARY, self.get(Register::AUXILIARY))
                .unwrap_or(Saved::Undefined),
        })
    }

    fn apply(&mut self, effect: Effect) -> Option<()> {
        match effect {
            Effect::Clobber(register) => self.set(register, None),
            Effect::Address(register, place) => self.set(register, self.address(place)),
            Effect::Load(register, place) => {
                self.set(register, self.address(place).and_then(|address| self.load(address)));
            }
            Effect::Transfer(transfer) => {
                transfer.parts().into_iter().try_for_each(|part| self.apply(part))?;
            }
            Effect::Mask(register, from, mask) => {
                let number = self.get(from).map(|value| value.number & mask as usize);
                self.set(register, number.map(|number| Value { number, origin: Origin::Other }));
            }
            Effect::Store(place, register) => {
                let value = self.get(register);
                // A link register that is not known must not come back as what the stack holds now.
                if Some(register) == LINK || value.is_some_and(|value| self.leads_to_caller(value))
                {
                    self.store(self.address(place), value)?;
                }
            }
            Effect::Push(register) => {
                let top = self.address(Some((Register::SP, -(WORD as i32))));
                self.store(top, register.and_then(|register| self.get(register)))?;
                self.set(Register::SP, top);
            }
            Effect::Pop(register) => self.pop(register),
            Effect::Leave => {
                self.set(Register::SP, self.get(Register::FP));
                self.pop(Some(Register::FP));
            }
            Effect::Call => {
                let sp = self.get(Register::SP).map_or(0, |sp| sp.number);
                self.highest_call = self.highest_call.max(sp);
                let lost =
                    (0..Register::COUNT as u8).filter(|it| Register::KEPT_BY_CALLS >> it & 1 == 0);
                lost.for_each(|number| self.set(Register(number), None));
            }
            _ => {}
        }
        Some(())
    }

    /// There is no room to remember the stores of other values.
    fn leads_to_caller(&self, value: Value) -> bool {
        matches!(
            value.origin,
            Origin::Register(Register::SP | Register::FP | Register::AUXILIARY, 0)
        ) || self.is_near_stack(value.number)
    }

    fn is_near_stack(&self, address: usize) -> bool {
        address.abs_diff(self.stack) < STACK_REACH
    }

    fn get(&self, register: Register) -> Option<Value> {
        *self.registers.get(usize::from(register.0))?
    }

    fn set(&mut self, register: Register, value: Option<Value>) {
        if let Some(slot) = self.registers.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    fn address(&self, place: Place) -> Option<Value> {
        let (base, by) = place?;
        let Value { number, origin } = self.get(base)?;
        let origin = match origin {
            Origin::Register(register, offset) => {
                Origin::Register(register, offset.wrapping_add(by))
            }
            Origin::Slot(..) if by == 0 => origin,
            _ => Origin::Other,
        };
        Some(Value { number: number.wrapping_add(by as usize), origin })
    }

    fn load(&self, address: Value) -> Option<Value> {
        let mut stores = self.stores.iter().take(self.store_count);
        if let Some(&(_, stored)) = stores.find(|store| store.0 == address.number) {
            return stored;
        }
        let origin = match address.origin {
            Origin::Register(register, offset) => Origin::Slot(register, offset),
            _ => Origin::Other,
        };
        let number = Some(address.number).filter(|&at| self.is_near_stack(at)).and_then(read)?;
        Some(Value { number, origin })
    }

    /// Fails if there is no room to remember it.
    fn store(&mut self, address: Option<Value>, value: Option<Value>) -> Option<()> {
        let Some(address) = address.map(|at| at.number).filter(|&at| self.is_near_stack(at)) else {
            return Some(());
        };
        let known = self.stores.iter().take(self.store_count).position(|store| store.0 == address);
        *self.stores.get_mut(known.unwrap_or(self.store_count))? = (address, value);
        self.store_count += usize::from(known.is_none());
        Some(())
    }

    fn pop(&mut self, into: Option<Register>) {
        let value = self.get(Register::SP).and_then(|top| self.load(top));
        self.set(Register::SP, self.address(Some((Register::SP, WORD as i32))));
        if let Some(register) = into {
            self.set(register, value);
        }
    }
}
