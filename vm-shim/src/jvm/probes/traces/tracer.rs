//! The class that traced methods report to. It is in `java.lang`, the one package that every class
//! loader and every module can see. In Java it would be:
//!
//! ```java
//! static long floor;
//!
//! public static void end(long start, String name) {
//!     long now = System.nanoTime(), floor = StacktickSpans.floor;
//!     if (now - start >= (now * MIXER >>> 44) * floor >>> 20)
//!         StacktickSpans.floor = record(Thread.currentThread(), name, now, now - start, floor);
//! }
//! ```
//!
//! So a call that is thinned out never leaves Java.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::OnceLock;

use jni_sys::{JNIEnv, jclass, jfieldID, jlong, jobject, jstring, jvalue};
use stacktick_sampler::Stack;
use stacktick_sampler::spans::{self, CHANCE_BITS, MIXER};
use stacktick_sys::with_std::*;

use super::class_file::{FIELD, METHOD, NewConstants, put, put_sized};
use super::opcodes::*;
use crate::jvm::jvmti::{Env, found};
use crate::jvm::probes::binding;
use crate::jvm::state::shield;

pub const CLASS: &str = "java/lang/StacktickSpans";
pub const NANO_TIME: [&str; 3] = ["java/lang/System", "nanoTime", "()J"];
pub const END: [&str; 3] = [CLASS, "end", "(JLjava/lang/String;)V"];
const FLOOR: [&str; 3] = [CLASS, "floor", "J"];
const RECORD: [&CStr; 2] = [c"record", c"(Ljava/lang/Thread;Ljava/lang/String;JJJ)J"];

/// Global references and ids, which any thread may use.
struct Handles {
    class: usize,
    floor: usize,
    /// The class, and the field that has a thread's id.
    virtual_threads: Option<(usize, usize)>,
}

static HANDLES: OnceLock<Option<Handles>> = OnceLock::new();

fn code_of_end(constants: &mut NewConstants) -> Option<Vec<u8>> {
    let [start, name, now, floor] = [0, 2, 3, 5];
    let record = [CLASS, RECORD[0].to_str().ok()?, RECORD[1].to_str().ok()?];
    let current_thread = ["java/lang/Thread", "currentThread", "()Ljava/lang/Thread;"];
    let mut on = |opcode, tag, member| {
        Some([&[opcode][..], &constants.member(tag, member)?.to_be_bytes()].concat())
    };
    let [clock, thread, record] =
        [NANO_TIME, current_thread, record].map(|it| on(INVOKESTATIC, METHOD, it));
    let [get, set] = [GETSTATIC, PUTSTATIC].map(|opcode| on(opcode, FIELD, FLOOR));
    let (length, bits) = ([LLOAD, now, LLOAD, start, LSUB], CHANCE_BITS as u8);
    let parts: [&[u8]; _] = [
        &clock?,
        &[LSTORE, now],
        &get?,
        &[LSTORE, floor],
        &length,
        &[LLOAD, now, LDC2_W],
        &constants.long(MIXER)?.to_be_bytes(),
        &[LMUL, BIPUSH, 64 - bits, LUSHR],
        &[LLOAD, floor, LMUL, BIPUSH, bits, LUSHR, LCMP, IFGE, 0, 4, RETURN],
        &thread?,
        &[ALOAD, name, LLOAD, now],
        &length,
        &[LLOAD, floor],
        &record?,
        &set?,
        &[RETURN],
    ];
    Some(parts.concat())
}

fn class_file() -> Option<Vec<u8>> {
    /// The last that needs no stack maps.
    const VERSION: u16 = 49;
    let [public_final, public_static, private_static, native] = [0x31, 0x9, 0xa, 0x100];
    let (mut constants, mut code, mut rest) = (NewConstants::after(1), Vec::new(), Vec::new());
    put(&mut code, &[8, 7]);
    put_sized(&mut code, &code_of_end(&mut constants)?);
    put(&mut code, &[0, 0]);
    let classes = [constants.class(CLASS.as_bytes())?, constants.class(b"java/lang/Object")?];
    let mut text = |text: &str| constants.text(text.as_bytes());
    put(&mut rest, &[public_final, classes[0], classes[1], 0]);
    put(&mut rest, &[1, private_static, text(FLOOR[1])?, text(FLOOR[2])?, 0]);
    put(
        &mut rest,
        &[
            2,
            private_static | native,
            text(RECORD[0].to_str().ok()?)?,
            text(RECORD[1].to_str().ok()?)?,
            0,
        ],
    );
    put(&mut rest, &[public_static, text(END[1])?, text(END[2])?, 1, text("Code")?]);
    put_sized(&mut rest, &code);
    put(&mut rest, &[0]);
    let mut file = Vec::new();
    put(&mut file, &[0xcafe, 0xbabe, 0, VERSION, constants.count]);
    Some([file, constants.bytes, rest].concat())
}

