//! Whether the agent can follow a program that the host starts. If it cannot, the program runs as
//! it would without us, and the recording is told why.
//!
//! This runs between `vfork` and `exec`, so it allocates nothing.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use stacktick_collector::children::{self, ProgramName};
use stacktick_sampler::signals;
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
    pub unsafe fn of(path: *const c_char, lookup: Lookup, environment: List) -> Self {
        // A handler that restarts a crashed program has no room for a path or an environment.
        let escape = (!signals::is_on_small_stack()).then(|| {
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
        crate::shield(examine).flatten()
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
    children::obstacle_to_recording()
}

/// For `system` and `popen`, whose environment cannot be chosen.
pub fn prepare_for_shell() {
    let Some(agent) = OWN_PATH.get() else { return };
    let Some(obstacle) = obstacle_in_process(agent) else { return environment::restore_agent() };
    environment::remove_agent(agent);
    children::note_obstacle_to_all(obstacle);
}
