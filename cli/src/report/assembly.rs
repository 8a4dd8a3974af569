//! `report --asm`: a function's machine code with samples beside each instruction.

use std::cmp::Reverse;
use std::path::PathBuf;

use anstyle::Style;
use anyhow::{Result, bail};
use stacktick_analysis::totals;
use stacktick_flamegraph::ListingRow;
use stacktick_profile::query::{Tally, escape_for_terminal};
use stacktick_profile::{Id, Location, Profile};

use super::find::only_match;
use super::table::{error_legend, note, share_with_error};
use crate::asm::{self, Body, Weight, weigh};
use crate::words::{CAUTION, FAINT, HEADING, HOT, Width, count, counted, percent, size};

/// Instructions that are shown on each side of a sampled one.
const CONTEXT: usize = 12;
/// In instructions. Such a body is shown whole.
const SHORT: usize = 60;
const MOST_BODIES: usize = 3;
/// The columns of the figures, and the least that an instruction takes.
const FIGURES: usize = 42;
const INSTRUCTION: usize = 40;

struct Printer<'a> {
    profile: &'a Profile,
    whole: Tally,
    /// Whether each location is in the function that was asked for.
    is_wanted: Vec<bool>,
    lists_all: bool,
    width: Width,
}

/// `profile` holds one event, and has a function that matches.
pub fn assembly(
    profile: &Profile,
    pattern: &str,
    lists_all: bool,
    width: Width,
    debug_dirs: &[PathBuf],
) -> Result<String> {
    let function = only_match(totals(profile, false), pattern)?;
    let has_function = |location: &Location| {
        location.frames.iter().any(|frame| profile.functions[frame.function].name == function.name)
    };
    let is_wanted = Vec::from_iter(profile.locations.rows().iter().map(has_function));
    let mut whole = Tally::default();
    profile.samples.iter().for_each(|sample| whole += Tally::of(sample));
    let printer = Printer { profile, whole, is_wanted, lists_all, width };

    let (found, missing): (Vec<_>, Vec<_>) =
        printer.hottest_bodies(debug_dirs).into_iter().partition(|it| it.0.problem().is_none());
    if found.is_empty() {
        let problem = missing.iter().find_map(|(body, _)| body.problem()).unwrap_or_default();
        bail!("cannot show the machine code of {}: {problem}", escape_for_terminal(&function.name));
    }
    let most = if lists_all { usize::MAX } else { MOST_BODIES };
    let (mut bodies, weights): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    bodies.truncate(most);

    let name = escape_for_terminal(&function.name);
    let figures = printer.figures(&Weight { own: function.own, total: function.total });
    let all = size(&whole, &profile.events.rows()[0]);
    let mut text = format!("{HEADING}{name}{HEADING:#}: {figures} of {all}\n");
    let listings = asm::list(profile, bodies, debug_dirs);
    let has_blanks =
        listings.iter().flat_map(|it| &it.rows).flatten().any(|it| it.text.contains('?'));
    for (listing, weight) in listings.iter().zip(&weights) {
        text += &match &listing.rows {
            Ok(rows) => printer.title(&listing.title, weight) + &printer.instructions(rows),
            Err(problem) => printer.problem(&listing.title, weight, problem),
        };
    }
    for (body, weight) in missing.iter().take(most) {
        text += &printer.problem(&body.title, weight, body.problem().unwrap_or_default());
    }
    let more = weights.len().saturating_sub(most) + missing.len().saturating_sub(most);
    if more > 0 {
        let more = counted(more as u64, "cooler place");
        text += &format!("\n{}", note(&format!("... and in {more}; --top 0 lists all")));
    }
    let blanks =
        if has_blanks { "\n? is a wide constant, which the recording leaves out." } else { "" };
    Ok(text + &format!("\n{FAINT}{}{blanks}{FAINT:#}\n", error_legend(&whole)))
}

