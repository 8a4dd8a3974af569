//! `stacktick report`.

mod facts;
mod listing;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use stacktick_profile::query::Spelling;

use crate::input::InputArgs;
use crate::output;
use crate::progress::with_progress;
use crate::selection::SelectionArgs;
use crate::sources::SourceArgs;

#[allow(unused_imports, reason = "`record` is about to use it")]
pub use text::summary;

const EXAMPLES: &str = "\
Examples:
  stacktick report                               The hottest functions and lines of profile.tick
  stacktick report --source HashMap.get          A function's source, with samples on each line
  stacktick report --from 5s --thread 'worker*'  Only some threads, after the warm-up
  stacktick report -o flame.svg                  A flame graph
  stacktick report a.tick b.tick -o both.pb.gz   Two runs merged, for `go tool pprof`
  stacktick report app.jfr --format folded       Another profiler's file, converted";

/// List the hottest functions and lines, or convert a profile to another format
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Write to this file, in the format that its extension names
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Tell the lines of a function apart
    #[arg(long)]
    lines: bool,
    /// Tell threads apart
    #[arg(long)]
    threads: bool,
    /// Tell processes apart
    #[arg(long)]
    processes: bool,
    /// How many rows each table of a text report has; 0 for all
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// The order of a text report's rows
    #[arg(long, value_name = "BY", default_value = "self", ignore_case = true)]
    sort: text::Order,
    /// Show this function's source, with samples beside each line
    #[arg(long, value_name = "FUNCTION")]
    source: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = output::file_path(&args.output);
    output::refuse_to_replace_input(path, &args.input.files)?;
    let whole = args.input.load()?;
    let chosen = args.selection.apply_to_one_event(&whole)?;
    let spelling = Spelling { lines: args.lines, threads: args.threads, processes: args.processes };
    let text = if let Some(function) = &args.source {
        output::note_warnings(&chosen);
        listing::listing(&chosen, function, &args.sources, &args.input.loader.debug_dirs)?
    } else {
        let rows = if args.top == 0 { usize::MAX } else { args.top };
        let layout = text::Layout { spelling, order: args.sort, rows };
        with_progress("Adding up samples", || text::report(&whole, &chosen, &layout))
    };
    output::write_text(path, &text)?;
    Ok(ExitCode::SUCCESS)
}
