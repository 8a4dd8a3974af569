//! A recording that a process asks of its own agent, in the way that `record --pid` does.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{fs, thread};

use stacktick_profile::recording::RunFile;
use stacktick_protocol::messages::{self, Reply, Request};
use stacktick_protocol::{Options, rotation};
use stacktick_sampler::doorbell;

use super::door;
use crate::Runtime;

const TIME_TO_LISTEN: Duration = Duration::from_secs(5);
/// The last round may walk the heap, for up to 20 s.
const PATIENCE: Duration = Duration::from_secs(60);
const LARGEST_REPLY: u32 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("cannot write {}: {}; choose another output", .0.display(), .1)]
    Output(PathBuf, io::Error),
    #[error("cannot record this process: {0}")]
    Refused(String),
    #[error("sampling stopped early: {0}")]
    Failed(String),
}

/// It lasts until it is stopped or dropped.
pub struct OwnRequest {
    agent: UnixStream,
    file: RunFile,
    options: Options,
}

impl OwnRequest {
    /// Returns once sampling has begun. A refusal leaves an earlier recording where it is.
    pub fn start(runtime: &Runtime, mut options: Options) -> Result<Self, RequestError> {
        let encode = |options: &Options| Some(options.encode().into_encoded_bytes());
        let trial = Request { trial: encode(&options), ..Request::default() };
        ask(runtime, trial, None).map_err(RequestError::Refused)?;

        options.name_output(std::process::id());
        let given = options.output.clone();
        let output_error = |error| RequestError::Output(given.clone(), error);
        options.output = path::absolute(&given).map_err(output_error)?;
        let file = rotation::begin_run(&mut options).map_err(output_error)?.file;
        let request = Request { record: encode(&options), ..Request::default() };
        let handed = options.rotate.is_none().then(|| file.file().as_fd());
        let agent = ask(runtime, request, handed).map_err(|cause| {
            let _ = fs::remove_file(&options.output);
            RequestError::Refused(cause)
        })?;
        Ok(Self { agent, file, options })
    }

    /// It differs from the one that was asked for if another run had that.
    pub fn output(&self) -> &Path {
        &self.options.output
    }

    /// Returns once the last samples are in the file.
    pub fn stop(self) -> Result<(), RequestError> {
        let _ = self.agent.shutdown(Shutdown::Write);
        // Otherwise sampling would go on until the next round.
        doorbell::ring();
        let outcome = reply(&self.agent);
        // A file that is not marked as finished can be read all the same.
        let _ = match self.options.rotate {
            Some(_) => self.file.close_rotating_run().map(drop),
            None => self.file.close_run(),
        };
        outcome.map_err(RequestError::Failed)
    }
}

fn ask(
    runtime: &Runtime,
    request: Request,
    file: Option<BorrowedFd>,
) -> Result<UnixStream, String> {
    let agent = connect(runtime)?;
    // If the agent has hung up, the reply says more than this would.
    let _ = messages::send(&agent, &Request { version: messages::VERSION, ..request }, file);
    reply(&agent).map(|()| agent)
}

fn connect(runtime: &Runtime) -> Result<UnixStream, String> {
    if !runtime.shared.must_listen.swap(true, SeqCst) {
        doorbell::ring();
    }
    let deadline = Instant::now() + TIME_TO_LISTEN;
    while Instant::now() < deadline {
        if let Some(agent) = door::connect(&runtime.shared) {
            let agent = agent.and_then(|it| it.set_read_timeout(Some(PATIENCE)).map(|()| it));
            return agent.map_err(|error| format!("its agent cannot be reached: {error}"));
        }
        thread::sleep(Duration::from_millis(1));
    }
    Err("its agent does not listen; it must be able to write to /tmp or /dev/shm".into())
}

fn reply(agent: &UnixStream) -> Result<(), String> {
    match messages::receive::<Reply>(agent, LARGEST_REPLY) {
        Ok((reply, _)) => reply.error.map_or(Ok(()), Err),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err("its agent does not answer; try again when the process is less busy".into())
        }
        Err(_) => Err("its agent's thread has ended; the recording's warnings say why".into()),
    }
}
