//! Spans for the calls of Java methods, by rewriting their code.
//!
//! A class is only ever changed by retransforming it once it is loaded. So the VM can refuse the new code
//! before the program depends on it, can go back to the old, and keeps the class out of its archives.

mod class_file;
pub mod opcodes;
mod patterns;
mod rewriting;
mod stack_maps;
mod tracer;

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jni_sys::{JNIEnv, jclass, jint, jobject};
use stacktick_sys::with_std::*;

use self::class_file::ClassFile;
use self::patterns::{MOST_CLASSES, Patterns};
use crate::jvm::jvmti::{Capability, Env, found};
use crate::jvm::state::{living, shield, warn};

pub const CLASS_BYTES: jint = 54;
pub const CLASS_PREPARED: jint = 56;
const PATIENCE: Duration = Duration::from_secs(1);
/// A bridge only calls the method of the same name, which is traced itself.
const BRIDGE: u16 = 0x40;
const NATIVE_OR_ABSTRACT: u16 = 0x100 | 0x400;

struct Traces {
    wanted: Option<Arc<Patterns>>,
    in_place: Option<Arc<Patterns>>,
}

static TRACES: Mutex<Traces> = Mutex::new(Traces { wanted: None, in_place: None });

fn in_place() -> Option<Arc<Patterns>> {
    TRACES.lock().ok()?.in_place.clone()
}

pub fn want(patterns: &[String]) {
    let wanted = || (!patterns.is_empty()).then(|| Arc::new(Patterns::new(patterns)));
    if living().is_some() {
        let wanted = wanted();
        let _ = TRACES.lock().map(|mut traces| std::mem::replace(&mut traces.wanted, wanted));
    } else if crate::jvm::is_absent() {
        // The child of a `fork` may have a copy of the lock that nobody will ever open, and what is
        // inside may be of its parent's heap.
        let wanted = wanted();
        let old = TRACES.try_lock().map(|mut traces| std::mem::replace(&mut traces.wanted, wanted));
        std::mem::forget(old.ok());
    }
}

pub fn take_warnings() -> Vec<String> {
    living().and_then(|_| in_place()).map(|patterns| patterns.take_warnings()).unwrap_or_default()
}

/// Rewrites the loaded classes that are wanted, and puts back those that no longer are.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up.
pub(super) unsafe fn switch(jvmti: Env, env: *mut JNIEnv) -> Option<()> {
    let (wanted, old) = TRACES.lock().ok().map(|it| (it.wanted.clone(), it.in_place.clone()))?;
    if wanted.as_ref().map(Arc::as_ptr) == old.as_ref().map(Arc::as_ptr) {
        return None;
    }
    let apply = |patterns: &Patterns| {
        // SAFETY: the caller's promise, and each class is a local reference of this thread.
        unsafe {
            jvmti.each_class(env, |class| {
                name_if_matched(jvmti, class, patterns)
                    .and_then(|name| retransform(jvmti, env, (class, &name), patterns));
            });
        }
    };
    TRACES.lock().ok()?.in_place = None;
    [CLASS_PREPARED, CLASS_BYTES].into_iter().for_each(|event| _ = jvmti.switch(event, false));
    old.inspect(|old| {
        old.is_undone.store(true, Relaxed);
        apply(old);
    });
    let wanted = wanted?;
    let is_able = jvmti.obtain(Capability::Retransformation).and(jvmti.obtain(Capability::Tags));
    // SAFETY: the caller's promise, and the capability has been obtained.
    if is_able.and_then(|()| unsafe { tracer::prepare(jvmti, env) }).is_none() {
        warn(&[], "no method is traced, as this JVM does not let its classes be changed".into());
        return None;
    }
    TRACES.lock().ok()?.in_place = Some(wanted.clone());
    [CLASS_BYTES, CLASS_PREPARED].into_iter().for_each(|event| _ = jvmti.enable(event));
    apply(&wanted);
    Some(())
}

/// # Safety
/// `class` must be a reference that is valid in the calling thread.
unsafe fn name_if_matched(jvmti: Env, class: jclass, patterns: &Patterns) -> Option<String> {
    let dotted = |signature: &[u8]| Some(dotted(signature.strip_prefix(b"L")?.strip_suffix(b";")?));
    // SAFETY: the caller's promise, which also keeps the methods loaded.
    unsafe {
        let name = jvmti.with_signature(class, dotted)?;
        let is_traced = patterns.of_class(&name).filter(|_| jvmti.is_modifiable(class))?;
        let methods =
            jvmti.methods(class)?.into_iter().filter_map(|method| jvmti.declaration(method));
        let matched = methods.filter(|(name, access)| {
            access & (BRIDGE | NATIVE_OR_ABSTRACT) == 0 && is_traced(name)
        });
        (matched.count() > 0).then(|| name.clone())
    }
}

