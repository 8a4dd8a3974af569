//! Acting as the user of another process. JDK 8 takes requests from nobody else, and root must
//! not follow the links that a user has left in its folders.

use std::io;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub fn current() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// Only root becomes another, and only in the calling thread.
    pub fn act<T>(self, work: impl FnOnce() -> T) -> Result<T> {
        let own = Self::current();
        if self == own || own.uid != 0 {
            return Ok(work());
        }
        let groups = getgroups()?;
        // A user namespace may forbid it.
        let _ = set_thread_groups(&[]);
        let result = self.assume().map(|()| work());
        set_thread_res_uid(None, Uid::ROOT, None)?;
        own.assume()?;
        let _ = set_thread_groups(&groups);
        result.with_context(|| format!("cannot act as its user, {}; run as that user", self.uid))
    }

    fn assume(self) -> io::Result<()> {
        set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
        Ok(set_thread_res_uid(None, Uid::from_raw(self.uid), None)?)
    }
}
