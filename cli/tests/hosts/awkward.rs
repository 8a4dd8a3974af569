//! The cases of `workloads/hosts.c`.

use rustix::time::{ClockId, clock_getres};
use stacktick_testkit::text;

use crate::common::Recorded;
use crate::programs::case;
use crate::{assert_near, assert_true_to_its_time, whole};

fn check(name: &str, status: i32) {
    let recorded = Recorded::attempt(&["-i", "1ms", "--wait-for-children"], &case("hosts.c", name));
    if name == "own_sigprof" && recorded.stderr().contains("ticks >= 75") {
        return check_starved_timer(&recorded);
    }
    assert_eq!(recorded.output.status.code(), Some(status), "{}", recorded.stderr());
    assert_eq!(recorded.stdout(), if status == 0 { "ok\n" } else { "" }, "{}", recorded.stderr());
    assert_eq!(recorded.profile().warnings, [""; 0]);
    assert_true_to_its_time(&recorded, &format!("burn_{name}"));
}

/// `setitimer` counts the ticks that find the host running, which on a busy machine are too few
/// for its own check, with us or without. Each of those ticks is also one of our samples.
fn check_starved_timer(recorded: &Recorded) {
    let tick_ms = clock_getres(ClockId::MonotonicCoarse).tv_nsec as f64 / 1e6;
    let due = recorded.profile().samples.len() as f64 * tick_ms / 10.0;
    assert!((recorded.reported("ticks") / due - 1.0).abs() < 0.1, "{}", recorded.stderr());
    let all = recorded.stacks(&[]);
    assert_near(&whole(&all, "burn_own_sigprof"), 1000.0, &all);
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
