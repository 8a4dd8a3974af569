//! Live progress on the terminal's last line. That line is taken out of the scrolling region, so
//! the command's own output never mixes with it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use stacktick_profile::recording::{RunFile, Tally};
use terminal_size::terminal_size_of;

use crate::words::counted;

const PATIENCE: Duration = Duration::from_millis(500);
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";

pub struct StatusLine {
    path: PathBuf,
    recording: RunFile,
    tally: Tally,
    start: Instant,
    /// The line that is reserved now.
    row: Option<u16>,
}

/// Rows and columns, unless we are in the background or the command has taken over the screen.
fn usable_size() -> Option<(u16, u16)> {
    let terminal = io::stderr();
    let is_ours = tcgetpgrp(&terminal).ok().is_none_or(|group| group == getpgrp());
    let is_cooked = tcgetattr(&terminal).ok()?.local_flags.contains(LocalFlags::ICANON);
    let is_capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    // A terminal that was never told its size has none.
    let size = terminal_size_of(&terminal).map_or((24, 80), |(columns, rows)| (rows.0, columns.0));
    (is_ours && is_cooked && is_capable && size.0 > 2).then_some(size)
}

fn send(codes: &str) {
    let _ = io::stderr().write_all(codes.as_bytes());
}

impl StatusLine {
    pub fn new(path: &Path) -> io::Result<Self> {
        let (recording, tally) = (RunFile::open(path)?, Tally::default());
        Ok(Self { path: path.into(), recording, tally, start: Instant::now(), row: None })
    }

    /// It goes on through the files of a rotating recording.
    fn count_samples(&mut self) -> u64 {
        let count = self.tally.update(self.recording.file()).unwrap_or_default();
        if !self.recording.is_at(&self.path)
            && let Ok(live) = RunFile::open(&self.path)
        {
            self.recording = live;
        }
        count
    }

    pub fn draw(&mut self) {
        let elapsed = self.start.elapsed();
        let Some((rows, columns)) = usable_size().filter(|_| elapsed > PATIENCE) else {
            return self.erase();
        };
        if self.row.replace(rows) != Some(rows) {
            // Down and up again scrolls if the cursor is on the last line.
            send(&format!("\x1bD\x1bM{SAVE_CURSOR}\x1b[1;{}r{RESTORE_CURSOR}", rows - 1));
        }
        let samples = counted(self.count_samples(), "sample");
        let mut text = format!(" stacktick: recording, {} s, {samples} ", elapsed.as_secs());
        text.truncate(columns.into());
        let style = if std::env::var_os("NO_COLOR").is_some() { "" } else { "\x1b[0;7m" };
        send(&format!("{SAVE_CURSOR}\x1b[{rows};1H\x1b[2K{style}{text}{RESTORE_CURSOR}"));
    }

    pub fn erase(&mut self) {
        if let Some(row) = self.row.take() {
            send(&format!("{SAVE_CURSOR}\x1b[r\x1b[{row};1H\x1b[2K{RESTORE_CURSOR}"));
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.erase();
    }
}
