//! `stacktick view`.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use stacktick_profile::query::escape_for_terminal;

use crate::input::InputArgs;
use crate::output;
use crate::report::{Format, write_page};
use crate::selection::{SelectionArgs, SpellingArgs};
use crate::sources::SourceArgs;

/// A browser that was not yet running never returns, so only an early exit can tell of failure.
const TIME_TO_FAIL: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  stacktick view                           Open profile.tick, as profile.tick.html
  stacktick view --source-path ~/src/app   With the sources of a program that was built elsewhere
  stacktick view app.jfr --from 30s        Another profiler's file, after the warm-up
  stacktick view --no-open -o run.html     Only write the page

The browser is $BROWSER, or else the desktop's own. The page needs no server and no network.";

/// Explore a profile in a browser: flame graph, timeline, functions and source
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Write the page here [default: the first file's name and .html, in the current folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the page, but start no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    spelling: SpellingArgs,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let page = path::absolute(args.output.unwrap_or_else(|| page_name(&args.input.files[0])))?;
    if Format::named_by(&page) != Some(Format::Html) {
        bail!("view writes a web page; end the name after -o in .html, or use `stacktick report`");
    }
    output::refuse_to_replace_input(Some(&page), &args.input.files)?;
    let whole = args.input.load()?;
    let options = args.selection.page_options(&whole, args.spelling.into());
    let study = args.selection.study(whole, None)?;
    output::note_warnings(&study.profile);
    write_page(Some(&page), &study, &options, &args.sources, &args.input.loader.debug_dirs)?;

    // The page is the result, so the lack of a browser is no failure.
    if !args.no_open
        && let Err(reason) = open_in_browser(&page)
    {
        output::note(&format!("{reason:#}; open this page in any browser, on any machine:"));
    }
    output::write_text(None, &format!("{}\n", escape_for_terminal(&page.to_string_lossy())))?;
    Ok(ExitCode::SUCCESS)
}

/// The input's extension stays, so that a project's own `profile.html` is safe.
fn page_name(input: &Path) -> PathBuf {
    let name = input.file_name().filter(|name| *name != "-").unwrap_or(OsStr::new("stdin"));
    Path::new(name).with_added_extension("html")
}

/// `$BROWSER` holds commands joined by colons, in which `%s` may stand for the page.
fn open_in_browser(page: &Path) -> Result<()> {
    let setting = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let has_display = setting("DISPLAY").or(setting("WAYLAND_DISPLAY")).is_some();
    // Without a display, xdg-open would start a text browser, which cannot show the page.
    let commands = setting("BROWSER").or(has_display.then(|| "xdg-open".into()));
    let commands = commands.context("there is no display, and $BROWSER is not set")?;
    let first_to_work = |tried: Result<()>, command| tried.or_else(|_| start(command, page));
    let mut commands = commands.split(':').filter(|command| !command.trim().is_empty());
    let first = start(commands.next().context("$BROWSER names no command")?, page);
    commands.fold(first, first_to_work)
}

fn start(command: &str, page: &Path) -> Result<()> {
    let mut words: Vec<_> = match Path::new(command).is_file() {
        true => vec![command],
        false => command.split_whitespace().collect(),
    };
    if !words.contains(&"%s") {
        words.push("%s");
    }
    let program = words[0];
    let arguments =
        words[1..].iter().map(|word| if *word == "%s" { page.as_os_str() } else { word.as_ref() });
    // The browser outlives us: it must not hold our pipes, nor get the terminal's Ctrl-C.
    let mut browser = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot start {program}"))?;
    let (exited, exit) = mpsc::channel();
    thread::spawn(move || exited.send(browser.wait()));
    match exit.recv_timeout(TIME_TO_FAIL) {
        Ok(Ok(status)) if !status.success() => bail!("{program} failed ({status})"),
        _ => Ok(()),
    }
}
