//! Continuous recording: `NAME.tick` is live, and finished files stand beside it.

mod finished;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use stacktick_profile::recording::RunFile;

use self::finished::Finished;
pub use self::finished::Keep;
use crate::Options;

/// Creates the recording. Returns the run's id, and the new name of a file that was there.
pub fn begin_run(options: &Options) -> io::Result<(u64, Option<PathBuf>)> {
    stacktick_sampler::signals::without_write_signals(|| create(options))
}

fn create(options: &Options) -> io::Result<(u64, Option<PathBuf>)> {
    let mut moved = None;
    // A service that keeps restarting would overwrite NAME.tick.old before anybody had read it.
    if options.rotate.is_some()
        && options.output.is_file()
        && let Ok(earlier) = RunFile::open(&options.output)
        && let Some(start) = earlier.start()
    {
        if earlier.is_blank() {
            std::fs::remove_file(&options.output)?;
        } else {
            let finished = Finished::beside(&options.output);
            let path = finished.path_for(&earlier, start);
            earlier.close_run()?;
            std::fs::rename(&options.output, &path)?;
            finished.prune(options.keep, &path);
            moved = Some(path);
        }
    }
    RunFile::create(&options.output).map(|(run, old)| (run, old.or(moved)))
}

/// When the file that starts at `start` is to be finished. Periods count from the start of the
/// run, so that they do not drift and the processes of a fleet do not rotate in step.
pub fn due(options: &Options, start: Duration) -> Option<Duration> {
    let period = options.rotate?.as_nanos() as u64;
    // Files state their start in whole microseconds.
    let (run, start) = (options.run?, start.as_nanos() as u64 + 1000);
    let periods = start.saturating_sub(run) / period + 1;
    Some(Duration::from_nanos(run.saturating_add(periods.saturating_mul(period))))
}

/// Finishes `file`, unless another process gets there first.
pub fn finish(file: &RunFile, options: &Options, now: Duration) -> io::Result<()> {
    let finished = Finished::beside(&options.output);
    let path = finished.path_for(file, file.start().unwrap_or(now));
    if file.rotate(&path, now)? {
        finished.prune(options.keep, &path);
    }
    Ok(())
}

/// Opens the live file, whose name is missing for a moment on a file system without links.
pub fn open_live(options: &Options) -> io::Result<RunFile> {
    RunFile::open(&options.output).or_else(|error| {
        if options.rotate.is_none() || error.kind() != io::ErrorKind::NotFound {
            return Err(error);
        }
        std::thread::sleep(Duration::from_millis(100));
        RunFile::open(&options.output)
    })
}
