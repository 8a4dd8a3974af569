//! Native processes that have no agent, and get it through ptrace.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use stacktick_testkit::{Libc, compile_c, run, text, workload};

use crate::common::Stacks;
use crate::host::{BUILT, Host, Process, assert_has, frame, open_folder, refusal, wait_until};

pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = BUILT.join("unprepared");
    compile_c(&workload("unprepared.c"), &program, &["-g", "-mavx", "-pthread"]);
    program
});

pub fn start(program: &Path, mode: &str) -> Host {
    let mut command = Command::new(program);
    command.arg(mode);
    Host::start(command)
}

fn has_agent(host: &Host) -> bool {
    host.proc_file("maps").contains("stacktick")
}

#[test]
fn a_busy_process_keeps_its_registers_and_is_recorded_twice() {
    let host = start(&PROGRAM, "compute");
    for _ in 0..2 {
        let stacks = host.record(&[]).stacks(&[]);
        stacks
            .assert_most(0.8, |frames| frames[0] == "_start" && frames.contains(&"compute".into()));
        assert_eq!(host.timers(), 0);
    }
    host.assert_ends_well();
}

#[test]
fn no_wait_is_cut_short_by_a_dump_or_a_recording() {
    for (mode, call) in [("epoll", "epoll_wait"), ("read", "read"), ("sleep", "nanosleep")] {
        let host = start(&PROGRAM, mode);
        host.await_sleep("unprepared");
        let thread = host.thread("unprepared", &[]);
        frame(&thread, "main");
        assert_has(thread["frames"][0]["name"].as_str().unwrap(), &[call]);
        let stacks = host.record(&["-e", "wall"]).stacks(&[]);
        stacks.assert_most(0.8, |frames| frames.last().unwrap().contains(call));
        let said = host.assert_ends_well();
        let slept = said.trim().strip_prefix("slept=").map(|it| it.parse::<f64>().unwrap());
        assert_eq!(slept.is_some_and(|it| it >= 4.0), mode == "sleep", "{said}");
    }
}

#[test]
fn transfers_small_stacks_and_float_traps_come_to_no_harm() {
    for mode in ["write", "waitall", "coroutine", "traps"] {
        let host = start(&PROGRAM, mode);
        host.await_sleep("unprepared");
        assert!(host.record(&["-e", "wall"]).stacks(&[]).weight() > 0);
        host.assert_ends_well();
    }
}

#[test]
fn programs_for_other_c_libraries_are_attached_to() {
    let folder = open_folder();
    for libc in Libc::ALL {
        let program = folder.path().join(format!("{libc:?}"));
        let mut compiler = libc.compiler();
        // Debian's wrapper for musl leaves out the kernel's headers.
        compiler.args([
            "-idirafter",
            "/usr/include",
            "-idirafter",
            "/usr/include/x86_64-linux-gnu",
        ]);
        run(compiler.args(["-mavx", "-o"]).arg(&program).arg(workload("unprepared.c")).arg("-ldl"));
        let host = start(&program, "compute");
        host.record(&[]).stacks(&[]).assert_most(0.8, |it| it.contains(&"compute".into()));
        host.assert_ends_well();
    }
}

/// `STACKTICK_ATTACHES=1000` makes it longer.
#[test]
fn a_record_that_is_killed_at_any_moment_leaves_the_process_running() {
    let count = std::env::var("STACKTICK_ATTACHES").map_or(24, |count| count.parse().unwrap());
    let (folder, mut loaded) = (open_folder(), 0);
    let first = start(&PROGRAM, "threads");
    let began = std::time::Instant::now();
    let record = Process(first.record_command(&[]).current_dir(&folder).spawn().unwrap());
    wait_until("it is sampled", || first.timers() > 0);
    let longest = began.elapsed();
    drop(record);
    first.assert_ends_well();
    for round in 0..count {
        let host = start(&PROGRAM, ["threads", "churn", "handler"][round % 3]);
        let mut record = host.record_command(&["-o", &format!("{}.tick", round % 8)]);
        let mut record = record.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap();
        // The golden ratio spreads the moments evenly, whatever the count.
        std::thread::sleep(longest.mul_f64((round as f64 * 0.618_034).fract() * 1.5));
        record.kill().and_then(|()| record.wait()).unwrap();
        wait_until("it is let go", || host.proc_file("status").contains("TracerPid:\t0\n"));
        loaded += usize::from(has_agent(&host));
        host.assert_ends_well();
    }
    println!("{loaded} of {count} had the agent when `record` was killed");
    assert!(loaded > 0);
}

#[test]
fn a_process_that_only_allocates_and_loads_is_recorded() {
    for mode in ["threads", "churn", "handler"] {
        let host = start(&PROGRAM, mode);
        let stacks: Stacks = host.record(&["-e", "cpu,alloc"]).stacks(&["-e", "alloc"]);
        assert!(stacks.weight() > 0 && stacks.through(&["churn"]).weight() > 0, "{stacks}");
        host.assert_ends_well();
    }
}

#[test]
fn a_filter_that_would_kill_it_is_read_first() {
    let (host, folder) = (start(&PROGRAM, "strict"), open_folder());
    let words = refusal(host.record_command(&[]).current_dir(&folder));
    assert_has(&words, &["seccomp filter forbids timer_create"]);
    assert!(!has_agent(&host));
    host.assert_ends_well();
    let host = start(&PROGRAM, "lenient");
    assert!(host.record(&[]).stacks(&[]).through(&["compute"]).weight() > 0);
    host.assert_ends_well();
}

#[test]
fn a_static_program_is_refused() {
    let folder = open_folder();
    let program = folder.path().join("static");
    let source = workload("unprepared.c");
    let built =
        run(Command::new("gcc").args(["-O2", "-mavx", "-static", "-o"]).args([&program, &source]));
    let host = start(&program, "read");
    let words = refusal(&mut host.stacks_command(&[]));
    assert!(words.contains("statically linked"), "{words}{}", text(&built.stderr));
    host.assert_ends_well();
}
