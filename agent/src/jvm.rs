//! The entry points by which a JVM loads us: by `-agentpath`, or on request.

use std::ffi::{CStr, c_char, c_void};
use std::path;

use jni_sys::{JNI_ERR, JNI_OK, JavaVM, jint};
use stacktick_collector::{Runtime, StartUp};
use stacktick_events::patching::{leave_to_vm, prepare};
use stacktick_protocol::rotation::{follow_links, numbered};
use stacktick_protocol::{OptionError, Options};
use stacktick_sampler::threads;
use stacktick_sys::errno::shield;
use stacktick_vm_shim::jvm;

use crate::start::start;
use crate::{attach, environment, got, hooks, messages};

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnLoad(vm: *mut JavaVM, options: *const c_char, _: *mut c_void) -> jint {
    // SAFETY: the JVM passes null or a C string.
    let options = (!options.is_null()).then(|| unsafe { CStr::from_ptr(options) }.to_bytes());
    // A JVM refuses to start on an error, which is right only for a mistake on its command line.
    let status = shield(|| {
        leave_to_vm();
        let runtime = match Runtime::current().ok_or_else(|| options_for_jvm(options)) {
            Ok(running) => {
                if running.options().starts && options.is_some_and(|given| !given.is_empty()) {
                    let output = running.options().output.display();
                    messages::say(&format!(
                        "the options of -agentpath are ignored, as this run already goes to {output}"
                    ));
                }
                Some(running)
            }
            Err(Ok(options)) => {
                prepare(&options);
                start(options, StartUp::now()).inspect(|_| got::start_patching(hooks::named))
            }
            Err(Err(error)) => {
                messages::say(&format!("in the options of -agentpath, {error}"));
                return JNI_ERR;
            }
        };
        if let Some(runtime) = runtime {
            threads::enter_with_own_mask();
            // SAFETY: the JVM passed itself, on its own thread.
            unsafe { jvm::on_load(vm, runtime.options().into()) };
        }
        JNI_OK
    });
    status.unwrap_or(JNI_OK)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: *mut JavaVM, text: *const c_char, _: *mut c_void) -> jint {
    // SAFETY: the JVM passes null or a C string.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    let attach = || {
        let options = Options::parse(text.to_bytes()).ok()?;
        if attach::is_needless() {
            return Some(());
        }
        leave_to_vm();
        let runtime = attach::start_idle(options)?;
        // SAFETY: the JVM is up, and passed itself on its own thread.
        unsafe { jvm::on_attach(vm, runtime.options().into()) };
        Some(())
    };
    shield(attach).flatten().map_or(JNI_ERR, |()| JNI_OK)
}

/// A JVM that an ancestor's `JAVA_TOOL_OPTIONS` gave the same output joins the ancestor's run.
fn options_for_jvm(given: Option<&[u8]>) -> Result<Options, OptionError> {
    let inherited = environment::options();
    let mut options = Options::parse(given.or(inherited).unwrap_or_default())?;
    let is_output_of = |ancestors: &Options| {
        let number = ancestors.run.map_or(1, |run| run.number);
        let resolved = path::absolute(&options.output).and_then(|it| follow_links(&it));
        ancestors.output.ends_with(numbered(&options.output, number))
            || resolved.is_ok_and(|output| numbered(&output, number) == ancestors.output)
    };
    if let Some(ancestors) =
        inherited.and_then(|text| Options::parse(text).ok()).filter(is_output_of)
    {
        (options.output, options.run) = (ancestors.output, ancestors.run);
    }
    Ok(options)
}
