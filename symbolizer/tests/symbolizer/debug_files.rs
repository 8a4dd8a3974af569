//! Debug information that lies in another file.

use crate::{Build, inlined_frames, module};

const SPLIT: &str = "objcopy --only-keep-debug app split.dbg";
const LINK: &str = "objcopy --strip-all --add-gnu-debuglink=split.dbg app";

/// Sets `$id` to the build id of `app`, and `$by_id` to its place in a debug package.
const ID: &str = r#"
    id=$(readelf -n app | sed -n 's/.*Build ID: //p')
    by_id=debug/.build-id/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-).debug
    mkdir -p $(dirname $by_id)"#;

#[track_caller]
fn assert_found(flags: &str, script: &str) {
    let build = Build::rows(flags);
    build.sh(script);
    let mut profile = build.record(&["inlined"]);
    assert_eq!(build.names(&mut profile), [inlined_frames()], "{script}");
    assert_eq!(profile.warnings, [""; 0], "{script}");
}

#[test]
fn a_debug_file_is_found_by_build_id_without_a_link() {
    for place in ["$by_id", "debug/$id/debuginfo", "debug/app.debug", "app.debug"] {
        let script = format!("{ID}\nmkdir debug/$id; {SPLIT}; strip app; mv split.dbg {place}");
        assert_found("", &script);
    }
}

#[test]
fn a_debug_file_is_found_by_its_link_with_or_without_a_build_id() {
    for flags in ["", "-Wl,--build-id=none"] {
        for folder in [".", ".debug", "debug", "debug/$PWD"] {
            let script = format!(
                "{SPLIT}; {LINK}; mkdir -p {folder}; mv split.dbg x; mv x {folder}/split.dbg"
            );
            assert_found(flags, &script);
        }
    }
}

#[test]
fn debug_information_that_dwz_shared_between_files_is_found() {
    let share = "cp app twin; dwz -m debug/common.debug";
    assert_found("", &format!("{share} -M debug/common.debug app twin"));
    assert_found("", &format!("{share} -M /usr/lib/debug/common.debug app twin"));

    let build = Build::rows("");
    build.sh(&format!("{share} app twin; rm debug/common.debug"));
    let mut profile = build.record(&["inlined"]);
    assert_eq!(build.names(&mut profile), ["parse_row"]);
    assert!(profile.warnings[0].contains("needs the shared debug file"), "{:?}", profile.warnings);
}

#[test]
fn a_debug_file_of_another_build_is_not_used() {
    for flags in ["", "-Wl,--build-id=none"] {
        let build = Build::rows(flags);
        build.sh(&format!("{SPLIT}; {LINK}; mv app ran"));
        build.compile(&format!("{flags} -Dparse_row=other"));
        build.sh(&format!("{SPLIT}; mv ran app"));
        let mut profile = build.record(&["inlined"]);
        assert!(build.names(&mut profile)[0].starts_with("app+0x"), "{flags}");
        let warning = &profile.warnings[0];
        assert!(warning.contains("split.dbg is not the build that ran"), "{warning}");
    }
}

#[test]
fn a_replaced_binary_is_not_used_and_its_frames_keep_their_recorded_names() {
    for flags in ["", "-Wl,--build-id=none"] {
        let build = Build::rows(flags);
        let mut profile = build.record(&["inlined", "exported"]);
        let recorded = profile.locations.rows()[1].frames[0].function;
        profile.functions[recorded].name = "_ZN4shop8exportedEv.part.0".into();
        // The name is as long as the old one, so that size and addresses stay the same.
        build.sh("cp -p app kept");
        build.compile(&format!("{flags} -Dparse_row=other_row"));

        let names = build.names(&mut profile);
        assert!(names[0].starts_with("app+0x") && names[1] == "shop::exported", "{names:?}");
        let warning = &profile.warnings[0];
        assert!(warning.contains("is not the build that ran. Give --debug-dir"), "{warning}");

        build.sh("mv kept debug/app");
        assert_eq!(build.names(&mut profile)[0], inlined_frames(), "{flags}");
        assert_eq!(profile.warnings, [""; 0]);
    }
}

#[test]
fn a_deleted_binary_is_named_from_its_debug_file_or_else_reported() {
    let build = Build::rows("");
    let mut profile = build.record(&["inlined"]);
    build.sh(&format!("{ID}\n{SPLIT}; echo $by_id > place; rm app"));
    assert!(build.names(&mut profile)[0].starts_with("app+0x"));
    assert!(profile.warnings[0].contains("the file is missing"), "{:?}", profile.warnings);

    build.sh("mv split.dbg $(cat place)");
    assert_eq!(build.names(&mut profile), [inlined_frames()]);
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
fn a_copy_with_the_same_build_id_serves_whatever_its_time() {
    let build = Build::rows("");
    let mut profile = build.record(&["inlined"]);
    build.sh("touch -d 2001-01-01 app");
    assert_ne!(module(&build.path("app")), profile.modules.rows()[0]);
    assert_eq!(build.names(&mut profile), [inlined_frames()]);
}

#[test]
fn split_units_are_found_in_a_package_or_a_debug_folder() {
    assert_found("-gsplit-dwarf", "mv *.dwo debug");
    assert_found("-gdwarf-4 -gsplit-dwarf", "dwp -e app; rm *.dwo");
    assert_found("-gdwarf-4 -gsplit-dwarf", "dwp -e app -o debug/app.dwp; rm *.dwo");
}

#[test]
fn a_split_unit_of_another_build_is_not_used() {
    let build = Build::rows("-gsplit-dwarf");
    build.sh("mv app ran");
    build.compile("-gsplit-dwarf -Dparse_cell=other");
    build.sh("mv ran app");
    let mut profile = build.record(&["inlined"]);
    let names = build.names(&mut profile);
    assert!(names[0].starts_with("parse_row") && !names[0].contains(';'), "{names:?}");
    assert!(profile.warnings[0].contains("rows.dwo, which is missing"), "{:?}", profile.warnings);
}
