//! The profilers and programs, built once, and how to put one into the other.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use stacktick_profile::{Profile, recording};
use stacktick_testkit::{Jdk, compile_c, repository, run, text, tool, workload};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "it is the peer's name")]
pub enum Profiler {
    None,
    EmptyHandler,
    Stacktick,
    AsyncProfiler,
    FlightRecorder,
    Gperftools,
}

/// Those that can profile a native program.
pub const NATIVE_PEERS: [(Profiler, &str); 2] =
    [(Profiler::AsyncProfiler, "async-profiler"), (Profiler::Gperftools, "gperftools")];

pub struct Lab {
    folder: TempDir,
    pub jdk: Jdk,
    agent: PathBuf,
    /// How many times each comparison is repeated: `ROUNDS`, or 5.
    pub rounds: usize,
}

impl Lab {
    pub fn new() -> Self {
        let (folder, jdk) = (TempDir::new().expect("there is a temporary folder"), Jdk::new(25));
        let program = |name: &str| repository().join("benches/programs").join(name);
        for name in ["handler_clock", "empty_handler"] {
            compile_c(
                &program(&format!("{name}.c")),
                &folder.path().join(format!("{name}.so")),
                &["-shared", "-fPIC"],
            );
        }
        for name in ["depth", "mallocs"] {
            compile_c(&program(&format!("{name}.c")), &folder.path().join(name), &[""; 0]);
        }
        let workloads =
            ["Server", "Crowd", "Traced"].map(|name| workload(&format!("jvm/{name}.java")));
        jdk.compile(
            &[
                &["Classes.java", "Generating.java", "Idle.java", "Yielding.java"].map(program)[..],
                &workloads,
            ]
            .concat(),
            folder.path(),
        );
        let jar = tool("jars/async-profiler-4.6.jar");
        run(Command::new("unzip")
            .arg("-qj")
            .arg(jar)
            .arg("linux-x64/libasyncProfiler.so")
            .current_dir(&folder));
        let agent = text(&run(stacktick().arg("agent-path")).stdout).trim_end().into();
        let rounds =
            env::var("ROUNDS").map_or(5, |rounds| rounds.parse().expect("ROUNDS is a number"));
        Self { folder, jdk, agent, rounds }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn java(&self, words: &str) -> Command {
        let mut java = Command::new(self.jdk.bin("java"));
        let class_path =
            format!("{}:{}", self.path("").display(), tool("jars/h2-2.2.224.jar").display());
        java.args(["-cp", &class_path]).args(words.split(' '));
        java
    }

    pub fn javac(&self) -> Command {
        self.jdk.javac_workload(&self.path("javac"))
    }

    pub fn depth(&self, words: &str) -> Command {
        let mut command = Command::new(self.path("depth"));
        command.args(words.split(' '));
        command
    }

    /// Each profiler is loaded as its manual says, and writes timestamped samples to `out.*`.
    pub fn under(&self, profiler: Profiler, interval_ms: u64, command: &Command) -> Command {
        self.under_with(profiler, interval_ms, "", command)
    }

    /// `more` are further options of that profiler, each with a comma after it.
    pub fn under_with(
        &self,
        profiler: Profiler,
        interval_ms: u64,
        more: &str,
        command: &Command,
    ) -> Command {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default();
        let prefix =
            [("java", ""), ("javac", "-J")].into_iter().find(|jvm| name == jvm.0).map(|jvm| jvm.1);
        let mut profiled = Command::new(command.get_program());
        let _ = ["out.tick", "out.jfr", "out.prof"].map(|old| fs::remove_file(self.path(old)));
        let mut load = |library: &Path, variable: &str, options: String| match prefix {
            Some(prefix) => {
                _ = profiled.arg(format!("{prefix}-agentpath:{}={options}", library.display()))
            }
            None => _ = profiled.env("LD_PRELOAD", library).env(variable, options),
        };
        match profiler {
            Profiler::None => {}
            Profiler::Stacktick => load(
                &self.agent,
                "STACKTICK",
                format!("{more}output=out.tick,interval={interval_ms}ms"),
            ),
            Profiler::AsyncProfiler => {
                let stacks = if prefix.is_some() { "" } else { "cstack=dwarf," };
                let options = format!(
                    "start,event=ctimer,interval={interval_ms}ms,{stacks}{more}file=out.jfr"
                );
                load(&self.path("libasyncProfiler.so"), "ASPROF_COMMAND", options);
            }
            Profiler::Gperftools => {
                profiled
                    .env("LD_PRELOAD", "libprofiler.so.0")
                    .env("CPUPROFILE", "out.prof")
                    .env("CPUPROFILE_FREQUENCY", (1000 / interval_ms).to_string());
            }
            Profiler::EmptyHandler => {
                profiled
                    .env("LD_PRELOAD", self.path("empty_handler.so"))
                    .env("EMPTY_INTERVAL_NS", format!("{interval_ms}000000"));
            }
            Profiler::FlightRecorder => {
                let settings =
                    format!("jdk.ExecutionSample#period={interval_ms}ms,filename=out.jfr");
                profiled.arg(format!(
                    "{}-XX:StartFlightRecording={settings}",
                    prefix.unwrap_or_default()
                ));
            }
        }
        profiled.args(command.get_args()).current_dir(self.path(""));
        profiled
    }

    /// What stacktick wrote last.
    pub fn recording(&self) -> Profile {
        recording::read(File::open(self.path("out.tick")).expect("it was recorded"))
            .expect("it is a recording")
    }

    pub fn converter(&self) -> Command {
        let mut java = Command::new(self.jdk.bin("java"));
        java.arg("-jar").arg(tool("jars/jfr-converter-4.5.jar")).current_dir(self.path(""));
        java
    }
}

/// The command that was built beside this program.
pub fn stacktick() -> Command {
    Command::new(env::current_exe().expect("a program has a path").with_file_name("stacktick"))
}
