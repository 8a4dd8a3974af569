//! Copies hot nmethods into the recording, for `report --asm`.
//!
//! Each CPU's file blanks the constants of a copy. The compilers fold `static final` fields
//! into the code, so a constant may be a key that the program has read, or one of its characters.

#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{StreamWriter, WrittenCompilation};
use stacktick_profile::{Compilation, FrameKind, Id, InlinedScope, Interner, Table};
use stacktick_sys::memory::{copy, order_reads};
use stacktick_sys::with_std::*;

#[cfg(target_arch = "aarch64")]
use self::aarch64::blank_constants;
#[cfg(target_arch = "x86_64")]
use self::x86_64::blank_constants;
use super::methods::Methods;
use crate::jvm::hotspot::views::code::Blob;
use crate::jvm::hotspot::views::frames::Position;
use crate::jvm::hotspot::views::scopes;

/// An nmethod is copied once it has had this many samples, and one for every so many of its bytes.
/// That bounds both the work and the recording's growth for each sample.
const FEWEST_SAMPLES: usize = 8;
const BYTES_FOR_A_SAMPLE: usize = 256;
/// Both figures double with every so many bytes that have been copied.
const DOUBLING: usize = 512 << 10;
/// These keep a copy within one chunk.
const LARGEST_CODE: usize = 256 << 10;
const MOST_SCOPES: usize = 16 << 10;

#[derive(Default)]
pub struct HotCode {
    /// By compile id. `None` once it has been copied, or cannot be.
    samples: FxHashMap<u32, Option<usize>>,
    copied: usize,
}

impl HotCode {
    /// Counts a sample in the nmethod's own instructions, and says whether to copy it now.
    pub fn is_due(&mut self, nmethod: Blob, compile_id: u32) -> bool {
        let entry = self.samples.entry(compile_id).or_insert(Some(0));
        let Some(samples) = entry else { return false };
        *samples += 1;
        let worth = samples.unbounded_shr((self.copied / DOUBLING) as u32);
        if worth < FEWEST_SAMPLES {
            return false;
        }
        let Some(code) = code_of(nmethod).filter(|_| nmethod.is_still(compile_id)) else {
            *entry = None;
            return false;
        };
        let is_due = worth * BYTES_FOR_A_SAMPLE >= code.len();
        if is_due {
            *entry = None;
            self.copied += code.len();
        }
        is_due
    }
}

/// From the first instruction. A return address gives an offset inside its call.
pub fn offset_in_code(nmethod: Blob, offset: u32, position: Position) -> Option<u32> {
    let pc = nmethod.1 + offset as usize - usize::from(position == Position::AtCall);
    pc.checked_sub(nmethod.code_start()?)?.try_into().ok()
}

/// Without the constant pool before it, and the trampolines and handlers after it.
fn code_of(nmethod: Blob) -> Option<Range<usize>> {
    let (code, whole) = (nmethod.code_start()?..nmethod.stubs_start()?, nmethod.range()?);
    let is_inside = whole.start <= code.start && code.end <= whole.end;
    (is_inside && (1..=LARGEST_CODE).contains(&code.len())).then_some(code)
}

/// `None` if the nmethod is gone.
pub fn read(
    nmethod: Blob,
    compile_id: u32,
    methods: &mut Methods,
    ticks: u64,
    writer: &mut StreamWriter,
) -> Option<WrittenCompilation> {
    nmethod.is_still(compile_id).then_some(())?;
    order_reads();
    let range = code_of(nmethod)?;
    let mut code = vec![0; range.len()];
    copy(range.start, &mut code)?;
    let mut frame = |method, index| {
        Some(methods.compiled(method, ticks, writer)?.frame(method, index, FrameKind::Java))
    };
    let method = frame(nmethod.method()?, None)?.function;

    let (mut scopes, mut interner) = (Table::default(), Interner::default());
    let mut known = FxHashMap::<_, Option<Id<InlinedScope>>>::default();
    let (mut described, mut chain, mut pc) = (Vec::new(), Vec::new(), range.start);
    while let Some((end, innermost)) = scopes::after(nmethod, pc)
        && (pc + 1..=range.end).contains(&end)
        && scopes.len().max(described.len()) < MOST_SCOPES
    {
        chain.clear();
        chain.extend(innermost.outwards().take(Compilation::DEEPEST_INLINING));
        let is_whole = chain.last().is_some_and(|scope| scope.is_outermost());
        let mut caller = None;
        for scope in chain.iter().rev().filter(|_| is_whole) {
            let key = (caller, scope.method.1, scope.index);
            if let Some(&id) = known.get(&key) {
                caller = id;
                continue;
            }
            let frame = frame(scope.method, scope.index)?;
            if !frame.hidden {
                let row = InlinedScope { caller, function: frame.function, line: frame.line };
                caller = Some(interner.intern(&mut scopes, row));
            }
            known.insert(key, caller);
        }
        described.push(((end - range.start) as u32, caller));
        pc = end;
    }
    // It may have been freed, and its memory reused, while we read it.
    order_reads();
    (nmethod.is_still(compile_id) && nmethod.method().is_some()).then_some(())?;
    blank_constants(&mut code, &Vec::from_iter(described.iter().map(|it| it.0 as usize)));
    Some(WrittenCompilation { number: compile_id, code, method, scopes, described })
}
