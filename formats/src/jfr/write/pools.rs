//! The constants that events refer to. Keys count from 1, since 0 is null.

use std::borrow::Cow;
use std::hash::Hash;

use stacktick_profile::{Frame, FrameKind, Id, Line, Location, Profile, StackNode, ThreadRole};

use super::buffer::Buffer;
use super::schema::TypeId;
use crate::FramesByLocation;
use crate::jfr::{CHECKPOINT_EVENT, NATIVE_DESCRIPTOR, NATIVE_MODIFIER, class_name, frame_type};
use crate::numbering::Numbering;

/// Keyed by position, from 0: async-profiler's converter knows these by their keys.
const FRAME_TYPES: [&str; 7] = [
    frame_type::INTERPRETED,
    frame_type::COMPILED,
    frame_type::INLINED,
    frame_type::NATIVE,
    frame_type::CPP,
    frame_type::KERNEL,
    frame_type::C1,
];
const THREAD_STATES: [&str; 3] = ["STATE_DEFAULT", "STATE_RUNNABLE", "STATE_SLEEPING"];
pub const DEFAULT_STATE: u64 = 0;
pub const RUNNABLE: u64 = 1;
pub const SLEEPING: u64 = 2;
/// The format demands a descriptor, which a Java method from pprof or folded text lacks.
const UNKNOWN_DESCRIPTOR: &str = "()V";
const MINUS_ONE: u64 = u32::MAX as u64;

/// Each row is kept as the numbers that are written for it.
#[derive(Default)]
pub struct Pools<'a> {
    symbols: Numbering<Cow<'a, str>>,
    packages: Numbering<[u64; 1]>,
    classes: Numbering<[u64; 4]>,
    methods: Numbering<[u64; 5]>,
    stacks: Numbering<Id<StackNode>>,
}

impl<'a> Pools<'a> {
    pub fn stack(&mut self, stack: Id<StackNode>) -> u64 {
        key(&mut self.stacks, stack)
    }

    pub fn java_class(&mut self, name: &str) -> u64 {
        let name = class_name::internal(name);
        let package =
            name.trim_start_matches('[').rsplit_once('/').map_or("", |(package, _)| package);
        let package =
            if name.starts_with('[') { package.strip_prefix('L').unwrap_or("") } else { package };
        self.class(package.to_owned().into(), name.into())
    }

    fn class(&mut self, package: Cow<'a, str>, name: Cow<'a, str>) -> u64 {
        let package = key(&mut self.packages, [key(&mut self.symbols, package)]);
        key(&mut self.classes, [0, key(&mut self.symbols, name), package, 0])
    }

    fn frame(&mut self, profile: &'a Profile, location: &Location, frame: &Frame) -> [u64; 4] {
        let function = &profile.functions[frame.function];
        let (kind, is_java) = match frame.kind {
            FrameKind::Interpreted => (frame_type::INTERPRETED, true),
            FrameKind::C1 => (frame_type::C1, true),
            FrameKind::C2 | FrameKind::Java => (frame_type::COMPILED, true),
            FrameKind::Dart | FrameKind::Class => (frame_type::NATIVE, false),
            FrameKind::Vm => (frame_type::CPP, false),
            FrameKind::Kernel => (frame_type::KERNEL, false),
            FrameKind::Native | FrameKind::Stub | FrameKind::Marker | FrameKind::Unknown => {
                (frame_type::NATIVE, false)
            }
        };
        // Readers take any inlined frame for Java.
        let kind = if is_java && frame.inlined { frame_type::INLINED } else { kind };
        let (class, name, descriptor) = if is_java {
            let (class, name) = function.name.rsplit_once('.').unwrap_or(("", &function.name));
            let known = Some(&*function.signature).filter(|signature| !signature.is_empty());
            (self.java_class(class), name, known.unwrap_or(UNKNOWN_DESCRIPTOR))
        } else {
            let library = location.address.map_or("", |at| profile.modules[at.module].file_name());
            (self.class("".into(), library.into()), &*function.name, NATIVE_DESCRIPTOR)
        };
        let [name, descriptor] = [name, descriptor].map(|text| key(&mut self.symbols, text.into()));
        let modifiers =
            if !is_java || frame.line == Line::NativeMethod { NATIVE_MODIFIER } else { 0 };
        [
            key(&mut self.methods, [class, name, descriptor, modifiers, frame.hidden.into()]),
            if let Line::Number(line) = frame.line { line.into() } else { MINUS_ONE },
            frame.bytecode_index.map_or(MINUS_ONE, u64::from),
            FRAME_TYPES.iter().position(|&known| known == kind).unwrap_or_default() as u64,
        ]
    }

    pub fn write_checkpoint(mut self, profile: &'a Profile, out: &mut Buffer) {
        let frames =
            FramesByLocation::new(profile, |location, frame| self.frame(profile, location, frame));
        let mut pools = Checkpoint::default();
        pools.add(TypeId::FrameType, 0, &FRAME_TYPES, |out, text| out.text(text));
        pools.add(TypeId::ThreadState, 0, &THREAD_STATES, |out, text| out.text(text));
        pools.add(TypeId::Thread, 1, profile.threads.rows(), |out, thread| {
            // Mission Control tells threads apart by their Java ids.
            out.text(&thread.name).number(thread.tid).text(&thread.name).number(thread.tid);
            out.number((thread.role == ThreadRole::Virtual).into())
        });
        pools.add(TypeId::StackTrace, 1, self.stacks.values(), |out, &stack| {
            let frames = || frames.innermost_first(profile, stack);
            out.numbers([false.into(), frames().count() as u64])
                .numbers(frames().flatten().copied())
        });
        pools.add(TypeId::Method, 1, self.methods.values(), |out, &row| out.numbers(row));
        pools.add(TypeId::Class, 1, self.classes.values(), |out, &row| out.numbers(row));
        pools.add(TypeId::Package, 1, self.packages.values(), |out, &row| out.numbers(row));
        pools.add(TypeId::Symbol, 1, self.symbols.values(), |out, text| out.text(text));
        out.event(CHECKPOINT_EVENT, |out| {
            let (start, duration, previous, is_flush) = (0, 0, 0, 1);
            out.numbers([start, duration, previous, is_flush, pools.count]).0.extend(pools.bytes.0);
        });
    }
}

fn key<T: Clone + Eq + Hash>(pool: &mut Numbering<T>, row: T) -> u64 {
    pool.number(row) + 1
}

#[derive(Default)]
struct Checkpoint {
    count: u64,
    bytes: Buffer,
}

impl Checkpoint {
    fn add<T>(
        &mut self,
        of: TypeId,
        first_key: u64,
        rows: &[T],
        write: impl for<'b> Fn(&'b mut Buffer, &T) -> &'b mut Buffer,
    ) {
        // The JDK's reader refuses an empty pool.
        if !rows.is_empty() {
            self.count += 1;
            self.bytes.numbers([of as u64, rows.len() as u64]);
            for (key, row) in (first_key..).zip(rows) {
                write(self.bytes.number(key), row);
            }
        }
    }
}
