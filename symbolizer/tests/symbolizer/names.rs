//! Functions, inlined callers, files and lines, from a binary's own debug information.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use stacktick_symbolizer::Symbolizer;
use stacktick_testkit::{run, text};

use crate::{Build, at, inlined_frames, module, spelled, unnamed};

#[test]
fn inlined_functions_files_and_lines_are_found_however_the_program_was_built() {
    for flags in [
        "-gdwarf-5",
        "-gdwarf-4",
        "-gdwarf-3",
        "-gdwarf64",
        "-g1",
        "-O0",
        "-no-pie",
        "-flto",
        "-gdwarf-5 -gsplit-dwarf",
        "-gdwarf-4 -gsplit-dwarf",
        "-Wl,--compress-debug-sections=zlib",
        "-Wl,--compress-debug-sections=zlib-gnu",
        "-Wl,--compress-debug-sections=zstd",
        "-Wl,--build-id=none",
    ] {
        let build = Build::rows(flags);
        let mut profile = build.record(&["inlined", "cold"]);
        let expected = [inlined_frames(), at("main", "rows.c", "in main")];
        assert_eq!(build.names(&mut profile), expected, "{flags}");
        assert_eq!(profile.warnings, [""; 0], "{flags}");

        let location = &profile.locations.rows()[0];
        assert!(location.frames.iter().map(|frame| frame.inlined).eq([false, true, true]));
        let file = &profile.functions[location.frames[2].function].file;
        assert_eq!(Path::new(file), build.path("rows.h").canonicalize().unwrap(), "{flags}");
        assert!(!location.needs_symbols);
    }
}

#[test]
fn code_that_the_linker_discarded_names_nothing() {
    for version in [4, 5] {
        let flags = "-ffunction-sections -Wl,--gc-sections unused.c";
        let build = Build::rows(&format!("-gdwarf-{version} {flags}"));
        assert_eq!(build.names(&mut build.record(&["inlined"])), [inlined_frames()]);
        let all = build.names(&mut unnamed(module(&build.path("app")), 0..0x3000));
        assert_eq!(all.iter().find(|name| name.contains("unused")), None, "DWARF {version}");
    }
}

#[test]
fn cpp_names_have_their_scopes_and_no_parameters() {
    let build = Build::empty();
    build.sh("gcc -c mark.c && g++ -O2 -g -fno-optimize-sibling-calls cart.cc mark.o -o app");
    let operator = at("shop::Cart<int>::operator+=", "cart.cc", "in the operator");
    let method = format!("{operator};{}", at("shop::Cart<int>::add", "cart.cc", "in add"));
    let local = at("shop::(anonymous namespace)::local", "cart.cc", "\"local\"");
    assert_eq!(build.names(&mut build.record(&["method", "local"])), [method, local]);

    build.sh("strip --strip-debug app");
    assert_eq!(build.names(&mut build.record(&["method"])), ["shop::Cart<int>::operator+="]);
}

#[test]
fn rust_names_have_their_paths_and_no_hash() {
    for mangling in ["", "-C symbol-mangling-version=v0"] {
        let build = Build::empty();
        let flags = "--edition 2024 -O -g -C link-arg=mark.o";
        build.sh(&format!("gcc -fPIC -c mark.c && rustc {flags} {mangling} cart.rs -o app"));
        let total = at("<cart::Cart as cart::Total>::total", "cart.rs", "in total");
        let expected = format!("{total};{}", at("cart::add", "cart.rs", "in add"));
        assert_eq!(build.names(&mut build.record(&["method"])), [expected], "{mangling}");
    }
}

#[test]
fn rusts_inlined_async_functions_and_closures_are_told_apart() {
    let build = Build::empty();
    let flags = "--edition 2024 -O -C debuginfo=line-tables-only -C link-arg=mark.o";
    build.sh(&format!("gcc -fPIC -c mark.c && rustc {flags} handlers.rs -o app"));
    let innermost = || {
        let mut profile = build.record(&["big", "later", "small", "closure"]);
        build.names(&mut profile);
        let frames = profile.locations.rows().iter().map(|at| at.frames.last().unwrap());
        frames.map(|frame| profile.functions[frame.function].name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(innermost(), ["handler_big", "handler_big", "handler_small", "main::{closure#0}"]);

    build.sh("sed -i s/handler_big/other/ handlers.rs && touch -d tomorrow handlers.rs");
    let [big, later, small, _] = &innermost()[..] else { panic!() };
    assert!(big.starts_with("{async_fn#0 at handlers.rs:"), "{big}");
    assert!(big == later && big != small, "{big}, {later}, {small}");
}

#[test]
fn every_byte_of_a_program_has_the_lines_that_binutils_finds() {
    let build = Build::rows("");
    let app = build.path("app");
    let offsets = 0x1000..0x1400;
    let mut list = std::fs::File::create(build.path("addresses")).unwrap();
    offsets.clone().for_each(|offset| writeln!(list, "{offset:#x}").unwrap());
    let printed = build.sh("addr2line --addresses --inlines --basenames -e app < addresses");

    let mut profile = unnamed(module(&app), offsets);
    build.names(&mut profile);
    let mut compared = 0;
    for (location, theirs) in profile.locations.rows().iter().zip(printed.split("0x").skip(1)) {
        let line = |place: &str| place.split([':', ' ']).nth(1).unwrap().parse().unwrap_or(0);
        let theirs: Vec<i64> = theirs.lines().skip(1).map(line).collect();
        let ours: Vec<_> = location.frames.iter().rev().map(|frame| frame.line.code()).collect();
        assert_eq!(ours, theirs, "at {:x?}", location.address);
        compared += usize::from(ours[0] > 0);
    }
    assert!(compared > 100, "only {compared} bytes have lines");
}

#[test]
fn libc_has_its_public_names_and_the_lines_of_the_systems_debug_package() {
    let path = text(&run(Command::new("gcc").arg("-print-file-name=libc.so.6")).stdout);
    let path = Path::new(path.trim()).canonicalize().unwrap();
    let symbols = text(&run(Command::new("nm").arg("-D").arg(&path)).stdout);
    let address = |name: &str| {
        let line = symbols.lines().find(|line| line.contains(&format!(" {name}@@"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap()
    };
    let mut profile = unnamed(module(&path), ["malloc", "free"].map(address));
    Symbolizer::new(Vec::new()).symbolize(&mut profile);
    let names = spelled(&profile);
    assert!(names[0].starts_with("malloc (malloc.c:"), "{names:?}; is libc6-dbg installed?");
    assert!(names[1].starts_with("free (malloc.c:"), "{names:?}");
    assert_eq!(profile.warnings, [""; 0]);
}
