//! Recording real programs with the built command, and asking what their stacks were.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use stacktick_profile::{Profile, recording};
use stacktick_testkit::{emulator, run, text};
use tempfile::TempDir;

/// The command, with a cache of its own.
pub fn stacktick() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stacktick"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn agent() -> PathBuf {
    text(&run(stacktick().arg("agent-path")).stdout).trim_end().into()
}

/// A finished `stacktick record`, which ran in a folder of its own.
pub struct Recorded {
    pub folder: TempDir,
    pub output: Output,
}

impl Recorded {
    /// Whatever the command's status. Its environment is taken over.
    pub fn attempt(options: &[&str], command: &Command) -> Self {
        let folder = TempDir::new().unwrap();
        let mut record = stacktick();
        record.current_dir(&folder).arg("record").args(options).arg("--");
        record.args(emulator(command.get_program().as_ref()));
        record.arg(command.get_program()).args(command.get_args());
        record.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self { output: record.output().unwrap(), folder }
    }

    /// The command must succeed.
    pub fn new(options: &[&str], command: &Command) -> Self {
        let recorded = Self::attempt(options, command);
        let status = recorded.output.status;
        assert!(
            status.success(),
            "{command:?}: {status}\n{}\n{}",
            recorded.stdout(),
            recorded.stderr()
        );
        recorded
    }

    pub fn stdout(&self) -> String {
        text(&self.output.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.output.stderr)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("profile.tick")
    }

    pub fn profile(&self) -> Profile {
        recording::read(File::open(self.path()).unwrap()).unwrap()
    }

    /// The text report.
    pub fn report(&self, options: &[&str]) -> String {
        text(&run(stacktick().arg("report").arg(self.path()).args(options)).stdout)
    }

    pub fn stacks(&self, report_options: &[&str]) -> Stacks {
        Stacks::of(&self.path(), report_options)
    }

    /// For a run of `FourEvents.java`.
    #[track_caller]
    pub fn assert_has_four_events(&self) {
        for (options, method) in [
            (&["-e", "cpu"][..], "FourEvents.compute"),
            (&["-e", "wall"], "FourEvents.sleep"),
            (&["-e", "alloc"], "FourEvents.allocate"),
            (&["-e", "lock"], "FourEvents.enter"),
            (&["-e", "lock", "--thread", "a name of over 15 bytes"], "FourEvents.acquire"),
        ] {
            let all = self.stacks(options);
            let found = all.through(&[method]);
            assert!(found.weight() > 0, "no {method} in:\n{all}\n{}", self.stderr());
            let roots = ["FourEvents.main", "java.lang.Thread.run"];
            found.assert_most(0.95, |frames| {
                !frames[0].starts_with('[') && frames.iter().any(|it| roots.contains(&it.as_str()))
            });
        }
    }

    /// The sum of the numbers that the program printed as `name=N`.
    pub fn reported(&self, name: &str) -> f64 {
        let all = self.stdout() + &self.stderr();
        let values = all.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        let sum = values.map(|value| value.parse::<f64>().unwrap()).reduce(|sum, it| sum + it);
        sum.unwrap_or_else(|| panic!("the program did not print {name}=N:\n{all}"))
    }
}

/// Folded stacks, outermost frame first, with their weights. It displays the heaviest.
#[derive(Clone)]
pub struct Stacks(pub Vec<(Vec<String>, u64)>);

impl Stacks {
    pub fn of(file: &Path, report_options: &[impl AsRef<OsStr>]) -> Self {
        let folded = run(stacktick()
            .arg("report")
            .arg(file)
            .args(["--format", "folded"])
            .args(report_options));
        let parse = |line: &str| {
            let (frames, weight) = line.rsplit_once(' ').unwrap();
            (frames.split(';').map(str::to_owned).collect(), weight.parse().unwrap())
        };
        Self(text(&folded.stdout).lines().map(parse).collect())
    }

    pub fn weight(&self) -> u64 {
        self.0.iter().map(|stack| stack.1).sum()
    }

    pub fn matching(&self, keep: impl Fn(&[String]) -> bool) -> Self {
        Self(self.0.iter().filter(|stack| keep(&stack.0)).cloned().collect())
    }

    /// Those with these frames, in this order, though not necessarily next to each other.
    pub fn through(&self, path: &[&str]) -> Self {
        self.matching(|frames| {
            let mut frames = frames.iter();
            path.iter().all(|wanted| frames.any(|frame| frame == wanted))
        })
    }

    pub fn share_of(&self, all: &Self) -> f64 {
        assert!(all.weight() > 0, "there are no samples to take a share of");
        self.weight() as f64 / all.weight() as f64
    }

    /// Fails unless at least `share` of the weight passes `test`, and shows what did not.
    #[track_caller]
    pub fn assert_most(&self, share: f64, test: impl Fn(&[String]) -> bool) {
        let others = self.matching(|frames| !test(frames));
        let passed = 1.0 - others.share_of(self);
        assert!(
            passed >= share,
            "only {passed:.4} of {} passed, and not these:\n{others}",
            self.weight()
        );
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut stacks: Vec<_> = self.0.iter().collect();
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.1));
        for (frames, weight) in stacks.into_iter().take(15) {
            let mut frames = frames.clone();
            if frames.len() > 40 {
                frames.splice(15..frames.len() - 20, ["...".to_owned()]);
            }
            writeln!(out, "{weight:6} {}", frames.join(";"))?;
        }
        Ok(())
    }
}
