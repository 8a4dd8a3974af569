//! The shared library. It starts from its constructor under `LD_PRELOAD`, from
//! `Agent_OnLoad` under `-agentpath`, and from `Agent_OnAttach` in a JVM that is running.

mod allocator;
mod api;
mod environment;
mod hooks;
mod imports;
mod jvm;
mod messages;
mod probes;

use std::panic::{self, AssertUnwindSafe};

use stacktick_collector::{self as collector, Options};
use stacktick_unwind::modules;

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
    panic::set_hook(Box::new(|_| {}));
    shield(|| {
        let is_supported = modules::initialize();
        let own = modules::containing(on_load as *const () as usize);
        let is_preloaded = own.is_none_or(|own| own.is_pinned);
        hooks::find_real_functions(is_preloaded);
        if is_preloaded {
            probes::find_real_functions();
            collector::native_probes::offer(probes::put_in_place);
        }
        if is_preloaded || !is_supported {
            match Options::parse(environment::options().unwrap_or_default()) {
                Ok(options) => _ = start(options),
                Err(error) => {
                    messages::say(&format!("not profiling: in {}, {error}", collector::VARIABLE))
                }
            }
        }
    });
}

fn start(options: Options) -> bool {
    messages::remember_standard_error();
    let is_first = options.run.is_none() && options.starts;
    let moved = match collector::start(options) {
        Ok(moved) => moved,
        Err(error) => {
            messages::say(&format!("not profiling: {error}"));
            return false;
        }
    };
    if let Some(old) = moved {
        messages::say(&format!("the earlier recording is now {}", old.display()));
    }
    if let Some(options) = collector::options().filter(|_| is_first) {
        environment::pass_on(options);
        messages::become_first_process();
    }
    true
}

extern "C" fn on_exit() {
    shield(|| {
        collector::ending::expect(collector::ending::Ending::Exit);
        collector::flush_at_exit();
        messages::report_failure();
    });
}

/// Runs our own work in a host's thread. It leaves `errno` as it was, and lets no panic out.
fn shield<T>(work: impl FnOnce() -> T) -> Option<T> {
    let errno = hooks::errno();
    let result = panic::catch_unwind(AssertUnwindSafe(work)).ok();
    hooks::set_errno(errno);
    result
}

/// AddressSanitizer refuses to start when another library is loaded before it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
