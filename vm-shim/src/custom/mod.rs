//! A VM that brings its own walker and resolver. The types mirror bindings/c/stacktick.h.

mod resolve;
mod walk;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

use stacktick_sys::with_std::*;
use stacktick_unwind::modules;

use crate::{Resolver, Vm};

type Walk = unsafe extern "C" fn(*mut walk::Trace, i32, *mut c_void);
type Resolve = unsafe extern "C" fn(u64, i32, *mut resolve::Method) -> c_int;

#[repr(C)]
pub struct Description {
    name: *const c_char,
    interpreter: usize,
    walk: Option<Walk>,
    resolve: Option<Resolve>,
}

struct Custom {
    name: String,
    interpreter: Range<usize>,
    walk: Walk,
    resolve: Resolve,
}

impl Vm for Custom {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(resolve::Names::new(self))
    }
}

/// Returns whether this is now the process's VM.
///
/// # Safety
/// The description must keep the header's contract.
pub unsafe fn register(description: &Description) -> bool {
    let &Description { name, interpreter, walk: Some(walk), resolve: Some(resolve) } = description
    else {
        return false;
    };
    let Some(interpreter) = function_at(interpreter).filter(|_| !name.is_null()) else {
        return false;
    };
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    let vm: &Custom = Box::leak(Box::new(Custom { name, interpreter, walk, resolve }));
    crate::vm::activate(vm)
}

/// The extent of a function, by its unwind table, since C cannot tell a function's size.
fn function_at(start: usize) -> Option<Range<usize>> {
    let function = modules::containing(start)?.module.function_before(start);
    function.filter(|function| function.start == start)
}
