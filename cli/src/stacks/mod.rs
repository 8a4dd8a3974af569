//! `stacktick stacks`: what each thread of a running process is doing.

mod frames;
mod locks;
mod model;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use stacktick_profile::query::wildcard_matches;
use stacktick_profile::recording;
use stacktick_protocol::Options;
use stacktick_protocol::messages::{DumpRequest, Request};

use self::frames::Choice;
use self::model::Dump;
use crate::attach::{Agent, Target, pid_of};
use crate::output::{note_warnings, write_text};
use crate::words::say;

/// Threads are looked at one by one, so a cycle counts only if it is still there after this.
const CONFIRMATION: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Print the Java and native stacks of a running process
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  stacktick stacks 4242
  stacktick stacks 4242 --thread main --thread 'pool-*' --max-frames 20
  stacktick stacks 4242 --start-depth -5 --format json")]
pub struct Args {
    /// The process
    #[arg(value_name = "PID|NAME")]
    pid: String,
    /// Only this thread; * in a name stands for any text; may be repeated
    #[arg(long, value_name = "NAME|TID")]
    thread: Vec<String>,
    #[command(flatten)]
    choice: Choice,
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let pid = pid_of(&args.pid, false)?;
    let take =
        || take(pid, &args).with_context(|| format!("cannot get the stacks of process {pid}"));
    let mut dump = take()?;
    if !dump.deadlocks.is_empty() {
        std::thread::sleep(CONFIRMATION);
        let earlier = std::mem::replace(&mut dump, take()?).deadlocks;
        dump.deadlocks.retain(|cycle| earlier.contains(cycle));
    }
    check_names(&args, &dump)?;
    match args.format {
        Format::Text => write_text(None, &text::render(&dump))?,
        Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&dump)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn take(pid: u32, args: &Args) -> Result<Dump> {
    let target = Target::find(pid)?;
    let ids = target.thread_ids();
    // Ids are given and shown as we see them, and the process may be in another pid namespace.
    let inner = |wanted: &String| match wanted.trim().parse::<u32>() {
        Ok(tid) => ids.iter().find(|ids| ids.outer == tid).map_or(0, |ids| ids.inner).to_string(),
        Err(_) => wanted.clone(),
    };
    let request = DumpRequest { threads: args.thread.iter().map(inner).collect() };
    let ask = |agent: Agent| agent.ask(Request { dump: Some(request), ..Request::default() }, None);
    let reply = Agent::of(&target, &Options::default()).and_then(ask);
    let reply = reply.map_err(|error| target.explain(error))?;
    let raw = reply.dump.context("its agent sent none")?;
    let mut profile = recording::read(&raw.recording[..])?;
    target.symbolize(&mut profile);
    note_warnings(&profile);
    let ids = [ids, target.thread_ids()].concat();
    Ok(Dump::new(pid, &raw, &profile, &ids, &args.choice))
}

fn check_names(args: &Args, dump: &Dump) -> Result<()> {
    let names = dump.names();
    let is_missing = |wanted: &&String| {
        let tid = wanted.trim().parse().ok();
        !dump.threads.iter().any(|it| Some(it.tid) == tid)
            && !names.values().any(|name| wildcard_matches(wanted, name))
    };
    for wanted in args.thread.iter().filter(is_missing) {
        if names.is_empty() {
            bail!(
                "it has no thread {wanted:?}; `stacktick stacks {} --count` lists them",
                args.pid
            );
        }
        say(&format!("there is no thread {wanted:?}"));
    }
    Ok(())
}
