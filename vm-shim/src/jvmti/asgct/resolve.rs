//! The collector's half. JVMTI answers only threads that are attached to the VM, and the
//! collector's cannot be: the VM would write its logs to the collector's descriptors.

use std::ptr;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use jni_sys::{JNI_OK, JNI_VERSION_1_2, JNIEnv, JavaVM, JavaVMAttachArgs, jmethodID};
use rustc_hash::FxHashMap;
use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Marker};
use stacktick_sampler::{Header, RawFrame};
use stacktick_unwind::modules::Module;

use crate::java::names::{self, MethodName};
use crate::jvmti::{Env, LineEntry};
use crate::{Resolver, ThreadDescription, java};

const NATIVE_METHOD: i32 = -3;
/// JVMTI does not answer during a safepoint.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_REMEMBERED: usize = 100_000;

type Answer = Option<(MethodName, Vec<LineEntry>)>;
type Question = (usize, Sender<Answer>);

/// A thread that names methods.
pub struct Namer(Mutex<Option<Sender<Question>>>);

impl Namer {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// # Safety
    /// `vm` must be up.
    pub unsafe fn start(&self, vm: *mut JavaVM, jvmti: Env) {
        let ((sender, questions), vm) = (mpsc::channel::<Question>(), vm as usize);
        // SAFETY: the caller's promise, and a JVM lasts as long as its process.
        let serve = move || unsafe { serve(vm as *mut JavaVM, jvmti, questions) };
        let thread = std::thread::Builder::new().name("stacktick-names".into());
        match stacktick_sampler::signals::with_all_blocked(|| thread.spawn(serve)) {
            Ok(_) => _ = self.0.lock().map(|mut slot| *slot = Some(sender)),
            Err(error) => {
                java::warn(format!("Java frames have no names, as no thread could start: {error}"))
            }
        }
    }

    pub fn stop(&self) {
        // The thread stays asleep, since to wake it in a VM that is ending would block it.
        let _ = self.0.lock().map(|mut slot| std::mem::forget(slot.take()));
    }

    fn ask(&self, method: usize) -> Answer {
        (!java::is_forked_copy()).then_some(())?;
        let (reply, answer) = mpsc::channel();
        self.0.lock().ok()?.as_ref()?.send((method, reply)).ok()?;
        answer.recv_timeout(PATIENCE).ok()?
    }
}

unsafe fn serve(vm: *mut JavaVM, jvmti: Env, questions: mpsc::Receiver<Question>) {
    stacktick_sampler::threads::exclude_current();
    let name = c"stacktick-names".as_ptr().cast_mut();
    let (mut arguments, mut env) = (
        JavaVMAttachArgs { version: JNI_VERSION_1_2, name, group: ptr::null_mut() },
        ptr::null_mut(),
    );
    // SAFETY: the VM is up, the environment is this thread's, and the ids came from the VM.
    unsafe {
        if ((**vm).v1_4.AttachCurrentThreadAsDaemon)(vm, &mut env, (&raw mut arguments).cast())
            != JNI_OK
        {
            return;
        }
        let env: *mut JNIEnv = env.cast();
        for (method, reply) in questions {
            ((**env).v1_2.PushLocalFrame)(env, 4);
            let answer = jvmti.method_names(method as jmethodID).and_then(
                |[class, file, name, signature]| {
                    let class = class.strip_prefix(b"L")?.strip_suffix(b";")?;
                    let lines = jvmti.lines(method as jmethodID).unwrap_or_default();
                    Some((MethodName::new(class, &name, &signature, &file)?, lines))
                },
            );
            ((**env).v1_2.PopLocalFrame)(env, ptr::null_mut());
            let _ = reply.send(answer);
        }
    }
}

struct Known {
    function: Id<Function>,
    lines: Vec<LineEntry>,
    is_hidden: bool,
}

pub struct AsgctResolver {
    namer: &'static Namer,
    /// The VM never gives an id to another method.
    methods: FxHashMap<usize, Option<Known>>,
    locations: FxHashMap<RawFrame, Id<Location>>,
}

impl AsgctResolver {
    pub fn new(namer: &'static Namer) -> Self {
        Self { namer, methods: FxHashMap::default(), locations: FxHashMap::default() }
    }
}

impl Resolver for AsgctResolver {
    fn runtime(&self) -> String {
        java::runtime("asgct")
    }

    fn owns(&self, module: &Module) -> bool {
        java::is_library(module)
    }

    fn begin_drain(&mut self, writer: &mut StreamWriter) {
        java::write_warnings(writer);
        if self.locations.len() > MOST_REMEMBERED {
            self.forget();
        }
    }

    fn forget(&mut self) {
        (self.methods, self.locations) = Default::default();
    }

    fn frame(
        &mut self,
        raw: RawFrame,
        _: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        Some(*self.locations.entry(raw).or_insert_with(|| {
            let known = self.methods.entry(raw.subject()).or_insert_with(|| {
                let (name, lines) = self.namer.ask(Some(raw.subject()).filter(|&id| id != 0)?)?;
                Some(Known { function: name.write(writer), lines, is_hidden: name.is_plumbing() })
            });
            let Some(known) = known else {
                // A method without an id was loaded before we could ask for one.
                return writer.marker(if raw.subject() == 0 {
                    Marker::UnknownJava
                } else {
                    Marker::Unloaded
                });
            };
            let (index, lines) =
                (raw.detail() as i32, known.lines.iter().map(|entry| (entry.start, entry.line)));
            let frame = names::frame(
                known.function,
                FrameKind::Java,
                index == NATIVE_METHOD,
                index.try_into().ok(),
                lines,
            );
            writer.location(None, &[Frame { hidden: known.is_hidden, ..frame }])
        }))
    }

    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription) {
        match java::jvm().and_then(|jvm| jvm.hotspot.as_ref()) {
            Some(hotspot) => hotspot.describe_thread(sample, thread),
            None => thread.role = names::role_of(&thread.name),
        }
    }
}
