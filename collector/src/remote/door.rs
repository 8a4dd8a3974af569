//! The socket on which the agent listens. It has no name: its file is deleted at once, and the
//! only way to it is our descriptor under `/proc`. So it is reached from any namespace, leaves
//! nothing behind, and the kernel lets in only the process's owner and root.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::protocol::{self, SOCKET_NAME};

const FOLDERS: [&str; 5] = ["/tmp", "/dev/shm", "/var/tmp", "/run", "."];
/// A client that stalls holds up the collector for this long.
const PATIENCE: Duration = Duration::from_secs(2);

static HANDLE: AtomicI32 = AtomicI32::new(-1);

pub struct Door {
    listener: UnixListener,
    _handle: OwnedFd,
}

impl Door {
    pub fn open() -> Option<Self> {
        FOLDERS.iter().find_map(|folder| Self::open_in(folder).ok())
    }

    fn open_in(folder: &str) -> io::Result<Self> {
        let unique = RandomState::new().hash_one(std::process::id());
        let path = format!("{folder}{SOCKET_NAME}{unique:x}");
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        // The file takes its mode from the socket, so it is never open to others.
        rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
        net::bind(&socket, &SocketAddrUnix::new(&*path)?)?;
        let handle = rustix::fs::open(&*path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty());
        fs::remove_file(&path)?;
        let handle = handle?;
        net::listen(&socket, 16)?;
        HANDLE.store(handle.as_raw_fd(), Relaxed);
        Ok(Self { listener: socket.into(), _handle: handle })
    }

    /// Waits up to `limit` for a client.
    pub fn admit(&self, limit: Duration) -> Option<UnixStream> {
        is_ready(PollFd::new(&self.listener, PollFlags::IN), limit).then_some(())?;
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
        HANDLE.store(-1, Relaxed);
    }
}

/// The file's owner is whoever the process was when it began to listen, which may have changed.
fn is_trusted(client: &UnixStream) -> bool {
    let Some(peer) = protocol::peer(client).map(|peer| peer.uid) else { return false };
    // The root of an outer user namespace has no id in ours.
    let is_unmapped = || {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        read("/proc/sys/kernel/overflowuid").trim().parse() == Ok(peer)
            && !read("/proc/self/uid_map").contains(&u32::MAX.to_string())
    };
    peer == 0 || peer == rustix::process::geteuid().as_raw() || is_unmapped()
}

/// Whether a client has shut its side, or died.
pub fn has_left(client: &UnixStream) -> bool {
    is_ready(PollFd::new(client, PollFlags::IN), Duration::ZERO)
}

fn is_ready(file: PollFd, limit: Duration) -> bool {
    poll(&mut [file], limit.try_into().ok().as_ref()).is_ok_and(|count| count > 0)
}

/// Ends the wait of the thread `tid` in [`Door::admit`], which otherwise ends by itself.
pub fn wake(tid: u32) {
    if let handle @ 0.. = HANDLE.load(Relaxed) {
        let _ = UnixStream::connect(format!("/proc/self/task/{tid}/fd/{handle}"));
    }
}
