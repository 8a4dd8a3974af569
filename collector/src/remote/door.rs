//! The socket on which the agent listens. It has no name: its file is deleted at once, and the
//! only way to it is our descriptor under `/proc`. So it is reached from any namespace, leaves
//! nothing behind, and the kernel lets in only the process's owner and root.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, io};

use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
use nix::sys::stat::{Mode, fchmod};
use stacktick_protocol::messages::{self, SOCKET_NAME};

use crate::shared::Shared;

const FOLDERS: [&str; 5] = ["/tmp", "/dev/shm", "/var/tmp", "/run", "."];
/// A client that stalls holds up the collector for this long.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Door {
    listener: UnixListener,
    _handle: OwnedFd,
    shared: &'static Shared,
}

impl Door {
    pub fn open(shared: &'static Shared) -> Option<Self> {
        FOLDERS.iter().find_map(|folder| Self::open_in(folder, shared).ok())
    }

    fn open_in(folder: &str, shared: &'static Shared) -> io::Result<Self> {
        let unique = stacktick_sys::time::unique();
        let path = format!("{folder}{SOCKET_NAME}{unique:x}");
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        // The file takes its mode from the socket, so it is never open to others.
        fchmod(&socket, Mode::S_IRUSR | Mode::S_IWUSR)?;
        socket::bind(socket.as_raw_fd(), &UnixAddr::new(&*path)?)?;
        let handle = open(&*path, OFlag::O_PATH | OFlag::O_NOFOLLOW, Mode::empty());
        fs::remove_file(&path)?;
        let handle = handle?;
        socket::listen(&socket, Backlog::new(16)?)?;
        shared.door.store(handle.as_raw_fd() + 1, Relaxed);
        Ok(Self { listener: socket.into(), _handle: handle, shared })
    }

    /// Waits up to `limit` for a client.
    pub fn admit(&self, limit: Duration) -> Option<UnixStream> {
        if !is_readable(&self.listener, limit) {
            return None;
        }
        let Ok((client, _)) = self.listener.accept() else {
            // Out of descriptors, perhaps, and the client is still there.
            std::thread::sleep(limit);
            return None;
        };
        client.set_read_timeout(Some(PATIENCE)).ok()?;
        client.set_write_timeout(Some(PATIENCE)).ok()?;
        is_trusted(&client).then_some(client)
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.shared.door.store(0, Relaxed);
    }
}

/// The file's owner is whoever the process was when it began to listen, which may have changed.
fn is_trusted(client: &UnixStream) -> bool {
    let Some(peer) = messages::peer(client).map(|peer| peer.uid()) else { return false };
    // The root of an outer user namespace has no id in ours.
    let is_unmapped = || {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        read("/proc/sys/kernel/overflowuid").trim().parse() == Ok(peer)
            && !read("/proc/self/uid_map").contains(&u32::MAX.to_string())
    };
    peer == 0 || peer == nix::unistd::geteuid().as_raw() || is_unmapped()
}

/// Whether a client has shut its side, or died.
pub fn has_left(client: &UnixStream) -> bool {
    is_readable(client, Duration::ZERO)
}

fn is_readable(file: impl AsFd, limit: Duration) -> bool {
    let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], limit).is_ok_and(|count| count > 0)
}

/// Ends the collector's wait in [`Door::admit`], which otherwise ends by itself.
pub fn wake(shared: &Shared) {
    connect(shared);
}

/// For the process's own threads. Gives `None` while nobody listens.
pub fn connect(shared: &Shared) -> Option<io::Result<UnixStream>> {
    let (handle, tid) = (shared.door.load(Relaxed) - 1, shared.tid.load(Relaxed));
    (handle >= 0).then(|| UnixStream::connect(format!("/proc/self/task/{tid}/fd/{handle}")))
}
