//! How text for people is styled, and fitted to a terminal.

use std::io::{self, Write};
use std::os::fd::AsFd;

use anstyle::{AnsiColor, Style};
use stacktick_analysis::fit_name;
pub use stacktick_analysis::words::*;
use stacktick_profile::query::escape_for_terminal;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const HOT: Style = AnsiColor::Red.on_default();

/// Our own words on standard error. They quote names and paths that anyone may have written.
pub fn say(message: &str) {
    for line in format!("stacktick: {message}").lines() {
        let _ = writeln!(io::stderr(), "{}", escape_for_terminal(line));
    }
}

/// The columns that a line may take. Text for a file or a pipe has no limit, so that `grep` finds
/// whole names.
#[derive(Clone, Copy, Default)]
pub struct Width(Option<usize>);

impl Width {
    /// Less of a name would say nothing, so the line wraps instead.
    const SHORTEST_NAME: usize = 28;

    /// `$COLUMNS` outranks the terminal, as for `ps` and `man`.
    pub fn of(stream: impl AsFd) -> Self {
        let asked = std::env::var("COLUMNS").ok().and_then(|text| text.trim().parse().ok());
        let real = || terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into());
        Self(asked.or_else(real).filter(|&columns| columns > 0))
    }

    pub fn of_output(file: Option<&std::path::Path>) -> Self {
        if file.is_some() { Self::default() } else { Self::of(io::stdout()) }
    }

    /// The name, escaped, in what is left of a line after `taken` columns.
    pub fn fit(self, name: &str, taken: usize) -> String {
        let room =
            self.0.map_or(usize::MAX, |all| all.saturating_sub(taken).max(Self::SHORTEST_NAME));
        fit_name(&escape_for_terminal(name), room).into_owned()
    }

    pub fn has_room(self, columns: usize) -> bool {
        self.0.is_none_or(|all| columns <= all)
    }
}
