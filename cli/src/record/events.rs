//! `record`'s options that choose and tune events.

use std::ffi::OsString;

use anyhow::Result;
use stacktick_collector::Options;

#[derive(clap::Args)]
pub struct EventArgs {
    /// What to sample, one or several: cpu, wall, alloc, lock [default: cpu]
    #[arg(short, long, value_delimiter = ',')]
    event: Vec<OsString>,
}

impl EventArgs {
    pub fn apply(&self, options: &mut Options) -> Result<()> {
        Ok(self.event.iter().try_for_each(|event| options.set("event", event))?)
    }
}
