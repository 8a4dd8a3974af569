//! What the command and a running agent say to each other. Each message has its length in front.
//!
//! The command sends one [`Request`], and gets a [`Reply`]. A recording lasts until the command
//! shuts its side or dies, and a second reply says that its last samples have been written.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use prost::Message;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// An agent stays in its process for good, and so may meet a later command.
pub const VERSION: u32 = 1;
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

#[derive(Message)]
pub struct Dump {
    /// It has a sample for each thread that answered.
    #[prost(bytes = "vec", tag = "1")]
    pub recording: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub threads: Vec<DumpedThread>,
    #[prost(bool, tag = "3")]
    pub is_java: bool,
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

/// Who is at the other end. The pid is 0 for a process outside our pid namespace, which rustix's
/// type for this cannot hold.
pub fn peer(stream: &UnixStream) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let (place, mut size) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the place is writable, and has that size.
    let status = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size)
    };
    (status == 0).then_some(peer)
}

pub fn send(
    mut stream: &UnixStream,
    message: &impl Message,
    file: Option<BorrowedFd>,
) -> io::Result<()> {
    let body = message.encode_to_vec();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut files = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        files.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    let length = (body.len() as u32).to_le_bytes();
    sendmsg(stream, &[IoSlice::new(&length)], &mut files, SendFlags::NOSIGNAL)?;
    stream.write_all(&body)
}

/// Refuses a message of more than `limit` bytes.
pub fn receive<M: Message + Default>(
    mut stream: &UnixStream,
    limit: u32,
) -> io::Result<(M, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut files, mut length) = (RecvAncillaryBuffer::new(&mut space), [0; 4]);
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(stream, &mut [IoSliceMut::new(&mut length)], &mut files, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = files.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    stream.read_exact(&mut length[received.bytes..])?;
    let length = Some(u32::from_le_bytes(length)).filter(|&length| length <= limit);
    let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    stream.read_exact(&mut body)?;
    Ok((M::decode(&body[..])?, file))
}
