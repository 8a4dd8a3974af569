//! `record --detach`: a copy of the command goes on in the background, once it has begun to record.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::process::{self, Command, Stdio};

use anyhow::Result;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use crate::words::say;

pub struct Detached(PipeWriter);

impl Detached {
    /// Returns only in the copy. The original exits when that is ready, or with the status of its failure.
    pub fn begin() -> Result<Self> {
        let (mut reader, writer) = io::pipe()?;
        // SAFETY: there is no other thread yet.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            setsid()?;
            return Ok(Self(writer));
        };
        drop(writer);
        if reader.read_exact(&mut [0]).is_ok() {
            process::exit(0);
        }
        process::exit(if let WaitStatus::Exited(_, status) = waitpid(child, None)? {
            status
        } else {
            crate::ERROR_STATUS.into()
        })
    }

    /// Whoever reads a pipe would wait for the command's end.
    pub fn free_pipes(&self, command: &mut Command) {
        let is_pipe = |stream: BorrowedFd| {
            let kind = stream
                .try_clone_to_owned()
                .and_then(|it| File::from(it).metadata())
                .map(|it| it.file_type());
            kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket())
        };
        let [out, errors] = [is_pipe(io::stdout().as_fd()), is_pipe(io::stderr().as_fd())];
        command.stdin(Stdio::null());
        out.then(|| command.stdout(Stdio::null()));
        errors.then(|| command.stderr(Stdio::null()));
        if out || errors {
            say("what the command writes to this pipe is discarded; send it to a file to keep it");
        }
    }

    pub fn let_go(mut self, pid: u32) -> Result<()> {
        say(&format!("`stacktick stop {pid}` saves the recording"));
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null).and_then(|()| dup2_stdout(&null)).and_then(|()| dup2_stderr(&null))?;
        // If nobody waits for it any more, the recording is still wanted.
        let _ = self.0.write_all(&[0]);
        Ok(())
    }
}
