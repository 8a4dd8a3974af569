//! What one run of a command costs.

use std::mem;
use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Usage {
    pub wall_ms: f64,
    pub cpu_ms: f64,
    pub peak_mb: f64,
}

pub fn measure(command: &mut Command) -> Usage {
    let start = Instant::now();
    #[allow(clippy::zombie_processes, reason = "`wait4` reaps it")]
    let child =
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the command starts");
    // SAFETY: all zeros is a valid `rusage`, and both results are writable.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    let wall_ms = start.elapsed().as_secs_f64() * 1e3;
    assert_eq!(status, 0, "{command:?} failed");
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Usage {
        wall_ms,
        cpu_ms: ms(usage.ru_utime) + ms(usage.ru_stime),
        peak_mb: usage.ru_maxrss as f64 / 1024.0,
    }
}
