//! A finished profile. The model inside it is not public, so that it can change.

use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use stacktick_flamegraph::HtmlOptions;
use stacktick_profile::query::Spelling;

/// What a [`Profiler`](crate::Profiler) saw. Its methods fail if their output does.
pub struct Profile(pub(crate) stacktick_profile::Profile);

impl Profile {
    /// The CPU time that the samples stand for. It is zero if there are none.
    pub fn cpu_time(&self) -> Duration {
        let periods = self.0.samples.iter().map(|s| s.weight * self.0.events[s.event].period);
        Duration::from_nanos(periods.sum())
    }

    /// What a reader of the profile should be told, such as that some threads got no timer.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Writes gzipped pprof, with labels, for `go tool pprof` or `stacktick report`.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        stacktick_formats::write_pprof(&self.0, out)
    }

    /// Writes a flame graph in SVG. It fails if there are no samples.
    pub fn write_flamegraph(&self, out: impl Write) -> io::Result<()> {
        stacktick_flamegraph::write_svg(&self.0, Spelling::default(), out)
    }

    /// Writes the interactive viewer as one page. It fails if there are no samples.
    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        stacktick_flamegraph::write_html(&self.0, &HtmlOptions::default(), |_| None, out)
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Profile").field("cpu_time", &self.cpu_time()).finish_non_exhaustive()
    }
}
