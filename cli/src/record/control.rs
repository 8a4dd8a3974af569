//! How `status` and `stop` find a `record`: it listens on an abstract socket for each process that it was
//! asked for. A client sends one byte, and gets the start and the output. After a stop, the connection
//! ends when the recording is whole.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use nix::unistd::geteuid;
use stacktick_protocol::{Options, messages};

use super::in_background;

const PATIENCE: Duration = Duration::from_secs(2);

/// Set by a signal too.
pub static MUST_STOP: AtomicBool = AtomicBool::new(false);

pub struct Progress {
    pub output: PathBuf,
    pub length: Duration,
}

fn address(pid: u32) -> io::Result<SocketAddr> {
    // Containers may share their network, and still have each their own pids.
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    SocketAddr::from_abstract_name(format!("stacktick-record-{}-{pid}", namespace.display()))
}

fn is_trusted(stream: &UnixStream) -> bool {
    messages::peer(stream).is_some_and(|peer| [0, geteuid().as_raw()].contains(&peer.uid()))
}

/// Dropping it frees its addresses, and then lets the clients go.
#[derive(Default)]
pub struct Control {
    /// Each with the thread that serves it.
    listeners: Vec<(OwnedFd, JoinHandle<()>)>,
    /// The clients that wait for the end.
    waiting: Arc<Mutex<Vec<UnixStream>>>,
}

impl Control {
    pub fn listen(pids: &[u32], options: &Options) -> io::Result<Self> {
        let mut control = Self::default();
        let start = Duration::from_nanos(options.run.map_or(0, |run| run.id));
        let end = options.duration.map(|it| SystemTime::UNIX_EPOCH + start + options.delay + it);
        let answer =
            [&start.as_secs().to_le_bytes(), options.output.as_os_str().as_bytes(), b"\0"].concat();
        for &pid in pids {
            let (listener, waiting, answer) = (bind(pid)?, control.waiting.clone(), answer.clone());
            let serve = move |mut client: UnixStream| {
                let mut stops = [0];
                client
                    .set_read_timeout(Some(PATIENCE))
                    .and_then(|()| client.read_exact(&mut stops))
                    .ok()?;
                (stops != [0] || end.is_none_or(|end| SystemTime::now() < end)).then_some(())?;
                let mut waiting = waiting.lock().ok()?;
                client.write_all(&answer).ok()?;
                (stops != [0]).then(|| (waiting.push(client), MUST_STOP.store(true, Relaxed)))
            };
            let copy = listener.try_clone()?.into();
            let thread = in_background(move || {
                listener
                    .incoming()
                    .map_while(Result::ok)
                    .filter(is_trusted)
                    .for_each(|it| _ = serve(it))
            })?;
            control.listeners.push((copy, thread));
        }
        Ok(control)
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        for (listener, thread) in self.listeners.drain(..) {
            // It makes `accept` fail.
            let _ = UnixStream::from(listener).shutdown(Shutdown::Both).map(|()| thread.join());
        }
    }
}

fn bind(pid: u32) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(pid)?).or_else(|_| {
        // A `record` whose duration is over has an answer only to a stop, and stays for as long as its command.
        if exchange(pid, false).is_some_and(|answer| answer.is_empty()) {
            exchange(pid, true);
        }
        UnixListener::bind_addr(&address(pid)?)
    })
}

fn exchange(pid: u32, stops: bool) -> Option<Vec<u8>> {
    let stream = UnixStream::connect_addr(&address(pid).ok()?).ok();
    let (mut stream, mut answer) =
        (stream.filter(|it| geteuid().is_root() || is_trusted(it))?, Vec::new());
    stream.write_all(&[stops.into()]).and_then(|()| stream.shutdown(Shutdown::Write)).ok()?;
    stream.set_read_timeout((!stops).then_some(PATIENCE)).ok()?;
    stream.take(1 << 16).read_to_end(&mut answer).ok().map(|_| answer)
}

/// `None` if no `record` that we may speak to has that process. If it `stops` that, it returns at the end.
pub fn ask(pid: u32, stops: bool) -> Option<Progress> {
    let answer = exchange(pid, stops)?;
    let (start, output) = answer.strip_suffix(b"\0")?.split_first_chunk()?;
    let length = SystemTime::UNIX_EPOCH
        .elapsed()
        .ok()?
        .saturating_sub(Duration::from_secs(u64::from_le_bytes(*start)));
    Some(Progress { output: OsString::from_vec(output.to_vec()).into(), length })
}
