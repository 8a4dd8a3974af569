//! The way into a recording for a process that cannot open it, or must not read it: `record` takes
//! its chunks from a socket, and appends them. The run is over when `record` shuts its side.

use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use crate::messages;

const LARGEST_BATCH: u32 = 256 << 20;

/// Anyone can see an abstract socket's name, so a process shows the secret too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relay {
    pub name: u64,
    pub secret: u64,
    /// That of `record`. Another user could take the name once it has ended.
    pub uid: u32,
    /// Even those that could open the file take it, so that they stop if `record` dies.
    pub is_for_all: bool,
}

impl Relay {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(':').map(|number| u64::from_str_radix(number, 16).ok());
        Some(Self {
            name: numbers.next()??,
            secret: numbers.next()??,
            uid: numbers.next()??.try_into().ok()?,
            is_for_all: numbers.next()?? != 0,
        })
    }

    pub(crate) fn encode(self) -> String {
        format!("{:x}:{:x}:{:x}:{}", self.name, self.secret, self.uid, u8::from(self.is_for_all))
    }

    pub fn address(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("stacktick-relay-{:x}", self.name))
    }

    pub fn connect(self) -> io::Result<UnixStream> {
        let mut stream = UnixStream::connect_addr(&self.address()?)?;
        if messages::peer(&stream).is_none_or(|peer| peer.uid() != self.uid) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        stream.write_all(&self.secret.to_le_bytes()).map(|()| stream)
    }

    pub fn admits(self, mut stream: &UnixStream) -> bool {
        let mut secret = [0; 8];
        stream.read_exact(&mut secret).is_ok() && secret == self.secret.to_le_bytes()
    }
}

pub fn send(mut stream: &UnixStream, chunks: &[u8]) -> io::Result<()> {
    stream.write_all(&(chunks.len() as u32).to_le_bytes())?;
    stream.write_all(chunks)
}

/// What one [`send`] has sent, which goes into the file in one piece.
pub fn receive(mut stream: &UnixStream) -> Option<Vec<u8>> {
    let (mut length, mut chunks) = ([0; 4], Vec::new());
    stream.read_exact(&mut length).ok()?;
    let length = Some(u32::from_le_bytes(length)).filter(|&length| length <= LARGEST_BATCH)?;
    (stream.take(length.into()).read_to_end(&mut chunks).ok()? == length as usize).then_some(chunks)
}