/// Gives the VM the class, unless it has it, and has it report every call again.
///
/// # Safety
/// `env` must be the calling thread's, in a VM that is up. `jvmti` must be able to retransform.
pub unsafe fn prepare(jvmti: Env, env: *mut JNIEnv) -> Option<()> {
    // SAFETY: the caller's promise, and the field is a static long of that class.
    unsafe {
        let handles = HANDLES.get_or_init(|| define(jvmti, env)).as_ref()?;
        ((**env).v1_2.SetStaticLongField)(
            env,
            handles.class as jclass,
            handles.floor as jfieldID,
            0,
        );
    }
    Some(())
}

/// Has the loader of `class` find ours, as a traced method would at its first return.
///
/// # Safety
/// `env` must be the calling thread's, and `class` a reference that is valid in it.
pub unsafe fn is_visible_to(jvmti: Env, env: *mut JNIEnv, class: jclass) -> Option<()> {
    const SIGNATURE: &CStr = c"(Ljava/lang/String;ZLjava/lang/ClassLoader;)Ljava/lang/Class;";
    let name = std::ffi::CString::new(CLASS.replace('/', ".")).ok()?;
    // SAFETY: the caller's promise. Each result is checked, and the arguments fit the signature.
    unsafe {
        let (jni, loader) = (&(**env).v1_2, jvmti.loader_of(class)?);
        if loader.is_null() {
            return Some(());
        }
        let of_classes = found(env, (jni.GetObjectClass)(env, class))?;
        let for_name =
            (jni.GetStaticMethodID)(env, of_classes, c"forName".as_ptr(), SIGNATURE.as_ptr());
        let for_name = found(env, for_name)?;
        let name = found(env, (jni.NewStringUTF)(env, name.as_ptr()))?;
        let arguments = [jvalue { l: name }, jvalue { z: false }, jvalue { l: loader }];
        found(env, (jni.CallStaticObjectMethodA)(env, of_classes, for_name, arguments.as_ptr()))
            .map(drop)
    }
}

unsafe fn define(jvmti: Env, env: *mut JNIEnv) -> Option<Handles> {
    let (bytes, name) = (class_file()?, std::ffi::CString::new(CLASS).ok()?);
    // SAFETY: as for `prepare`. Each result is checked before its use, and `record` fits its method.
    unsafe {
        let jni = &(**env).v1_2;
        let lasting = |class| found(env, (jni.NewGlobalRef)(env, class));
        let defined = (jni.DefineClass)(
            env,
            name.as_ptr(),
            ptr::null_mut(),
            bytes.as_ptr().cast(),
            bytes.len() as _,
        );
        // Another copy of the agent may have been here.
        let class = lasting(
            found(env, defined).or_else(|| found(env, (jni.FindClass)(env, name.as_ptr())))?,
        )?;
        let floor =
            found(env, (jni.GetStaticFieldID)(env, class, c"floor".as_ptr(), c"J".as_ptr()))?;
        // No CDS or AOT archive takes a class that has been redefined.
        jvmti.retransform(class).ok()?;
        let is_bound = std::cell::Cell::new(false);
        binding::as_the_jdk(jvmti, env, &|| {
            is_bound.set(binding::register(env, class, RECORD, record as *mut c_void))
        })?;
        let virtual_threads = || {
            let thread = found(env, (jni.FindClass)(env, c"java/lang/Thread".as_ptr()))?;
            let id = found(env, (jni.GetFieldID)(env, thread, c"tid".as_ptr(), c"J".as_ptr()))?;
            // Unlike `VirtualThread`, it has nothing to set up.
            let class = found(env, (jni.FindClass)(env, c"java/lang/BaseVirtualThread".as_ptr()))?;
            Some((lasting(class)? as usize, id as usize))
        };
        is_bound.get().then(|| Handles {
            class: class as usize,
            floor: floor as usize,
            virtual_threads: virtual_threads(),
        })
    }
}

unsafe extern "C" fn record(
    env: *mut JNIEnv,
    _: jclass,
    thread: jobject,
    name: jstring,
    now: jlong,
    length: jlong,
    floor: jlong,
) -> jlong {
    // SAFETY: the VM passes the calling thread's environment. Only `end` calls, with the current
    // thread and a constant, which is given back once it has been copied.
    let describe = |buffer: &mut [u8]| unsafe {
        let jni = &(**env).v1_2;
        let Some(text) = found(env, (jni.GetStringUTFChars)(env, name, ptr::null_mut()).cast_mut())
        else {
            return (0, 0);
        };
        let bytes = CStr::from_ptr(text).to_bytes();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        (jni.ReleaseStringUTFChars)(env, name, text);
        let handles = HANDLES.get().and_then(|handles| handles.as_ref()?.virtual_threads);
        let id = handles.filter(|it| (jni.IsInstanceOf)(env, thread, it.0 as jclass));
        (
            length,
            id.map_or(0, |it| {
                Stack::VIRTUAL | (jni.GetLongField)(env, thread, it.1 as jfieldID) as u64
            }),
        )
    };
    let next = || spans::end_call((now as u64, length as u64, floor as u64), describe);
    if name.is_null() { floor } else { shield(next).map_or(floor, |next| next as jlong) }
}
