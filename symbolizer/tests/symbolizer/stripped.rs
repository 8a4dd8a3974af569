//! Binaries that have only symbol tables, or not even those.

use stacktick_profile::Module;
use stacktick_symbolizer::Symbolizer;

use crate::{Build, module, spelled, unnamed};

#[test]
fn without_debug_information_a_frame_has_its_function_and_no_line() {
    let build = Build::rows("-g0");
    let mut profile = build.record(&["inlined", "cold"]);
    assert_eq!(build.names(&mut profile), ["parse_row", "main"]);
    assert!(profile.locations.rows().iter().all(|location| location.needs_symbols));
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
fn stripped_code_is_an_offset_and_never_takes_a_neighbours_name() {
    let build = Build::rows("-g0 -rdynamic -fno-toplevel-reorder");
    let whole = build.names(&mut unnamed(module(&build.path("app")), 0..0x2000));
    build.sh("strip app");
    let stripped = build.names(&mut unnamed(module(&build.path("app")), 0..0x2000));

    for (offset, (whole, stripped)) in whole.iter().zip(&stripped).enumerate() {
        let nameless = format!("app+{offset:#x}");
        match whole.as_str() {
            "parse_row" | "complain" => assert_eq!(stripped, &nameless),
            "exported" | "mark" => assert_eq!(stripped, whole),
            _ => assert!(stripped == whole || *stripped == nameless, "{stripped} was {whole}"),
        }
    }
    let position = |name| whole.iter().position(|found| found == name).unwrap();
    assert!(position("exported") < position("parse_row"), "the hidden function has no neighbour");
}

#[test]
fn mini_debug_info_names_what_stripping_removed() {
    let build = Build::rows("-rdynamic");
    build.sh("objcopy --only-keep-debug app mini
         objcopy --strip-all --keep-symbol=parse_row mini
         xz mini
         objcopy --strip-all --add-section .gnu_debugdata=mini.xz app");
    let mut profile = build.record(&["inlined", "exported", "complain"]);
    let names = build.names(&mut profile);
    assert_eq!(names[..2], ["parse_row", "exported"]);
    assert!(names[2].starts_with("app+0x"), "{names:?}");
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn stubs_of_the_linkage_table_have_the_names_that_objdump_gives_them() {
    for flags in ["", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-no-pie"] {
        let build = Build::rows(&format!("{flags} -s"));
        let listing = build.sh("objdump -d app");
        let stubs = listing.lines().filter_map(|line| {
            let (address, name) = line.strip_suffix("@plt>:")?.split_once(" <")?;
            Some((u64::from_str_radix(address, 16).unwrap() + 5, format!("{name}@plt")))
        });
        let (offsets, expected): (Vec<_>, Vec<_>) = stubs.unzip();
        assert!(expected.contains(&"printf@plt".into()), "{listing}");
        let names = build.names(&mut unnamed(module(&build.path("app")), offsets));
        assert_eq!(names, expected, "{flags}");
    }
}

#[test]
fn the_vdso_of_another_kernel_is_not_named_after_this_one() {
    let other = Module { path: "[vdso]".into(), build_id: vec![1; 20], file_stamp: None };
    let mut profile = unnamed(other, 0..0x2000);
    Symbolizer::new(Vec::new()).symbolize(&mut profile);
    assert!(spelled(&profile).iter().all(|name| name.starts_with("[vdso]+0x")));
    assert!(profile.warnings[0].contains("is not the build that ran"), "{:?}", profile.warnings);
}

#[test]
fn a_stripped_go_program_has_the_names_that_its_symbols_had() {
    for mode in ["exe", "pie"] {
        let build = Build::empty();
        let source = stacktick_testkit::workload("preempted.go");
        build.sh(&format!("go build -buildmode={mode} -o app '{}'", source.display()));
        let symbols = build.sh("nm app | grep -i ' t main[.][a-z]*$' && strip app");
        let functions = symbols
            .lines()
            .map(|line| (u64::from_str_radix(&line[..16], 16).unwrap() + 3, line[19..].to_owned()));
        let (offsets, expected): (Vec<_>, Vec<_>) = functions.unzip();
        assert!(expected.contains(&"main.hot".into()), "{symbols}");
        assert_eq!(build.names(&mut unnamed(module(&build.path("app")), offsets)), expected);
    }
}

#[test]
fn a_symbol_without_a_size_names_the_function_that_the_agent_found_there() {
    let build = Build::rows("-g0");
    let symbols = build.sh("nm -S app");
    let line = symbols.lines().find(|line| line[16..] == *" t register_tm_clones").unwrap();
    let (app, start) = (module(&build.path("app")), u64::from_str_radix(&line[..16], 16).unwrap());
    let mut profile = unnamed(app.clone(), [start + 8, start + 9]);
    let function = profile.locations.rows()[0].frames[0].function;
    profile.functions[function].name = app.unnamed_frame(start);
    assert_eq!(build.names(&mut profile), ["register_tm_clones", &app.unnamed_frame(start + 9)]);
}
