//! The cases of `testing/workloads/hosts.c`.

use stacktick_testkit::text;

use crate::assert_true_to_its_time;
use crate::common::Recorded;
use crate::programs::case;

fn check(name: &str, status: i32) {
    let recorded = Recorded::attempt(&["-i", "1ms", "--wait-for-children"], &case("hosts.c", name));
    assert_eq!(recorded.output.status.code(), Some(status), "{}", recorded.stderr());
    assert_eq!(recorded.stdout(), if status == 0 { "ok\n" } else { "" }, "{}", recorded.stderr());
    assert_eq!(recorded.profile().warnings, [""; 0]);
    assert_true_to_its_time(&recorded, &format!("burn_{name}"));
}

macro_rules! cases {
    ($($name:ident $(dies of $signal:ident)?),*) => {
        mod is_unharmed_and_truly_profiled {
            $(#[test]
            fn $name() {
                super::check(stringify!($name), 0 $(+ 128 + libc::$signal)?);
            })*
        }

        #[test]
        fn no_case_is_left_out() {
            let listed = text(&case("hosts.c", "list").output().unwrap().stdout);
            assert_eq!(listed.lines().collect::<Vec<_>>(), [$(stringify!($name)),*]);
        }
    };
}

cases! {
    plain, sigkill dies of SIGKILL, segv dies of SIGSEGV, exit_raw, abort dies of SIGABRT, fork,
    exec, spawn, daemon, chdir, close_fds, short_threads, tiny_stack, main_exits, dlopen_churn,
    malloc_storm, blocked, own_sigprof, own_segv, eintr, errno, fibers, deep, in_handler
}
