//! Machine code beside a profile's locations, for `report --asm` and the viewer.
//!
//! [`bodies`] finds the pieces of code that locations lie in, and [`list`] disassembles them.

mod bodies;
mod compiled;
mod decode;
mod hottest;
mod native;
mod weights;

use std::collections::HashMap;
use std::path::PathBuf;

use stacktick_flamegraph::{Listing, ListingRow};
use stacktick_profile::{Frame, Function, Id, Line, Location, Profile};
use stacktick_symbolizer::Symbolizer;

pub use self::bodies::{Body, bodies};
use self::bodies::{Code, Origin};
use self::decode::{Flow, Instruction};
pub use self::hottest::hottest;
pub use self::weights::{Weight, weigh};

/// What is known of an instruction apart from any sample.
#[derive(Default)]
struct Notes {
    scopes: Vec<String>,
    /// The name of a target that is outside the body.
    target: Option<String>,
}

pub fn list(profile: &Profile, bodies: Vec<Body>, debug_dirs: &[PathBuf]) -> Vec<Listing> {
    let decoded = Vec::from_iter(bodies.iter().map(|body| {
        let code = body.code.as_ref().map_err(String::clone)?;
        let instructions =
            decode::decode(&code.architecture, code.start, &code.bytes, code.is_jit());
        let unknown = || format!("its CPU is {}; upgrade stacktick", code.architecture);
        Ok((code, instructions.ok_or_else(unknown)?))
    }));
    let symbolizer = Symbolizer::new(debug_dirs.to_vec());
    let answers = native::Answers::ask(profile, decoded.iter().flatten(), &symbolizer);
    let callees = weights::usual_callees(profile, bodies.iter().flat_map(|body| &body.locations));
    let listing = |(body, decoded): (&Body, Result<(&Code, Vec<Instruction>), String>)| Listing {
        title: body.title.clone(),
        locations: body.locations.clone(),
        rows: decoded.map(|(code, instructions)| {
            let notes = match code.origin {
                Origin::File(module) => answers.notes(module, code, &instructions),
                Origin::Jit(id) => compiled::notes(&profile.compilations[&id], &instructions),
            };
            rows(profile, &body.locations, code, instructions.into_iter().zip(notes), &callees)
        }),
    };
    bodies.iter().zip(decoded).map(listing).collect()
}

fn rows(
    profile: &Profile,
    locations: &[Id<Location>],
    code: &Code,
    instructions: impl Iterator<Item = (Instruction, Notes)>,
    callees: &HashMap<Id<Location>, Id<Function>>,
) -> Vec<ListingRow> {
    let address_of = |&id: &Id<Location>| code.address_of(&profile.locations[id]);
    let mut locations = locations.to_vec();
    locations.sort_by_key(address_of);
    let mut rest = &locations[..];
    let row = |(instruction, notes): (Instruction, Notes)| {
        let Instruction { address, length, mut text, target, flow } = instruction;
        let end = Some(address.saturating_add(length as u64));
        let locations;
        (locations, rest) = rest.split_at(rest.partition_point(|id| address_of(id) < end));

        let seen = locations.iter().find_map(|id| callees.get(id)).filter(|_| flow == Flow::Call);
        // JIT code's addresses count from its start, and so say nothing of other code.
        text.extend(target.map(|target| match code.is_jit() && !code.contains(target) {
            true => " (elsewhere)".into(),
            false => format!(" {target:#x}"),
        }));
        match (notes.target, seen) {
            (Some(name), _) => text += &format!(" <{name}>"),
            (None, Some(&id)) => text += &format!(" <seen in {}>", profile.functions[id].name),
            (None, None) => {}
        }
        // A sampled instruction has the frames that every other report gives it.
        let sampled = locations.iter().map(|&id| &profile.locations[id].frames);
        let frames = sampled.max_by_key(|frames| frames.len());
        let scopes = frames.map_or(notes.scopes, |frames| scopes_of(profile, frames));
        ListingRow { address, text, scopes, locations: locations.to_vec() }
    };
    instructions.map(row).collect()
}

fn scopes_of(profile: &Profile, frames: &[Frame]) -> Vec<String> {
    let shown = frames.iter().filter(|frame| !frame.hidden);
    spell_scopes(shown.map(|frame| (&profile.functions[frame.function], frame.line)))
}

/// The outermost comes first. The listing's title names its function, so its file stands for it.
fn spell_scopes<'a>(scopes: impl Iterator<Item = (&'a Function, Line)>) -> Vec<String> {
    let spell = |(depth, (function, line)): (usize, (&Function, Line))| {
        let file = function.file.rsplit('/').next().unwrap_or_default();
        let name = match depth {
            0 => file.into(),
            _ => stacktick_analysis::short_name(&function.name),
        };
        match line {
            Line::Number(line) => format!("{name}:{line}"),
            _ => name.to_string(),
        }
    };
    scopes.enumerate().map(spell).filter(|scope| !scope.is_empty()).collect()
}
