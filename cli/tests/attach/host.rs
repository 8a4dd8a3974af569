//! A running program, and the commands that look into it.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use stacktick_profile::recording::Tally;
use stacktick_testkit::{Jdk, compile_c, run, text};
use tempfile::TempDir;

use crate::common::{Recorded, agent, stacktick};

pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("attach");
    Jdk::new(8).compile(&[program("Service.java")], &folder);
    compile_c(&program("service.c"), &folder.join("service"), &["-g"]);
    folder
});

pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/attach/programs").join(name)
}

/// Takes flags, a class and its arguments.
pub fn java(version: u32, words: &str) -> Command {
    let mut java = Command::new(Jdk::new(version).bin("java"));
    java.arg("-cp").arg(&*BUILT).args(words.split_whitespace());
    java
}

pub fn native(words: &str) -> Command {
    let mut service = Command::new(BUILT.join("service"));
    service.args(words.split_whitespace());
    service
}

pub fn idle_native(words: &str) -> Command {
    let mut service = native(words);
    service.env("LD_PRELOAD", agent()).env("STACKTICK", "start=no");
    service
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A folder that any user can write to.
pub fn open_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    folder
}

/// What a command that must fail says.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{command:?}: {}", text(&output.stderr));
    assert_eq!(text(&output.stdout), "");
    text(&output.stderr)
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}

/// It is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Host {
    pub pid: u32,
    /// What it printed before `ready`.
    pub greeting: String,
    process: Process,
    output: BufReader<ChildStdout>,
    errors: File,
}

impl Drop for Host {
    fn drop(&mut self) {
        eprint!("{}", text(&contents(&mut self.errors)));
    }
}

fn contents(file: &mut File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

impl Host {
    pub fn start(command: Command) -> Self {
        let mut host = Self::spawn(command);
        host.await_ready();
        host
    }

    pub fn spawn(mut command: Command) -> Self {
        let errors = tempfile::tempfile().unwrap();
        command.stderr(errors.try_clone().unwrap());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { pid: child.id(), greeting: String::new(), process: Process(child), output, errors }
    }

    pub fn await_ready(&mut self) {
        while !self.greeting.ends_with("ready\n") {
            let count = self.output.read_line(&mut self.greeting).unwrap();
            assert!(count > 0, "it ended after {:?}", self.greeting);
        }
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn only_child(&self) -> u32 {
        let tasks = self.threads_named("").into_iter();
        let children: String =
            tasks.map(|tid| self.proc_file(&format!("task/{tid}/children"))).collect();
        children.trim().parse().unwrap()
    }

    /// It must still answer, have printed nothing else, and end well.
    #[track_caller]
    pub fn assert_unharmed(mut self) {
        self.process.0.stdin.take().unwrap().write_all(b"echo\n").unwrap();
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "echo\n");
        assert!(self.process.0.wait().unwrap().success());
    }

    /// For a program that ends with its input. Returns what else it printed.
    #[track_caller]
    pub fn assert_ends_well(mut self) -> String {
        drop(self.process.0.stdin.take());
        wait_until("it has ended", || self.process.0.try_wait().unwrap().is_some());
        let status = self.process.0.wait().unwrap();
        assert!(status.success(), "{status}");
        std::io::read_to_string(&mut self.output).unwrap()
    }

    pub fn stacks_command(&self, options: &[&str]) -> Command {
        let mut command = stacktick();
        command.args(["stacks", &self.pid.to_string()]).args(options);
        command
    }

    pub fn text(&self, options: &[&str]) -> String {
        text(&run(&mut self.stacks_command(options)).stdout)
    }

    pub fn json(&self, options: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[options, &["--format", "json"]].concat())).unwrap()
    }

    /// The one thread of that name.
    #[track_caller]
    pub fn thread(&self, name: &str, options: &[&str]) -> Value {
        let dump = self.json(&[options, &["--thread", name]].concat());
        assert_eq!(list(&dump["threads"]).len(), 1, "{dump:#}");
        dump["threads"][0].clone()
    }

    pub fn record_command(&self, options: &[&str]) -> Command {
        let mut command = stacktick();
        command.args(["record", "--pid", &self.pid.to_string()]).args(options);
        command
    }

    /// Goes on until there are some samples, however loaded the machine is.
    pub fn record(&self, options: &[&str]) -> Recorded {
        Recording::start(self.record_command(options)).interrupt()
    }

    pub fn count(&self, folder: &str) -> usize {
        fs::read_dir(format!("/proc/{}/{folder}", self.pid)).unwrap().count()
    }

    pub fn proc_file(&self, name: &str) -> String {
        text(&fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default())
    }

    pub fn timers(&self) -> usize {
        self.proc_file("timers").matches("ClockID:").count()
    }

    pub fn await_sleep(&self, name: &str) {
        let sleeps =
            |tid: &u32| self.proc_file(&format!("task/{tid}/status")).contains("(sleeping)");
        wait_until("it sleeps", || self.threads_named(name).iter().all(sleeps));
    }

    pub fn threads_named(&self, start: &str) -> Vec<u32> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap().flatten();
        let tids = tasks.map(|task| task.file_name().to_str().unwrap().parse().unwrap());
        tids.filter(|tid| self.proc_file(&format!("task/{tid}/comm")).starts_with(start)).collect()
    }
}

/// A `record` that is under way.
pub struct Recording {
    pub process: Process,
    pub folder: TempDir,
    words: File,
}

impl Recording {
    /// Returns once there are samples.
    pub fn start(mut command: Command) -> Self {
        let (folder, words) = (open_folder(), tempfile::tempfile().unwrap());
        command.current_dir(&folder).stderr(words.try_clone().unwrap());
        let mut recording = Self { process: Process(command.spawn().unwrap()), folder, words };
        recording.await_more_samples(15);
        recording
    }

    fn samples(&self) -> u64 {
        let file = File::open(self.folder.path().join("profile.tick"));
        file.map_or(0, |file| Tally::default().update(file).unwrap())
    }

    pub fn await_more_samples(&mut self, more: u64) {
        let count = self.samples() + more;
        wait_until("there are samples", || {
            let has_ended = self.process.0.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", text(&contents(&mut self.words)));
            self.samples() >= count
        });
    }

    pub fn interrupt(self) -> Recorded {
        signal(self.process.0.id(), libc::SIGINT);
        self.finish()
    }

    pub fn finish(mut self) -> Recorded {
        let (status, stderr) = (self.process.0.wait().unwrap(), contents(&mut self.words));
        assert!(status.success(), "{status}: {}", text(&stderr));
        let output = std::process::Output { status, stderr, stdout: Vec::new() };
        Recorded { folder: self.folder, output }
    }
}

pub fn signal(child: u32, signal: libc::c_int) {
    // SAFETY: it takes only numbers.
    assert_eq!(unsafe { libc::kill(child as libc::pid_t, signal) }, 0);
}

pub fn list(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

pub fn names(array: &Value) -> Vec<&str> {
    list(array).iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn frame<'a>(thread: &'a Value, name: &str) -> &'a Value {
    let found = list(&thread["frames"]).iter().find(|frame| frame["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not among {:#?}", names(&thread["frames"])))
}
