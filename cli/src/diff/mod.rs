//! `stacktick diff`.

mod comparison;
mod page;
mod run;
#[cfg(test)]
mod simulations;
mod statistics;
mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use stacktick_flamegraph::{Change, write_diff_svg};
use stacktick_profile::query::Spelling;
use stacktick_profile::{Event, Id, Profile, merge};

use self::comparison::{Comparison, Row};
use self::run::Run;
use crate::input::Loader;
use crate::output;
use crate::report::{Format, parse_rows};
use crate::selection::SelectionArgs;
use crate::sources::SourceArgs;
use crate::words::{Width, percent};

const GATE_FAILED_STATUS: u8 = 1;
/// The events of folded text with two counts.
const COLUMNS: [&str; 2] = ["before", "after"];
const TWO_PROFILES: &str = "for several runs a side, write --before FILE... --after FILE...";

const EXAMPLES: &str = "\
Examples:
  stacktick diff before.tick after.tick                   What grew and shrank
  stacktick diff before.tick after.tick -o change.html    The same in the viewer
  stacktick diff --before old-*.tick --after new-*.tick   Allow for the spread between runs
  stacktick diff main.tick branch.tick --fail-above 1%    A gate for CI
  stacktick diff --shares monday.jfr tuesday.jfr          Runs of unequal length

The exit status is 1 if --fail-above is exceeded, and 2 on an error.";

/// Say what grew and shrank between profiles, and whether the difference is real
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "stacktick diff [OPTIONS] BEFORE AFTER\n       \
                                stacktick diff [OPTIONS] --before FILE... --after FILE...")]
pub struct Args {
    /// The earlier and the later profile, in any format that `report` reads, or one folded file
    /// with two counts on each line
    #[arg(value_name = "BEFORE AFTER", conflicts_with_all = ["before", "after"])]
    pair: Vec<PathBuf>,
    /// Runs before the change, a file each
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after")]
    before: Vec<PathBuf>,
    /// Runs after the change, a file each
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,
    /// Exit with 1 if a function significantly grew by more than this share of the earlier total
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Compare each function's share of its own run, for runs that did unequal amounts of work
    #[arg(long)]
    shares: bool,
    /// Write to this file: .txt for the tables, .svg for a flame graph, .html for the viewer
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare lines instead of functions
    #[arg(long)]
    lines: bool,
    /// How many rows each table has; 0 for all
    #[arg(long, value_name = "N", default_value = "20", value_parser = parse_rows)]
    top: usize,
    #[command(flatten)]
    loader: Loader,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let [before, after] = args.sides()?;
    let files = [before, after].concat();
    let path = output::file_path(&args.output);
    output::refuse_to_replace_input(path, &files)?;
    let format = path.map_or(Some(Format::Text), Format::named_by);
    let Some(format @ (Format::Text | Format::Svg | Format::Html)) = format else {
        bail!(
            "diff writes a page, tables or a flame graph; end the name after -o in .html, .txt or .svg"
        );
    };
    let spelling = Spelling { lines: args.lines, ..Spelling::default() };
    let (mut runs, mut drawn) = (Vec::<Run>::new(), Vec::new());
    for file in &files {
        let column = (args.pair.len() == 1).then(|| COLUMNS[runs.len()]);
        let profile = args.load(file, column, runs.first().map(|run| (&*files[0], &run.event)))?;
        runs.push(Run::new(&profile, spelling, files.len() == 2));
        // Otherwise only the call tree stays, so that many runs fit in memory.
        if format == Format::Html || format == Format::Svg && runs.len() > before.len() {
            drawn.push(profile);
        }
    }
    let comparison = Comparison::new(&runs, before.len(), args.shares);
    if args.fail_above.is_some() && !comparison.design.knows_noise() {
        bail!("--fail-above cannot tell a change from noise, as {}", text::NO_COUNTS);
    }
    let names = [before, after].map(name_side);
    let written = match format {
        Format::Svg => {
            let (after, changes) = (merge(drawn), colors(&comparison));
            output::write(path, |out| Ok(write_diff_svg(&after, spelling, &changes, out)?))
        }
        Format::Html => page::write(path, drawn, &comparison, &names, spelling, &args),
        _ => output::write_text(
            path,
            &text::report(&comparison, &names, args.top, Width::of_output(path)),
        ),
    };
    if path.is_some() && written.is_ok() {
        output::note(&text::verdict(&comparison));
    }

