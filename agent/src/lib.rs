//! The shared library. It starts from its constructor under `LD_PRELOAD`, from
//! `Agent_OnLoad` under `-agentpath`, and from `Agent_OnAttach` in a JVM that is running.

mod allocator;
mod api;
mod environment;
mod hooks;
mod imports;
mod jvm;
mod launch;
mod messages;
mod probes;
mod stand_ins;

use std::ffi::CStr;
use std::panic::{self, AssertUnwindSafe};

use stacktick_collector::{self as collector, Options, StartError, StartUp};
use stacktick_sys::symbols;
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
    let start_up = StartUp::now();
    panic::set_hook(Box::new(|_| {}));
    shield(|| {
        let is_supported = modules::initialize();
        let preloaded_as = preloaded_as();
        hooks::find_real_functions(preloaded_as.is_some());
        let Some(path) = preloaded_as else { return };
        launch::note_preloaded_as(path);
        match Options::parse(environment::options().unwrap_or_default()) {
            Ok(options) => {
                if is_supported {
                    probes::find_real_functions();
                    collector::native_probes::offer(probes::put_in_place);
                }
                start(options, start_up);
            }
            Err(error) => {
                messages::say(&format!("not profiling: in {}, {error}", collector::VARIABLE))
            }
        }
    });
}

/// Our own path, if the process began with us. The loader then finds our symbols for everyone.
fn preloaded_as() -> Option<&'static CStr> {
    let global =
        symbols::find_with(symbols::libc_dlsym()?, symbols::Scope::Program, c"stacktick_api_v1");
    // SAFETY: all zeros is a valid `Dl_info`. The name is the loader's, and we are never unloaded.
    unsafe {
        let [mut own, mut found]: [libc::Dl_info; 2] = std::mem::zeroed();
        libc::dladdr(on_load as *const _, &mut own);
        libc::dladdr(global? as *const _, &mut found);
        (own.dli_fbase == found.dli_fbase).then(|| CStr::from_ptr(own.dli_fname))
    }
}

fn start(options: Options, start_up: StartUp) -> bool {
    messages::remember_standard_error();
    let (is_first, wanted) = (options.run.is_none() && options.starts, options.output.clone());
    let started = match collector::start(options.clone(), start_up) {
        Ok(started) => started,
        // The recording says so, and the program's output stays as it would be.
        Err(error) if options.run.is_some() && !matches!(error, StartError::Thread(_)) => {
            collector::report_escape(&options.output, &error.to_string());
            return false;
        }
        Err(error) => {
            messages::say(&format!("not profiling: {error}"));
            return false;
        }
    };
    if let Some(options) = collector::options().filter(|_| started.is_renamed) {
        let (wanted, taken) = (wanted.display(), options.output.display());
        messages::say(&format!(
            "{wanted} belongs to a run in progress, so this one goes to {taken}"
        ));
    }
    if let Some(old) = started.moved {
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
