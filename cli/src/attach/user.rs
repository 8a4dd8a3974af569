//! Acting as the user of another process. JDK 8 takes requests from nobody else, and root must
//! not follow the links that a user has left in its folders.

use std::io;

use anyhow::{Context, Result};
use nix::unistd::{Uid, getegid, geteuid, getgroups, setegid, seteuid, setgroups};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub fn current() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// Only root becomes another. No other thread of the command opens a file meanwhile.
    pub fn act<T>(self, work: impl FnOnce() -> T) -> Result<T> {
        let own = Self::current();
        if self == own || own.uid != 0 {
            return Ok(work());
        }
        let groups = getgroups()?;
        // A user namespace may forbid it.
        let _ = setgroups(&[]);
        let result = self.assume().map(|()| work());
        seteuid(Uid::from_raw(0))?;
        own.assume()?;
        let _ = setgroups(&groups);
        result.with_context(|| format!("cannot act as its user, {}; run as that user", self.uid))
    }

    fn assume(self) -> io::Result<()> {
        setegid(self.gid.into())?;
        Ok(seteuid(self.uid.into())?)
    }
}
