//! Whatever runs out, the host goes on, and the user is told.

use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::{Recorded, agent, stacktick};
use crate::programs::{built, case};
use crate::{EVERY_MS, assert_says, assert_true_to_its_time, profiled, unharmed};

profiled! { "processes.c":
    a_host_may_use_every_descriptor = "all_descriptors_used",
}

#[test]
fn a_lack_of_timers_is_reported() {
    assert_says(&unharmed("processes.c", "no_timers"), "ulimit -i");
    assert_says(&unharmed("processes.c", "no_timers_briefly"), "ulimit -i");
}

#[test]
fn a_lack_of_descriptors_is_reported() {
    let recorded = unharmed("processes.c", "no_descriptors");
    assert_true_to_its_time(&recorded, "burn");
    assert_says(&recorded, "in processes, as its `ulimit -n`");
}

#[test]
fn a_lack_of_memory_is_reported() {
    assert_says(&unharmed("processes.c", "no_memory"), "memory");
}

#[test]
fn a_limit_on_file_size_is_reported() {
    assert_says(&unharmed("processes.c", "no_file_size"), "File too large");
}

/// Runs a script in which `$0` is the command and `$1` a workload.
fn shell(mut launcher: Command, script: &str) -> Recorded {
    let (folder, command) = (TempDir::new().unwrap(), stacktick());
    launcher.args(["-c", script]).arg(command.get_program()).arg(built("processes.c", &[]));
    launcher.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let recorded =
        Recorded { output: run(launcher.env("AGENT", agent()).current_dir(&folder)), folder };
    assert_eq!(recorded.stdout(), "ok\n");
    recorded
}

#[test]
fn record_itself_survives_a_limit_on_file_size() {
    let recorded = shell(Command::new("sh"), r#"ulimit -f 2; "$0" record -i 1ms "$1" burn"#);
    assert_says(&recorded, "File too large");
}

#[test]
fn a_full_disk_is_reported() {
    let mut private = Command::new("unshare");
    private.args(["--map-root-user", "--mount", "sh"]);
    let script = r#"mkdir disk && mount -t tmpfs -o size=16k none disk &&
        "$0" record -i 1ms -o disk/full.tick sh -c '
            cat /dev/zero >disk/filler 2>/dev/null
            for i in $(seq 60); do /bin/true; done
            "$0" burn' "$1""#;
    assert_says(&shell(private, script), "No space left");
}

#[test]
fn a_vanished_folder_is_reported() {
    let under_record = r#"mkdir out; "$0" record -o out/x.tick "$1" around 'rm -r out'"#;
    let bare =
        r#"mkdir out; LD_PRELOAD=$AGENT STACKTICK=output=out/x.tick "$1" around 'rm -r out'"#;
    for script in [under_record, bare] {
        assert_says(&shell(Command::new("sh"), script), "deleted");
    }
}

#[test]
fn our_own_message_raises_no_sigpipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut host = Command::new("echo");
    host.arg("ok").env("LD_PRELOAD", agent()).env("STACKTICK", "nonsense").stderr(writer);
    assert_eq!(text(&run(&mut host).stdout), "ok\n");
}

#[test]
fn five_thousand_threads_are_sampled_in_bounded_memory() {
    let output = run(case("processes.c", "crowd").args(["5000", "0"]));
    let alone = Recorded { output, folder: TempDir::new().unwrap() };
    let recorded = Recorded::new(EVERY_MS, case("processes.c", "crowd").args(["5000", "0"]));
    assert!(recorded.reported("timers") >= 5000.0, "{}", recorded.stderr());
    assert_true_to_its_time(&recorded, "burn");
    let per_thread = (recorded.reported("resident_kb") - alone.reported("resident_kb")) / 5000.0;
    println!("{per_thread:.1} KB a thread");
    assert!(per_thread < 4.0, "{per_thread} KB a thread");
}
