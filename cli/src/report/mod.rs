//! `stacktick report`.

mod assembly;
mod calls;
mod contrast;
mod culprits;
mod find;
mod format;
mod html;
mod listing;
mod memory;
mod pairs;
mod pauses;
mod roots;
mod table;
mod text;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use stacktick_analysis::{Level, Study, group_frames};
use stacktick_formats as formats;
use stacktick_profile::Profile;

use self::roots::{Root, add_roots};
use self::text::{Body, Layout};
use crate::input::InputArgs;
use crate::output;
use crate::progress::with_progress;
use crate::selection::{SelectionArgs, SpellingArgs};
use crate::sources::SourceArgs;
use crate::words::Width;

pub use format::Format;
pub use html::write_page;
pub use stacktick_analysis::why_empty;
pub use text::summary;

const EXAMPLES: &str = "\
Examples:
  stacktick report                               Your own hottest functions in profile.tick
  stacktick report --callers malloc              Who calls a function; --tree shows all calls
  stacktick report --by library                  Or by package, program or pool
  stacktick report --source HashMap.get          A function's source, with samples on each line
  stacktick report --asm HashMap.get             Its machine code, with samples on each instruction
  stacktick report --from 5s --thread 'worker*'  Only some threads, after the warm-up
  stacktick report --slowest 1%                  Why the slowest spans were slow
  stacktick report --owners                      Who held the locks that threads waited for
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
    /// Add up by something coarser than functions
    #[arg(long, value_name = "GROUP", ignore_case = true, conflicts_with = "source")]
    by: Option<Group>,
    /// Show the call tree, from the outermost frames in
    #[arg(long, conflicts_with_all = ["callers", "source"])]
    tree: bool,
    /// Show who calls this function, and who calls those
    #[arg(long, value_name = "FUNCTION", conflicts_with = "source")]
    callers: Option<String>,
    /// How many rows each table of a text report has, or paths a tree; 0 for all
    #[arg(long, value_name = "N", default_value = "20", value_parser = parse_rows)]
    top: usize,
    /// The order of a text report's rows
    #[arg(long, value_name = "BY", default_value = "self", ignore_case = true)]
    sort: table::Order,
    /// Show this function's source, with samples beside each line
    #[arg(long, value_name = "FUNCTION")]
    source: Option<String>,
    /// Show this function's machine code, with samples beside each instruction; --top 0 for all of it
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["by", "callers", "source", "tree"])]
    asm: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Group {
    /// Binaries, and Java projects such as org.apache.tomcat
    Library,
    /// Java and Go packages, Rust crates and C++ namespaces
    Package,
    /// The processes of one name
    Program,
    /// The threads whose names differ only in a number
    Pool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = output::file_path(&args.output);
    let format = Format::choose(args.format, path)?;
    output::refuse_to_replace_input(path, &args.input.files)?;
    let of_text = [
        ("--source", args.source.is_some()),
        ("--asm", args.asm.is_some()),
        ("--callers", args.callers.is_some()),
        ("--tree", args.tree),
    ];
    if let Some((option, _)) =
        of_text.iter().find(|(_, is_given)| *is_given && format != Format::Text)
    {
        bail!("{option} writes text; leave it out, and an .html report has a panel for it");
    }
    if format.is_binary() && path.is_none() && io::stdout().is_terminal() {
        bail!("this format is binary, and would garble the terminal; name a file with -o");
    }
    let whole = args.input.load()?;
    let layout = args.layout(&whole, path)?;
    match format {
        Format::Text => output::write_text(path, &args.text(whole, &layout)?),
        Format::Html => {
            let options = args.selection.page_options(&whole, layout.spelling);
            let study = layout.apply(args.selection.study(whole, None)?, true);
            output::note_warnings(&study.profile);
            write_page(path, &study, &options, &args.sources, &args.input.loader.debug_dirs)
        }
        _ => {
            let event = args.selection.one_event(&whole).filter(|_| !format.holds_several_events());
            if let Some((own, leading)) =
                event.as_ref().zip(args.selection.leading_event(&whole)).filter(|it| *it.0 != it.1)
            {
                crate::words::say(&format!(
                    "this has the event {own}, though {leading} has more; choose that with --event"
                ));
            }
            let live = whole.events.rows().iter().find(|it| it.name == "nativemem-live").cloned();
            let mut chosen = args.selection.take_from(whole, event.as_deref())?;
            // Even without samples it says that all the rest was freed.
            if let Some(live) = live.filter(|it| {
                format == Format::Jfr
                    && args.selection.event.is_none()
                    && !chosen.events.rows().contains(it)
            }) {
                chosen.events.push(live);
            }
            if let Some(level) = layout.level {
                chosen = group_frames(chosen, level);
            }
            let chosen = add_roots(chosen, &layout.roots);
            output::note_warnings(&chosen);
            output::write(path, |out| Ok(export(&chosen, format, &layout, out)?))
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn layout(&self, whole: &Profile, path: Option<&Path>) -> Result<Layout> {
        let (root, level) = match self.by {
            Some(Group::Library) => (None, Some(Level::Library)),
            Some(Group::Package) => (None, Some(Level::Package)),
            Some(Group::Program) => (Some(Root::Program), None),
            Some(Group::Pool) => (Some(Root::Pool), None),
            None => (None, None),
        };
        let body = match &self.callers {
            Some(function) => Body::Callers(function.clone()),
            None if self.tree => Body::Tree,
            None => Body::Tables,
        };
        let roots = root.into_iter().chain(roots::labels(whole, &self.by_label)?).collect();
        let (spelling, width) = (self.spelling.into(), Width::of_output(path));
        Ok(Layout { body, roots, level, spelling, order: self.sort, rows: self.top, width })
    }

    fn text(&self, whole: Profile, layout: &Layout) -> Result<String> {
        let event = self.selection.leading_event(&whole);
        let function = self.source.as_ref().or(self.callers.as_ref()).or(self.asm.as_ref());
        let events = function.map(|name| find::events_with(&whole, name)).unwrap_or_default();
        let study = self.selection.study(whole, event.as_deref())?;
        let study = layout.apply(study, !matches!(layout.body, Body::Tables));
        if let Some(function) = function {
            find::require(&study.profile, function, &events)?;
        }
        let debug_dirs = &self.input.loader.debug_dirs;
        if let Some(function) = &self.asm {
            output::note_warnings(&study.profile);
            let lists_all = layout.rows == usize::MAX;
            return with_progress("Disassembling", || {
                assembly::assembly(&study.profile, function, lists_all, layout.width, debug_dirs)
            });
        }
        let Some(function) = &self.source else {
            return Ok(with_progress("Adding up samples", || text::report(&study, layout)));
        };
        output::note_warnings(&study.profile);
        listing::listing(&study.profile, function, &self.sources, debug_dirs)
    }
}

impl Layout {
    /// Gives the study the frames that were asked for. Tables list the roots apart.
    fn apply(&self, mut study: Study, with_roots: bool) -> Study {
        if let Some(level) = self.level {
            study.group_frames(level);
        }
        if with_roots {
            study.profile = add_roots(std::mem::take(&mut study.profile), &self.roots);
        }
        study
    }
}

fn export(
    chosen: &Profile,
    format: Format,
    layout: &Layout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let spelling = layout.spelling;
    match format {
        Format::Svg => stacktick_flamegraph::write_svg(chosen, spelling, out),
        Format::Folded => formats::write_folded(chosen, spelling, out),
        Format::Pprof => formats::write_pprof(chosen, out),
        Format::Jfr => formats::write_jfr(chosen, out),
        Format::Otlp => formats::write_otlp(chosen, &Default::default(), out),
        Format::Speedscope => formats::write_speedscope(chosen, spelling, out),
        Format::Firefox => formats::write_firefox(chosen, spelling, out),
        Format::Json => formats::write_json(chosen, out),
        Format::Text | Format::Html => unreachable!("they are made from a study"),
    }
}

/// For `--top`, where 0 stands for all.
pub fn parse_rows(text: &str) -> Result<usize> {
    Ok(Some(text.trim().parse()?).filter(|&rows| rows > 0).unwrap_or(usize::MAX))
}