impl Printer<'_> {
    /// A function may be inlined in many others, and compiled many times. Each weight is that of
    /// the function's own part of the body.
    fn hottest_bodies(&self, debug_dirs: &[PathBuf]) -> Vec<(Body, Weight)> {
        let all = Vec::from_iter(self.profile.locations.iter().map(|(id, _)| id));
        let bodies = asm::bodies(self.profile, &self.wanted_of(&all), debug_dirs);
        let parts = Vec::from_iter(bodies.iter().map(|body| self.wanted_of(&body.locations)));
        let mut bodies = Vec::from_iter(bodies.into_iter().zip(weigh(self.profile, parts.iter())));
        bodies.sort_by_key(|(_, weight)| Reverse((weight.own.weight, weight.total.weight)));
        bodies
    }

    fn wanted_of(&self, locations: &[Id<Location>]) -> Vec<Id<Location>> {
        locations.iter().copied().filter(|id| self.is_wanted[id.index()]).collect()
    }

    fn figures(&self, weight: &Weight) -> String {
        let [own, total] = [weight.own, weight.total].map(|it| share_with_error(&it, &self.whole));
        format!("self {}, total {}", own.trim(), total.trim())
    }

    fn title(&self, title: &str, weight: &Weight) -> String {
        let (title, total) =
            (escape_for_terminal(title), share_with_error(&weight.total, &self.whole));
        format!("\n{HEADING}{title}{HEADING:#}: {} of the total is here\n", total.trim())
    }

    fn problem(&self, title: &str, weight: &Weight, problem: &str) -> String {
        let problem = escape_for_terminal(problem);
        format!("{}{CAUTION}Not shown: {problem}{CAUTION:#}\n", self.title(title, weight))
    }

    fn instructions(&self, rows: &[ListingRow]) -> String {
        let weights = weigh(self.profile, rows.iter().map(|row| &row.locations));
        let hottest = weights.iter().map(|weight| weight.own.weight).max().unwrap_or_default();
        let mut is_shown = vec![self.lists_all || rows.len() <= SHORT; rows.len()];
        for at in (0..rows.len()).filter(|&at| !self.wanted_of(&rows[at].locations).is_empty()) {
            is_shown[at.saturating_sub(CONTEXT)..rows.len().min(at + CONTEXT + 1)].fill(true);
        }

        let mut text = format!(
            "{HEADING}{:>6}{:>14}{:>8}{:>14}{:>9}  {:INSTRUCTION$}  Line > inlined{HEADING:#}\n",
            "Self", "Samples", "Total", "Samples", "Address", "Instruction"
        );
        let mut start = 0;
        for run in is_shown.chunk_by(|a, b| a == b) {
            let stretch = start..start + run.len();
            start = stretch.end;
            if !run[0] {
                text += &self.gap(&weights[stretch]);
                continue;
            }
            for at in stretch.clone() {
                let is_repeat = at > stretch.start && rows[at - 1].scopes == rows[at].scopes;
                let is_hot = weights[at].own.weight > hottest / 2;
                text += &self.instruction(&rows[at], &weights[at], is_hot, is_repeat);
            }
        }
        text
    }

    /// A stretch that is left out may have the samples of other functions.
    fn gap(&self, weights: &[Weight]) -> String {
        let mut own = Tally::default();
        weights.iter().for_each(|weight| own += weight.own);
        let mut words = counted(weights.len() as u64, "instruction");
        if own.weight > 0 {
            words += &format!(", with {} in other functions", percent(own.share_of(&self.whole)));
        }
        format!("{:FIGURES$}{FAINT}{:>9}  {words}; --top 0 lists all{FAINT:#}\n", "", "...")
    }

    fn instruction(
        &self,
        row: &ListingRow,
        weight: &Weight,
        is_hot: bool,
        is_repeat: bool,
    ) -> String {
        let [own, total] = [weight.own, weight.total].map(|part| {
            let samples = if part.samples == 0 { String::new() } else { count(part.samples) };
            format!("{}{samples:>8}", share_with_error(&part, &self.whole))
        });
        let is_sampled = weight.total.weight > 0;
        let figures = if is_sampled { format!("{own}  {total}") } else { String::new() };
        let (address, code) = (row.address, escape_for_terminal(&row.text));
        let line = format!("{figures:FIGURES$}{address:>9x}  {code:INSTRUCTION$}");
        let scopes = match row.scopes.is_empty() {
            _ if is_repeat && !is_sampled => String::new(),
            true => "(no line)".into(),
            false => self.scopes(&row.scopes, line.chars().count() + 2),
        };
        let style = if is_hot { HOT } else { Style::new() };
        match scopes.is_empty() {
            true => format!("{style}{}{style:#}\n", line.trim_end()),
            false => format!("{style}{line}{style:#}  {FAINT}{scopes}{FAINT:#}\n"),
        }
    }

    /// In a narrow terminal, the outer ones give way.
    fn scopes(&self, scopes: &[String], taken: usize) -> String {
        let from = |first: usize| {
            let cut = if first > 0 { "... > " } else { "" };
            format!("{cut}{}", escape_for_terminal(&scopes[first..].join(" > ")))
        };
        let last = scopes.len().saturating_sub(1);
        let fits = |text: &String| self.width.has_room(taken + text.chars().count());
        (0..last).map(from).find(fits).unwrap_or_else(|| from(last))
    }
}
