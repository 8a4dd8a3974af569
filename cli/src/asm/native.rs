//! The lines and inlined functions of native instructions, and the names of what they call.

use std::collections::HashMap;

use stacktick_profile::{Id, Location, Module, NativeAddress, Profile};
use stacktick_symbolizer::Symbolizer;

use super::bodies::{Code, Origin};
use super::decode::Instruction;
use super::{Notes, scopes_of};

/// A profile that has a location for every instruction and target.
pub(super) struct Answers {
    profile: Profile,
    locations: HashMap<NativeAddress, Id<Location>>,
}

impl Answers {
    /// All at once, so that each file's debug information is read once.
    pub fn ask<'a>(
        profile: &Profile,
        bodies: impl Iterator<Item = &'a (&'a Code, Vec<Instruction>)>,
        symbolizer: &Symbolizer,
    ) -> Self {
        let mut addresses = Vec::new();
        for (code, instructions) in bodies {
            let Origin::File(module) = code.origin else { continue };
            let offsets =
                instructions.iter().flat_map(|it| [Some(it.address), it.target]).flatten();
            addresses.extend(offsets.map(|offset| NativeAddress { module, offset }));
        }
        let (profile, ids) = symbolizer.look_up(&profile.modules, &addresses);
        Self { profile, locations: addresses.into_iter().zip(ids).collect() }
    }

    pub fn notes(&self, module: Id<Module>, code: &Code, all: &[Instruction]) -> Vec<Notes> {
        let Self { profile, locations } = self;
        let frames =
            |offset| &profile.locations[locations[&NativeAddress { module, offset }]].frames;
        let name = |offset| profile.functions[frames(offset)[0].function].name.clone();
        let notes = |instruction: &Instruction| {
            let outside = instruction.target.filter(|&target| !code.contains(target));
            Notes {
                scopes: scopes_of(profile, frames(instruction.address)),
                target: outside.map(name).filter(|name| !name.is_empty()),
            }
        };
        all.iter().map(notes).collect()
    }
}
