//! What one run of a command costs.

use std::mem;
use std::process::{Command, Stdio};
use std::time::Instant;

use stacktick_testkit::{run, text};

#[derive(Clone, Copy)]
pub struct Usage {
    pub wall_ms: f64,
    pub cpu_ms: f64,
}

pub fn measure(command: &mut Command) -> Usage {
    let start = Instant::now();
    #[allow(clippy::zombie_processes, reason = "`wait4` reaps it")]
    let child =
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the command starts");
    // SAFETY: all zeros is a valid `rusage`, and both results are writable.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, mem::zeroed::<libc::rusage>());
        assert!(libc::wait4(child.id() as i32, &mut status, 0, &mut usage) > 0, "the wait failed");
        (status, usage)
    };
    let wall_ms = start.elapsed().as_secs_f64() * 1e3;
    assert_eq!(status, 0, "{command:?} failed");
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Usage { wall_ms, cpu_ms: ms(usage.ru_utime) + ms(usage.ru_stime) }
}

/// A child's peak starts at its parent's size, so the small `time` is the parent, and not we.
pub fn peak_mb(command: &Command) -> f64 {
    let mut timed = Command::new("time");
    timed.args(["--format=\\n%M", "env"]);
    for (name, value) in command.get_envs() {
        timed.arg([name, value.unwrap_or_default()].join("=".as_ref()));
    }
    timed.arg(command.get_program()).args(command.get_args());
    let report =
        text(&run(timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref()))).stderr);
    let kilobytes = report.lines().last().and_then(|line| line.parse::<f64>().ok());
    kilobytes.expect("`time` reports the peak") / 1024.0
}
