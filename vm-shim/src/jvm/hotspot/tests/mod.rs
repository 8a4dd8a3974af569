//! Walks each kind of frame, in memory that is captured from a real JVM. No agent is loaded, and no
//! handler runs. The JVM's libraries are not this process's, so only Java frames are compared.

mod capture;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod registers;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::unistd::Pid;
use stacktick_sampler::{RawFrame, STACK_SLOTS, Stack};
use stacktick_sys::elf::Image;
use stacktick_sys::memory::read;
use stacktick_sys::with_std::*;
use stacktick_testkit::{Jdk, workload};
use stacktick_unwind::Cursor;

use self::capture::Capture;
use super::views::code::{Blob, CodeCache};
use super::views::frames::JavaFrame;
use super::views::layout::Layout;
use super::views::method::Method;
use super::views::scopes;
use super::views::thread::Thread;
use super::{Tables, validation, walk};

/// What the innermost frame of `Kinds.java` does.
#[derive(Clone, Copy)]
enum Work {
    Compute,
    Copy,
    Sleep,
    Yield,
}

struct Running {
    java: Child,
    thread: Pid,
    layout: &'static Layout,
}

impl Running {
    fn new(jdk: &Jdk, flag: &str, work: Work) -> Self {
        let classes = tempfile::TempDir::new().unwrap();
        jdk.compile(&[workload("jvm/Kinds.java")], classes.path());
        let mut java = Command::new(jdk.bin("java"));
        let commands = ["quiet", "exclude,Kinds::interpreted", "dontinline,Kinds::leaf"];
        java.args(commands.map(|command| format!("-XX:CompileCommand={command}")));
        java.args([flag, "-Xbatch", "-Djdk.virtualThreadScheduler.parallelism=1", "-cp"]);
        java.arg(classes.path()).args(["Kinds", &(work as u8).to_string()]);
        let (mut java, mut path) = (java.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(java.stdout.take().unwrap()).read_line(&mut path).unwrap();
        let thread = Pid::from_raw(path.trim().rsplit('/').next().unwrap().parse().unwrap());
        let maps = std::fs::read_to_string(format!("/proc/{thread}/maps")).unwrap();
        let library = maps.lines().find(|line| line.ends_with("/libjvm.so")).unwrap();
        let start = usize::from_str_radix(library.split('-').next().unwrap(), 16).unwrap();
        let [layout, _] = Capture::twice(thread, |_| {
            let symbols = Image { start, bias: start }.dynamic().unwrap();
            Layout::read(&Tables::read(|name| symbols.exported(name.to_bytes())).unwrap()).unwrap()
        });
        Self { java, thread, layout: Box::leak(Box::new(layout)) }
    }

    fn vm_thread(&self, capture: &Capture) -> Option<Thread> {
        let specifics = (capture.thread_pointer..).step_by(8).take(200).filter_map(read);
        let mut threads = specifics.map(|address| Thread(self.layout, address));
        threads.find(|it| it.tid() == Some(self.thread.as_raw() as u32))
    }

    /// Outermost first, from `Kinds.interpreted` on, each with its kind.
    fn walk(&self, capture: &Capture) -> Vec<String> {
        let layout = self.layout;
        let thread = self.vm_thread(capture);
        let (code, mut slots) =
            (CodeCache::read(layout).unwrap(), [RawFrame::default(); STACK_SLOTS]);
        let top = Cursor::at_signal(&capture.context);
        let frames =
            Stack::collect(&mut slots, |stack| walk::run(layout, &code, thread, top, stack));
        let frames = frames.iter().rev().filter_map(|&frame| JavaFrame::from_raw(frame));
        let names = frames.flat_map(|frame| names(layout, frame));
        names.skip_while(|name| !name.starts_with("interpreted")).collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.java.kill().and_then(|()| self.java.wait()).unwrap();
    }
}

fn names(layout: &'static Layout, frame: JavaFrame) -> Vec<String> {
    let name = |method: Method, kind| {
        format!("{}:{kind}", String::from_utf8(method.name().unwrap().to_vec().unwrap()).unwrap())
    };
    match frame {
        JavaFrame::Interpreted { method, .. } => vec![name(Method(layout, method), "i")],
        JavaFrame::Compiled { nmethod, offset, position, .. } => {
            let blob = Blob(layout, nmethod);
            let kind = match (blob.is_native_wrapper(), blob.is_by_c2().unwrap()) {
                (true, _) => "native",
                (_, true) => "c2",
                (_, false) => "c1",
            };
            let inlined = scopes::at(blob, offset, position).filter(|scope| !scope.is_outermost());
            let mut names = Vec::from_iter(inlined.map(|scope| name(scope.method, "inlined")));
            names.push(name(blob.method().unwrap(), kind));
            names.into_iter().rev().collect()
        }
        _ => vec!["stub".into()],
    }
}

/// Nearly all the time is in the innermost of `callers`, or in a frame beneath it that starts or
/// ends with `top`. No stack may hold other frames in the callers' places.
fn check(jdk: &Jdk, flag: &str, work: Work, callers: &[&str], top: &str) {
    let (jvm, mut hits, mut last) = (Running::new(jdk, flag, work), 0, Vec::new());
    for _ in 0..400 {
        std::thread::sleep(Duration::from_millis(1));
        let [stopped, replayed] = Capture::twice(jvm.thread, |capture| jvm.walk(capture));
        assert_eq!(stopped, replayed);
        let is_printing = stopped.get(1).is_some_and(|name| name.starts_with("println"));
        // Any call or return may pass through a stub: an adapter, or a continuation's barrier.
        let methods =
            &stopped[..stopped.iter().rposition(|it| it != "stub").map_or(0, |at| at + 1)];
        let is_right = methods.iter().zip(callers).all(|(found, wanted)| found == wanted);
        assert!(is_right || is_printing, "{stopped:?}");
        let is_top = |name: &String| name.starts_with(top) || name.ends_with(top);
        hits += usize::from(methods.len() >= callers.len() && stopped.last().is_some_and(is_top));
        if hits == 20 {
            return;
        }
        last = stopped;
    }
    panic!("only {hits} stacks ended in {top}; the last was {last:?}");
}

const INTERPRETED: [&str; 4] = ["interpreted:i", "compiled:i", "inlined:i", "leaf:i"];
const BY_C1: [&str; 4] = ["interpreted:i", "compiled:c1", "inlined:inlined", "leaf:c1"];
const BY_C2: [&str; 4] = ["interpreted:i", "compiled:c2", "inlined:inlined", "leaf:c2"];
const ONLY_C2: &str = "-XX:-TieredCompilation";

macro_rules! releases {
    ($($name:ident: $jdk:expr),*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn interpreter_frames_lead_to_their_callers() {
                check(&$jdk, "-Xint", Work::Compute, &INTERPRETED, "leaf");
            }

            #[test]
            fn compiled_frames_of_either_compiler_have_their_inlined_methods() {
                check(&$jdk, "-XX:TieredStopAtLevel=1", Work::Compute, &BY_C1, "leaf");
                check(&$jdk, ONLY_C2, Work::Compute, &BY_C2, "leaf");
            }

            #[test]
            fn a_stub_leads_to_the_method_that_called_it() {
                check(&$jdk, ONLY_C2, Work::Copy, &BY_C2, "stub");
            }

            #[test]
            fn a_thread_in_the_vm_is_walked_from_its_anchor_and_native_wrapper() {
                check(&$jdk, ONLY_C2, Work::Sleep, &BY_C2, ":native");
            }
        }
    )*};
}
releases!(
    system: Jdk::of_system(),
    jdk_8: Jdk::new(8),
    jdk_11: Jdk::new(11),
    jdk_17: Jdk::new(17),
    jdk_21: Jdk::new(21),
    jdk_25: Jdk::new(25)
);

