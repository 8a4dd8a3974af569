//! A program that the agent cannot follow runs as usual, and the header owns up to its time.

use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use stacktick_testkit::{Libc, run, text, workload};
use tempfile::TempDir;

use crate::common::{Recorded, stacktick};
use crate::programs::{built, case};
use crate::{EVERY_MS, assert_says, assert_true_to_its_time};

fn shell(script: &str, programs: &[PathBuf]) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).args(programs);
    shell
}

/// The time, in milliseconds, that stands at `TIME` in the pattern.
#[track_caller]
fn stated_ms(recorded: &Recorded, pattern: &str) -> f64 {
    let pattern = Regex::new(&pattern.replace("TIME", r"([\d.]+) (m?s)")).unwrap();
    let report = stacktick().arg("report").arg(recorded.path()).output().unwrap();
    let said = text(&report.stdout) + &text(&report.stderr);
    let found = pattern.captures(&said).unwrap_or_else(|| panic!("no {pattern} in:\n{said}"));
    found[1].parse::<f64>().unwrap() * if &found[2] == "s" { 1000.0 } else { 1.0 }
}

#[track_caller]
fn assert_about(stated: f64, truth: f64) {
    assert!((truth - 10.0..truth * 1.1 + 40.0).contains(&stated), "{stated} ms for {truth}");
}

#[track_caller]
fn assert_quiet(recorded: &Recorded) {
    assert!(!recorded.stderr().contains("ld.so"), "{}", recorded.stderr());
    assert!(!recorded.stderr().contains("not profiling"), "{}", recorded.stderr());
    assert!(!recorded.stderr().contains("run longer"), "{}", recorded.stderr());
}

#[test]
fn each_program_that_escapes_is_named_with_its_time_and_cause() {
    // Debian's link to the kernel's headers cannot be installed beside a cross compiler.
    let narrow = ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"];
    let programs = [&["-static"][..], &[], &narrow].map(|flags| built("burner.c", flags));
    let script =
        r#"$1 burn 400; $2 burn 300; $3 burn 200; $2 burn 100; (ulimit -v 99000; $2 burn 150)"#;
    let recorded = Recorded::new(&[], &shell(script, &programs));
    assert_eq!(recorded.stdout(), "ok\n".repeat(5));
    assert_quiet(&recorded);
    assert_about(stated_ms(&recorded, "sampled of TIME used"), 1150.0);
    for (cause, truth) in [("statically", 400.0), ("32-bit", 200.0), ("ulimit -v", 150.0)] {
        assert_about(stated_ms(&recorded, &format!("TIME .* in burner, as .*{cause}")), truth);
    }
}

#[test]
fn the_sampled_child_of_an_escaped_program_is_not_charged_to_it() {
    let mut parent = Command::new(built("burner.c", &["-static"]));
    parent.arg("around").arg(format!("{} burn 400", built("burner.c", &[]).display()));
    let recorded = Recorded::new(EVERY_MS, &parent);
    assert_about(stated_ms(&recorded, "TIME .* in burner, as it is statically"), 200.0);
    assert_about(stated_ms(&recorded, "sampled of TIME used"), 600.0);
}

#[test]
fn a_child_is_not_charged_with_what_another_thread_reaps_meanwhile() {
    let command = format!("{} burn 400", built("burner.c", &["-static"]).display());
    let [wrong, right] = [r" \d\d+ ms.* in sleep", r"4\d\d ms"].map(|it| Regex::new(it).unwrap());
    for by_waitid in [None, Some("waitid")] {
        let mut host = case("processes.c", "reaps_beside_system");
        let said = Recorded::new(&[], host.arg(&command).args(by_waitid)).stderr();
        assert!(right.is_match(&said) && !wrong.is_match(&said), "{said}");
    }
}

#[test]
fn a_recording_that_was_moved_still_gets_new_programs() {
    let script = "mv profile.tick moved; $1 burn 200; mv moved profile.tick";
    let recorded = Recorded::new(EVERY_MS, &shell(script, &[built("burner.c", &[])]));
    assert_true_to_its_time(&recorded, "burn");
}

#[test]
fn a_stripped_program_is_pointed_out_and_named_from_a_build_of_any_name() {
    let (folder, whole) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let stripped = folder.path().join("served");
    run(Command::new("cp").arg(built("burner.c", &[])).arg(whole.path().join("built")));
    run(Command::new("strip").arg(built("burner.c", &[])).arg("-o").arg(&stripped));
    let recorded = Recorded::new(&[], Command::new(stripped).args(["burn", "300"]));
    let report = |options: &[&Path]| {
        text(&run(stacktick().arg("report").arg(recorded.path()).args(options)).stdout)
    };
    assert!(report(&[]).contains("unnamed functions of served"), "{}", report(&[]));
    let cured = report(&["--debug-dir".as_ref(), whole.path()]);
    assert!(cured.contains("burn") && !cured.contains("unnamed functions"), "{cured}");
}

#[test]
fn a_recording_of_nothing_but_an_escape_gives_its_cause() {
    let recorded =
        Recorded::new(&[], Command::new(built("burner.c", &["-static"])).args(["burn", "200"]));
    assert_quiet(&recorded);
    assert!(!recorded.stderr().contains("doctor"), "{}", recorded.stderr());
    assert_about(stated_ms(&recorded, "TIME of CPU time in burner, as it is statically"), 200.0);
}

