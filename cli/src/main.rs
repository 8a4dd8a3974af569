//! The `stacktick` command: a module for each subcommand, each with `Args` and `run`.

mod agent;
mod asm;
mod attach;
mod completions;
mod diff;
mod doctor;
mod input;
mod output;
mod progress;
mod push;
mod record;
mod report;
mod selection;
mod sources;
mod stacks;
mod status;
mod view;
mod words;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// As for a usage error. 1 is left to `diff`'s gate.
const ERROR_STATUS: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  stacktick record -- java -jar app.jar    Profile a command into profile.tick
  stacktick record --pid 4242              Profile a process that is running
  stacktick report                         List its hottest functions and lines
  stacktick view                           Explore it in a browser
  stacktick diff before.tick after.tick    See what really changed
  stacktick stacks 4242                    Print what each of its threads is doing";

#[derive(Parser)]
#[command(name = "stacktick", version, about, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Each subcommand's help is the doc comment of its `Args`.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    Record(record::Args),
    Status(status::StatusArgs),
    Stop(status::StopArgs),
    Report(report::Args),
    View(view::Args),
    Diff(diff::Args),
    Stacks(stacks::Args),
    Push(push::Args),
    AgentPath(agent::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    WakeListener(attach::WakeArgs),
    #[command(hide = true)]
    Inject(attach::InjectArgs),
    #[command(hide = true)]
    Gate(record::GateArgs),
}

fn main() -> ExitCode {
    #[cfg(target_feature = "crt-static")]
    use_only_built_in_name_services();
    let result = match Cli::parse().command {
        Command::Record(args) => record::run(args),
        Command::Status(args) => status::status(args),
        Command::Stop(args) => status::stop(args),
        Command::Inject(args) => attach::inject(args),
        Command::Gate(args) => record::gate(args),
        Command::AgentPath(args) => agent::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Report(args) => report::run(args),
        Command::View(args) => view::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Stacks(args) => stacks::run(args),
        Command::Push(args) => push::run(args),
        Command::Completions(args) => completions::run(args),
        Command::WakeListener(args) => attach::wake_listener(args),
    };
    match result {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            words::say(&format!("{error:#}"));
            ExitCode::from(ERROR_STATUS)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// A static glibc would load the modules that `nsswitch.conf` names, which are another version's.
#[cfg(target_feature = "crt-static")]
fn use_only_built_in_name_services() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    let lookups = [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")];
    for (database, services) in lookups {
        // SAFETY: both are C strings, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