#[test]
fn from_jdk_21_a_resumed_virtual_thread_has_the_frames_that_wait_in_the_heap() {
    for jdk in [21, 25].map(Jdk::new) {
        check(&jdk, ONLY_C2, Work::Yield, &BY_C2, "leaf");
        check(&jdk, "-Xint", Work::Yield, &INTERPRETED, "leaf");
    }
}

#[test]
fn validation_notices_interpreter_frames_of_another_layout() {
    let mut jvm = Running::new(&Jdk::of_system(), "-Xint", Work::Sleep);
    let makes_sense = |jvm: &Running| {
        let attempt = |capture: &Capture| {
            let code = CodeCache::read(jvm.layout).unwrap();
            let methods = validation::waiting_methods(&code, jvm.vm_thread(capture)?)?;
            Some(methods.len() > INTERPRETED.len() && methods.iter().all(Option::is_some))
        };
        (0..100).filter_map(|_| Capture::twice(jvm.thread, attempt)[0]).filter(|&it| it).count()
    };
    assert!(makes_sense(&jvm) > 50);
    // SAFETY: a layout owns nothing, and the original is not used again.
    let moved = Layout {
        bytecode_slot: jvm.layout.bytecode_slot + 8,
        ..unsafe { std::ptr::read(jvm.layout) }
    };
    jvm.layout = Box::leak(Box::new(moved));
    assert_eq!(makes_sense(&jvm), 0);
}
