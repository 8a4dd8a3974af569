//! `record` stands between the user and the command without getting in the way.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::assert_ends;
use crate::common::{Recorded, stacktick};
use crate::programs::{built, case};

fn shell(script: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", script]);
    command
}

#[test]
fn the_status_is_the_commands() {
    for (script, status) in
        [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", 143), ("kill -9 $$", 137)]
    {
        assert_eq!(Recorded::attempt(&[], &shell(script)).output.status.code(), Some(status));
    }
}

#[test]
fn a_command_that_cannot_run_gets_a_shells_status_and_no_file() {
    for (name, status, words) in
        [("no-such-command", 127, "PATH"), ("/etc/passwd", 126, "chmod +x")]
    {
        let recorded = Recorded::attempt(&[], &Command::new(name));
        assert_ends(&recorded.output, status, words);
        assert!(!recorded.path().exists());
    }
}

#[test]
fn a_static_program_runs_with_a_warning() {
    let recorded =
        Recorded::new(&[], Command::new(built("signals.c", &["-static"])).arg("one_shot"));
    assert_ends(&recorded.output, 0, "statically linked; link it dynamically");
}

#[test]
fn a_bad_option_is_refused_with_its_cure_before_the_command_runs() {
    for (options, words) in [
        (["--interval", "10"], "such as 10ms"),
        (["--duration", "0s"], "leave it out"),
        (["--signal", "KILL"], "choose SIGPROF"),
        (["--event", "cycles"], "cpu"),
        (["--intervall", "1ms"], "--interval"),
        (["-o", "/no/such/folder/x.tick"], "choose another file"),
        (["-o", "flame.svg"], "stacktick report -o flame.svg"),
    ] {
        let recorded = Recorded::attempt(&options, &shell("echo ran"));
        assert_ends(&recorded.output, 2, words);
        assert_eq!(recorded.stdout(), "");
    }
}

#[test]
fn an_earlier_recording_is_moved_aside() {
    let first = Recorded::new(&[], &case("processes.c", "burn"));
    for words in ["Samples", "sampled of", "burn", "Next: `stacktick view`"] {
        assert_ends(&first.output, 0, words);
    }
    let earlier = fs::read(first.path()).unwrap();
    assert_ends(
        &run(stacktick().current_dir(&first.folder).args(["record", "true"])),
        0,
        "profile.tick.old",
    );
    assert_eq!(fs::read(first.folder.path().join("profile.tick.old")).unwrap(), earlier);
}

#[test]
fn signals_are_passed_on() {
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGUSR1, libc::SIGABRT, libc::SIGRTMIN() + 3]
    {
        let script = format!(
            "trap 'echo got it; exit 5' {signal}; echo ready; for _ in {{1..300}}; do sleep 0.1; done"
        );
        let folder = TempDir::new().unwrap();
        let mut record = stacktick();
        // A shell cannot trap a signal that was ignored when it started, as under `nohup`.
        record.current_dir(&folder).args([
            "record",
            "env",
            "--default-signal",
            "bash",
            "-c",
            &script,
        ]);
        let mut record = record.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut out, mut words) = (BufReader::new(record.stdout.take().unwrap()), String::new());
        out.read_line(&mut words).unwrap();
        run(&mut shell(&format!("kill -{signal} {}", record.id())));
        out.read_to_string(&mut words).unwrap();
        assert_eq!((words.as_str(), record.wait().unwrap().code()), ("ready\ngot it\n", Some(5)));
    }
}

#[test]
fn the_command_inherits_our_input_and_ignored_signals() {
    let folder = TempDir::new().unwrap();
    let script = r#"trap '' PIPE HUP; show='cat; trap'; echo in | bash -c "$show" >plain
        echo in | "$0" record bash -c "$show" | diff plain - && cat plain"#;
    let output = run(shell(script)
        .arg(stacktick().get_program())
        .env("XDG_CACHE_HOME", folder.path())
        .current_dir(&folder));
    assert!(text(&output.stdout).contains("SIGPIPE"));
}

#[test]
fn the_chosen_signal_is_the_one_that_timers_send() {
    let mut host = Command::new("cat");
    let timers = Recorded::new(&["--signal", "SIGRTMIN+2"], host.arg("/proc/self/timers")).stdout();
    assert!(timers.contains(&format!("signal: {}/", libc::SIGRTMIN() + 2)), "{timers}");
}

#[test]
fn descendants_that_outlive_the_command_are_mentioned() {
    assert_ends(&Recorded::new(&[], &shell("sleep 2 &")).output, 0, "--wait-for-children");
}

#[test]
fn progress_shows_on_a_terminal_alone_and_is_taken_away() {
    let folder = TempDir::new().unwrap();
    let mut terminal = Command::new("script");
    terminal.args(["-qec", r#""$RECORD" record sleep 1.5"#, "/dev/null"]).current_dir(&folder);
    terminal
        .env("RECORD", stacktick().get_program())
        .env("XDG_CACHE_HOME", folder.path())
        .env("TERM", "xterm");
    let shown = text(&run(&mut terminal).stdout);
    let (_, after) = shown.rsplit_once("stacktick: recording, ").expect(&shown);
    assert!(after.contains("\x1b[r"), "the scrolling region was left set: {shown:?}");
    assert!(!Recorded::new(&[], &shell("sleep 1")).stderr().contains('\x1b'));
}
