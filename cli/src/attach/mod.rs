//! Reaching the agent in a running process, and loading it first if need be.

mod hotspot;
mod in_root;
mod names;
mod native;
mod readiness;
mod target;
mod user;

use std::io::ErrorKind;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, anyhow, bail, ensure};
use stacktick_protocol::Options;
use stacktick_protocol::messages::{self, Reply, Request, SOCKET_NAME, THREAD_NAME};

pub use self::hotspot::{WakeArgs, wake_listener};
pub use self::names::{name_of, pid_of};
pub use self::native::{InjectArgs, inject};
pub use self::target::{Target, ThreadIds};

/// For a JVM at a long safepoint, or on a machine that is overloaded.
const PATIENCE: Duration = Duration::from_secs(30);
/// An agent begins to listen a moment after it is loaded.
const TIME_TO_LISTEN: Duration = Duration::from_secs(5);
/// A process may be about to become a JVM, or to run its agent.
pub const YOUTH: Duration = Duration::from_secs(1);
const LARGEST_REPLY: u32 = 1 << 30;

/// Errors here speak of the process as "it".
pub struct Agent(pub UnixStream);

impl Agent {
    pub fn if_listening(target: &Target) -> Result<Option<Self>> {
        let collectors = target.threads_named(&THREAD_NAME.to_string_lossy());
        let Some(door) = collectors.iter().find_map(|thread| find_door(thread)) else {
            return Ok(None);
        };
        let stream = UnixStream::connect(door).map_err(|error| target.refusal(error))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Some(Self(stream)))
    }

    /// `options` count only if the agent has to be loaded.
    pub fn of(target: &Target, options: &Options) -> Result<Self> {
        let mut has_loaded = false;
        let mut since = Instant::now();
        loop {
            target.check_running()?;
            if let Some(agent) = Self::if_listening(target)? {
                return Ok(agent);
            }
            let collectors = target.threads_named(&THREAD_NAME.to_string_lossy());
            let libraries = target.libraries()?;
            let has_agent = libraries.agent().is_some();
            if has_loaded || has_agent && !collectors.is_empty() {
                if since.elapsed() > TIME_TO_LISTEN {
                    ensure!(
                        has_agent,
                        "it did not load the agent; it may be out of descriptors or memory, or its security policy may forbid that; start it under `stacktick record`"
                    );
                    bail!(
                        "its agent does not listen; it must be able to write to /tmp or /dev/shm"
                    );
                }
            } else if libraries.jvm().is_some() && !(has_agent && target.age() < YOUTH) {
                hotspot::load_agent(target, &libraries, options)?;
                (has_loaded, since) = (true, Instant::now());
            } else if target.age() >= YOUTH {
                native::load_agent(target, &libraries, options)?;
                (has_loaded, since) = (true, Instant::now());
            }
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn ask(&self, request: Request, file: Option<BorrowedFd>) -> Result<Reply> {
        let request = Request { version: messages::VERSION, ..request };
        // If the agent has hung up, the reply says more than this would.
        let _ = messages::send(&self.0, &request, file);
        self.reply()
    }

    /// Fails as a request for that recording would, and begins none.
    pub fn try_out(&self, options: &Options) -> Result<()> {
        let trial = Some(options.encode().into_encoded_bytes());
        self.ask(Request { trial, ..Request::default() }, None).map(drop)
    }

    pub fn reply(&self) -> Result<Reply> {
        match messages::receive(&self.0, LARGEST_REPLY) {
            Ok((Reply { error: Some(error), .. }, _)) => Err(anyhow!(error)),
            Ok((reply, _)) => Ok(reply),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                bail!("its agent does not answer; try again when the process is less busy")
            }
            Err(_) => {
                bail!(
                    "its agent hung up: the process has ended or runs another program, or you are neither its user nor root"
                )
            }
        }
    }
}

fn find_door(thread: &Path) -> Option<PathBuf> {
    let mut files = fs::read_dir(thread.join("fd")).ok()?.flatten().map(|file| file.path());
    files.find(|file| {
        let name = fs::read_link(file).unwrap_or_default();
        let name = name.to_string_lossy();
        // Until its file is deleted, it does not listen.
        name.contains(SOCKET_NAME) && name.ends_with(" (deleted)")
    })
}
