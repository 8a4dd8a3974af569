//! `record`'s options that choose and tune events.

use std::ffi::OsString;

use anyhow::Result;
use stacktick_protocol::Options;

#[derive(clap::Args)]
pub struct EventArgs {
    /// What to sample, one or several: cpu, wall, alloc, nativemem, lock, pause [default: cpu]
    #[arg(short, long, value_delimiter = ',')]
    event: Vec<OsString>,
    /// With -e alloc or nativemem: also record what survives, on the heap and off it
    #[arg(long)]
    live: bool,
    /// With -e alloc or nativemem: the mean number of bytes between samples [default: 512KiB]
    #[arg(long, value_name = "SIZE")]
    alloc_interval: Option<OsString>,
    /// With --live: stop a JVM at the end, for at most this long, to see what holds its objects [default: 5s]
    #[arg(long, value_name = "LIMIT", num_args = 0..=1, require_equals = true, default_missing_value = "yes")]
    retainers: Option<OsString>,
    /// Make a span of each call of this Java method; * stands for any text; may be repeated
    #[arg(long, value_name = "CLASS.METHOD")]
    trace: Vec<OsString>,
}

impl EventArgs {
    pub fn apply(&self, options: &mut Options) -> Result<()> {
        if self.live {
            options.set("live", "yes".as_ref())?;
        }
        self.alloc_interval.iter().try_for_each(|size| options.set("alloc-interval", size))?;
        self.retainers.iter().try_for_each(|limit| options.set("retainers", limit))?;
        self.trace.iter().try_for_each(|method| options.set("trace", method))?;
        Ok(self.event.iter().try_for_each(|event| options.set("event", event))?)
    }
}
