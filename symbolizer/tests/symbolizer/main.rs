//! The symbolizer on real binaries, which are compiled here and report their own addresses.

mod debug_files;
mod hostile;
mod names;
mod stripped;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use stacktick_profile::query::{ProfileBuilder, frame_name};
use stacktick_profile::{FrameKind, Location, Module, NativeAddress, Profile};
use stacktick_symbolizer::Symbolizer;
use stacktick_testkit::{Metered, repository, run, text};
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

fn programs() -> PathBuf {
    repository().join("symbolizer/tests/symbolizer/programs")
}

/// A folder with the sources, in which a binary called `app` is built.
struct Build(TempDir);

impl Build {
    fn empty() -> Self {
        let build = Self(TempDir::new().unwrap());
        build.sh(&format!("cp '{}'/* . && mkdir debug", programs().display()));
        build
    }

    /// rows.c, compiled with `flags` after the usual ones.
    fn rows(flags: &str) -> Self {
        let build = Self::empty();
        build.compile(flags);
        build
    }

    fn compile(&self, flags: &str) {
        let usual = "-O2 -g -fno-optimize-sibling-calls -Wl,--build-id";
        self.sh(&format!("gcc {usual} {flags} rows.c mark.c -o app"));
    }

    fn sh(&self, script: &str) -> String {
        text(&run(Command::new("sh").args(["-ec", script]).current_dir(&self.0)).stdout)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs `app`, and returns what an agent would have recorded at the given marks.
    fn record(&self, marks: &[&str]) -> Profile {
        let printed = self.sh("./app");
        let offset = |mark: &&str| {
            let line = printed.lines().find_map(|line| line.strip_prefix(&format!("{mark} ")));
            line.unwrap().split(' ').next().unwrap().parse().unwrap()
        };
        unnamed(module(&self.path("app")), marks.iter().map(offset))
    }

    /// Symbolizes with the folder `debug`, and spells each location.
    fn names(&self, profile: &mut Profile) -> Vec<String> {
        Symbolizer::new(vec![self.path("debug")]).symbolize(profile);
        spelled(profile)
    }
}

fn module(path: &Path) -> Module {
    let notes = text(&Command::new("readelf").arg("-n").arg(path).output().unwrap().stdout);
    let hex = notes.split_once("Build ID: ").map_or("", |(_, rest)| rest.lines().next().unwrap());
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    let build_id = (0..hex.len()).step_by(2).map(byte).collect();
    let file = fs::metadata(path).unwrap();
    let modified = file.modified().unwrap().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    Module { path: path.display().to_string(), build_id, file_stamp: Some((file.len(), modified)) }
}

/// A profile with a location for each offset, of which the agent knew no name.
fn unnamed(module: Module, offsets: impl IntoIterator<Item = u64>) -> Profile {
    let mut builder = ProfileBuilder::default();
    let id = builder.module(module.clone());
    for offset in offsets {
        let frames = vec![builder.frame(&module.unnamed_frame(offset), "", FrameKind::Native)];
        let address = Some(NativeAddress { module: id, offset });
        builder.location(Location { address, compiled: None, frames, needs_symbols: true });
    }
    builder.profile
}

fn spelled(profile: &Profile) -> Vec<String> {
    let spell = |location: &Location| {
        let names = location.frames.iter().map(|frame| frame_name(profile, frame, true));
        names.collect::<Vec<_>>().join(";")
    };
    profile.locations.rows().iter().map(spell).collect()
}

/// `function (file:line)`, for the line of `file` that ends in a comment with `comment`.
fn at(function: &str, file: &str, comment: &str) -> String {
    let source = fs::read_to_string(programs().join(file)).unwrap();
    let line = source.lines().position(|line| line.contains(comment)).unwrap() + 1;
    format!("{function} ({file}:{line})")
}

/// What the mark `inlined` of rows.c stands for.
fn inlined_frames() -> String {
    let frames = [("parse_row", "rows.c"), ("parse_cell", "rows.c"), ("skip_spaces", "rows.h")];
    frames.map(|(function, file)| at(function, file, &format!("in {function}"))).join(";")
}