#[test]
fn many_short_processes_are_charged_as_the_kernel_charges_them() {
    let script = "for i in $(seq 300); do /bin/true; done; times >&2";
    let recorded = Recorded::new(&[], Command::new("bash").args(["-c", script]));
    let (times, said) = (Regex::new(r"0m([\d.]+)s").unwrap(), recorded.stderr());
    let truth: f64 = times.captures_iter(&said).map(|it| it[1].parse::<f64>().unwrap() * 1e3).sum();
    assert_about(stated_ms(&recorded, "sampled of TIME used"), truth);
    assert!(stated_ms(&recorded, "stacktick itself used TIME") > 30.0, "{said}");
    assert!(!said.contains("Lost       none"), "{said}");
}

#[test]
fn only_the_time_between_the_delay_and_the_end_counts() {
    let script = "$1 burn 100; sleep 1.5; $1 burn 200; sleep 9 & sleep 2.2; $1 burn 100; kill $!";
    let options = ["--delay", "1s", "--duration", "2.5s"];
    let recorded = Recorded::new(&options, &shell(script, &[built("burner.c", &[])]));
    assert_about(stated_ms(&recorded, "Duration +TIME"), 2500.0);
    assert_about(stated_ms(&recorded, "sampled of TIME used"), 200.0);
}

#[test]
fn a_daemon_is_told_apart_from_a_program_that_does_too_little() {
    let recorded = Recorded::new(&["-i", "1s"], &shell("sleep 1 >/dev/null 2>&1 &", &[]));
    assert_says(&recorded, "--wait-for-children");
    assert_quiet(&recorded);
}

#[test]
fn another_users_program_is_followed_and_cannot_read_the_recording() {
    assert!(nix::unistd::geteuid().is_root(), "this test changes user, so it must run as root");
    let script = r#"i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done
        cat profile.tick; ls -l /proc/$$/task/*/fd | grep profile.tick; echo ok"#;
    let recorded = Recorded::new(
        &[],
        Command::new("runuser").args(["-u", "nobody", "--", "sh", "-c", script]),
    );
    assert_eq!(recorded.stdout(), "ok\n");
    assert_quiet(&recorded);
    assert!(recorded.stacks(&["--process", "sh"]).weight() > 0, "{}", recorded.stderr());
}

#[test]
fn a_cleared_environment_stays_as_given_and_its_program_is_followed() {
    let script = r#"env -i A=1 /usr/bin/env; env -i LD_PRELOAD=libm.so.6 B=2 /usr/bin/env
        env -i /bin/sh -c "$1 burn 300; true""#;
    let recorded = Recorded::new(EVERY_MS, &shell(script, &[built("burner.c", &[])]));
    assert_eq!(recorded.stdout(), "A=1\nLD_PRELOAD=libm.so.6\nB=2\nok\n");
    assert_quiet(&recorded);
    assert_true_to_its_time(&recorded, "burn");
}

#[test]
fn a_large_environment_is_followed_and_one_without_room_for_the_agent_is_named() {
    let script = r#"env -i $(seq -f V%g=1 3000) $1 burn 300; true"#;
    let recorded = Recorded::new(EVERY_MS, &shell(script, &[built("burner.c", &[])]));
    assert_true_to_its_time(&recorded, "burn");

    let script = r#"env -i LD_PRELOAD=$(yes libm.so.6 | head -300 | tr '\n' :) $1 burn 200; true"#;
    let recorded = Recorded::new(&[], &shell(script, &[built("burner.c", &[])]));
    assert_quiet(&recorded);
    assert_about(stated_ms(&recorded, "TIME .* in burner, as .*environment"), 200.0);
}

#[test]
fn programs_for_other_c_libraries_run() {
    let folder = TempDir::new().unwrap();
    for libc in Libc::ALL {
        let program = folder.path().join("burner");
        run(libc.compiler().arg(workload("burner.c")).arg("-o").arg(&program));
        let recorded = Recorded::new(&[], &shell("$1 burn 100; true", &[program]));
        assert_eq!(recorded.stdout(), "ok\n", "{libc:?}: {}", recorded.stderr());
        assert_quiet(&recorded);
    }
}

#[test]
fn a_kernel_without_close_range_is_no_obstacle() {
    let mut refusing = Command::new(built("refusing.c", &[]));
    refusing.args(["38", "334", "--"]).arg(built("processes.c", &[])).arg("all_descriptors_used");
    assert_true_to_its_time(&Recorded::new(EVERY_MS, &refusing), "burn");
}

#[test]
fn a_host_that_uses_up_its_address_space_and_then_starts_threads_goes_on() {
    let rounds = std::env::var("STACKTICK_ROUNDS").map_or(1, |it| it.parse().unwrap());
    for _ in 0..rounds {
        let mut host = Command::new("prlimit");
        host.arg("--as=1000000000")
            .arg(case("burner.c", "").get_program())
            .arg("threads_without_memory");
        let recorded = Recorded::new(&["-e", "wall", "-i", "1s"], &host);
        assert_eq!(recorded.stdout(), "ok\n", "{}", recorded.stderr());
    }
}

#[test]
fn a_library_is_not_unloaded_while_its_imports_are_being_written() {
    let library = built("slow_patch.c", &["-shared", "-fPIC", "-Wl,-z,now,-z,relro", "-DLIBRARY"]);
    let mut host = Command::new(built("slow_patch.c", &["-rdynamic"]));
    let recorded = Recorded::new(&["-e", "alloc"], host.arg("close").arg(library));
    assert_eq!(recorded.stdout(), "ok\n", "{}", recorded.stderr());
}
