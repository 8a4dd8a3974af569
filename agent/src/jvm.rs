//! Noticing a JVM: it loads us by `-agentpath` or on request, or it is created after we were
//! preloaded.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, path};

use jni_sys::{JNI_ERR, JNI_OK, JavaVM, jint};
use stacktick_collector::{self as collector, Options, StartUp};
use stacktick_sampler::threads;
use stacktick_vm_shim::java;

use crate::{environment, imports, messages, shield};

pub const CREATE: &CStr = c"JNI_CreateJavaVM";

type Create = unsafe extern "C-unwind" fn(*mut *mut JavaVM, *mut *mut c_void, *mut c_void) -> jint;

static REAL_CREATE: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnLoad(vm: *mut JavaVM, options: *const c_char, _: *mut c_void) -> jint {
    // SAFETY: the JVM passes null or a C string.
    let options = (!options.is_null()).then(|| unsafe { CStr::from_ptr(options) }.to_bytes());
    // A JVM refuses to start on an error, which is right only for a mistake on its command line.
    let status = shield(|| {
        if let Some(running) = collector::options()
            .filter(|running| running.starts && options.is_some_and(|given| !given.is_empty()))
        {
            let output = running.output.display();
            messages::say(&format!(
                "the options of -agentpath are ignored, as this run already goes to {output}"
            ));
        }
        if collector::options().is_none() {
            // The recording starts before the VM is known, and must not miss the native probes.
            collector::native_probes::offer(|_| Default::default());
            match options_for_jvm(options) {
                Ok(options) if crate::start(options.clone(), StartUp::now()) => {
                    imports::start_patching()
                }
                Ok(_) => return JNI_OK,
                Err(error) => {
                    messages::say(&format!("in the options of -agentpath, {error}"));
                    return JNI_ERR;
                }
            }
        }
        threads::enter_with_own_mask();
        // SAFETY: the JVM passed itself, on its own thread.
        collector::options().inspect(|options| unsafe { java::on_load(vm, plan(options)) });
        JNI_OK
    });
    status.unwrap_or(JNI_OK)
}

/// The host's threads are running, so its environment is left alone and the agent stays idle.
#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: *mut JavaVM, text: *const c_char, _: *mut c_void) -> jint {
    // SAFETY: the JVM passes null or a C string.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    let attach = || {
        let options = Options { starts: false, ..Options::parse(text.to_bytes()).ok()? };
        if collector::has_thread() {
            return Some(());
        }
        let was_installed = stacktick_sampler::is_installed();
        crate::start(options.clone(), StartUp::now()).then_some(())?;
        if !was_installed {
            imports::start_patching();
        }
        // SAFETY: the JVM is up, and passed itself on its own thread.
        unsafe { java::on_attach(vm, plan(&options)) };
        Some(())
    };
    shield(attach).flatten().map_or(JNI_ERR, |()| JNI_OK)
}

fn plan(options: &Options) -> java::Plan {
    java::Plan { walker: options.walker, is_idle: !options.starts }
}

/// A JVM that an ancestor's `JAVA_TOOL_OPTIONS` gave the same output joins the ancestor's run.
fn options_for_jvm(given: Option<&[u8]>) -> Result<Options, collector::OptionError> {
    let inherited = environment::options();
    let mut options = Options::parse(given.or(inherited).unwrap_or_default())?;
    let is_output_of = |ancestors: &Options| {
        let number = ancestors.run.map_or(1, |run| run.number);
        let resolved = path::absolute(&options.output).and_then(|it| collector::follow_links(&it));
        ancestors.output.ends_with(collector::numbered(&options.output, number))
            || resolved.is_ok_and(|output| collector::numbered(&output, number) == ancestors.output)
    };
    if let Some(ancestors) =
        inherited.and_then(|text| Options::parse(text).ok()).filter(is_output_of)
    {
        (options.output, options.run) = (ancestors.output, ancestors.run);
    }
    Ok(options)
}

/// Stands in for `dlsym(handle, "JNI_CreateJavaVM")`, which is how launchers find the JVM.
pub unsafe extern "C" fn look_up_create(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // A program without a JVM must not find ours.
    // A plugin's JVM is not in the global scope, but the loader knows it by name.
    let handle = if handle == libc::RTLD_DEFAULT {
        // SAFETY: the name is a C string, and nothing is loaded.
        let loaded =
            unsafe { libc::dlopen(c"libjvm.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if loaded.is_null() { libc::RTLD_NEXT } else { loaded }
    } else {
        handle
    };
    // SAFETY: these are the host's arguments to `dlsym`.
    let real = unsafe { crate::hooks::real_dlsym()(handle, name) };
    let ours = JNI_CreateJavaVM as *mut c_void;
    if real.is_null() || real == ours {
        return real;
    }
    REAL_CREATE.store(real as usize, Relaxed);
    ours
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn JNI_CreateJavaVM(
    vm: *mut *mut JavaVM,
    env: *mut *mut c_void,
    arguments: *mut c_void,
) -> jint {
    if REAL_CREATE.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        unsafe { look_up_create(libc::RTLD_DEFAULT, CREATE.as_ptr()) };
    }
    let address = REAL_CREATE.load(Relaxed);
    // SAFETY: the address is null or that of the function which this one stands in for.
    let Some(create) = (unsafe { mem::transmute::<usize, Option<Create>>(address) }) else {
        return JNI_ERR;
    };
    let options = collector::options().filter(|_| stacktick_sampler::is_own_process());
    if let Some(options) = options {
        shield(|| java::before_creation(address, plan(options)));
        shield(collector::native_probes::refresh);
    }
    // SAFETY: these are the host's own arguments.
    let status = unsafe { create(vm, env, arguments) };
    if status == JNI_OK && options.is_some() {
        // SAFETY: the JVM has just been created, and this thread is attached to it.
        shield(|| unsafe { java::after_creation(*vm) });
    }
    status
}
