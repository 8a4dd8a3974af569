//! The tables that all profiles of a request share. They hold no duplicates and nothing unused.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use stacktick_profile::{FrameKind, Id, Location, Module, Profile, StackNode};

use super::wire;
use crate::numbering::Numbering;

pub struct Dictionary<'a> {
    profile: &'a Profile,
    strings: Numbering<Cow<'a, str>>,
    attributes: Numbering<wire::Attribute>,
    links: Numbering<wire::Link>,
    mappings: Numbering<wire::Mapping>,
    functions: Numbering<wire::Function>,
    locations: Numbering<wire::Location>,
    stacks: Numbering<wire::Stack>,
    /// For each module, the highest offset that the profile has in it.
    last_offsets: Vec<u64>,
    known_locations: FxHashMap<Id<Location>, u64>,
    known_stacks: FxHashMap<Id<StackNode>, u64>,
}

impl<'a> Dictionary<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut last_offsets = vec![0; profile.modules.len()];
        for address in profile.locations.rows().iter().filter_map(|location| location.address) {
            let last = &mut last_offsets[address.module.index()];
            *last = address.offset.max(*last);
        }
        // Index 0 means "none" in every table.
        Self {
            profile,
            strings: starting_with("".into()),
            attributes: starting_with(Default::default()),
            links: starting_with(wire::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }),
            mappings: starting_with(Default::default()),
            functions: starting_with(Default::default()),
            locations: starting_with(Default::default()),
            stacks: starting_with(Default::default()),
            last_offsets,
            known_locations: FxHashMap::default(),
            known_stacks: FxHashMap::default(),
        }
    }

    pub fn string(&mut self, text: impl Into<Cow<'a, str>>) -> u64 {
        self.strings.number(text.into())
    }

    pub fn attribute(&mut self, key: &'a str, value: impl Into<wire::Value>) -> u64 {
        let key = self.string(key);
        self.attributes.number(wire::Attribute { key, value: Some(value.into()) })
    }

    /// `None` unless both ids are hexadecimal and of the right length.
    pub fn link(&mut self, trace_id: &str, span_id: &str) -> Option<u64> {
        let id = |text, len| hex::decode(text).ok().filter(|id: &Vec<u8>| id.len() == len);
        let link = wire::Link { trace_id: id(trace_id, 16)?, span_id: id(span_id, 8)? };
        Some(self.links.number(link))
    }

    pub fn stack(&mut self, stack: Id<StackNode>) -> u64 {
        if let Some(&known) = self.known_stacks.get(&stack) {
            return known;
        }
        let nodes = &self.profile.stacks;
        let path = std::iter::successors(Some(stack), |&node| nodes[node].caller);
        let locations = path.map(|node| self.location(nodes[node].location)).collect();
        let index = self.stacks.number(wire::Stack { locations });
        self.known_stacks.insert(stack, index);
        index
    }

    fn location(&mut self, id: Id<Location>) -> u64 {
        if let Some(&known) = self.known_locations.get(&id) {
            return known;
        }
        let profile = self.profile;
        let Location { address, frames, .. } = &profile.locations[id];
        let lines = frames.iter().rev().map(|frame| {
            let function = &profile.functions[frame.function];
            let (name, file) = (self.string(&function.name), self.string(&function.file));
            let function = self.functions.number(wire::Function { name, file });
            wire::Line { function, line: frame.line.code().max(0) }
        });
        let lines = lines.collect();
        let kind =
            frame_type(frames[0].kind).map(|kind| self.attribute("profile.frame.type", kind));
        let location = wire::Location {
            mapping: address.map_or(0, |address| self.mapping(address.module)),
            address: address.map_or(0, |address| address.offset),
            lines,
            attributes: kind.into_iter().collect(),
        };
        let index = self.locations.number(location);
        self.known_locations.insert(id, index);
        index
    }

    /// As in pprof, a module is mapped at 0, so that addresses are the same in every process.
    fn mapping(&mut self, id: Id<Module>) -> u64 {
        let module = &self.profile.modules[id];
        let build_id = (!module.build_id.is_empty()).then(|| {
            self.attribute("process.executable.build_id.gnu", &*hex::encode(&module.build_id))
        });
        let mapping = wire::Mapping {
            memory_limit: (self.last_offsets[id.index()] | 0xfff).saturating_add(1),
            file: self.string(&module.path),
            attributes: build_id.into_iter().collect(),
        };
        self.mappings.number(mapping)
    }

    pub fn finish(self) -> wire::Dictionary {
        wire::Dictionary {
            mappings: self.mappings.into_values(),
            locations: self.locations.into_values(),
            functions: self.functions.into_values(),
            links: self.links.into_values(),
            strings: self.strings.into_values().into_iter().map(Cow::into_owned).collect(),
            attributes: self.attributes.into_values(),
            stacks: self.stacks.into_values(),
        }
    }
}

fn starting_with<T: Clone + Eq + Hash>(none: T) -> Numbering<T> {
    let mut table = Numbering::default();
    table.number(none);
    table
}

fn frame_type(kind: FrameKind) -> Option<&'static str> {
    use FrameKind::*;
    match kind {
        Native | Vm => Some("native"),
        Stub | Interpreted | C1 | C2 | Java => Some("jvm"),
        Kernel => Some("kernel"),
        Unknown | Marker | Dart | Class => None,
    }
}
