//! Files that claim or expand to far more than they are.

use std::fs;

use stacktick_profile::{Module, Profile};
use stacktick_testkit::Metered;

use crate::{Build, module, unnamed};

const MEMORY_CAP: usize = 128 << 20;

#[track_caller]
fn names_within_the_cap(build: &Build, profile: &mut Profile) -> Vec<String> {
    let (names, peak) = Metered::peak(|| build.names(profile));
    assert!(peak < MEMORY_CAP, "{peak} bytes were held");
    names
}

/// The symbol table still names the frame, and the warning has `problem` in it.
#[track_caller]
fn assert_refused(build: &Build, problem: &str) {
    let mut profile = build.record(&["inlined"]);
    assert_eq!(names_within_the_cap(build, &mut profile), ["parse_row"]);
    assert!(profile.warnings.concat().contains(problem), "{:?}", profile.warnings);
}

#[test]
fn a_huge_number_anywhere_in_the_headers_takes_little_memory() {
    let build = Build::rows("-Wl,--compress-debug-sections=zlib");
    let profile = build.record(&["inlined", "cold"]);
    let sound = fs::read(build.path("app")).unwrap();
    let section_headers = u64::from_le_bytes(sound[40..48].try_into().unwrap()) as usize;
    let mut refusals = 0;
    for at in (0..1024).chain(section_headers..sound.len() - 4).step_by(4) {
        for huge in [u32::MAX, 1 << 30] {
            let mut damaged = sound.clone();
            damaged[at..at + 4].copy_from_slice(&huge.to_le_bytes());
            fs::remove_file(build.path("app")).unwrap();
            fs::write(build.path("app"), damaged).unwrap();
            let mut profile = profile.clone();
            let (_, peak) = Metered::peak(|| build.names(&mut profile));
            assert!(peak < 1 << 20, "{peak} bytes for damage at {at}");
            refusals += profile.warnings.len();
        }
    }
    assert!(refusals > 50, "only {refusals} files were refused");
}

#[test]
fn a_compressed_section_that_claims_or_holds_too_much_is_refused() {
    for method in ["zlib", "zlib-gnu", "zstd"] {
        let build = Build::rows("");
        build.sh(&format!(
            "truncate -s 40M zeros; objcopy --update-section .debug_str=zeros app
             objcopy --compress-debug-sections={method} app"
        ));
        assert_refused(&build, "expands past the limit of 16 MiB");

        let mut bytes = fs::read(build.path("app")).unwrap();
        let encode = if method == "zlib-gnu" { u64::to_be_bytes } else { u64::to_le_bytes };
        let size = bytes.windows(8).position(|window| window == encode(40 << 20)).unwrap();
        for (claim, problem) in [(1000, "its size is wrong"), (u64::MAX, "past the limit")] {
            bytes[size..size + 8].copy_from_slice(&encode(claim));
            fs::write(build.path("app"), &bytes).unwrap();
            assert_refused(&build, problem);
        }
    }
}

#[test]
fn a_bomb_in_place_of_mini_debug_info_is_refused() {
    let build = Build::rows("-g0");
    build.sh("head -c 40M /dev/zero | xz -0 > bomb; objcopy --add-section .gnu_debugdata=bomb app");
    assert_refused(&build, "expands past the limit of 16 MiB");
}

/// A build whose DWARF is one unit that covers every address, with `entries` as its children.
/// Abbreviation 2 is a function with a range list, 3 one with children, and 4 an inlined call.
fn with_dwarf(entries: &str, ranges: &str) -> Build {
    let assembly = format!(
        r#"
        .section .note.GNU-stack,"",@progbits
        .section .debug_abbrev
        .byte 1, 0x11, 1,  0x11, 1, 0x12, 7, 0, 0
        .byte 2, 0x2e, 0,  0x55, 0x17, 0, 0
        .byte 3, 0x2e, 1,  0x11, 1, 0x12, 7, 0, 0
        .byte 4, 0x1d, 1,  0, 0
        .byte 0
        .section .debug_info
        .long 2f - 1f
        1: .short 4; .long 0; .byte 8
        .byte 1; .quad 1, 0x100000
        {entries}
        2:
        .section .debug_ranges
        {ranges}
        .quad 0, 0
        "#
    );
    let build = Build::empty();
    fs::write(build.path("dwarf.s"), assembly).unwrap();
    build.compile("-g0 dwarf.s");
    build
}

#[test]
fn many_functions_that_share_one_long_list_of_ranges_are_refused() {
    let functions = ".rept 20000; .byte 2; .long 0; .endr";
    let build = with_dwarf(functions, ".rept 20000; .quad 1, 2; .endr");
    assert_refused(&build, "far more work than its size");
}

#[test]
fn calls_that_are_inlined_a_million_deep_are_refused() {
    let build = with_dwarf(".byte 3; .quad 1, 0x100000; .fill 1000000, 1, 4", "");
    assert_refused(&build, "far more work than its size");
}

#[test]
fn a_path_that_is_no_binary_is_reported_and_never_waited_for() {
    let build = Build::rows("");
    build.sh("mkfifo pipe; touch empty; head -c 100 app > cut");
    for (name, problem) in [
        ("pipe", "is not a regular file"),
        ("debug", "is not a regular file"),
        ("empty", "is not a sound 64-bit ELF file"),
        ("rows.c", "is not a sound 64-bit ELF file"),
        ("cut", "is not the build that ran"),
    ] {
        let path = build.path(name).display().to_string();
        let mut profile = unnamed(Module { path, ..module(&build.path("app")) }, [0x1000]);
        assert_eq!(names_within_the_cap(&build, &mut profile), [format!("{name}+0x1000")]);
        assert!(profile.warnings[0].contains(problem), "{:?}", profile.warnings);
    }
}
