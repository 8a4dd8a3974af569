//! `stacktick record`: runs a command with the agent preloaded, or attaches to a process.

mod child;
mod events;
mod program;
mod running;
mod status_line;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use stacktick_collector::{Options, VARIABLE, begin_run};
use stacktick_profile::Profile;
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::recording::{self, RunFile};
use stacktick_symbolizer::Symbolizer;

use self::child::Child;
use self::status_line::StatusLine;
use crate::attach::parse_pid;
use crate::input::DEFAULT_FILE;
use crate::progress::with_progress;
use crate::words::{say, shell_word};
use crate::{agent, report};

/// Two rounds of a collector, in which it sees that the run is over and writes its last samples.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Record where a command and its descendants, or a running process, spend their time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stacktick record -- java -jar app.jar
  stacktick record -o build.tick -- make -j8
  stacktick record --delay 5s --duration 30s -- ./server
  stacktick record --pid 4242 --duration 30s
  stacktick record --rotate 60s --keep 500MB -o app.tick -- ./server")]
pub struct Args {
    /// The recording; an existing one becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    #[command(flatten)]
    events: events::EventArgs,
    /// The time between two samples of a thread [default: 10ms]
    #[arg(short, long, value_name = "TIME")]
    interval: Option<OsString>,
    /// Skip this much of the start, such as 5s
    #[arg(long, value_name = "TIME")]
    delay: Option<OsString>,
    /// Stop sampling after this long, such as 30s; the command runs on
    #[arg(long, value_name = "TIME")]
    duration: Option<OsString>,
    /// Finish the file this often, such as every 60s, as NAME.TIME.tick, and begin another
    #[arg(long, value_name = "TIME")]
    rotate: Option<OsString>,
    /// Delete the oldest finished files beyond this many, or this size, such as 500MB
    #[arg(long, value_name = "COUNT|SIZE")]
    keep: Option<OsString>,
    /// How Java stacks are walked: auto, vm, asgct or jvmti [default: auto]
    #[arg(long)]
    walker: Option<OsString>,
    /// The signal to sample with, until the program wants it for itself [default: SIGPROF]
    #[arg(long, value_name = "NAME|NUMBER")]
    signal: Option<OsString>,
    /// Go on until every descendant has ended
    #[arg(long)]
    wait_for_children: bool,
    /// Record this running JVM, or a process whose agent has start=no, until Ctrl-C
    #[arg(short, long, value_parser = parse_pid, conflicts_with_all = ["command", "wait_for_children"])]
    pid: Option<u32>,
    /// The command and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        let single = [
            ("interval", &self.interval),
            ("delay", &self.delay),
            ("duration", &self.duration),
            ("rotate", &self.rotate),
            ("keep", &self.keep),
            ("walker", &self.walker),
            ("signal", &self.signal),
        ];
        let given = single.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        for (name, value) in given {
            options.set(name, value)?;
        }
        self.events.apply(&mut options)?;
        options.check()?;
        let extension =
            self.output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if ["svg", "html", "gz", "pprof", "folded", "jfr", "json", "txt"]
            .contains(&extension.as_str())
        {
            let output = self.output.display();
            bail!(
                "record writes only recordings; leave out -o, and then run `stacktick report -o {output}`"
            );
        }
        options.output = path::absolute(&self.output)?;
        Ok(options)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut options = args.options()?;
    if let Some(pid) = args.pid {
        return running::record(pid, options, &args.output).map(|()| ExitCode::SUCCESS);
    }
    let name = &args.command[0];
    match program::find(name) {
        Ok(path) => program::obstacle(&path).iter().for_each(|obstacle| say(obstacle)),
        Err(error) => return Ok(program::refuse(name, &error)),
    }
    let agent = agent::path()?;
    let file = begin(&mut options, &args.output)?;

    let mut command = Command::new(name);
    command
        .args(&args.command[1..])
        .env(VARIABLE, options.encode())
        .env("LD_PRELOAD", preload(&agent));
    let mut status_line = StatusLine::new(&options.output)?;
    let mut child = match Child::spawn(command) {
        Ok(child) => child,
        Err(error) => return Ok(program::refuse(name, &error)),
    };
    let ending = child.wait(args.wait_for_children, &mut status_line);
    drop(status_line);
    let file = close(file, &options);
    if ending.has_survivors {
        say("descendants that still run are no longer sampled; --wait-for-children waits for them");
        thread::sleep(LAST_WORDS);
    }
    child.stop_relaying();
    // Whatever becomes of the recording, the status is the command's.
    let symbolize = |profile: &mut Profile| Symbolizer::new(Vec::new()).symbolize(profile);
    if let Err(error) = finish(file, &args.output, &options, symbolize) {
        say(&format!("{error:#}"));
    }
    Ok(ExitCode::from(ending.status))
}

