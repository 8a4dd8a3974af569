//! The programs of the tests of `alloc` and `lock`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use stacktick_testkit::{Jdk, compile_c, run, workload};

use crate::common::{Stacks, stacktick};

pub const MB: f64 = (1 << 20) as f64;

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("probed");
    let source = |name: &str| workload(&format!("events/{name}"));
    let jdk = Jdk::new(8);
    jdk.compile(
        &["Allocating.java", "Contending.java", "Leaking.java", "Nothing.java"].map(source),
        &folder,
    );
    let arenas = source("Arenas.java");
    run(Command::new(Jdk::new(25).bin("javac"))
        .args(["-Xlint:all", "-Werror", "-d"])
        .arg(&folder)
        .arg("-cp")
        .args([&folder, &arenas]));
    compile_c(&source("leaking.c"), &folder.join("libleaking.so"), &jdk.library_flags());
    compile_c(&source("footprint.c"), &folder.join("footprint"), &["-pthread"]);
    compile_c(&source("heap.c"), &folder.join("heap"), &["-Wl,-z,lazy"]);
    compile_c(&source("heap.c"), &folder.join("heap-sealed"), &["-fno-plt", "-Wl,-z,now,-z,relro"]);
    compile_c(&source("heap.c"), &folder.join("heap-fixed"), &["-fno-pie", "-no-pie"]);
    compile_c(&source("mutexes.c"), &folder.join("mutexes"), &["-Wl,-z,lazy"]);
    compile_c(&source("probed_hosts.c"), &folder.join("probed_hosts"), &["-Wl,-z,lazy"]);
    compile_c(&source("nothrow.cc"), &folder.join("nothrow"), &["-fno-builtin", "-lstdc++"]);
    for name in ["heap_plugin", "allocator", "lock_counter"] {
        run(Command::new("g++")
            .args(["-O2", "-g", "-fno-builtin", "-shared", "-fPIC", "-o"])
            .args([folder.join(format!("{name}.so")), source(&format!("{name}.cc"))]));
    }
    folder
});

pub fn built(name: &str) -> PathBuf {
    BUILT.join(name)
}

/// Takes a program and its arguments.
pub fn native(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(built(words.next().unwrap()));
    command.args(words);
    command
}

/// Takes flags, a class and its arguments.
pub fn java(version: u32, words: &str) -> Command {
    let mut java = Command::new(Jdk::new(version).bin("java"));
    java.arg(format!("-Djava.library.path={}", BUILT.display()));
    java.arg("-cp").arg(&*BUILT).args(words.split_whitespace());
    java
}

/// The weight of the stacks through `function` that end in `subject` must be within 10%.
#[track_caller]
pub fn assert_near(stacks: &Stacks, [function, subject]: [&str; 2], expected: f64) {
    let found = stacks.through(&[function]).matching(|frames| frames.last().unwrap() == subject);
    let ratio = found.weight() as f64 / expected;
    println!("{function} {subject}: {ratio:.3}");
    assert!((0.9..1.1).contains(&ratio), "{function} has {ratio:.3} of {expected}:\n{stacks}");
}

/// A process that is killed when this is dropped.
pub struct Running(pub Child, BufReader<ChildStdout>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    pub fn tell(&mut self, text: &str) {
        self.0.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// The rest of the next line that starts so.
    pub fn hear(&mut self, start: &str) -> String {
        let mut lines = (&mut self.1).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.strip_prefix(start)?.to_owned())).expect("it ended early")
    }

    /// Starts `record --pid`, and returns once the recording has had its first round.
    pub fn record(&self, options: &[&str], file: &Path) -> Self {
        let pid = self.0.id().to_string();
        let record =
            Self::start(stacktick().args(["record", "--pid", &pid, "-o"]).arg(file).args(options));
        let deadline = Instant::now() + Duration::from_secs(60);
        let has_begun = || {
            let profile = std::fs::File::open(file).ok().map(stacktick_profile::recording::read);
            profile.and_then(Result::ok).is_some_and(|profile| !profile.processes.is_empty())
        };
        while !has_begun() {
            assert!(Instant::now() < deadline, "the recording did not begin");
            std::thread::sleep(Duration::from_millis(20));
        }
        record
    }

    /// As Ctrl-C does.
    pub fn interrupt(mut self) {
        run(Command::new("kill").args(["-INT", &self.0.id().to_string()]));
        self.0.wait().unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
