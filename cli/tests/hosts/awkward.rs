//! The cases of `testing/workloads/hosts.c`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use stacktick_testkit::{Libc, run, text, workload};

use crate::assert_true_to_its_time;
use crate::common::Recorded;
use crate::programs::{built, case};

fn check(mut host: Command, name: &str, status: i32) {
    let recorded = Recorded::attempt(&["-i", "1ms", "--wait-for-children"], host.arg(name));
    assert_eq!(recorded.output.status.code(), Some(status), "{}", recorded.stderr());
    assert_eq!(recorded.stdout(), if status == 0 { "ok\n" } else { "" }, "{}", recorded.stderr());
    assert_eq!(recorded.profile().warnings, [""; 0]);
    assert_true_to_its_time(&recorded, &format!("burn_{name}"));
}

fn built_for(libc: Libc, source: &str) -> PathBuf {
    static PROGRAMS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{libc:?}"));
    let (program, mut known) = (folder.join(source).with_extension(""), PROGRAMS.lock().unwrap());
    if known.insert(program.clone()) {
        fs::create_dir_all(folder).unwrap();
        run(libc.compiler().arg(workload(source)).args(["-ldl", "-lrt", "-o"]).arg(&program));
    }
    program
}

fn here() -> Command {
    Command::new(built("hosts.c", &[]))
}

fn on(libc: Libc) -> Command {
    Command::new(built_for(libc, "hosts.c"))
}

fn refusing(calls: &[&str], host: Command) -> Command {
    let mut refusing = Command::new(built("refusing.c", &[]));
    refusing.arg(libc::ENOSYS.to_string()).args(calls).arg("--").arg(host.get_program());
    refusing
}

/// The highest number of a system call in each, and that of `unshare`, which Docker refuses.
const LINUX_4_18: &str = "334";
const LINUX_3_10: &str = "313";
const UNSHARE: &str = "272";

macro_rules! system {
    ($system:ident = $host:expr; $($name:ident $(dies of $signal:ident)?),*) => {
        mod $system {
            use super::*;

            $(#[test]
            fn $name() {
                check($host, stringify!($name), 0 $(+ 128 + libc::$signal)?);
            })*
        }
    };
}

macro_rules! cases {
    ($($name:ident $(dies of $signal:ident)?),*) => {
        system!(here = here(); $($name $(dies of $signal)?),*);
        system!(on_glibc_2_34 = on(Libc::Glibc(34)); $($name $(dies of $signal)?),*);
        system!(on_glibc_2_28_and_linux_4_18 = refusing(&[LINUX_4_18], on(Libc::Glibc(28)));
            $($name $(dies of $signal)?),*);
        system!(on_glibc_2_17_and_linux_3_10_in_docker =
            refusing(&[LINUX_3_10, UNSHARE], on(Libc::Glibc(17))); $($name $(dies of $signal)?),*);

        #[test]
        fn no_case_is_left_out() {
            let listed = text(&case("hosts.c", "list").output().unwrap().stdout);
            assert_eq!(listed.lines().collect::<Vec<_>>(), [$(stringify!($name)),*]);
        }
    };
}

// It has no `makecontext`, and so no fibers.
system! {
    on_musl = on(Libc::Musl);
    plain, sigkill dies of SIGKILL, segv dies of SIGSEGV, exit_raw, abort dies of SIGABRT, fork,
    exec, spawn, daemon, chdir, close_fds, short_threads, tiny_stack, main_exits, dlopen_churn,
    malloc_storm, blocked, own_sigprof, own_segv, eintr, errno, deep, in_handler
}

cases! {
    plain, sigkill dies of SIGKILL, segv dies of SIGSEGV, exit_raw, abort dies of SIGABRT, fork,
    exec, spawn, daemon, chdir, close_fds, short_threads, tiny_stack, main_exits, dlopen_churn,
    malloc_storm, blocked, own_sigprof, own_segv, eintr, errno, fibers, deep, in_handler
}

#[test]
fn output_is_flushed_when_the_last_thread_is_musls_own() {
    let recorded = Recorded::new(&[], &Command::new(built_for(Libc::Musl, "last_thread.c")));
    assert_eq!(recorded.stdout(), "ok\n", "{}", recorded.stderr());
}

#[test]
fn exit_handlers_that_cannot_be_sampled_are_counted_with_the_cause() {
    let recorded = Recorded::new(&[], &Command::new(built_for(Libc::Musl, "late_handler.c")));
    crate::assert_says(&recorded, "in late_handler, as it ran exit handlers after its last thread");
}
