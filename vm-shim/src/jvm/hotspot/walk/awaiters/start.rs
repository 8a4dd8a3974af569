//! The object that a chain starts at, and where a compiled frame keeps it.

use stacktick_unwind::Cursor;
use stacktick_unwind::code::{AtCall, trace_variable};

use super::shapes::Shaped;
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::cpu::RECEIVER;
use crate::jvm::hotspot::views::frames::Position;
use crate::jvm::hotspot::views::heap::{Heap, Moving, Object};
use crate::jvm::hotspot::views::scopes::{self, Local, Scope};
use crate::jvm::hotspot::walk::boundary::{Boundary, Library};
use crate::jvm::hotspot::walk::sites::Site;

/// The value of a boundary's variable.
#[derive(Clone, Copy)]
pub enum Start {
    Pointer(usize),
    Compressed(u32),
    /// No object that anything could be waiting on.
    Nothing,
}

impl Start {
    /// A boundary's variable is never null, so a null was read from the wrong place.
    pub fn object(
        self,
        heap: &Heap,
        is_mended: bool,
        library: Library,
    ) -> Result<Option<Object>, Moving> {
        match self {
            Self::Pointer(word) => {
                let fits = |object| Shaped::new(object).is_ok_and(|it| it.kind.starts(library));
                heap.variable(word, is_mended, fits)?.ok_or(Moving).map(Some)
            }
            Self::Compressed(narrow) => heap.compressed(narrow)?.ok_or(Moving).map(Some),
            Self::Nothing => Ok(None),
        }
    }

    /// `of` is the boundary's scope, among the frame's inlined methods.
    pub fn in_compiled(
        site: &Site,
        position: Position,
        frame: &Cursor,
        of: Scope,
        boundary: Boundary,
    ) -> Option<Self> {
        let nmethod = Blob(of.method.0, site.nmethod);
        let local_at = |innermost| variable(innermost, of, boundary);
        let here =
            (position == Position::AtCall).then(|| scopes::at_safepoint(nmethod, site.offset));
        let found = match here.flatten() {
            Some(innermost) => local_at(innermost)?,
            None => {
                let mut found = Local::Unknown;
                let code = nmethod.code_start()?..nmethod.stubs_start()?;
                let home = trace_variable(nmethod.1 + site.offset as usize, code, |pc| {
                    let Some(innermost) = scopes::at_safepoint(nmethod, (pc - nmethod.1) as u32)
                    else {
                        return AtCall::Silent;
                    };
                    found = local_at(innermost).unwrap_or(Local::Unknown);
                    match found {
                        Local::Pointer(home) | Local::Compressed(home) => AtCall::In(home),
                        Local::Dissolved | Local::Unknown => AtCall::Absent,
                    }
                });
                match found {
                    Local::Pointer(_) => Local::Pointer(home?),
                    Local::Compressed(_) => Local::Compressed(home?),
                    other => other,
                }
            }
        };
        match found {
            Local::Pointer(home) => home.read(frame).map(Self::Pointer),
            Local::Compressed(home) => home.read(frame).map(|word| Self::Compressed(word as u32)),
            Local::Dissolved => Some(Self::Nothing),
            Local::Unknown => None,
        }
    }
}

/// What the safepoint with this innermost scope says of the variable. Its last use is to be `this`
/// in a call, where only the callee has it.
fn variable(innermost: Scope, of: Scope, boundary: Boundary) -> Option<Local> {
    let depth = innermost.outwards().position(|scope| scope.is_same_call(of))?;
    let scope = innermost.outwards().nth(depth)?;
    match scope.local(boundary.local)? {
        Local::Unknown
            if scope.index > of.index && boundary.calls_variable_at(scope.bytecode()?) =>
        {
            match depth.checked_sub(1) {
                Some(callee) => innermost.outwards().nth(callee)?.local(0),
                None => Some(Local::Pointer(RECEIVER)),
            }
        }
        local => Some(local),
    }
}
