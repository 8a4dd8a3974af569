//! The names of the classes, fields and methods that a walk of the heap has met.

use std::ffi::c_char;
use std::{mem, ptr};

use jni_sys::{JNIEnv, jclass, jfieldID, jint};
use rustc_hash::{FxHashMap, FxHashSet};
use stacktick_sys::with_std::*;

use super::walk::Graph;
use crate::jvm::jvmti::{Env, call};
use crate::jvm::names::class_name;

const REFERENCE: &str = "java.lang.ref.Reference";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Strong,
    /// Until memory is short, or a finalizer has run.
    Last,
    None,
}

#[derive(Clone)]
pub struct Field {
    /// With the class that declares it.
    pub name: String,
    pub hold: Hold,
}

#[derive(Default)]
pub struct Classes {
    /// By their tags.
    pub names: FxHashMap<u32, String>,
    /// By a class's tag and JVMTI's index.
    pub fields: FxHashMap<(u32, usize), Field>,
    /// By the graph's numbers for them.
    pub methods: FxHashMap<usize, String>,
}

impl Classes {
    /// # Safety
    /// `env` must be the calling thread's, and the graph of `jvmti`'s tags.
    pub unsafe fn describe(jvmti: Env, env: *mut JNIEnv, graph: &Graph) -> Self {
        let mut wanted = FxHashMap::<u32, FxHashSet<usize>>::default();
        for (class, index) in graph.edges.iter().filter_map(|&edge| graph.field_of(edge)) {
            wanted.entry(class).or_default().insert(index);
        }
        let mut all = Self::default();
        // SAFETY: the caller's promise. Each class is a local reference.
        // HotSpot answers a stale method id with an error.
        unsafe {
            jvmti.each_class(env, |class| {
                let (jni, tag) = (&(**env).v1_2, jvmti.tag_of(class));
                if tag == 0 || (jni.PushLocalFrame)(env, 64) != 0 {
                    return;
                }
                let (tag, name) = (tag as u32, jvmti.with_signature(class, class_name));
                if let Some(indexes) = wanted.get(&tag) {
                    let fields = fields(jvmti, env, class, indexes);
                    all.fields
                        .extend(fields.into_iter().map(|(index, field)| ((tag, index), field)));
                }
                all.names.insert(tag, name);
                (jni.PopLocalFrame)(env, ptr::null_mut());
            });
            for (&method, &number) in &graph.methods {
                let names =
                    crate::jvm::state::hotspot().and_then(|_| jvmti.method_names(method as _));
                let name = names.map(|[class, _, name, _]| {
                    format!("{}.{}", class_name(&class), String::from_utf8_lossy(&name))
                });
                all.methods.extend(name.map(|name| (number as usize, name)));
            }
        }
        all
    }
}

/// JVMTI numbers the fields of all the interfaces first, and then those of each class from `Object` down.
///
/// # Safety
/// `env` must be the calling thread's, and `class` a reference that is valid in it.
unsafe fn fields(
    jvmti: Env,
    env: *mut JNIEnv,
    class: jclass,
    wanted: &FxHashSet<usize>,
) -> Vec<(usize, Field)> {
    // SAFETY: the caller's promise, which the references that come back keep too.
    unsafe {
        let jni = &(**env).v1_2;
        let parent =
            |&class: &jclass| Some((jni.GetSuperclass)(env, class)).filter(|it| !it.is_null());
        let lineage = Vec::from_iter(std::iter::successors(Some(class), parent));
        let (mut interfaces, mut unread) = (Vec::<jclass>::new(), lineage.clone());
        while let Some(class) = unread.pop() {
            for interface in jvmti.interfaces(class) {
                if !interfaces.iter().any(|&known| (jni.IsSameObject)(env, known, interface)) {
                    interfaces.push(interface);
                    unread.push(interface);
                }
            }
        }
        let names =
            Vec::from_iter(lineage.iter().map(|&class| jvmti.with_signature(class, class_name)));
        let is_a =
            |name: &str| names.iter().any(|it| it.strip_prefix("java.lang.ref.") == Some(name));
        let (mut index, mut found) =
            (interfaces.iter().map(|&it| jvmti.fields(it).len()).sum(), Vec::new());
        for (&class, holder) in lineage.iter().zip(&names).rev() {
            for id in jvmti.fields(class) {
                let name = wanted.contains(&index).then(|| jvmti.field_name(class, id)).flatten();
                let field = name.map(|name| {
                    let (holder, hold) = match (&**holder, &*name) {
                        (REFERENCE, "referent") if is_a("SoftReference") => {
                            ("java.lang.ref.SoftReference", Hold::Last)
                        }
                        (REFERENCE, "referent") if is_a("FinalReference") => {
                            ("java.lang.ref.Finalizer", Hold::Last)
                        }
                        (REFERENCE, "referent" | "discovered") => (REFERENCE, Hold::None),
                        (holder, _) => (holder, Hold::Strong),
                    };
                    Field { name: format!("{holder}.{name}"), hold }
                });
                found.extend(field.map(|field| (index, field)));
                index += 1;
            }
        }
        found
    }
}

/// Each needs a reference to a class that is valid in the calling thread.
impl Env {
    unsafe fn interfaces(self, class: jclass) -> Vec<jclass> {
        let (mut count, mut all) = (0, ptr::null_mut());
        // SAFETY: as above, and both results are writable.
        unsafe {
            call!(self, 54, class => jclass, &mut count => *mut jint, &mut all => *mut *mut jclass);
            self.take(all, count as usize)
        }
    }

    unsafe fn fields(self, class: jclass) -> Vec<jfieldID> {
        let (mut count, mut all) = (0, ptr::null_mut());
        // SAFETY: as above.
        unsafe {
            call!(self, 53, class => jclass, &mut count => *mut jint, &mut all => *mut *mut jfieldID);
            self.take(all, count as usize)
        }
    }

    unsafe fn field_name(self, class: jclass, field: jfieldID) -> Option<String> {
        type Text = *mut *mut c_char;
        let mut name = ptr::null_mut();
        // SAFETY: as above, and the field is that class's.
        let name = unsafe {
            call!(self, 60, class => jclass, field => jfieldID, &mut name => Text, ptr::null_mut() => Text, ptr::null_mut() => Text)?;
            self.take_text(name)
        };
        cesu8::from_java_cesu8(&name).ok().map(String::from)
    }
}
