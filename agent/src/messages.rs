//! The little that the agent says, on the host's standard error.

use std::io::Write;
use std::mem;
use std::sync::OnceLock;

use stacktick_sampler::signals::without_write_signals;

static STANDARD_ERROR: OnceLock<Option<(u64, u64)>> = OnceLock::new();
static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();

fn standard_error() -> Option<(u64, u64)> {
    // SAFETY: all zeros is a valid `stat`, and it is writable.
    unsafe {
        let mut file: libc::stat = mem::zeroed();
        (libc::fstat(libc::STDERR_FILENO, &mut file) == 0).then_some((file.st_dev, file.st_ino))
    }
}

pub fn remember_standard_error() {
    STANDARD_ERROR.get_or_init(standard_error);
}

/// Says nothing if the host has given the descriptor to another file.
pub fn say(text: &str) {
    if *STANDARD_ERROR.get_or_init(standard_error) == standard_error() {
        let text = text.replace(char::is_control, "?");
        let line = format!("stacktick: {text}\n");
        let _ = without_write_signals(|| std::io::stderr().write_all(line.as_bytes()));
    }
}

/// The process that began the run speaks for it, unless `record` does.
pub fn become_first_process() {
    FIRST_PROCESS.get_or_init(std::process::id);
}

pub fn report_failure() {
    if let Some(failure) = stacktick_collector::failure()
        && FIRST_PROCESS.get() == Some(&std::process::id())
    {
        say(&format!("sampling stopped early: {failure}"));
    }
}
