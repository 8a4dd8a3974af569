//! The collector's half: asks the VM what its frames are called.

use rustc_hash::FxHashMap;
use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Id, Line, Location, Marker};
use stacktick_sampler::{Header, RawFrame};
use stacktick_sys::with_std::*;
use stacktick_unwind::modules::Module;

use super::Custom;
use crate::{Resolver, ThreadDescription};

#[repr(C)]
pub struct Method {
    name: [u8; 512],
    file: [u8; 1024],
    line: u32,
}

pub(super) struct Names {
    vm: &'static Custom,
    known: FxHashMap<RawFrame, Id<Location>>,
}

impl Names {
    pub fn new(vm: &'static Custom) -> Self {
        Self { vm, known: FxHashMap::default() }
    }
}

impl Resolver for Names {
    fn runtime(&self) -> String {
        self.vm.name.clone()
    }

    /// A VM that is linked into its host has no module of its own.
    fn owns(&self, _: &Module) -> bool {
        false
    }

    /// The VM may have given an id to another method.
    fn begin_drain(&mut self, _: &mut StreamWriter) {
        self.forget();
    }

    fn forget(&mut self) {
        self.known.clear();
    }

    fn frame(
        &mut self,
        frame: RawFrame,
        _: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        Some(*self.known.entry(frame).or_insert_with(|| describe(self.vm, frame, writer)))
    }

    fn describe_thread(&mut self, _: &Header, _: &mut ThreadDescription) {}
}

fn describe(vm: &Custom, frame: RawFrame, writer: &mut StreamWriter) -> Id<Location> {
    let mut method = Method { name: [0; _], file: [0; _], line: 0 };
    // SAFETY: the header's contract.
    let is_known = unsafe { (vm.resolve)(frame.detail(), frame.subject() as i32, &mut method) };
    let [name, file] = [&method.name[..], &method.file[..]].map(|text| {
        String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or_default())
    });
    if is_known == 0 || name.is_empty() {
        return writer.marker(Marker::Unloaded);
    }
    let function = writer.function(FunctionName { name: &name, file: &file, ..Default::default() });
    let line = Line::from_code(method.line.into());
    writer.location(None, &[Frame { line, ..Frame::new(function, FrameKind::Unknown) }])
}
