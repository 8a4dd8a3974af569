//! `stacktick push`, against a real OpenTelemetry Collector and against scripted answers.

mod answers;
mod follow;
mod otelcol;
mod otlp;
mod pyroscope;
mod scripted;
mod secure;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant, SystemTime};

use stacktick_profile::recording::{FunctionName, Header, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Frame, FrameKind, LabelSet, Line, Process};
use stacktick_profile::{ThreadRole, Unit};
use stacktick_testkit::{run, text};
use tempfile::TempDir;

const START_US: u64 = 1_700_000_000_000_000;
const PERIOD_NS: u64 = 10_000_000;
/// Enough for a machine that is busy with other tests.
const PATIENCE: Duration = Duration::from_secs(120);

type Totals = BTreeMap<String, u64>;

fn totals<K: Into<String>>(pairs: impl IntoIterator<Item = (K, u64)>) -> Totals {
    let mut totals = Totals::new();
    pairs.into_iter().for_each(|(key, value)| *totals.entry(key.into()).or_default() += value);
    totals
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "no `{expected}` in:\n{text}");
}

/// A process that ends with the test, and the file with its standard error.
struct Running(Child, PathBuf);

impl Running {
    fn start(command: &mut Command, log: PathBuf) -> Self {
        Self(command.stderr(File::create(&log).unwrap()).spawn().unwrap(), log)
    }

    #[track_caller]
    fn wait_for(&mut self, words: &str) {
        wait_until(|| {
            let ended = self.0.try_wait().unwrap();
            let log = text(&fs::read(&self.1).unwrap());
            assert!(ended.is_none() || log.contains(words), "it ended without `{words}`:\n{log}");
            log.contains(words)
        });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A folder to run commands in.
struct Scene(TempDir);

impl Scene {
    /// With a profile.tick whose three samples are in `work`.
    fn new() -> Self {
        let scene = Self(TempDir::new().unwrap());
        scene.write("profile.tick", Recorder::new(0).add("main;work", 3).finish());
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The file appears whole, and as one that was written a while ago.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.path("draft");
        fs::write(&draft, content).unwrap();
        let earlier = SystemTime::now() - Duration::from_secs(60);
        File::open(&draft).unwrap().set_modified(earlier).unwrap();
        fs::rename(draft, self.path(name)).unwrap();
    }

    /// `arguments` are split at spaces. No variable of the caller's can name another server.
    fn push(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stacktick"));
        command.arg("push").args(arguments.split_whitespace()).current_dir(&self.0).env_clear();
        command
    }
}

/// The messages of a command that must succeed.
fn messages(command: &mut Command) -> String {
    text(&run(command).stderr)
}

/// The messages of a command that must fail.
#[track_caller]
fn error(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", text(&output.stderr));
    text(&output.stderr)
}

/// Writes a recording of the program `shop`, whose samples are 10 ms apart by default.
struct Recorder {
    writer: StreamWriter,
    event: Event,
    thread: &'static str,
    labels: Vec<(&'static str, &'static str)>,
    weight: u64,
    unix_us: u64,
    gap_us: u64,
    closed: bool,
}

impl Recorder {
    /// One run's file for the given minute.
    fn new(minute: u64) -> Self {
        let mut writer = StreamWriter::new(40);
        let command = vec!["./shop".into(), "--password=hunter2".into()];
        writer.describe_process(&Process {
            pid: 40,
            name: "shop".into(),
            command,
            ..Process::default()
        });
        let event = Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: PERIOD_NS };
        let unix_us = START_US + minute * 60_000_000;
        Self {
            writer,
            event,
            thread: "main",
            labels: Vec::new(),
            weight: 1,
            unix_us,
            gap_us: PERIOD_NS / 1000,
            closed: true,
        }
    }

    /// Frames are joined by `;`. Each is in shop.c, at the line that is its depth.
    fn add(&mut self, frames: &str, samples: usize) -> &mut Self {
        let stack = frames.split(';').zip(1..).fold(None, |caller, (name, line)| {
            let function =
                self.writer.function(FunctionName { name, file: "shop.c", ..Default::default() });
            let frame =
                Frame { line: Line::Number(line), ..Frame::new(function, FrameKind::Native) };
            let location = self.writer.location(None, &[frame]);
            Some(self.writer.node(caller, location))
        });
        let tid = if self.thread == "main" { 40 } else { 41 };
        let thread = self.writer.thread(tid, self.thread, ThreadRole::Application);
        let labels = LabelSet(self.labels.iter().map(|&(k, v)| (k.into(), v.into())).collect());
        let labels = (!labels.0.is_empty()).then(|| self.writer.label_set(&labels));
        for _ in 0..samples {
            self.unix_us += self.gap_us;
            let Self { unix_us, weight, .. } = *self;
            let sample = WrittenSample::new(unix_us, weight, thread, stack.unwrap());
            self.writer.sample(&self.event, WrittenSample { labels, ..sample });
        }
        self
    }

    fn finish(&mut self) -> Vec<u8> {
        self.writer.set_clocks(stacktick_profile::recording::Clocks {
            now: std::time::Duration::from_micros(self.unix_us),
            ..Default::default()
        });
        let header = Header { run: START_US * 1000, closed: self.closed, write_error: 0 };
        [&header.encode()[..], &self.writer.take_chunks()].concat()
    }
}

/// 75 intervals of `cpu` for the route /cart and 25 for /pay, in one function; 4,096 bytes of `alloc`.
fn shop_recording() -> Vec<u8> {
    let mut recorder = Recorder::new(0);
    recorder.labels = vec![("http.route", "/cart")];
    recorder.add("main;serve;größe<\"T\">", 75);
    (recorder.thread, recorder.weight) = ("worker 1", 5);
    recorder.labels = vec![
        ("http.route", "/pay"),
        ("span_id", "00f067aa0ba902b7"),
        ("trace_id", "4bf92f3577b34da6a3ce929d0e0e4736"),
    ];
    recorder.add("main;serve;größe<\"T\">", 5);
    recorder.event = Event { name: "alloc".into(), unit: Unit::Bytes, period: 1 };
    (recorder.labels, recorder.weight) = (Vec::new(), 1024);
    recorder.add("main;grow", 4).finish()
}
