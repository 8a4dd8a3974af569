//! The shared library. It starts from its constructor under `LD_PRELOAD`, from
//! `Agent_OnLoad` under `-agentpath`, and from `Agent_OnAttach` or `stacktick_attach` in a process that is
//! running.

mod allocator;
mod api;
mod attach;
mod environment;
mod got;
mod hooks;
mod jar;
mod jvm;
mod launch;
mod messages;
mod stand_ins;
mod start;
mod state;

use std::ffi::CStr;

use stacktick_collector::StartUp;
use stacktick_protocol::{Options, VARIABLE};
use stacktick_sys::errno::shield;
use stacktick_sys::loader;
use stacktick_sys::symbols::{self, Handle, Scope};

use self::state::{AGENT, with_runtime};

// Loading libgcc_s would add a third to our share of every process's start.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = on_exit;

extern "C" fn on_load() {
    let start_up = StartUp::now();
    std::panic::set_hook(Box::new(|_| {}));
    shield(|| {
        loader::initialize();
        let is_preloaded = AGENT.preloaded_as.get_or_init(preloaded_as).is_some();
        hooks::find_real_functions(is_preloaded);
        AGENT.path.get_or_init(|| Some(symbols::owner(on_load as *const () as usize)?.path));
        let options = || {
            Options::parse(
                environment::take_hidden()
                    .as_deref()
                    .or(environment::options())
                    .unwrap_or_default(),
            )
        };
        match is_preloaded.then(options) {
            Some(Ok(options)) => {
                stacktick_events::patching::prepare(&options);
                start::start(options, start_up);
            }
            Some(Err(error)) => messages::say(&format!("not profiling: in {VARIABLE}, {error}")),
            None => {}
        }
    });
}

/// Our own path, if the process began with us. The loader then finds our symbols for everyone.
fn preloaded_as() -> Option<&'static CStr> {
    let global = symbols::find(Scope::Library(Handle::of_program()?), c"stacktick_api_v1")?;
    let own = symbols::owner(on_load as *const () as usize)?;
    (symbols::owner(global)?.start == own.start).then_some(own.path)
}

extern "C" fn on_exit() {
    with_runtime(|runtime| {
        runtime.exit();
        // The process that began the run speaks for it, unless `record` does.
        if let Some(failure) = runtime.failure().filter(|_| runtime.began_run()) {
            messages::say(&format!("sampling stopped early: {failure}"));
        }
    });
}

/// AddressSanitizer refuses to start when another library is loaded before it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
