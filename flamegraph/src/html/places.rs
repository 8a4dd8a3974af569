//! Numbers the function names, files and places that the page refers to.
//!
//! As in every report, functions of one name are one function. A place is a line of one of them.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;
use stacktick_analysis::{NO_OWN_CODE, Role, Study};
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::{Frame, Function, Id, Interner, Line, Table};

use super::Source;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct File {
    path: String,
    /// The number of the element that holds its text.
    source: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub name: Id<String>,
    pub file: Id<File>,
    pub line: Line,
    pub is_own: bool,
}

#[derive(Default)]
pub(super) struct Places {
    pub names: Table<String>,
    pub files: Table<File>,
    pub places: Table<Place>,
    /// The place of each frame of each location, in turn.
    pub of_frames: Vec<Id<Place>>,
    /// Where only own code is shown, an activity is a frame.
    pub of_activities: Vec<Id<Place>>,
    /// So are these: for samples without own code, and for idle ones.
    pub stand_ins: Vec<Id<Place>>,
}

impl Places {
    /// Each source file that is found goes to `embed` at once, so only one is in memory.
    pub fn new(
        study: &Study,
        find_source: &mut dyn FnMut(&Function) -> Option<Source>,
        mut embed: impl FnMut(usize, &str) -> io::Result<()>,
    ) -> io::Result<Self> {
        let profile = &study.profile;
        let frames = || profile.locations.rows().iter().flat_map(|location| &location.frames);
        let mut has_lines = vec![false; profile.functions.len()];
        for frame in frames() {
            has_lines[frame.function.index()] |= matches!(frame.line, Line::Number(_));
        }

        let mut sources_by_path = FxHashMap::default();
        let mut sources = FxHashMap::default();
        for (id, function) in profile.functions.iter() {
            if !has_lines[id.index()] || sources.contains_key(&file_key(function)) {
                continue;
            }
            let mut source = None;
            if let Some(Source { path, text }) = find_source(function) {
                let next = sources_by_path.len();
                if *source.insert(*sources_by_path.entry(path).or_insert(next)) == next {
                    embed(next, &text)?;
                }
            }
            sources.insert(file_key(function), source);
        }

        let mut this = Self::default();
        let (mut names, mut files) = (Interner::default(), Interner::default());
        let name_and_file = |function: &Function| {
            let source = sources.get(&file_key(function)).copied().flatten();
            let file = File { path: escape_for_terminal(&function.file).into(), source };
            let name = escape_for_terminal(&function.name).into();
            (names.intern(&mut this.names, name), files.intern(&mut this.files, file))
        };
        let functions: Vec<_> = profile.functions.rows().iter().map(name_and_file).collect();
        let mut places = Interner::default();
        let place = |(frame, role): (&Frame, &Role)| {
            let (name, file) = functions[frame.function.index()];
            let is_own = *role == Role::Own;
            places.intern(&mut this.places, Place { name, file, line: frame.line, is_own })
        };
        this.of_frames = frames().zip(study.roles().all()).map(place).collect();

        let file = files.intern(&mut this.files, File { path: String::new(), source: None });
        let mut named = |text: &str| {
            let name = names.intern(&mut this.names, escape_for_terminal(text).into());
            places
                .intern(&mut this.places, Place { name, file, line: Line::Unknown, is_own: false })
        };
        this.of_activities =
            study.activities.table.rows().iter().map(|it| named(&it.text)).collect();
        this.stand_ins = vec![named(NO_OWN_CODE), named("[idle]")];
        Ok(this)
    }
}

/// Functions with equal keys are in the same file. Java's file names are bare, so there it takes
/// the class as well.
fn file_key(function: &Function) -> (&str, &str) {
    let class = function.name.rsplit_once('.').map_or("", |(class, _)| class);
    (&function.file, if function.file.contains('/') { "" } else { class })
}
