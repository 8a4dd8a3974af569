//! `stacktick report`.

mod by_label;
mod facts;
mod format;
mod html;
mod listing;
mod text;
mod unsampled;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use stacktick_formats as formats;
use stacktick_profile::query::Spelling;

use crate::input::InputArgs;
use crate::output;
use crate::progress::with_progress;
use crate::selection::{SelectionArgs, SpellingArgs};
use crate::sources::SourceArgs;

pub use format::Format;
pub use html::write_page;
pub use text::summary;
pub use unsampled::why_empty;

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
    /// The format, whatever the extension [default: text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    spelling: SpellingArgs,
    /// Tell the values of this label apart; may be repeated
    #[arg(long, value_name = "KEY")]
    by_label: Vec<String>,
    /// How many rows each table of a text report has; 0 for all
    #[arg(long, value_name = "N", default_value = "20", value_parser = parse_rows)]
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
    let format = Format::choose(args.format, path)?;
    output::refuse_to_replace_input(path, &args.input.files)?;
    if args.source.is_some() && format != Format::Text {
        bail!(
            "--source writes text; leave it out, and an .html report has every function's source"
        );
    }
    if format.is_binary() && path.is_none() && io::stdout().is_terminal() {
        bail!("this format is binary, and would garble the terminal; name a file with -o");
    }
    let whole = args.input.load()?;
    let event = if format.holds_several_events() { None } else { args.selection.one_event(&whole) };
    let labels = by_label::keys(&whole, &args.by_label)?;
    let spelling = Spelling::from(args.spelling);
    let debug_dirs = &args.input.loader.debug_dirs;
    if format == Format::Text && args.source.is_none() {
        let chosen = args.selection.apply_to_event(&whole, event.as_deref())?;
        let layout = text::Layout { labels, spelling, order: args.sort, rows: args.top };
        let text = with_progress("Adding up samples", || text::report(&whole, &chosen, &layout));
        return output::write_text(path, &text).map(|()| ExitCode::SUCCESS);
    }

    let chosen = args.selection.take_from(whole, event.as_deref())?;
    let chosen = labels.iter().rev().fold(chosen, |profile, key| by_label::add_roots(profile, key));
    output::note_warnings(&chosen);
    let export = |writer: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        output::write(path, |out| Ok(writer(out)?))
    };
    match format {
        Format::Text => {
            let function = args.source.unwrap_or_default();
            output::write_text(
                path,
                &listing::listing(&chosen, &function, &args.sources, debug_dirs)?,
            )
        }
        Format::Html => write_page(path, &chosen, spelling, &args.sources, debug_dirs),
        Format::Svg => export(&|out| stacktick_flamegraph::write_svg(&chosen, spelling, out)),
        Format::Folded => export(&|out| formats::write_folded(&chosen, spelling, out)),
        Format::Pprof => export(&|out| formats::write_pprof(&chosen, out)),
        Format::Jfr => export(&|out| formats::write_jfr(&chosen, out)),
        Format::Otlp => export(&|out| formats::write_otlp(&chosen, &Default::default(), out)),
        Format::Speedscope => export(&|out| formats::write_speedscope(&chosen, spelling, out)),
        Format::Json => export(&|out| formats::write_json(&chosen, out)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// For `--top`, where 0 stands for all.
pub fn parse_rows(text: &str) -> Result<usize> {
    Ok(Some(text.trim().parse()?).filter(|&rows| rows > 0).unwrap_or(usize::MAX))
}
