//! Call frame information: finds the row that says how to leave the frame at one address.
//!
//! Every read is guarded and bounded, since a wild pc may lead into a library that another thread
//! is unloading. The format is that of DWARF 5, section 6.4, with the LSB's `.eh_frame` changes.

mod entries;
mod expression;
mod program;
mod reader;

use core::ops::Range;

pub use expression::Expression;

use crate::arch::Register;

/// How to find the canonical frame address (CFA): the stack pointer before the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cfa {
    Register(Register, i32),
    Expression(Expression),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Saved {
    Unchanged,
    Undefined,
    At(i32),
    Is(i32),
    InRegister(Register),
    AtExpression(Expression),
    IsExpression(Expression),
}

/// Only the registers that frames are ever addressed from are followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub cfa: Cfa,
    pub return_address: Saved,
    pub fp: Saved,
    pub auxiliary: Saved,
}

pub struct Found {
    pub row: Row,
    pub function_start: usize,
    pub is_signal_frame: bool,
}

/// `header` is the address of `.eh_frame_hdr`, in the module that spans `bounds`.
pub fn find_row(header: usize, bounds: Range<usize>, address: usize) -> Option<Found> {
    let entry = entries::from(header, &bounds, address)?.next()??;
    let function = entries::Function::parse(entry, &bounds)?;
    function.code.contains(&address).then_some(())?;
    Some(Found {
        row: program::run(&function, address, |_, _| Some(()))?.1,
        function_start: function.code.start,
        is_signal_frame: function.common.is_signal_frame,
    })
}

/// The code of the last function that starts at or before `address`, or else of the first.
pub fn function_near(header: usize, bounds: Range<usize>, address: usize) -> Option<Range<usize>> {
    let entry = entries::from(header, &bounds, address)?.next()??;
    Some(entries::Function::parse(entry, &bounds)?.code)
}

/// Gives `visit` each address where the row changes, in the functions that touch `code`. There is
/// no row between functions, nor in a signal frame.
pub fn each_row(
    header: usize,
    bounds: Range<usize>,
    code: Range<usize>,
    mut visit: impl FnMut(usize, Option<&Row>) -> Option<()>,
) -> Option<()> {
    for entry in entries::from(header, &bounds, code.start)? {
        let function = entries::Function::parse(entry?, &bounds)?;
        if function.code.start >= code.end {
            break;
        }
        if !function.common.is_signal_frame && !function.code.is_empty() {
            let last = function.code.end - 1;
            let (start, row) = program::run(&function, last, |at, row| visit(at, Some(row)))?;
            visit(start, Some(&row))?;
            visit(function.code.end, None)?;
        }
    }
    Some(())
}
