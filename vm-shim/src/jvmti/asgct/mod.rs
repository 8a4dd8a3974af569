//! Java stacks through AsyncGetCallTrace, which needs to know nothing of the VM's insides.

mod resolve;
mod walk;

use std::ffi::c_void;
use std::mem;
use std::sync::OnceLock;

use jni_sys::{JNIEnv, JavaVM};

use self::resolve::{AsgctResolver, Namer};
use self::walk::{EnvFinder, GetCallTrace};
use super::Env;
use crate::{Resolver, Vm, java};

pub struct Asgct {
    get_call_trace: Option<GetCallTrace>,
    finder: OnceLock<EnvFinder>,
    namer: Namer,
}

/// For a JVM that has no such function: each Java stack is an error code.
pub static ABSENT: Asgct =
    Asgct { get_call_trace: None, finder: OnceLock::new(), namer: Namer::new() };

impl Asgct {
    /// # Safety
    /// `library` must be a handle for `dlsym`.
    pub unsafe fn new(library: *mut c_void) -> Option<Self> {
        // SAFETY: the caller's promise; the symbol is null or a function of this type.
        let function = unsafe {
            mem::transmute::<*mut c_void, Option<GetCallTrace>>(libc::dlsym(
                library,
                c"AsyncGetCallTrace".as_ptr(),
            ))
        };
        function.is_some().then(|| Self {
            get_call_trace: function,
            finder: OnceLock::new(),
            namer: Namer::new(),
        })
    }

    /// # Safety
    /// `env` must be the calling thread's, in a VM that is up.
    pub unsafe fn start(&self, vm: *mut JavaVM, jvmti: Env, env: *mut JNIEnv) {
        // SAFETY: the caller's promise, and each class is a local reference of this thread.
        unsafe {
            for class in jvmti.loaded_classes().unwrap_or_default() {
                jvmti.methods(class);
                ((**env).v1_2.DeleteLocalRef)(env, class);
            }
            self.namer.start(vm, jvmti);
        }
        match EnvFinder::learn(env as usize) {
            Some(finder) => _ = self.finder.set(finder),
            None => java::warn(
                "this JVM's threads cannot be found, so its Java frames are not shown".into(),
            ),
        }
    }

    pub fn stop(&self) {
        self.namer.stop();
    }
}

impl Vm for Asgct {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        Box::new(AsgctResolver::new(&self.namer))
    }
}
