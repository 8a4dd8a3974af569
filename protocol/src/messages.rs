//! What the command and a running agent say to each other. Each message has its length in front.
//!
//! The command sends one [`Request`], and gets a [`Reply`]. A recording lasts until the command
//! shuts its side or dies, and a second reply says that its last samples have been written.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, UnixCredentials};
use nix::sys::socket::{getsockopt, recvmsg, sendmsg, sockopt};
use prost::Message;

/// An agent stays in its process for good, and so may meet a later command.
pub const VERSION: u32 = 2;
/// The name of the thread that listens.
pub const THREAD_NAME: &std::ffi::CStr = c"stacktick";
/// Part of the name that its socket had before it was deleted.
pub const SOCKET_NAME: &str = "/.stacktick-door-";

#[derive(Message)]
pub struct Request {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    /// The options of a recording. Its file comes with the request, unless it rotates.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub record: Option<Vec<u8>>,
    /// Asks only whether a recording with these options could begin.
    #[prost(bytes = "vec", optional, tag = "3")]
    pub trial: Option<Vec<u8>>,
    #[prost(message, optional, tag = "4")]
    pub dump: Option<DumpRequest>,
}

#[derive(Message)]
pub struct DumpRequest {
    /// Ids, and names in which `*` stands for any text. None means all.
    #[prost(string, repeated, tag = "1")]
    pub threads: Vec<String>,
}

#[derive(Message)]
pub struct Reply {
    /// The cause and the cure.
    #[prost(string, optional, tag = "1")]
    pub error: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub dump: Option<Dump>,
}

const BUSY: &str = "it is already being recorded, to ";
const WHILE_BUSY: &str = "; read that file, wait for it to end, or use `stacktick stop`";

/// The error of an agent that is recording to `output`.
pub fn busy_with(output: &Path) -> String {
    format!("{BUSY}{}{WHILE_BUSY}", output.display())
}

/// The reverse of [`busy_with`].
pub fn output_in(error: &str) -> Option<&str> {
    error.strip_prefix(BUSY)?.strip_suffix(WHILE_BUSY)
}

#[derive(Message)]
pub struct Dump {
    /// It has a sample for each thread that answered.
    #[prost(bytes = "vec", tag = "1")]
    pub recording: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub threads: Vec<DumpedThread>,
    /// What it could not see, and why.
    #[prost(string, repeated, tag = "4")]
    pub gaps: Vec<String>,
    /// Virtual threads without a carrier. The sample of each group has the id [`PARKED`] plus its index.
    #[prost(message, repeated, tag = "5")]
    pub parked: Vec<ParkedGroup>,
}

#[derive(Message)]
pub struct DumpedThread {
    #[prost(uint32, tag = "1")]
    pub tid: u32,
    #[prost(string, tag = "2")]
    pub name: String,
    /// The Java id of the virtual thread that it carries, whose name and frames these are.
    #[prost(uint64, optional, tag = "3")]
    pub virtual_id: Option<u64>,
    /// A letter, as `ps` shows it.
    #[prost(uint32, tag = "4")]
    pub kernel_state: u32,
    /// JVMTI's bits.
    #[prost(uint32, optional, tag = "5")]
    pub java_state: Option<u32>,
    /// Why it has no sample, or only part of its stack.
    #[prost(string, optional, tag = "6")]
    pub trouble: Option<String>,
    /// One for each location of its sample, innermost first.
    #[prost(message, repeated, tag = "7")]
    pub places: Vec<Place>,
    #[prost(message, optional, tag = "8")]
    pub wants: Option<WantedLock>,
}

pub const PARKED: u64 = 1 << 32;

/// Threads with the same stack and state, which want the same lock if any.
#[derive(Message)]
pub struct ParkedGroup {
    #[prost(uint64, repeated, tag = "1")]
    pub ids: Vec<u64>,
    /// Of the first few.
    #[prost(string, repeated, tag = "2")]
    pub names: Vec<String>,
    /// JVMTI's bits.
    #[prost(uint32, tag = "3")]
    pub java_state: u32,
    #[prost(message, optional, tag = "4")]
    pub wants: Option<WantedLock>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct WantedLock {
    /// Empty for a word that a thread sleeps on, and that is a mutex only if its frames say so.
    #[prost(string, tag = "1")]
    pub class: String,
    #[prost(uint64, tag = "2")]
    pub address: u64,
    /// Both are 0 if the holder is unknown.
    #[prost(uint32, tag = "3")]
    pub holder_tid: u32,
    #[prost(uint64, tag = "4")]
    pub holder_virtual_id: u64,
}

/// Where a machine frame stands. 0 means unknown.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Place {
    #[prost(uint64, tag = "1")]
    pub pc: u64,
    #[prost(uint64, tag = "2")]
    pub sp: u64,
    #[prost(uint64, tag = "3")]
    pub return_pc: u64,
    #[prost(uint64, tag = "4")]
    pub caller_sp: u64,
}

/// Who is at the other end. The pid is 0 for a process outside our pid namespace.
pub fn peer(stream: &UnixStream) -> Option<UnixCredentials> {
    getsockopt(stream, sockopt::PeerCredentials).ok()
}

pub fn send(
    mut stream: &UnixStream,
    message: &impl Message,
    file: Option<BorrowedFd>,
) -> io::Result<()> {
    let body = message.encode_to_vec();
    let files = file.map(|file| [file.as_raw_fd()]);
    let rights = files.as_ref().map(|files| ControlMessage::ScmRights(files));
    let (length, flags) = ((body.len() as u32).to_le_bytes(), MsgFlags::MSG_NOSIGNAL);
    sendmsg::<()>(stream.as_raw_fd(), &[IoSlice::new(&length)], rights.as_slice(), flags, None)?;
    stream.write_all(&body)
}

/// Refuses a message of more than `limit` bytes.
pub fn receive<M: Message + Default>(
    mut stream: &UnixStream,
    limit: u32,
) -> io::Result<(M, Option<OwnedFd>)> {
    let (mut space, mut length) = (nix::cmsg_space!([RawFd; 1]), [0; 4]);
    let (count, files) = loop {
        let (into, flags) = (&mut [IoSliceMut::new(&mut length)], MsgFlags::MSG_CMSG_CLOEXEC);
        match recvmsg::<()>(stream.as_raw_fd(), into, Some(&mut space), flags) {
            Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
            Ok(part) => break (part.bytes, part.cmsgs().ok().and_then(|mut all| all.next())),
        }
    };
    let files =
        if let Some(ControlMessageOwned::ScmRights(files)) = files { files } else { Vec::new() };
    // SAFETY: the kernel has just made these descriptors for us.
    let file =
        Vec::from_iter(files.into_iter().map(|it| unsafe { OwnedFd::from_raw_fd(it) })).pop();
    stream.read_exact(&mut length[count..])?;
    let length = Some(u32::from_le_bytes(length)).filter(|&length| length <= limit);
    let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    stream.read_exact(&mut body)?;
    Ok((M::decode(&body[..])?, file))
}
