//! A VM that brings its own walker and resolver. The types mirror bindings/c/stacktick.h.

mod resolve;
mod walk;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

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
    crate::activate(vm);
    crate::active().is_some_and(|active| std::ptr::addr_eq(active, vm))
}

/// The extent of a function, by its unwind table, since C cannot tell a function's size.
fn function_at(start: usize) -> Option<Range<usize>> {
    const LARGEST: usize = 1 << 24;
    unsafe extern "C" {
        fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
    }
    // SAFETY: it only looks the address up.
    let is_inside = |address: usize| unsafe { _Unwind_FindEnclosingFunction(address + 1) } == start;
    let mut unsure = start..start.checked_add(LARGEST)?;
    (start != 0 && is_inside(start)).then_some(())?;
    while unsure.len() > 1 {
        let middle = unsure.start.midpoint(unsure.end);
        unsure = if is_inside(middle) { middle..unsure.end } else { unsure.start..middle };
    }
    Some(start..unsure.end)
}
