//! Continuous recording: `NAME.tick` is live, and finished files stand beside it.

mod begin;
mod finished;

use std::io;
use std::time::Duration;

use stacktick_profile::recording::RunFile;

pub use self::begin::{Begun, begin_run, follow_links, is_owner};
use self::finished::Finished;
pub use self::finished::numbered;
use crate::Options;

/// When the file that starts at `start` is to be finished. Periods count from the start of the
/// run, so that they do not drift and the processes of a fleet do not rotate in step.
pub fn due(options: &Options, start: Duration) -> Option<Duration> {
    let period = options.rotate?.as_nanos() as u64;
    // Files state their start in whole microseconds.
    let (run, start) = (options.run?.id, start.as_nanos() as u64 + 1000);
    let periods = start.saturating_sub(run) / period + 1;
    Some(Duration::from_nanos(run.saturating_add(periods.saturating_mul(period))))
}

/// Finishes `file` and gives the next, unless another process gets there first.
pub fn finish(file: &RunFile, options: &Options, now: Duration) -> io::Result<Option<RunFile>> {
    let finished = Finished::of(options);
    let path = finished.path_for(file, file.start().unwrap_or(now));
    Ok(file.rotate(&path, now)?.inspect(|_| finished.prune(options.keep, &path)))
}

/// Opens the live file, whose name is missing for a moment on a file system without links.
pub fn open_live(options: &Options) -> io::Result<RunFile> {
    RunFile::join(&options.output).or_else(|error| {
        if options.rotate.is_none() || error.kind() != io::ErrorKind::NotFound {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(100));
        RunFile::join(&options.output)
    })
}
