//! `dlopen` and `dlsym` decide by their caller's address, so their hooks leave no frame.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use stacktick_collector::Runtime;
use stacktick_events::patching;
use stacktick_sys::errno::shield;
use stacktick_sys::{got, limits, symbols};
use stacktick_unwind::modules;

use super::jvm;
use crate::state::with_runtime;

type Opaque = unsafe extern "C" fn();

hooks! {
    Loader;
    dlopen: Opaque,
    dlclose: unsafe extern "C-unwind" fn(*mut c_void) -> c_int,
    dlsym: Opaque,
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    stacktick_sys::detour!(before_dlopen)
}

/// Programs unpack a library, load it and delete it at once.
unsafe extern "C" fn before_dlopen(path: *const c_char, flags: c_int) -> Opaque {
    got::close_deferred(really_close);
    if flags & libc::RTLD_DEEPBIND != 0 {
        patching::note_deep_binding();
    }
    // SAFETY: the hook's contract.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
    if let Some(path) =
        path.filter(|path| path.contains(&b'/')).map(|path| Path::new(OsStr::from_bytes(path)))
        && !["/usr", "/lib", "/lib64"].iter().any(|system| path.starts_with(system))
    {
        with_runtime(|runtime| runtime.hold_library(path));
    }
    if stacktick_sampler::is_installed() {
        // Its reads are of the loader's own lists, which another thread may be changing.
        stacktick_sampler::signals::with_faults_open(modules::retire_unloaded);
    }
    real::dlopen()
}

/// The library's file may be overwritten as soon as it is unloaded, so its frames are named first.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    if stacktick_sampler::has_records() {
        with_runtime(Runtime::flush);
    }
    got::close_between_visits(handle as usize, really_close)
}

fn really_close(handle: usize) -> c_int {
    // SAFETY: the host has passed this handle to `dlclose`.
    unsafe { real::dlclose()(handle as *mut c_void) }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    stacktick_sys::detour!(before_dlsym)
}

unsafe extern "C" fn before_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: the hook's contract.
    let is_for_a_jvm = !name.is_null() && unsafe { CStr::from_ptr(name) } == jvm::CREATE;
    if is_for_a_jvm && handle != libc::RTLD_NEXT {
        return jvm::look_up_create as *const () as usize;
    }
    // Whoever loads a library looks up a function in it before calling any.
    if !limits::has_run_out() {
        shield(crate::got::patch_new_objects);
        shield(patching::patch_new_objects);
    }
    // The other two handles depend on who calls.
    let is_of_library = ![libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle) && !name.is_null();
    // SAFETY: the hook's contract.
    if is_of_library && patching::stand_in(unsafe { CStr::from_ptr(name) }).is_some() {
        return look_up_probed as *const () as usize;
    }
    symbols::real_dlsym() as usize
}

/// Java's foreign calls go through no GOT, and what they free would seem to leak.
unsafe extern "C" fn look_up_probed(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the host's arguments to `dlsym`.
    let (found, name) = unsafe { (symbols::real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let probe = patching::stand_in(name).filter(|&(real, _)| real == found as usize);
    probe.map_or(found, |(_, probe)| probe as *mut c_void)
}
