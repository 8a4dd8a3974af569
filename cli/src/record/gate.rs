//! An output with `%p` needs the command's pid before the command starts. So that process is started
//! as a copy of ours, which waits for its environment and then becomes the command.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::{child, program};

/// Run a command once `record` is ready
#[derive(clap::Args)]
pub struct GateArgs {
    pipe: RawFd,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Dropping it ends the process, without the command.
pub struct Gate(PipeWriter);

impl Gate {
    pub fn before(words: &[OsString]) -> io::Result<(Self, Command)> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new("/proc/self/exe");
        command.args(["gate", &reader.as_raw_fd().to_string(), "--"]).args(words);
        // SAFETY: the call is async-signal-safe.
        unsafe {
            command
                .pre_exec(move || Ok(fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?))
        };
        Ok((Self(writer), command))
    }

    pub fn open(mut self, variables: &[(&str, OsString)]) -> io::Result<()> {
        let parts = variables
            .iter()
            .flat_map(|(name, value)| [name.as_bytes(), b"\0", value.as_bytes(), b"\0"]);
        self.0.write_all(&Vec::from_iter(parts.chain([&b"."[..]])).concat())
    }
}

pub fn gate(args: GateArgs) -> Result<ExitCode> {
    let mut text = Vec::new();
    // SAFETY: `record` has opened it for this process alone.
    unsafe { io::PipeReader::from_raw_fd(args.pipe) }.read_to_end(&mut text)?;
    let Some(text) = text.strip_suffix(b".") else { return Ok(ExitCode::FAILURE) };
    let words = Vec::from_iter(text.split(|&byte| byte == 0).map(OsStr::from_bytes));
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).envs(words.chunks_exact(2).map(|pair| (pair[0], pair[1])));
    child::pass_on_sigpipe(&mut command);
    Ok(program::refuse(&args.command[0], &command.exec()))
}
