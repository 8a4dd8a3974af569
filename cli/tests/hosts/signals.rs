//! The host gets its own signals, and only those.

use crate::common::Recorded;
use crate::programs::{built, case};
use crate::{EVERY_MS, assert_says, assert_true_to_its_time, profiled, unharmed};

profiled! { "signals.c":
    sigwait_gets_only_the_hosts_signals = "sigwait",
    a_signalfd_gets_only_the_hosts_sigprof = "signalfd",
    a_host_may_wait_for_the_spare_signal = "waits_for_spare",
    a_host_may_handle_both_of_our_signals = "handles_both",
    sigsuspend_lets_in_the_spare_signal = "suspends_for_spare",
    a_mask_that_the_kernel_restores_is_the_one_in_force = "mask_restored",
    one_shot_handlers_are_not_used_up = "one_shot",
    a_host_may_ignore_and_reset_every_signal = "resets_all",
    a_fork_handler_may_reset_every_signal = "fork_handler_resets",
    flags_and_masks_survive_the_move_to_the_spare = "keeps_its_settings",
    a_handler_may_longjmp = "longjmp",
    threads_may_be_cancelled = "cancel",
    a_signal_stack_may_be_too_small_for_a_signal = "tiny_signal_stack",
    a_host_may_recover_from_stack_overflows = "overflow_caught",
    c11_threads_are_sampled_from_their_start = "c11_threads",
    sigsuspend_lets_in_the_spare_signal_when_all_are_blocked = "suspends_for_any",
}

profiled! { "throwing.cc":
    a_fault_handler_may_throw = "from_fault",
    a_handler_may_throw_through_a_hook = "from_unblocking",
}

#[test]
fn a_host_that_leaves_us_no_signal_is_left_alone_and_the_cure_works() {
    assert_says(&unharmed("signals.c", "waits_for_both"), "--signal 60");
    let cured =
        Recorded::new(&["-i", "1ms", "--signal", "60"], &case("signals.c", "waits_for_both"));
    assert_true_to_its_time(&cured, "burn");
}

#[test]
fn a_stack_overflow_kills_as_it_would_have_and_leaves_the_profile() {
    let recorded = Recorded::attempt(EVERY_MS, &case("signals.c", "overflow"));
    assert_eq!(recorded.output.status.code(), Some(128 + libc::SIGSEGV));
    assert_true_to_its_time(&recorded, "burn");
}

#[test]
fn a_program_built_for_gprof_keeps_its_own_signal() {
    let flags = ["-pg", "-fno-omit-frame-pointer", "-ldl", "-lm"];
    let mut program = std::process::Command::new(built("hosts.c", &flags));
    assert_true_to_its_time(&Recorded::new(EVERY_MS, program.arg("plain")), "burn_plain");
}
