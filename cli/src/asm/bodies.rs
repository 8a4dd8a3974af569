//! Finds the pieces of machine code that locations lie in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use stacktick_profile::{CompilationId, FrameKind, Id, Location, Module, Profile};
use stacktick_symbolizer::{MachineCode, Symbolizer};

const NOT_KEPT: &str = "its JIT code was not kept, which takes 8 samples in the code itself, and more \
                        for a large method; record for longer or with -i 1ms, and without --no-jit-code";

/// A function in a binary, or one compilation of a method, with all that is inlined in it.
pub struct Body {
    pub title: String,
    pub locations: Vec<Id<Location>>,
    /// Or why there is none, and the cure.
    pub(super) code: Result<Code, String>,
}

pub(super) struct Code {
    pub origin: Origin,
    pub architecture: String,
    pub start: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    File(Id<Module>),
    Jit(CompilationId),
}

impl Body {
    pub fn problem(&self) -> Option<&str> {
        self.code.as_ref().err().map(String::as_str)
    }
}

impl Code {
    pub fn is_jit(&self) -> bool {
        matches!(self.origin, Origin::Jit(_))
    }

    pub fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset < self.bytes.len() as u64)
    }

    /// `None` if the location is in other code.
    pub fn address_of(&self, location: &Location) -> Option<u64> {
        let (_, address) = places_of(location).find(|it| it.0 == self.origin)?;
        self.contains(address).then_some(address)
    }
}

fn places_of(location: &Location) -> impl Iterator<Item = (Origin, u64)> {
    let in_file = location.address.map(|it| (Origin::File(it.module), it.offset));
    in_file
        .into_iter()
        .chain(location.compiled.map(|it| (Origin::Jit(it.compilation), it.offset.into())))
}

/// Each `wanted` location is in exactly one body, and so are its neighbours in the same code.
pub fn bodies(profile: &Profile, wanted: &[Id<Location>], debug_dirs: &[PathBuf]) -> Vec<Body> {
    let mut offsets = BTreeMap::<_, Vec<_>>::new();
    for address in wanted.iter().filter_map(|&id| profile.locations[id].address) {
        offsets.entry(address.module).or_default().push(address.offset);
    }
    let symbolizer = Symbolizer::new(debug_dirs.to_vec());
    let (mut codes, mut refusals) = (Vec::new(), BTreeMap::new());
    for (module, mut offsets) in offsets {
        offsets.sort_unstable();
        match symbolizer.machine_code(&profile.modules[module], &offsets) {
            Ok(found) => codes.extend(found.into_iter().map(|code| of_file(module, code))),
            Err(refusal) => drop(refusals.insert(module, refusal)),
        }
    }
    let compiled =
        wanted.iter().filter_map(|&id| Some(profile.locations[id].compiled?.compilation));
    codes.extend(BTreeSet::from_iter(compiled).into_iter().filter_map(|id| of_jit(profile, id)));

    let mut is_taken = vec![false; profile.locations.len()];
    let mut bodies = Vec::new();
    let all = profile.locations.iter();
    let mut places = Vec::from_iter(all.flat_map(|(id, it)| places_of(it).map(move |at| (at, id))));
    places.sort_unstable();
    // Where one symbol lies within another, the inner one gave its locations their name.
    codes.sort_by_key(|code| code.bytes.len());
    for code in codes {
        let from_start = &places[places.partition_point(|it| it.0 < (code.origin, code.start))..];
        let inside =
            from_start.iter().take_while(|(at, _)| at.0 == code.origin && code.contains(at.1));
        let mut locations = Vec::from_iter(inside.map(|it| it.1));
        locations.sort_unstable();
        locations.retain(|id| !std::mem::replace(&mut is_taken[id.index()], true));
        if let Some(&first) = locations.first() {
            let title = title(profile, &profile.locations[first], Some(code.origin));
            bodies.push(Body { title, locations, code: Ok(code) });
        }
    }

    let mut without_code = BTreeMap::<_, Vec<_>>::new();
    for &id in wanted.iter().filter(|id| !is_taken[id.index()]) {
        let location = &profile.locations[id];
        let problem = why_no_code(profile, location, &refusals);
        without_code.entry((title(profile, location, None), problem)).or_default().push(id);
    }
    let body = |((title, problem), locations)| Body { title, locations, code: Err(problem) };
    bodies.extend(without_code.into_iter().map(body));
    bodies
}

fn of_file(module: Id<Module>, MachineCode { architecture, start, bytes }: MachineCode) -> Code {
    Code { origin: Origin::File(module), architecture: architecture.into(), start, bytes }
}

fn of_jit(profile: &Profile, id: CompilationId) -> Option<Code> {
    let compilation = profile.compilations.get(&id)?;
    let (architecture, bytes) = (compilation.architecture.clone(), compilation.code.clone());
    Some(Code { origin: Origin::Jit(id), architecture, start: 0, bytes })
}

fn title(profile: &Profile, location: &Location, origin: Option<Origin>) -> String {
    let frame = &location.frames[0];
    // The compiled method may be hidden, and so not among the frames.
    let (function, number) = match origin {
        Some(Origin::Jit(id)) => {
            (&profile.compilations[&id].functions.rows()[0], format!(" as #{}", id.number))
        }
        _ => (&profile.functions[frame.function], String::new()),
    };
    let place = match (location.address, frame.kind) {
        (Some(address), _) => format!(" in {}", profile.modules[address.module].file_name()),
        (None, FrameKind::C1) => ", compiled by C1".into(),
        (None, FrameKind::C2) => ", compiled by C2".into(),
        _ if origin.is_some() => ", compiled".into(),
        _ => String::new(),
    };
    format!("{}{place}{number}", function.name)
}

fn why_no_code(
    profile: &Profile,
    location: &Location,
    refusals: &BTreeMap<Id<Module>, String>,
) -> String {
    if let Some(address) = location.compiled {
        return match profile.compilations.contains_key(&address.compilation) {
            true => "it ran in a stub after its own code; see its lines with --source".into(),
            false => NOT_KEPT.into(),
        };
    }
    match (location.address, location.frames[0].kind) {
        (_, FrameKind::Kernel) => "it is in the kernel, whose code `perf annotate` shows".into(),
        (Some(address), _) => {
            let path = &profile.modules[address.module].path;
            let unbounded = "has no symbol or unwind table that says where it starts and ends";
            let refusal = refusals.get(&address.module).map_or(unbounded, String::as_str);
            format!("{path} {refusal}; give --debug-dir a folder with the build that ran")
        }
        (None, FrameKind::Interpreted) => "it was interpreted; see its lines with --source".into(),
        (None, FrameKind::C1 | FrameKind::C2 | FrameKind::Java) => {
            "the profile has no JIT code for it; record again with this stacktick and --walker vm"
                .into()
        }
        (None, FrameKind::Marker | FrameKind::Class) => {
            "it is not a function; see what leads to it with --callers".into()
        }
        _ => "the profile has no addresses for it; see its lines with --source".into(),
    }
}
