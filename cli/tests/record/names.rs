//! Code keeps its name when its file is gone, and code without one is grouped by function.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::EVERY_MS;
use crate::common::{Recorded, Stacks, stacktick};
use crate::programs::{built, case};

fn plugin() -> std::path::PathBuf {
    built("plugin.c", &["-shared", "-fPIC", "-DNAME=inside"])
}

/// The names of the frames that `caller` calls.
fn callees(stacks: &Stacks, caller: &str) -> BTreeSet<String> {
    let pairs = stacks.0.iter().flat_map(|stack| stack.0.windows(2));
    pairs.filter(|pair| pair[0] == caller).map(|pair| pair[1].clone()).collect()
}

#[test]
fn a_stripped_function_is_one_frame_with_or_without_unwind_rules() {
    for tables in ["-fasynchronous-unwind-tables", "-fno-asynchronous-unwind-tables"] {
        let (folder, program) = (TempDir::new().unwrap(), built("x86_64/bare.c", &[tables, "-g0"]));
        let symbols = text(&run(Command::new("nm").arg(&program)).stdout);
        let name = |function: &str| {
            let line = symbols.lines().find(|line| line.ends_with(&format!(" {function}")));
            format!("bare+0x{}", line.unwrap()[..16].trim_start_matches('0'))
        };
        let stripped = folder.path().join("bare");
        run(Command::new("strip").arg(&program).arg("-o").arg(&stripped));
        for (case, caller, callee) in [("c", "frameless", "leaf"), ("kernel", "outer", "kernel")] {
            let all = Recorded::new(EVERY_MS, Command::new(&stripped).arg(case)).stacks(&[]);
            assert_eq!(callees(&all, &name(caller)), [name(callee)].into(), "{tables}:\n{all}");
        }
    }
}

#[test]
fn a_library_that_is_loaded_from_memory_has_its_names() {
    let all = Recorded::new(EVERY_MS, case("plugins.c", "in_memory").arg(plugin())).stacks(&[]);
    assert_eq!(callees(&all, "enter"), ["inside".to_owned()].into(), "{all}");
}

/// Only a privileged process may open the file of a mapping.
#[test]
fn a_library_that_was_deleted_unseen_is_read_through_its_mapping() {
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("gone.so");
    fs::copy(plugin(), &copy).unwrap();
    let all = Recorded::new(EVERY_MS, case("plugins.c", "unseen").arg(copy)).stacks(&[]);
    let mapping = fs::read_dir("/proc/self/map_files").unwrap().next().unwrap().unwrap();
    let expected = if fs::File::open(mapping.path()).is_ok() { "inside" } else { "gone.so+0x" };
    let found = Vec::from_iter(callees(&all, "enter"));
    assert!(matches!(&found[..], [name] if name.starts_with(expected)), "{all}");
}

#[test]
fn a_finished_recording_does_not_miss_its_binaries() {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("frames");
    run(Command::new("strip").arg("-g").arg(built("frames.c", &[])).arg("-o").arg(&program));
    let recorded = Recorded::new(EVERY_MS, Command::new(&program).arg("vdso"));
    let report = || run(stacktick().arg("report").arg(recorded.path()));
    let before = report();
    fs::remove_file(program).unwrap();
    let after = report();
    assert!(text(&after.stdout).contains("case_vdso"), "{}", text(&after.stdout));
    assert_eq!((text(&after.stdout), text(&after.stderr)), (text(&before.stdout), String::new()));
}
