//! Serves any number of class loaders, though `System.load` gives a library to only one.
//!
//! That one has us define `stacktick.Linker` in the bootstrap loader, where all can find it. Its
//! method `link(Class)` binds the native methods of their own copies of our classes.

use std::ffi::CStr;
use std::ptr;

use jni_sys::{JNINativeMethod, jclass, jint};
use stacktick_sys::errno::shield;
use stacktick_vm_shim::jvm;

use super::jni::Env;
use crate::api;

const LINKER: &CStr = c"stacktick/Linker";
const LINK: (&CStr, &CStr) = (c"link", c"(Ljava/lang/Class;)V");

/// A name, a descriptor, and the function that has that signature.
type Native = (&'static CStr, &'static CStr, *const ());

/// Those of `Label` and of `Agent`.
const NATIVES: [Native; 11] = [
    (c"push", c"([BII)V", api::Java_stacktick_Label_push as _),
    (c"pop", c"()V", api::Java_stacktick_Label_pop as _),
    (c"pushVirtual", c"(J[BII)V", api::Java_stacktick_Label_pushVirtual as _),
    (c"popVirtual", c"(J)V", api::Java_stacktick_Label_popVirtual as _),
    (c"probe", c"()V", Java_stacktick_Agent_probe as _),
    (c"linkLabels", c"()V", Java_stacktick_Agent_linkLabels as _),
    (c"attach", c"([B)I", super::Java_stacktick_Agent_attach as _),
    (c"start", c"([B)J", super::Java_stacktick_Agent_start as _),
    (c"output", c"(J)[B", super::Java_stacktick_Agent_output as _),
    (c"stop", c"(J)V", super::Java_stacktick_Agent_stop as _),
    (c"mergeFork", c"([B)[B", super::Java_stacktick_Agent_mergeFork as _),
];

/// `public final class Linker { public static native void link(Class<?> target); }`
fn class_file() -> Vec<u8> {
    const UTF8: u8 = 1;
    const CLASS: u8 = 7;
    let numbers = |numbers: &[u16]| Vec::from_iter(numbers.iter().flat_map(|it| it.to_be_bytes()));
    // The signature, Java 8's version, and the count of constants plus one.
    let mut file = numbers(&[0xcafe, 0xbabe, 0, 52, 7]);
    for text in [LINKER, c"java/lang/Object", LINK.0, LINK.1].map(CStr::to_bytes) {
        file.extend([&[UTF8], &numbers(&[text.len() as u16])[..], text].concat());
    }
    file.extend([CLASS, 0, 1, CLASS, 0, 2]);
    // Flags, this class, its superclass, no interfaces, no fields, and one method.
    file.extend(numbers(&[0x31, 5, 6, 0, 0, 1]));
    // The method's flags, name and descriptor. Neither it nor the class has attributes.
    file.extend(numbers(&[0x109, 3, 4, 0, 0]));
    file
}

/// Does nothing if the class has no such method.
///
/// # Safety
/// `class` must be a valid reference, and not null.
unsafe fn bind(env: Env, class: jclass, (name, descriptor, function): Native) {
    let method = JNINativeMethod {
        name: name.as_ptr().cast_mut(),
        signature: descriptor.as_ptr().cast_mut(),
        fnPtr: function.cast_mut().cast(),
    };
    // SAFETY: the caller's promise, and the library is never unloaded.
    unsafe { ((**env.raw()).v1_2.RegisterNatives)(env.raw(), class, &method, 1) };
    env.clear_exception();
}

extern "system" fn link(env: Env, _: jclass, target: jclass) {
    for native in NATIVES.into_iter().filter(|_| !target.is_null()) {
        // SAFETY: the JVM has passed a class.
        unsafe { bind(env, target, native) };
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_stacktick_Label_share(env: Env, _: jclass) {
    let Some(file) = shield(class_file) else { return };
    let (bytes, length) = (file.as_ptr().cast(), file.len() as jint);
    // SAFETY: the environment is this thread's, and a null loader is the bootstrap loader.
    unsafe {
        let define = (**env.raw()).v1_2.DefineClass;
        let class = define(env.raw(), LINKER.as_ptr(), ptr::null_mut(), bytes, length);
        // It is there already if a loader that has since been collected had the library.
        if !env.clear_exception() {
            bind(env, class, (LINK.0, LINK.1, link as _));
        }
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_stacktick_Agent_share(env: Env, class: jclass) {
    Java_stacktick_Label_share(env, class);
}

/// A call that succeeds shows that the class is linked.
#[unsafe(no_mangle)]
extern "system" fn Java_stacktick_Agent_probe(_: Env, _: jclass) {}

/// Has each copy of `Label` look for the agent again, as it may have been initialized before.
#[unsafe(no_mangle)]
extern "system" fn Java_stacktick_Agent_linkLabels(env: Env, _: jclass) {
    let raw = env.raw();
    // SAFETY: the environment is this thread's, and the method takes and gives nothing.
    shield(|| unsafe {
        jvm::each_class(raw, b"Lstacktick/Label;", |class| {
            let find = (**raw).v1_2.GetStaticMethodID;
            let method = find(raw, class, c"findAgent".as_ptr(), c"()V".as_ptr());
            if !env.clear_exception() {
                ((**raw).v1_2.CallStaticVoidMethodA)(raw, class, method, ptr::null());
                env.clear_exception();
            }
        });
    });
}
