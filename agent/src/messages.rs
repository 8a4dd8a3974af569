//! The little that the agent says, on the host's standard error.

use std::io::{self, Write};

use stacktick_sys::signal::without_write_signals;

use crate::state::AGENT;

fn standard_error() -> Option<(u64, u64)> {
    nix::sys::stat::fstat(io::stderr()).ok().map(|file| (file.st_dev, file.st_ino))
}

pub fn remember_standard_error() {
    AGENT.standard_error.get_or_init(standard_error);
}

/// Says nothing if the host has given the descriptor to another file.
pub fn say(text: &str) {
    if *AGENT.standard_error.get_or_init(standard_error) == standard_error() {
        let line = format!("stacktick: {}\n", text.replace(char::is_control, "?"));
        let _ = without_write_signals(|| io::stderr().write_all(line.as_bytes()));
    }
}
