//! Methods by their address, which class unloading lets the VM give to another.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Frame, FrameKind, Function, Id};
use stacktick_sys::memory::order_reads;
use stacktick_sys::with_std::*;

use crate::jvm::hotspot::views::method::Method;
use crate::jvm::hotspot::walk;
use crate::jvm::names::{self, MethodName};

const ENOUGH_CONFIRMATIONS: u8 = 3;

#[derive(Default)]
pub struct Methods {
    by_address: FxHashMap<usize, Known>,
    serials: u32,
    spelling: Spelling,
}

/// A method's class, name, signature and file as the VM has them. The buffers serve all methods.
#[derive(Default, Hash)]
struct Spelling([Vec<u8>; 4]);

pub struct Known {
    /// Differs from that of any method which had the address before.
    pub serial: u32,
    /// When it was last seen to have the address: see `Pauses::epoch_of`.
    epoch: Option<u64>,
    /// In how many later epochs it was found there again.
    confirmations: u8,
    function: Id<Function>,
    /// A hash of its [`Spelling`].
    fingerprint: u64,
    bytecodes: Range<usize>,
    is_native: bool,
    is_hidden: bool,
    /// The JDK's own classes, other than those it generates, are never unloaded.
    is_permanent: bool,
}

impl Methods {
    pub fn len(&self) -> usize {
        self.by_address.len()
    }

    /// A method of an nmethod, which the caller checks to be alive.
    pub fn compiled(
        &mut self,
        method: Method,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<&Known> {
        let code = method.bytecodes()?;
        self.look_up(method, |known| known.bytecodes == code, ticks, writer)
    }

    /// The method that was at the address when it was sampled, if we can be sure of it.
    pub fn interpreted(
        &mut self,
        method: Method,
        bytecode: usize,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<&Known> {
        let known =
            self.look_up(method, |known| known.index_of(bytecode).is_some(), ticks, writer)?;
        let has_lasted = known.confirmations >= ENOUGH_CONFIRMATIONS
            && !method.0.learned.pauses.has_seen_unloading();
        (known.is_permanent || has_lasted || !method.0.learned.pauses.was_overtaken(ticks))
            .then_some(known)
    }

    fn look_up(
        &mut self,
        method: Method,
        fits: impl Fn(&Known) -> bool,
        ticks: u64,
        writer: &mut StreamWriter,
    ) -> Option<&Known> {
        let epoch = method.0.learned.pauses.epoch_of(ticks);
        let is_current =
            |old: &Known| fits(old) && (old.is_permanent || epoch.is_some() && old.epoch == epoch);
        let entry = match self.by_address.entry(method.1) {
            Entry::Occupied(old) if is_current(old.get()) => return Some(old.into_mut()),
            entry => entry,
        };
        let bytecodes = self.spelling.read(method)?;
        let fingerprint = FxBuildHasher.hash_one(&self.spelling);
        let entry = match entry {
            Entry::Occupied(old)
                if (old.get().fingerprint, &old.get().bytecodes) == (fingerprint, &bytecodes) =>
            {
                let old = old.into_mut();
                old.confirmations = old.confirmations.saturating_add(epoch.is_some().into());
                old.epoch = epoch;
                return Some(old);
            }
            entry => entry,
        };
        let fresh = Known::new(method, &self.spelling, bytecodes, writer)?;
        if matches!(entry, Entry::Occupied(_)) {
            method.0.learned.pauses.note_unloading();
        }
        self.serials += 1;
        let fresh = Known { serial: self.serials, epoch, fingerprint, ..fresh };
        Some(entry.insert_entry(fresh).into_mut())
    }
}

impl Spelling {
    /// Gives the addresses of the method's bytecodes.
    fn read(&mut self, method: Method) -> Option<Range<usize>> {
        let bytecodes = method.bytecodes().filter(|_| method.is_valid())?;
        // All four are found first, so that their cache misses overlap.
        let symbols = [method.holder()?.name()?, method.name()?, method.signature()?];
        let (source, [texts @ .., file]) = (method.source_file(), &mut self.0);
        symbols.into_iter().zip(texts).try_for_each(|(symbol, text)| symbol.copy_to(text))?;
        if source.and_then(|symbol| symbol.copy_to(file)).is_none() {
            file.clear();
        }
        order_reads();
        (method.bytecodes()? == bytecodes).then_some(bytecodes)
    }
}

impl Known {
    fn new(
        method: Method,
        Spelling([class, name, signature, file]): &Spelling,
        bytecodes: Range<usize>,
        writer: &mut StreamWriter,
    ) -> Option<Self> {
        let name = MethodName::new(class, name, signature, file)?;
        let (is_native, is_hidden) =
            (method.is_native()?, method.is_hidden() || name.is_plumbing());
        order_reads();
        (method.bytecodes()? == bytecodes).then_some(())?;
        walk::note_method(method);
        let is_permanent = name.class.starts_with("java.") && !is_hidden;
        Some(Self {
            serial: 0,
            confirmations: 0,
            epoch: None,
            fingerprint: 0,
            function: name.write(writer),
            bytecodes,
            is_native,
            is_hidden,
            is_permanent,
        })
    }

    /// The outer `None` means that the bytecode is not this method's.
    pub fn index_of(&self, bytecode: usize) -> Option<Option<u32>> {
        match bytecode {
            _ if bytecode == 0 || self.is_native => Some(None),
            // JDK 8 turns the pointers into indexes during a GC.
            index if index < self.bytecodes.len() => Some(Some(index as u32)),
            pointer => self
                .bytecodes
                .contains(&pointer)
                .then(|| Some((pointer - self.bytecodes.start) as u32)),
        }
    }

    pub fn frame(&self, method: Method, index: Option<u32>, kind: FrameKind) -> Frame {
        let lines = method.lines().into_iter().flatten().map(|(start, line)| (start.into(), line));
        let frame = names::frame(self.function, kind, self.is_native, index, lines);
        Frame { hidden: self.is_hidden, ..frame }
    }
}
