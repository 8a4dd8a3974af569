//! Loads the agent into a native process, by borrowing one of its threads through ptrace.
//!
//! The thread must be at a point where it could have called `dlopen` itself. It runs a stub that puts
//! all its registers back, so it needs nothing more of us once it has been started. A process of its
//! own does the work, and finishes it even if the command is killed.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use stacktick_protocol::Options;

use super::hotspot::place_agent;
use super::target::{Libraries, Target};

const INSTEAD: &str = "start it with `LD_PRELOAD=$(stacktick agent-path) STACKTICK=start=no`, or under `stacktick record`";

pub fn load_agent(target: &Target, libraries: &Libraries, options: &Options) -> Result<()> {
    cpu::check(target)?;
    let library = match libraries.agent() {
        Some(loaded) => loaded.into(),
        None => place_agent(target)?,
    };
    let mut helper = Command::new("/proc/self/exe");
    helper.args(["inject", &target.pid.to_string(), &options.signal.to_string()]).arg(library);
    let outcome = helper.process_group(0).output()?;
    let cause = String::from_utf8_lossy(&outcome.stdout);
    ensure!(cause.is_empty(), "{}", cause.trim_end());
    ensure!(
        outcome.status.success(),
        "its thread did not answer in time; try again when it is less busy"
    );
    Ok(())
}

/// Load the agent into a native process
#[derive(clap::Args)]
pub struct InjectArgs {
    pid: u32,
    signal: i32,
    library: PathBuf,
}

/// Prints the cause of a failure.
pub fn inject(args: InjectArgs) -> Result<ExitCode> {
    // A thread that cannot be woken would keep us waiting for good. To end lets go of it.
    nix::unistd::alarm::set(super::PATIENCE.as_secs() as u32);
    if let Err(error) =
        Target::find(args.pid).and_then(|target| cpu::inject(&target, &args.library, args.signal))
    {
        writeln!(io::stdout(), "{error:#}")?;
    }
    Ok(ExitCode::SUCCESS)
}
