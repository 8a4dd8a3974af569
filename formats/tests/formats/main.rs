//! Each format against the tools of its own ecosystem, and against bad input.

mod firefox;
mod folded;
mod hostile;
mod jfr_read;
mod jfr_write;
mod json;
mod pprof;
mod round_trip;
mod shop;
mod speedscope;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use stacktick_profile::query::{CallTree, Selection, Spelling, Tally};
use stacktick_profile::{Profile, Sample};
use stacktick_testkit::{Jdk, Metered, repository, run, text, tool};

#[global_allocator]
static ALLOCATOR: Metered = Metered;

type Totals = BTreeMap<String, u64>;

fn program(name: &str) -> PathBuf {
    repository().join("formats/tests/formats/programs").join(name)
}

fn output(command: &mut Command) -> String {
    text(&run(command).stdout)
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    bytes
}

fn read_file(path: &Path) -> Profile {
    stacktick_formats::read(File::open(path).unwrap()).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn folded(profile: &Profile, spelling: Spelling) -> String {
    text(&written(|out| stacktick_formats::write_folded(profile, spelling, out)))
}

fn only(event: &str, profile: &Profile) -> Profile {
    let selection =
        Selection { event: Some(event.into()), hidden_frames: true, ..Default::default() };
    selection.apply(profile).unwrap()
}

fn tally(profile: &Profile) -> Tally {
    CallTree::new(profile, Spelling::default()).total
}

fn totals<K: Into<String>>(pairs: impl IntoIterator<Item = (K, u64)>) -> Totals {
    let mut totals = Totals::new();
    pairs.into_iter().for_each(|(key, value)| *totals.entry(key.into()).or_default() += value);
    totals
}

/// What the samples measure, added up by `key`.
fn measured(profile: &Profile, key: impl Fn(&Sample) -> String) -> Totals {
    totals(profile.samples.iter().map(|s| (key(s), s.weight * profile.events[s.event].period)))
}

fn leaf(profile: &Profile, sample: &Sample) -> String {
    let frame = profile.walk(sample.stack).next().unwrap().frames.last().unwrap();
    profile.functions[frame.function].name.clone()
}

fn label(profile: &Profile, sample: &Sample, key: &str) -> String {
    let mut pairs = sample.labels.iter().flat_map(|&id| &profile.label_sets[id].0);
    pairs.find(|pair| pair.0 == key).map(|pair| pair.1.clone()).unwrap_or_default()
}

fn folded_totals(text: &str) -> Totals {
    let fields = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    totals(fields.map(|(stack, count)| (stack, count.parse().unwrap())))
}

/// The stacks that async-profiler's converter finds in a JFR file, spelled as we spell them.
fn converted(file: &Path, options: &[&str]) -> Totals {
    let result = file.with_extension("collapsed");
    let mut java = Command::new(Jdk::new(21).bin("java"));
    java.arg("-XX:TieredStopAtLevel=1").arg("-jar").arg(tool("jars/jfr-converter-4.5.jar"));
    run(java.arg("--dot").args(options).arg(file).arg(&result));
    let text = std::fs::read_to_string(result).unwrap();
    let tiers = ["_[0]", "_[1]", "_[i]", "_[j]", "_[k]"];
    folded_totals(&tiers.iter().fold(text, |text, tier| text.replace(tier, "")))
}
