//! The native methods of `stacktick.Agent`, in bindings/java. A jar may meet the agent of another
//! version, so a method whose meaning changes needs another name.

mod jmh;
mod jni;
mod linker;

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use jni_sys::{JNI_OK, JavaVM, jbyteArray, jclass, jint, jlong};
use stacktick_collector::{OwnRequest, RequestError, Runtime};
use stacktick_protocol::Options;

use self::jni::{Env, Exception};

/// What [`Java_stacktick_Agent_attach`] tells of the options.
const STARTS: jint = 1;
const ROTATES: jint = 2;

unsafe extern "C" {
    fn Agent_OnAttach(vm: *mut JavaVM, options: *const c_char, reserved: *mut c_void) -> jint;
}

impl From<RequestError> for Exception {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Refused(_) => Self::State(error.to_string()),
            RequestError::Output(..) | RequestError::Failed(_) => Self::Io(error.to_string()),
        }
    }
}

fn parse(text: &[u8]) -> Result<Options, Exception> {
    Options::parse(text).map_err(|error| Exception::Argument(error.to_string()))
}

fn not_started() -> Exception {
    Exception::State("stacktick's agent could not start; standard error says why".into())
}

/// Starts the idle agent, unless one runs. It does so after a bad option too, since `record --pid`
/// expects that of a library that is loaded.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_stacktick_Agent_attach(
    env: Env,
    _: jclass,
    text: jbyteArray,
) -> jint {
    env.run(0, || {
        // SAFETY: the class passes an array.
        let text = unsafe { env.bytes(text) };
        let options = parse(&text);
        let text = CString::new(text).ok().filter(|_| options.is_ok()).unwrap_or_default();
        // SAFETY: the JVM is up, and the class calls on a platform thread.
        let status = unsafe { Agent_OnAttach(env.vm(), text.as_ptr(), ptr::null_mut()) };
        let Options { starts, rotate, .. } = options?;
        if status != JNI_OK {
            return Err(not_started());
        }
        Ok(if starts { STARTS } else { 0 } | if rotate.is_some() { ROTATES } else { 0 })
    })
}

/// Gives a handle for [`Java_stacktick_Agent_stop`].
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_stacktick_Agent_start(
    env: Env,
    _: jclass,
    text: jbyteArray,
) -> jlong {
    env.run(0, || {
        // SAFETY: the class passes an array.
        let options = parse(&unsafe { env.bytes(text) })?;
        let request = OwnRequest::start(Runtime::current().ok_or_else(not_started)?, options)?;
        Ok(Box::into_raw(Box::new(request)) as jlong)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_stacktick_Agent_output(
    env: Env,
    _: jclass,
    handle: jlong,
) -> jbyteArray {
    // SAFETY: the class passes a handle that it has not stopped.
    let request = unsafe { &*(handle as *const OwnRequest) };
    env.array(request.output().as_os_str().as_bytes())
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_stacktick_Agent_stop(env: Env, _: jclass, handle: jlong) {
    // SAFETY: the class stops each handle once.
    let request = unsafe { Box::from_raw(handle as *mut OwnRequest) };
    env.run((), || Ok(request.stop()?));
}

/// [`jmh::Fork::parse`] and [`jmh::Fork::merge`] describe the two texts.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_stacktick_Agent_mergeFork(
    env: Env,
    _: jclass,
    text: jbyteArray,
) -> jbyteArray {
    env.run(ptr::null_mut(), || {
        // SAFETY: the class passes an array.
        let text = unsafe { env.bytes(text) };
        let text = String::from_utf8_lossy(&text);
        let fork = jmh::Fork::parse(&text).ok_or(Exception::Argument("not a fork".into()))?;
        Ok(env.array(fork.merge().map_err(Exception::Io)?.as_bytes()))
    })
}
