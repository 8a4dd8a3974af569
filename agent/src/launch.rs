//! Whether the agent can follow a program that the host starts. If it cannot, the program runs as
//! it would without us, and the recording is told why.
//!
//! This runs between `vfork` and `exec`, so it allocates nothing.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use stacktick_collector::children::{self, ProgramName};
use stacktick_sys::limits;
use stacktick_sys::program::{self, Obstacle, PathBuffer};

use crate::environment::{self, List};

/// Our entry in `LD_PRELOAD`, if that is how we were loaded.
static OWN_PATH: OnceLock<&'static CStr> = OnceLock::new();

pub fn note_preloaded_as(path: &'static CStr) {
    OWN_PATH.get_or_init(|| path);
}

#[derive(Clone, Copy)]
pub enum Lookup {
    AsGiven,
    InPath,
}

pub struct Launch {
    environment: List,
    escape: Option<(ProgramName, Obstacle)>,
}

impl Launch {
    /// # Safety
    /// `path` must be null or a C string, and `environment` as for `execve`, for as long as the
    /// result is used.
    #[inline(never)]
    pub unsafe fn of(path: *const c_char, lookup: Lookup, environment: List) -> Self {
        let examine = || {
            let agent = OWN_PATH.get().filter(|_| !path.is_null())?;
            // SAFETY: the caller's promise.
            let (given, mut buffer) = (unsafe { CStr::from_ptr(path) }, PathBuffer::default());
            let path = match lookup {
                Lookup::AsGiven => given,
                Lookup::InPath => buffer.search(given.to_bytes(), environment::get(b"PATH"))?,
            };
            if !program::is_executable(path) {
                return None;
            }
            // SAFETY: the caller's promise.
            let is_preloaded = unsafe { environment::preloads(environment, agent) };
            let obstacle = match program::obstacle_in(path) {
                own if !is_preloaded => own.or(Some(Obstacle::ClearedEnvironment)),
                own @ Some(Obstacle::OtherCpu) => own,
                own => obstacle_in_process(agent).or(own),
            };
            Some((ProgramName::new(program::file_name(path.to_bytes())), obstacle?))
        };
        Self { environment, escape: crate::shield(examine).flatten() }
    }

    pub fn escapes(&self) -> bool {
        self.escape.is_some()
    }

    pub fn note_escape(&self, pid: u32) {
        if let Some((name, obstacle)) = self.escape {
            children::note_escape(pid, name, obstacle);
        }
    }

    /// Lends out the environment that the program is to get.
    pub fn with_environment<T>(&self, start: impl FnOnce(List) -> T) -> T {
        match OWN_PATH.get().zip(self.escape) {
            // SAFETY: the promise that was made to `of`.
            Some((agent, (_, obstacle))) if obstacle.forbids_preloading() => unsafe {
                environment::without_agent(self.environment, agent, start)
            },
            _ => start(self.environment),
        }
    }
}

/// What any program would meet that this process starts now.
fn obstacle_in_process(agent: &CStr) -> Option<Obstacle> {
    if !program::may_access(agent, libc::R_OK) {
        return Some(Obstacle::UnreadableAgent);
    }
    if !limits::has_room_for_agent() {
        return Some(Obstacle::MemoryLimit);
    }
    (!children::can_open_recording()).then_some(Obstacle::UnwritableRecording)
}

/// For `system` and `popen`, whose environment cannot be chosen.
pub fn prepare_for_shell() {
    if let Some((agent, obstacle)) =
        OWN_PATH.get().and_then(|it| Some((it, obstacle_in_process(it)?)))
    {
        environment::remove_agent(agent);
        children::note_obstacle_to_all(obstacle);
    }
}
