//! `agent-path`, `doctor`, and the agent without `record`.

use std::fs;
use std::path::Path;
use std::process::Command;

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::assert_ends;
use crate::common::{Stacks, agent, stacktick};
use crate::programs::case;

#[test]
fn the_bare_agent_records_descendants_too_and_keeps_an_earlier_file() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("my app.tick");
    fs::write(&file, "earlier").unwrap();
    let mut host = case("hosts.c", "fork");
    host.current_dir(&folder)
        .env("LD_PRELOAD", agent())
        .env("STACKTICK", "output=my app.tick,interval=2ms");
    let output = run(&mut host);
    assert_ends(&output, 0, "my app.tick.old");
    assert_eq!(text(&output.stdout), "ok\n");
    assert_eq!(fs::read(folder.path().join("my app.tick.old")).unwrap(), b"earlier");
    let all = Stacks::of(&file, &["--lines"]);
    let named =
        all.matching(|frames| frames.iter().any(|frame| frame.starts_with("burn_fork (hosts.c:")));
    assert!((400..600).contains(&named.weight()), "{all}");
}

#[test]
fn the_bare_agent_explains_bad_options_and_lets_the_host_run() {
    for (options, words) in
        [("intervall=1ms", "no option"), ("output=/no/such/x.tick", "cannot write")]
    {
        let output = run(Command::new("echo")
            .arg("ran")
            .env("LD_PRELOAD", agent())
            .env("STACKTICK", options));
        assert_ends(&output, 0, words);
        assert_eq!(text(&output.stdout), "ran\n");
    }
}

#[test]
fn a_home_with_a_space_is_passed_over() {
    let folder = TempDir::new().unwrap();
    let mut command = stacktick();
    command
        .env_remove("XDG_CACHE_HOME")
        .env("HOME", folder.path().join("my home"))
        .env("TMPDIR", folder.path());
    let output = run(command.arg("agent-path"));
    assert_ends(&output, 0, "a path with a space");
    let path = text(&output.stdout);
    assert!(!path.contains(' ') && Path::new(path.trim_end()).is_file(), "{path}");
}

#[test]
fn a_noexec_cache_is_passed_over() {
    let folder = TempDir::new().unwrap();
    let script = r#"mkdir cache && mount -t tmpfs -o noexec none cache &&
        XDG_CACHE_HOME=$PWD/cache TMPDIR=$PWD "$0" record "$1" burn"#;
    let mut private = Command::new("unshare");
    private.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(stacktick().get_program());
    let output = run(private.arg(case("processes.c", "burn").get_program()).current_dir(&folder));
    assert_ends(&output, 0, "mounted noexec");
    assert_ends(&output, 0, "Saved profile.tick");
}

#[test]
fn doctor_passes_here_and_fails_without_timers() {
    let verdict = |report: &[u8]| {
        let report = text(report);
        report.lines().find(|line| line.contains("Sampling")).expect(&report).to_owned()
    };
    assert!(
        verdict(&run(stacktick().arg("doctor").env("JAVA_HOME", "/none")).stdout).starts_with("ok")
    );
    let folder = TempDir::new().unwrap();
    let mut limited = Command::new("bash");
    limited.args(["-c", r#"ulimit -i 0; "$0" doctor"#]).arg(stacktick().get_program());
    let output =
        limited.env("JAVA_HOME", "/none").env("XDG_CACHE_HOME", folder.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(verdict(&output.stdout).contains("ulimit -i"));
}
