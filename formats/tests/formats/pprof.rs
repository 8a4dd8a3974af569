use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use flate2::read::GzDecoder;
use stacktick_formats::{read, write_pprof};
use stacktick_profile::{Event, Id, Unit};
use stacktick_testkit::run;
use tempfile::TempDir;

use crate::shop::{self, MS};
use crate::{
    Totals, label, leaf, measured, only, output, program, read_file, tally, totals, written,
};

pub fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let mut unpacked = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut unpacked).unwrap();
    unpacked
}

fn go_pprof(file: &Path, options: &[&str]) -> String {
    let mut go = Command::new("go");
    output(go.args(["tool", "pprof"]).args(options).arg(file).current_dir(file.with_file_name("")))
}

/// The `flat` column of `-top`, in nanoseconds, bytes or counts.
fn top(file: &Path, sample_type: &str, unit: &str, options: &[&str]) -> Totals {
    let (index, unit) = (format!("-sample_index={sample_type}"), format!("-unit={unit}"));
    let text = go_pprof(file, &[&["-top", "-nodefraction=0", &index, &unit], options].concat());
    let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
        let flat = row.split_whitespace().next().unwrap().trim_end_matches(char::is_alphabetic);
        let name = row.rsplit_once("%  ").unwrap().1.split(" (").next().unwrap();
        (name, flat.parse().unwrap())
    });
    totals(rows.filter(|&(_, flat)| flat > 0))
}

fn shop_file() -> (TempDir, std::path::PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("shop.pb.gz");
    fs::write(&file, written(|out| write_pprof(&shop::profile(), out))).unwrap();
    (folder, file)
}

#[test]
fn go_reads_our_totals_of_every_event() {
    let (_folder, file) = shop_file();
    assert_eq!(top(&file, "samples", "", &[]), totals(shop::own_samples()));
    let times = shop::own_samples().map(|(name, count)| (name, count * 10 * MS));
    assert_eq!(top(&file, "cpu", "ns", &[]), totals(times));
    for (event, unit, total) in
        [("wall", "ns", 350 * MS), ("alloc", "B", 4608), ("lock", "ns", 3 * MS)]
    {
        assert_eq!(top(&file, event, unit, &[]), totals([("shop.Cart.total", total)]), "{event}");
    }
}

#[test]
fn go_selects_by_our_labels_and_threads() {
    let (_folder, file) = shop_file();
    assert_eq!(top(&file, "samples", "", &["-tagfocus=route=/cart"]), totals([("skip", 60)]));
    let on_worker = totals([("shop.Cart.total", 25), ("java.lang.Object.hashCode", 10)]);
    assert_eq!(top(&file, "samples", "", &["-tagfocus=thread=worker 1"]), on_worker);
    assert_eq!(top(&file, "samples", "", &["-tagfocus=tid=41"]), on_worker);
}

#[test]
fn go_lists_our_source_lines_and_shows_our_warnings() {
    let (folder, file) = shop_file();
    let source: String = (1..=20).map(|line| format!("statement{line};\n")).collect();
    fs::write(folder.path().join("shop.c"), source).unwrap();
    let listing = go_pprof(&file, &["-list", "parse|skip|main"]);
    let squeezed = listing.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in ["600ms 600ms 2:statement2;", ". 600ms 5:statement5;", ". 980ms 9:statement9;"] {
        assert!(squeezed.contains(line), "no `{line}` in:\n{listing}");
    }
    let comments =
        "./shop --port=80\nlost 2 of cpu: the ring was full\nwarning: a chunk was skipped\n";
    assert_eq!(go_pprof(&file, &["-comments"]), comments);
}

#[test]
fn go_profiles_have_the_totals_that_go_finds() {
    let folder = TempDir::new().unwrap();
    run(Command::new("go").arg("run").arg(program("spin.go")).current_dir(&folder));

    let file = folder.path().join("cpu.pb.gz");
    let cpu = read_file(&file);
    let event = Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 10 * MS };
    assert_eq!(cpu.events.rows(), [event]);
    assert_eq!(measured(&cpu, |sample| leaf(&cpu, sample)), top(&file, "cpu", "ns", &[]));
    let by_route = measured(&cpu, |sample| label(&cpu, sample, "route"));
    assert_eq!(
        by_route["/pay"],
        top(&file, "cpu", "ns", &["-tagfocus=route=/pay"]).values().sum::<u64>()
    );
    let mut frames = cpu.locations.rows().iter().flat_map(|location| &location.frames);
    let mix = frames.find(|frame| cpu.functions[frame.function].name == "main.mix").unwrap();
    assert!(mix.inlined && cpu.functions[mix.function].file.ends_with("spin.go"));
    assert_eq!(mix.line.code(), 22);
    assert_eq!(read(&unpacked(&fs::read(&file).unwrap())[..]).unwrap(), cpu);

    let file = folder.path().join("heap.pb.gz");
    let heap = read_file(&file);
    assert_eq!(heap.events.rows()[0].name, "inuse_space");
    for (event, unit) in [("inuse_space", "B"), ("alloc_space", "B"), ("alloc_objects", "")] {
        let one = only(event, &heap);
        assert_eq!(measured(&one, |s| leaf(&one, s)), top(&file, event, unit, &[]), "{event}");
        assert!(!tally(&one).is_counted(), "Go scales {event} up from fewer samples");
    }
}

#[test]
fn a_difference_of_two_profiles_is_refused_with_the_cure() {
    let (folder, file) = shop_file();
    let smaller = folder.path().join("smaller.pb.gz");
    let mut profile = shop::profile();
    profile.samples.pop();
    fs::write(&smaller, written(|out| write_pprof(&profile, out))).unwrap();
    go_pprof(&smaller, &["-proto", "-output=difference", &format!("-base={}", file.display())]);
    let error = read(&fs::read(folder.path().join("difference")).unwrap()[..]).unwrap_err();
    assert!(error.to_string().contains("give both profiles to `stacktick diff`"), "{error}");
}

#[test]
fn command_lines_in_comments_and_labels_lose_their_secrets() {
    let mut profile = shop::profile();
    profile.processes[Id::from_index(0)].command.push("--password=s3cret".into());
    profile.warnings = vec!["cannot run `db --token s3cret now`".into()];
    profile.label_sets[Id::from_index(0)].0 = vec![("cmdline".into(), "db --token s3cret".into())];
    let profile = read(&written(|out| write_pprof(&profile, out))[..]).unwrap();
    assert!(!format!("{profile:?}").contains("s3cret"), "{profile:?}");
    assert_eq!(profile.warnings, ["cannot run `db --token *** now`"]);
}

#[test]
fn the_number_of_samples_lasts_through_a_merge_by_go() {
    let (folder, file) = shop_file();
    go_pprof(&file, &["-proto", "-output=merged", file.to_str().unwrap()]);
    let merged = read_file(&folder.path().join("merged"));
    for (event, samples) in [("cpu", 12), ("wall", 2), ("alloc", 4), ("lock", 2)] {
        assert_eq!(tally(&only(event, &merged)).samples, samples, "{event}");
    }
}
