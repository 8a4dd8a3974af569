//! The agent's start in a process that is running. Its environment is left alone, and it stays idle.

use std::ffi::c_int;

use stacktick_collector::{Runtime, StartUp, State};
use stacktick_events::patching::prepare;
use stacktick_protocol::Options;
use stacktick_sys::errno::shield;
use stacktick_sys::spawn;

use crate::start::start;
use crate::{got, hooks};

/// Whether one runs already.
pub fn is_needless() -> bool {
    Runtime::current().is_some_and(|runtime| runtime.state() != State::Ended)
}

pub fn start_idle(options: Options) -> Option<&'static Runtime> {
    let options = Options { starts: false, is_attached: true, ..options };
    let is_first = Runtime::inherited().is_none();
    prepare(&options);
    start(options, StartUp::now()).inspect(|_| {
        if is_first {
            got::start_patching(hooks::named);
        }
    })
}

/// What `record` has a native process call. The caller may be a thread of the host's that it has
/// borrowed, with a mask that is not its own, so another does the work.
#[unsafe(no_mangle)]
extern "C" fn stacktick_attach(signal: c_int) {
    let work = move || {
        _ = shield(|| {
            (!is_needless()).then(|| start_idle(Options { signal, ..Options::default() }))
        })
    };
    shield(|| spawn::start(c"stacktick-start", None, work).map(spawn::Thread::join));
}