/// # Safety
/// `env` must be the calling thread's, and `class` a reference that is valid in it.
unsafe fn retransform(
    jvmti: Env,
    env: *mut JNIEnv,
    (class, name): (jclass, &str),
    patterns: &Patterns,
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let earlier = if patterns.is_undone.load(Relaxed) {
            None
        } else {
            Some(patterns.classes.fetch_add(1, Relaxed))
        };
        match earlier {
            None => (jvmti.tag_of(class) != 0).then(|| jvmti.retransform(class))?.ok(),
            Some(..MOST_CLASSES) if tracer::is_visible_to(jvmti, env, class).is_none() => {
                warn(&[], format!("{name} is not traced, as its class loader refuses our class"));
                None
            }
            Some(..MOST_CLASSES) => {
                jvmti.set_tag(class, 1);
                let refuse = |error| {
                    warn(
                        &[],
                        format!(
                            "{name} is not traced, as the JVM refused the change with JVMTI error {error}"
                        ),
                    )
                };
                jvmti.retransform(class).map_err(refuse).ok()
            }
            Some(MOST_CLASSES) => {
                warn(
                    &[],
                    format!(
                        "only {MOST_CLASSES} classes are traced, and {name} is the first that is not; narrow --trace"
                    ),
                );
                None
            }
            Some(_) => None,
        }
    }
}

fn dotted(internal: &[u8]) -> String {
    String::from_utf8_lossy(internal).replace('/', ".")
}

/// The thread holds the class's lock, which another agent's change may be waiting for while it keeps
/// ours out. So the helper makes the change, and the thread waits for it only so long.
pub unsafe extern "C" fn on_class_prepared(
    jvmti: Env,
    env: *mut JNIEnv,
    _thread: jobject,
    class: jclass,
) {
    // SAFETY: the VM passes the calling thread's environment, and a local reference. A job gets its
    // own thread's, and is the last to use the global reference.
    shield(|| unsafe {
        let (patterns, helper) = (in_place()?, &living()?.helper);
        let name = name_if_matched(jvmti, class, &patterns)?;
        if helper.is_current() {
            return retransform(jvmti, env, (class, &name), &patterns);
        }
        let class = found(env, ((**env).v1_2.NewGlobalRef)(env, class))? as usize;
        helper.run_within(PATIENCE, move |env| {
            retransform(jvmti, env, (class as jclass, &name), &patterns);
            ((**env).v1_2.DeleteGlobalRef)(env, class as jclass);
        })
    });
}

/// It also comes when another agent retransforms a class, which would otherwise lose our change.
pub unsafe extern "C" fn on_class_bytes(
    jvmti: Env,
    _: *mut JNIEnv,
    redefined: jclass,
    _loader: jobject,
    name: *const c_char,
    _domain: jobject,
    length: jint,
    bytes: *const u8,
    new_length: *mut jint,
    new_bytes: *mut *mut u8,
) {
    if redefined.is_null() || name.is_null() {
        return;
    }
    // SAFETY: the VM passes a local reference, a C string, that many bytes, and two results. It frees
    // the new bytes, which are from its own allocator.
    shield(|| unsafe {
        let patterns = in_place().filter(|_| jvmti.tag_of(redefined) != 0)?;
        let old = std::slice::from_raw_parts(bytes, length.try_into().ok()?);
        let new = rewritten(CStr::from_ptr(name).to_bytes(), old, &patterns)?;
        let copy = jvmti.allocate(new.len())?;
        copy.copy_from_nonoverlapping(new.as_ptr(), new.len());
        (*new_bytes, *new_length) = (copy, new.len() as jint);
        Some(())
    });
}

fn rewritten(internal_name: &[u8], bytes: &[u8], patterns: &Patterns) -> Option<Vec<u8>> {
    let name = dotted(internal_name);
    let is_traced = patterns.of_class(&name)?;
    let Some(class) = ClassFile::parse(bytes) else {
        warn(&[], format!("{name} is not traced, as its class file is of a kind that is unknown"));
        return None;
    };
    let (mut constants, mut codes) = (class.new_constants(), Vec::new());
    let prefix = Vec::from_iter(
        internal_name.iter().chain(b"/").map(|&it| if it == b'/' { b'.' } else { it }),
    );
    for method in class.methods.iter().filter(|it| it.access & BRIDGE == 0 && is_traced(it.name)) {
        let span = [&prefix, method.name].concat();
        match rewriting::traced(&class, method, &span, &mut constants) {
            Some(code) => codes.push((method.code.clone(), code)),
            None => warn(
                &[],
                format!(
                    "{} is not traced, as it would grow too long or cannot be read",
                    dotted(&span)
                ),
            ),
        }
    }
    Some(class.with(&constants, &codes))
}
