//! A spinner for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use stacktick_profile::query::escape_for_terminal;

const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// Runs `work`, which must not print. If it is slow and standard error is a terminal, `task`
/// shows there until it ends.
pub fn with_progress<T>(task: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(style.expect("the template is valid"))
                .with_message(escape_for_terminal(task).into_owned());
            let mut wait = PATIENCE;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.tick();
                wait = TICK;
            }
            if wait == TICK {
                spinner.finish_and_clear();
            }
        });
        let _working = working;
        work()
    })
}
