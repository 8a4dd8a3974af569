//! Processes that cannot be looked into, or not in the usual way. None may come to harm.

use std::fs;

use crate::common::stacktick;
use crate::host::{
    Host, assert_has, frame, idle_native, java, native, refusal, signal, wait_until,
};
use crate::recording::assert_spins;

/// Both commands must say all of `parts`, and write nothing.
#[track_caller]
fn assert_refused(pid: u32, parts: &[&str]) {
    let (folder, pid) = (tempfile::tempdir().unwrap(), pid.to_string());
    for words in [&["record", "--pid", &pid][..], &["stacks", &pid]] {
        assert_has(&refusal(stacktick().args(words).current_dir(&folder)), parts);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_number_that_is_no_process_is_refused() {
    // The kernel's ids end at 2^22.
    for pid in [0, 1 << 23, u32::MAX] {
        assert_refused(pid, &["no such process", "ps -e"]);
    }
}

#[test]
fn a_native_program_without_the_agent_never_gets_sigquit() {
    let host = Host::start(native(""));
    assert_has(&host.text(&["--thread", "waiter*"]), &["start_thread"]);
    let thread = host.threads_named("waiter")[0];
    assert_refused(thread, &["it is a thread", &host.pid.to_string()]);
    host.assert_unharmed();
}

#[test]
fn a_program_that_only_holds_the_jvms_library_never_gets_sigquit() {
    let mut command = native("");
    command.env("LD_PRELOAD", stacktick_testkit::Jdk::new(25).home.join("lib/server/libjvm.so"));
    let host = Host::start(command);
    assert_refused(host.pid, &["does not say whether it allows attaching"]);
    host.assert_unharmed();
}

#[test]
fn a_stopped_process_is_refused() {
    let host = Host::start(idle_native(""));
    signal(host.pid, libc::SIGSTOP);
    wait_until("it has stopped", || host.proc_file("status").contains("(stopped)"));
    assert_refused(host.pid, &["it is stopped", "kill -CONT"]);
    signal(host.pid, libc::SIGCONT);
    host.assert_unharmed();
}

#[test]
fn a_jvm_that_forbids_attaching_never_gets_sigquit() {
    let mut hidden = java(8, "-XX:-UsePerfData Service");
    hidden.env("JAVA_TOOL_OPTIONS", "-XX:+DisableAttachMechanism");
    for command in [java(25, "-XX:+DisableAttachMechanism Service"), hidden] {
        let host = Host::start(command);
        assert_refused(host.pid, &["attaching is disabled", "start=no"]);
        host.assert_unharmed();
    }
}

#[test]
fn a_jvm_that_forbids_agents_is_refused() {
    let host = Host::start(java(25, "-XX:-EnableDynamicAgentLoading Service"));
    assert_refused(host.pid, &["forbids loading agents", "+EnableDynamicAgentLoading"]);
    host.assert_unharmed();
}

/// SIGQUIT would kill it.
#[test]
fn a_jvm_under_xrs_is_reached_without_a_signal() {
    for version in [8, 25] {
        let host = Host::start(java(version, "-Xrs Service"));
        frame(&host.thread("sleeper", &[]), "Service.sleep");
        host.assert_unharmed();
    }
    let host = Host::start(java(25, "-Xrs Service"));
    let socket = format!("/tmp/.java_pid{}", host.pid);
    wait_until("its socket is deleted", || fs::remove_file(&socket).is_ok());
    assert_refused(host.pid, &["was deleted", "restart it"]);
    host.assert_unharmed();
}

/// An early SIGQUIT would kill it, or have it print its threads.
#[test]
fn a_jvm_that_is_still_starting_is_waited_for() {
    let check = |version| {
        let folder = tempfile::tempdir().unwrap();
        let pause = folder.path().join("pause");
        let flags = "-XX:+UnlockDiagnosticVMOptions -XX:+PauseAtStartup -XX:PauseAtStartupFile";
        let mut host =
            Host::spawn(java(version, &format!("{flags}={} Service busy", pause.display())));
        wait_until("it has paused", || pause.exists());
        let recorded = std::thread::scope(|scope| {
            let command = host.record_command(&[]);
            let recording = scope.spawn(|| crate::host::Recording::start(command));
            // Longer than a JVM without counters is given.
            std::thread::sleep(std::time::Duration::from_millis(2500));
            fs::remove_file(&pause).unwrap();
            host.await_ready();
            let mut recording = recording.join().unwrap();
            recording.await_more_samples(30);
            recording.interrupt()
        });
        assert_eq!(host.greeting, "ready\n");
        assert_spins(&recorded, "Service.spin");
        host.assert_unharmed();
    };
    std::thread::scope(|scope| _ = [8, 25].map(|version| scope.spawn(move || check(version))));
}

#[test]
fn a_process_that_has_ended_is_said_to_have() {
    let host = Host::start(idle_native(""));
    signal(host.pid, libc::SIGKILL);
    wait_until("it is a zombie", || host.proc_file("status").contains("Threads:\t1\n"));
    assert_refused(host.pid, &["it has ended"]);
}
