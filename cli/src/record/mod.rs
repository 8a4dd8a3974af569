//! `stacktick record`: runs a command with the agent preloaded, or attaches to a process.

mod audit;
mod child;
pub mod control;
mod detach;
mod events;
mod gate;
mod launch;
mod program;
mod relay;
mod running;
mod status_line;

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{SigSet, SigmaskHow};
use stacktick_profile::Profile;
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::recording::{self, RunFile};
use stacktick_protocol::Options;
use stacktick_protocol::rotation::{Begun, begin_run, numbered};

use self::detach::Detached;
pub use self::gate::{GateArgs, gate};
use crate::attach::pid_of;
use crate::input::DEFAULT_FILE;
use crate::progress::with_progress;
use crate::report;
use crate::words::{say, shell_word};

/// Record where a command and its descendants, or a running process, spend their time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stacktick record -- java -jar app.jar
  stacktick record -o build.tick -- make -j8
  stacktick record --delay 5s --duration 30s -- ./server
  stacktick record --pid 4242 --duration 30s
  stacktick record --pid nginx --children --detach -o nginx-%t.tick
  stacktick record --rotate 60s --keep 500MB -o app.tick -- ./server")]
pub struct Args {
    /// The recording; an existing one becomes FILE.old; %p stands for the pid, and %t for the time
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    #[command(flatten)]
    events: events::EventArgs,
    /// The time between two samples of a thread [default: 10ms]
    #[arg(short, long, value_name = "TIME")]
    interval: Option<OsString>,
    /// The same for the event wall [default: --interval]
    #[arg(long, value_name = "TIME")]
    wall_interval: Option<OsString>,
    /// Skip this much of the start, such as 5s
    #[arg(long, value_name = "TIME")]
    delay: Option<OsString>,
    /// Stop sampling after this long, such as 30s; the command runs on
    #[arg(short, long, value_name = "TIME")]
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
    /// Keep hot JIT code, which `report --asm` needs, out of the recording
    #[arg(long)]
    no_jit_code: bool,
    /// The signal to sample with, until the program wants it for itself [default: SIGPROF]
    #[arg(long, value_name = "NAME|NUMBER")]
    signal: Option<OsString>,
    /// Go on until every descendant has ended
    #[arg(long)]
    wait_for_children: bool,
    /// Record this running process until Ctrl-C; may be repeated
    #[arg(short, long, value_name = "PID|NAME", value_delimiter = ',', conflicts_with_all = ["command", "wait_for_children"])]
    pid: Vec<String>,
    /// With --pid: also its descendants, present and future
    #[arg(long, requires = "pid")]
    children: bool,
    /// Return once the recording has begun; `stacktick stop PID` ends it
    #[arg(long)]
    detach: bool,
    /// The command and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn options(&self) -> Result<Options> {
        let mut options = Options { keeps_jit_code: !self.no_jit_code, ..Options::default() };
        let single = [
            ("interval", &self.interval),
            ("wall-interval", &self.wall_interval),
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
    let (options, mut pids) = (args.options()?, Vec::new());
    for text in &args.pid {
        // As `pgrep` and `pidof` print them.
        let numbers: Result<Vec<u32>, _> = text.split_whitespace().map(str::parse).collect();
        let found = numbers
            .ok()
            .filter(|it| !it.is_empty())
            .map_or_else(|| pid_of(text, args.children).map(|pid| vec![pid]), Ok)?;
        found.into_iter().for_each(|pid| pids.extend((!pids.contains(&pid)).then_some(pid)));
    }
    if let Some(time) = args
        .command
        .first()
        .and_then(|it| it.to_str())
        .filter(|it| humantime::parse_duration(it).is_ok())
    {
        anyhow::ensure!(
            options.events.retainers.is_none(),
            "a limit needs an equals sign: --retainers={time}"
        );
    }
    let detached = args.detach.then(Detached::begin).transpose()?;
    match pids.is_empty() {
        true => launch::record(&args, options, detached),
        false => running::record(&pids, &args, options, detached).map(|()| ExitCode::SUCCESS),
    }
}

/// The thread takes none of the signals, which the main one waits for.
fn in_background(work: impl FnOnce() + Send + 'static) -> io::Result<std::thread::JoinHandle<()>> {
    let old = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(work);
    old.thread_set_mask()?;
    thread
}

/// Creates the recording, and gives the options its run. Returns it with the name to call it by.
fn begin(options: &mut Options, wanted: &Path, pid: u32) -> Result<(RunFile, PathBuf)> {
    options.name_output(pid);
    let is_pattern = wanted.file_name() != options.output.file_name();
    let wanted = &if is_pattern {
        wanted.with_file_name(options.output.file_name().unwrap_or_default())
    } else {
        wanted.into()
    };
    let Begun { file, moved } = begin_run(options).with_context(|| {
        format!("cannot write {}; choose another file with -o", wanted.display())
    })?;
    let number = options.run.map_or(1, |run| run.number);
    let is_link = wanted.is_symlink();
    let output = if is_link { options.output.clone() } else { numbered(wanted, number) };
    if number > 1 {
        let (wanted, output) = (wanted.display(), output.display());
        say(&format!("{wanted} belongs to a run in progress, so this one goes to {output}"));
    }
    if let Some(old) = moved {
        let old = output.with_file_name(old.file_name().unwrap_or_default());
        say(&format!("the earlier recording is now {}", old.display()));
    }
    Ok((file, output))
}

/// Ends the run, and gives its last file.
fn close(file: RunFile, options: &Options) -> io::Result<RunFile> {
    if options.rotate.is_some() {
        return file.close_rotating_run();
    }
    let _ = file.close_run();
    Ok(file)
}

/// Adds the native frames' inlines and lines, and prints the summary. `if_empty` is the cause of a
/// lack of samples, if the caller knows it.
fn finish(
    file: io::Result<RunFile>,
    output: &Path,
    options: &Options,
    if_empty: Option<String>,
    symbolize: impl FnOnce(&mut Profile),
) -> Result<()> {
    let (name, delay) = (output.display(), options.delay);
    let file = file.with_context(|| format!("cannot finish {name}"))?;
    let first_start = options.run.map(|run| Duration::from_nanos(run.id) + delay);
    if file.start() > first_start {
        say("what follows is of the last file alone; the earlier ones are beside it");
    }
    if file.file().metadata()?.nlink() == 0 {
        bail!(
            "{name} was deleted during the run, and sampling stopped there; record it elsewhere with -o"
        );
    }
    let whole =
        file.file().rewind().map_err(Into::into).and_then(|()| recording::read(file.file()));
    let mut profile = whole.with_context(|| format!("cannot read {name}"))?;
    if profile.samples.is_empty() {
        if profile.duration_ns == 0 && !delay.is_zero() && !profile.processes.is_empty() {
            bail!("{name} has no samples, as it ended within the delay; lower --delay");
        }
        if let Some(cause) = if_empty {
            bail!("{name} has no samples, as {cause}");
        }
        let event = profile.events.rows().iter().find(|event| !event.is_snapshot());
        let mut cause = report::why_empty(&profile, event);
        let others = Vec::from_iter(profile.warnings.iter().filter(|it| !cause.contains(*it)));
        others.into_iter().for_each(|warning| cause += &format!("\n  {warning}"));
        if options.events.has_least_alloc_interval() {
            cause = cause
                .replace(", or lower --alloc-interval", "")
                .replace(" or lower --alloc-interval", "");
        }
        bail!("{name} has no samples{cause}");
    }
    let has_jvm = profile.processes.rows().iter().any(|process| process.is_jvm());
    if !options.events.traces().is_empty() && !has_jvm {
        profile.warnings.push(
            "--trace matched no method, as no JVM ran; other programs make spans with labels"
                .into(),
        );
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
