//! `stacktick report`, `stacktick view` and `stacktick diff`, run as their users run them.

mod assembly;
mod browser;
mod calls;
mod diff;
mod files;
mod imports;
#[path = "../common/listing.rs"]
mod listing;
mod mission_control;
mod planted;
mod sources;
mod text;
mod view;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use stacktick_profile::recording::{FunctionName, Header, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Frame, FrameKind, Id, Line, Process, Thread, ThreadRole};
use stacktick_profile::{StackNode, ThreadState, Unit};
use stacktick_testkit::text;
use tempfile::TempDir;

/// An empty project folder, beside a home folder, to run commands in.
struct Scene(TempDir);

impl Scene {
    fn new() -> Self {
        let scene = Self(TempDir::new().unwrap());
        fs::create_dir(scene.0.path().join("project")).unwrap();
        fs::create_dir(scene.path("../home")).unwrap();
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    /// Returns the file's canonical path.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::canonicalize(path).unwrap().display().to_string()
    }

    fn read(&self, name: &str) -> String {
        text(&fs::read(self.path(name)).unwrap())
    }

    fn file_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// `arguments` are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stacktick"));
        command.args(arguments.split(' ')).current_dir(self.path(""));
        command.env("HOME", self.path("../home"));
        for name in
            ["COLUMNS", "CLICOLOR_FORCE", "NO_COLOR", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]
        {
            command.env_remove(name);
        }
        command
    }

    fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    fn output(&self, arguments: &str) -> String {
        text(&stacktick_testkit::run(&mut self.command(arguments)).stdout)
    }

    /// The message of a command that must fail, and print nothing else.
    fn error(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert_eq!(
            (output.status.code(), text(&output.stdout).as_str()),
            (Some(2), ""),
            "{arguments}"
        );
        text(&output.stderr)
    }
}

/// Writes a recording whose samples are 10 ms apart.
struct Recorder {
    writer: StreamWriter,
    event: Event,
    thread: Id<Thread>,
    /// Of the frames that are no markers.
    kind: FrameKind,
    state: ThreadState,
    weight: u64,
    start_us: u64,
    unix_us: u64,
}

impl Recorder {
    fn new() -> Self {
        Self::of(Process {
            pid: 40,
            name: "app".into(),
            command: vec!["./app".into()],
            ..Process::default()
        })
    }

    fn of(process: Process) -> Self {
        let mut writer = StreamWriter::new(process.pid.into());
        writer.describe_process(&process);
        let thread = writer.thread(process.pid.into(), "main", ThreadRole::Application);
        let event = Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 10_000_000 };
        // In 2100, so that no source file is newer.
        let start_us = 4_102_444_800_000_000;
        let (kind, state) = (FrameKind::Native, ThreadState::Running);
        Self { writer, event, thread, kind, state, weight: 1, start_us, unix_us: start_us + 1 }
    }

    /// Sets the time of the next sample.
    fn at(&mut self, milliseconds: u64) -> &mut Self {
        self.unix_us = self.start_us + 1 + milliseconds * 1000;
        self
    }

    /// Frames are joined by `;`, and each is `name` or `name@file:line`.
    fn add(&mut self, frames: &str, samples: usize) -> &mut Self {
        let stack = frames.split(';').fold(None, |caller, frame| {
            let (name, place) = frame.split_once('@').unwrap_or((frame, ":0"));
            let (file, line) = place.rsplit_once(':').unwrap();
            let function = self.writer.function(FunctionName { name, file, ..Default::default() });
            let kind = if name.starts_with('[') { FrameKind::Marker } else { self.kind };
            let frame = Frame {
                line: Line::from_code(line.parse().unwrap()),
                ..Frame::new(function, kind)
            };
            let location = self.writer.location(None, &[frame]);
            Some(self.writer.node(caller, location))
        });
        self.add_stack(stack.unwrap(), samples)
    }

    fn add_stack(&mut self, stack: Id<StackNode>, samples: usize) -> &mut Self {
        for _ in 0..samples {
            let Self { unix_us, weight, thread, state, .. } = *self;
            let sample =
                WrittenSample { state, ..WrittenSample::new(unix_us, weight, thread, stack) };
            self.writer.sample(&self.event, sample);
            self.unix_us += 10_000;
        }
        self
    }

    fn finish(&mut self) -> Vec<u8> {
        self.finish_with_cpu(0)
    }

    fn finish_with_cpu(&mut self, milliseconds: u64) -> Vec<u8> {
        self.writer.set_clocks(stacktick_profile::recording::Clocks {
            now: std::time::Duration::from_micros(self.unix_us),
            cpu: std::time::Duration::from_nanos(milliseconds * 1_000_000),
            ..Default::default()
        });
        let header = Header { run: self.start_us * 1000, closed: true, write_error: 0 };
        [&header.encode()[..], &self.writer.take_chunks()].concat()
    }
}

/// Asserts that some line contains `expected`, where each run of spaces counts as one.
#[track_caller]
fn assert_line(output: &str, expected: &str) {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        output.lines().any(|line| squeezed(line).contains(expected)),
        "no `{expected}` in:\n{output}"
    );
}
