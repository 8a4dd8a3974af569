//! Starts the runtime, and says what the user should know of that.

use stacktick_collector::{Runtime, StartError, StartUp, report_escape};
use stacktick_protocol::Options;

use crate::{environment, messages};

pub fn start(options: Options, start_up: StartUp) -> Option<&'static Runtime> {
    messages::remember_standard_error();
    let (runtime, started) = match Runtime::start(options.clone(), start_up) {
        Ok(started) => started,
        // The recording says so, and the program's output stays as it would be.
        Err(error) if options.run.is_some() && !matches!(error, StartError::Thread(_)) => {
            report_escape(&options.output, &error.to_string());
            return None;
        }
        Err(error) => {
            messages::say(&format!("not profiling: {error}"));
            return None;
        }
    };
    if started.is_renamed {
        let (wanted, taken) = (options.output.display(), runtime.options().output.display());
        messages::say(&format!(
            "{wanted} belongs to a run in progress, so this one goes to {taken}"
        ));
    }
    if let Some(old) = started.moved {
        messages::say(&format!("the earlier recording is now {}", old.display()));
    }
    if runtime.began_run() {
        environment::pass_on(runtime.options());
    }
    Some(runtime)
}
