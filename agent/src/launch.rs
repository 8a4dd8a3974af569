//! Whether the agent can follow a program that the host starts. If it cannot, the program runs as
//! it would without us, and the recording is told why.
//!
//! This runs between `vfork` and `exec`, so it allocates nothing.

use std::ffi::{CStr, c_char};

use stacktick_collector::{Note, ProgramName, Runtime};
use stacktick_sys::errno::shield;
use stacktick_sys::program::{self, Obstacle, PathBuffer};
use stacktick_sys::{limits, signal};

use crate::environment::{self, List};
use crate::state::AGENT;

fn own_path() -> Option<&'static CStr> {
    *AGENT.preloaded_as.get()?
}

/// The child of a `vfork` leaves it with its parent's runtime.
pub fn note(note: Note) {
    Runtime::inherited().inspect(|runtime| runtime.note(note));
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
    pub unsafe fn of(path: *const c_char, lookup: Lookup, environment: List) -> Self {
        // A handler that restarts a crashed program has no room for a path or an environment.
        let escape = (!signal::is_on_small_stack()).then(|| {
            // SAFETY: the caller's promise.
            unsafe { Self::examine(path, lookup, environment) }
        });
        Self { environment, escape: escape.flatten() }
    }

    /// # Safety
    /// As for [`Self::of`].
    #[inline(never)]
    unsafe fn examine(
        path: *const c_char,
        lookup: Lookup,
        environment: List,
    ) -> Option<(ProgramName, Obstacle)> {
        let examine = || {
            let agent = own_path().filter(|_| !path.is_null())?;
            // SAFETY: the caller's promise.
            let (given, mut buffer) = (unsafe { CStr::from_ptr(path) }, PathBuffer::default());
            let path = match lookup {
                Lookup::AsGiven => given,
                Lookup::InPath => buffer.search(given.to_bytes(), environment::get(b"PATH"))?,
            };
            if !program::is_executable(path) {
                return None;
            }
            let in_process = obstacle_in_process(agent);
            if in_process.is_none() {
                environment::restore_agent();
            }
            // SAFETY: the caller's promise.
            let is_preloaded = unsafe { environment::preloads(environment, agent) };
            let obstacle = match program::obstacle_in(path) {
                own if !is_preloaded => own.or(Some(Obstacle::ClearedEnvironment)),
                own @ Some(Obstacle::OtherCpu) => own,
                own => in_process.or(own),
            };
            Some((ProgramName::new(program::file_name(path.to_bytes())), obstacle?))
        };
        shield(examine).flatten()
    }

    pub fn escapes(&self) -> bool {
        self.escape.is_some()
    }

    pub fn note_escape(&self, pid: u32) {
        if let Some((name, obstacle)) = self.escape {
            note(Note::Escape(pid, Some(name), obstacle));
        }
    }

    /// Lends out the environment that the program is to get.
    pub fn with_environment<T>(&self, start: impl FnOnce(List) -> T) -> T {
        match own_path().zip(self.escape) {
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
    Runtime::inherited()?.obstacle_to_recording()
}

/// For `system` and `popen`, whose environment cannot be chosen.
pub fn prepare_for_shell() {
    let Some(agent) = own_path() else { return };
    let Some(obstacle) = obstacle_in_process(agent) else { return environment::restore_agent() };
    environment::remove_agent(agent);
    note(Note::ObstacleToAll(obstacle));
}
