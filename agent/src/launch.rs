//! Whether the agent can follow a program that the host starts. If it cannot, the program runs as
//! it would without us, and the recording is told why.
//!
//! This runs between `vfork` and `exec`, so it allocates nothing.

use std::ffi::{CStr, c_char};
use std::io::Write;

use stacktick_collector::{Note, ProgramName, Runtime};
use stacktick_sys::errno::shield;
use stacktick_sys::program::{self, Obstacle, PathBuffer};
use stacktick_sys::{limits, signal};

use crate::environment::{self, LONGEST_HIDDEN, List};
use crate::state::AGENT;

fn any_path() -> Option<&'static CStr> {
    *AGENT.path.get()?
}

/// Only if it was preloaded.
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

#[derive(Clone, Copy)]
enum Course {
    Escape(ProgramName, Obstacle),
    /// Its environment would not bring it into the recording. With this copy of the agent it does.
    Follow(Agent),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Agent {
    Own,
    Public,
}

pub struct Launch {
    environment: List,
    /// `None` if the environment does all that is needed.
    course: Option<Course>,
}

impl Launch {
    /// # Safety
    /// `path` must be null or a C string, and `environment` as for `execve`, for as long as the
    /// result is used.
    pub unsafe fn of(path: *const c_char, lookup: Lookup, environment: List) -> Self {
        // A handler that restarts a crashed program, or a tiny thread, has no room for a path or an environment.
        let course = (!signal::is_on_small_stack(0)).then(|| {
            // SAFETY: the caller's promise.
            unsafe { Self::examine(path, lookup, environment) }
        });
        Self { environment, course: course.flatten() }
    }

    /// # Safety
    /// As for [`Self::of`].
    #[inline(never)]
    unsafe fn examine(path: *const c_char, lookup: Lookup, environment: List) -> Option<Course> {
        let examine = || {
            let has_recording =
                || Runtime::inherited().and_then(|it| it.with_bequest(|_| ())).is_some();
            let agent = any_path()
                .filter(|_| !path.is_null() && (own_path().is_some() || has_recording()))?;
            // SAFETY: the caller's promise.
            let (given, mut buffer) = (unsafe { CStr::from_ptr(path) }, PathBuffer::default());
            let path = match lookup {
                Lookup::AsGiven => given,
                Lookup::InPath => buffer.search(given.to_bytes(), environment::get(b"PATH"))?,
            };
            if !program::is_executable(path) {
                return None;
            }
            let runtime = Runtime::inherited();
            let has_bequest = runtime
                .and_then(|it| it.with_bequest(|text| text.len() < LONGEST_HIDDEN - 32))
                == Some(true);
            let mut copies =
                [Agent::Own, Agent::Public].into_iter().take(1 + usize::from(has_bequest));
            let copy = copies.find(|it| {
                it.with_path(|path| program::may_access(path, libc::R_OK)) == Some(true)
            });
            let in_process =
                copy.map_or(Some(Obstacle::UnreadableAgent), |_| obstacle_in_process());
            if in_process.is_none() && copy == Some(Agent::Own) {
                environment::restore_agent();
            }
            // SAFETY: the caller's promise.
            let is_preloaded = unsafe { environment::preloads(environment, agent) };
            let is_enough = is_preloaded
                && copy == Some(Agent::Own)
                && (!has_bequest || runtime?.options().starts);
            let obstacle = match program::obstacle_in(path) {
                None if in_process.is_none() && has_bequest && !is_enough => {
                    let copy = copy?;
                    let copies = if copy == Agent::Public { 2 } else { 1 };
                    // SAFETY: the caller's promise.
                    let fits =
                        |it: &CStr| unsafe { environment::can_hide(environment, it, copies) };
                    match copy {
                        _ if copy.with_path(fits)? => return Some(Course::Follow(copy)),
                        Agent::Own => Some(Obstacle::ClearedEnvironment),
                        Agent::Public => Some(Obstacle::UnreadableAgent),
                    }
                }
                own if !is_preloaded => own.or(in_process).or(Some(Obstacle::ClearedEnvironment)),
                own @ Some(Obstacle::OtherCpu) => own,
                own if copy == Some(Agent::Public) => {
                    in_process.or(own.and(Some(Obstacle::UnreadableAgent)))
                }
                own => in_process.or(own),
            };
            Some(Course::Escape(ProgramName::new(program::file_name(path.to_bytes())), obstacle?))
        };
        shield(examine).flatten()
    }

    pub fn escapes(&self) -> bool {
        matches!(self.course, Some(Course::Escape(..)))
    }

    pub fn note_escape(&self, pid: u32) {
        if let Some(Course::Escape(name, obstacle)) = self.course {
            note(Note::Escape(pid, Some(name), obstacle));
        }
    }

    /// Lends out the environment that the program is to get.
    pub fn with_environment<T>(&self, start: impl FnOnce(List) -> T) -> T {
        // SAFETY: the promise that was made to `of`.
        unsafe {
            match (self.course, any_path()) {
                (Some(Course::Escape(_, obstacle)), Some(own))
                    if obstacle.forbids_preloading() && own_path().is_some() =>
                {
                    environment::without_agent(self.environment, own, start)
                }
                (Some(Course::Follow(Agent::Own)), Some(own)) => {
                    following(self.environment, own, start)
                }
                (Some(Course::Follow(Agent::Public)), Some(own)) => {
                    environment::without_agent(self.environment, own, |list| {
                        following_in_public(list, start)
                    })
                }
                _ => start(self.environment),
            }
        }
    }
}

/// # Safety
/// `list` must be as for `execve`, and have passed [`environment::can_hide`].
#[inline(never)]
unsafe fn following<T>(list: List, agent: &CStr, start: impl FnOnce(List) -> T) -> T {
    let options = |room: &mut &mut [u8]| {
        Runtime::inherited().and_then(|it| it.with_bequest(|text| room.write_all(text).is_ok()))
            == Some(true)
    };
    // SAFETY: the caller's promise.
    unsafe { environment::with_hidden(list, agent, options, start) }
}

/// # Safety
/// As above.
#[inline(never)]
unsafe fn following_in_public<T>(list: List, start: impl FnOnce(List) -> T) -> T {
    match public_path(&mut PathBuffer::default()) {
        // SAFETY: the caller's promise.
        Some(agent) => unsafe { following(list, agent, start) },
        None => start(list),
    }
}

fn public_path(buffer: &mut PathBuffer) -> Option<&CStr> {
    buffer.join(&[Runtime::inherited()?
        .options()
        .public_agent
        .as_ref()?
        .as_os_str()
        .as_encoded_bytes()])
}

impl Agent {
    #[inline(never)]
    fn with_path<T>(self, read: impl FnOnce(&CStr) -> T) -> Option<T> {
        match self {
            Self::Own => any_path().map(read),
            Self::Public => public_path(&mut PathBuffer::default()).map(read),
        }
    }
}

/// What any program would meet that this process starts now, though it can read the agent.
fn obstacle_in_process() -> Option<Obstacle> {
    if !limits::has_room_for_agent() {
        return Some(Obstacle::MemoryLimit);
    }
    Runtime::inherited()?.obstacle_to_recording()
}

/// For `system` and `popen`, whose environment cannot be chosen.
pub fn prepare_for_shell() {
    let Some(agent) = own_path() else { return };
    let unreadable = (!program::may_access(agent, libc::R_OK)).then_some(Obstacle::UnreadableAgent);
    let Some(obstacle) = unreadable.or_else(obstacle_in_process) else {
        return environment::restore_agent();
    };
    environment::remove_agent(agent);
    note(Note::ObstacleToAll(obstacle));
}
