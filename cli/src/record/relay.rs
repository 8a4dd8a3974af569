//! Appends the chunks of the processes that cannot open the recording, or must not read it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use stacktick_profile::recording::RunFile;
use stacktick_protocol::{messages, relay};

use super::in_background;

/// For a process to show the secret, and to send its last samples.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Members {
    /// By a number of their own. Each has its process's id.
    streams: BTreeMap<u64, (u32, Arc<UnixStream>)>,
    count: u64,
    is_over: bool,
}

pub struct Relay {
    pub address: relay::Relay,
    file: RunFile,
    members: Mutex<Members>,
    has_left: Condvar,
}

impl Relay {
    pub fn start(output: &Path, is_for_all: bool) -> io::Result<Arc<Self>> {
        let [name, secret] = [(); 2].map(|()| RandomState::new().hash_one(()));
        let address =
            relay::Relay { name, secret, uid: nix::unistd::geteuid().as_raw(), is_for_all };
        let listener = UnixListener::bind_addr(&address.address()?)?;
        let (members, has_left) = Default::default();
        let relay = Arc::new(Self { address, file: RunFile::open(output)?, members, has_left });
        let shared = relay.clone();
        in_background(move || {
            for stream in listener.incoming() {
                // Out of descriptors, perhaps.
                let Ok(stream) = stream.inspect_err(|_| std::thread::sleep(PATIENCE)) else {
                    continue;
                };
                let pid = messages::peer(&stream).map_or(0, |peer| peer.pid() as u32);
                let _ = shared.serve(stream, pid, true);
            }
        })?;
        Ok(relay)
    }

    /// A socket to hand to a process, in place of the file.
    pub fn connection(self: &Arc<Self>, pid: u32) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.serve(ours, pid, false).map(|()| theirs)
    }

    fn serve(self: &Arc<Self>, stream: UnixStream, pid: u32, is_stranger: bool) -> io::Result<()> {
        let (relay, stream) = (self.clone(), Arc::new(stream));
        let number = self.with_members(|members| {
            members.count += 1;
            members.streams.insert(members.count, (pid, stream.clone()));
            members.is_over.then(|| stream.shutdown(Shutdown::Write));
            members.count
        });
        let work = move || {
            let _ = stream.set_read_timeout(Some(PATIENCE));
            if (!is_stranger || relay.address.admits(&stream))
                && stream.set_read_timeout(None).is_ok()
            {
                let mut batches = std::iter::from_fn(|| relay::receive(&stream));
                let _ = batches
                    .try_for_each(|it| relay.file.append(&it))
                    .map_err(|it| relay.file.note_write_error(&it));
            }
            relay.dismiss(number);
        };
        in_background(work).map(drop).inspect_err(|_| self.dismiss(number))
    }

    fn dismiss(&self, number: u64) {
        self.with_members(|members| members.streams.remove(&number));
        self.has_left.notify_all();
    }

    fn with_members<T>(&self, work: impl FnOnce(&mut Members) -> T) -> T {
        work(&mut self.members.lock().expect("nothing panics under it"))
    }

    pub fn pids(&self) -> Vec<u32> {
        self.with_members(|members| members.streams.values().map(|member| member.0).collect())
    }

    /// Returns when all have sent their last samples, or have had time to.
    pub fn end(&self) {
        let mut members = self.members.lock().expect("nothing panics under it");
        members.is_over = true;
        members.streams.values().for_each(|member| _ = member.1.shutdown(Shutdown::Write));
        let _last =
            self.has_left.wait_timeout_while(members, PATIENCE, |it| !it.streams.is_empty());
    }
}