/// Creates the recording, and gives the options its run.
fn begin(options: &mut Options, output: &Path) -> Result<RunFile> {
    let cannot_write = || format!("cannot write {}; choose another file with -o", output.display());
    let (run, moved) = begin_run(options).with_context(cannot_write)?;
    if let Some(old) = moved {
        let old = output.with_file_name(old.file_name().unwrap_or_default());
        say(&format!("the earlier recording is now {}", old.display()));
    }
    options.run = Some(run);
    RunFile::open(&options.output).with_context(cannot_write)
}

/// Ends the run, and gives its last file.
fn close(file: RunFile, options: &Options) -> io::Result<RunFile> {
    if options.rotate.is_some() {
        return file.close_rotating_run();
    }
    let _ = file.close_run();
    Ok(file)
}

/// Ours goes last, so that the others' hooks see the program's calls as they would without us.
fn preload(agent: &Path) -> OsString {
    let others = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty());
    others
        .iter()
        .map(OsString::as_os_str)
        .chain([agent.as_os_str()])
        .collect::<Vec<_>>()
        .join(OsStr::new(":"))
}

/// Adds the native frames' inlines and lines, and prints the summary.
fn finish(
    file: io::Result<RunFile>,
    output: &Path,
    options: &Options,
    symbolize: impl FnOnce(&mut Profile),
) -> Result<()> {
    let (name, delay) = (output.display(), options.delay);
    let file = file.with_context(|| format!("cannot finish {name}"))?;
    if file.start() != options.run.map(Duration::from_nanos) {
        say("what follows is of the last file alone; the earlier ones are beside it");
    }
    if file.file().metadata()?.nlink() == 0 {
        bail!(
            "{name} was deleted during the run, and sampling stopped there; record it elsewhere with -o"
        );
    }
    let mut profile =
        recording::read(file.file()).with_context(|| format!("cannot read {name}"))?;
    if profile.samples.is_empty() {
        profile.warnings.iter().for_each(|warning| say(warning));
        match profile.processes.len() {
            0 => bail!(
                "{name} has no samples, as the agent did not run; `stacktick doctor` may say why"
            ),
            _ if u128::from(profile.duration_ns) <= delay.as_nanos() && !delay.is_zero() => {
                bail!("{name} has no samples, as it ended within the delay; lower --delay")
            }
            _ if options.events.has_least_alloc_interval() => {
                bail!("{name} has no samples, as no allocation was seen; run longer")
            }
            _ => bail!(
                "{name} has no samples, as {}",
                crate::words::why_no_samples(
                    profile.events.rows().iter().find(|event| !event.is_snapshot())
                )
            ),
        }
    }
    with_progress("Naming native frames", || symbolize(&mut profile));
    if let Err(error) = file.append(&recording::encode_symbols(&profile)) {
        profile
            .warnings
            .push(format!("{name} needs the binaries to be read, as it could not grow: {error}"));
    }
    let argument = if output == Path::new(DEFAULT_FILE) {
        String::new()
    } else {
        format!(" {}", shell_word(&name.to_string()))
    };
    let next =
        format!("Saved {name}. Next: `stacktick view{argument}` or `stacktick report{argument}`");
    Ok(writeln!(
        anstream::stderr(),
        "\n{}\n{}",
        report::summary(&profile),
        escape_for_terminal(&next)
    )?)
}