    // The gate comes first, so that `| head` cannot turn a failure into a pass.
    let grown = args.fail_above.map(|limit| (limit, comparison.grown_beyond(limit)));
    let Some((limit, grown)) = grown.filter(|(_, grown)| !grown.is_empty()) else {
        return written.map(|()| ExitCode::SUCCESS);
    };
    written.or_else(|error| if crate::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    let (name, growth) = (grown[0].0, percent(grown[0].1));
    let others = match grown.len() - 1 {
        0 => String::new(),
        more => format!(", as did {more} more"),
    };
    let limit = (limit * 1e8).round() / 1e6;
    output::note(&format!("{name} grew by {growth} and broke the limit of {limit}%{others}"));
    Ok(ExitCode::from(GATE_FAILED_STATUS))
}

impl Args {
    fn sides(&self) -> Result<[&[PathBuf]; 2]> {
        match self.pair.len() {
            2 => Ok(self.pair.split_at(1).into()),
            1 => Ok([&self.pair, &self.pair]),
            0 if !self.before.is_empty() => Ok([&self.before, &self.after]),
            count => bail!("diff takes two profiles, not {count}; {TWO_PROFILES}"),
        }
    }

    /// The chosen samples of one event: the `column`, or one like that of the `first` file.
    fn load(
        &self,
        file: &Path,
        column: Option<&str>,
        first: Option<(&Path, &Event)>,
    ) -> Result<Profile> {
        let name = file.display();
        let mut profile = self.loader.load(file)?;
        for warning in profile.warnings.drain(..).filter(|_| column.is_none()) {
            output::note(&format!("warning: {name}: {warning}"));
        }
        drop_run_specific_numbers(&mut profile);
        let is_present = |wanted: &&str| profile.events.rows().iter().any(|e| e.name == *wanted);
        if let Some(column) = column {
            if !COLUMNS.iter().all(is_present) {
                bail!("diff takes two profiles, not 1; {TWO_PROFILES}");
            }
            let chosen = self.selection.take_from(profile, Some(column));
            let mut chosen = chosen.with_context(|| format!("cannot compare {name}"))?;
            chosen.events[Id::from_index(0)].name = "samples".into();
            return Ok(chosen);
        }
        let shared = first.map(|(_, event)| event.name.as_str()).filter(is_present);
        let own = self.selection.one_event(&profile);
        let event = self.selection.event.as_deref().or(shared).or(own.as_deref());
        let chosen = self.selection.take_from(profile, event);
        let chosen = chosen.with_context(|| format!("cannot compare {name}"))?;

        let kind = |event: &Event| format!("{} ({:?})", event.name, event.unit).to_lowercase();
        let own = kind(&chosen.events.rows()[0]);
        match first.map(|(file, event)| (file.display(), kind(event))) {
            Some((first, other)) if other != own && !self.shares => bail!(
                "{first} measures {other}, but {name} measures {own}; choose an --event that both \
                 have, or compare them with --shares"
            ),
            _ => Ok(chosen),
        }
    }
}

/// Where a function's self and total weight went opposite ways, its own work decides.
fn colors(comparison: &Comparison) -> BTreeMap<String, Change> {
    let color = |change: f64| if change > 0.0 { Change::Grew } else { Change::Shrank };
    let entry =
        |row: &Row| Some((row.name.to_owned(), color(comparison.real_changes(row).next()?)));
    comparison.rows.iter().filter_map(entry).collect()
}

/// The JVM names lambdas and other hidden classes after a counter or an address, which would
/// make each look new in every run.
fn drop_run_specific_numbers(profile: &mut Profile) {
    static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(\$\$Lambda)(\$[0-9]+)?([./+](0x[0-9a-f]+|[0-9]+))*|[./+]0x[0-9a-f]{16}\b";
        Regex::new(pattern).expect("the pattern is valid")
    });
    for id in (0..profile.functions.len()).map(Id::from_index) {
        let name = &mut profile.functions[id].name;
        if let Cow::Owned(stable) = NUMBERS.replace_all(name, "$1") {
            *name = stable;
        }
    }
}

fn name_side(files: &[PathBuf]) -> String {
    match files.len() {
        1 => files[0].display().to_string(),
        runs => format!("{runs} runs from {} on", files[0].display()),
    }
}

/// The sign is required, since a bare 0.5 could mean either half or half a percent.
fn parse_percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    let number = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.map(|number| number / 100.0).ok_or("write a percentage such as 1% or 0.5%".into())
}
