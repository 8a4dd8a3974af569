//! The text report, and the summary that `record` ends with. Both carry terminal styles.

use std::cmp::Reverse;

use anstyle::Style;
use stacktick_profile::query::{CallTree, Selection, Spelling, Tally, Totals};
use stacktick_profile::query::{escape_for_terminal, process_name, thread_name};
use stacktick_profile::{Event, Frame, FrameKind, Line, Profile, Sample};

use super::by_label;
use super::facts::{Fact, Facts};
use crate::selection::first_event;
use crate::words::{CAUTION, FAINT, HEADING, count, counted, measure, percent};

const SUMMARY_FUNCTIONS: usize = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// By the samples that were running the function itself
    #[value(name = "self")]
    Own,
    /// By the samples in the function and all that it called
    Total,
}

pub struct Layout {
    /// The keys of the labels that get a table each.
    pub labels: Vec<String>,
    pub spelling: Spelling,
    pub order: Order,
    pub rows: usize,
}

/// `chosen` is a selection of one event from `whole`.
pub fn report(whole: &Profile, chosen: &Profile, layout: &Layout) -> String {
    let functions = CallTree::new(chosen, Spelling::default());
    let table = Table { event: &chosen.events.rows()[0], total: functions.total, layout };
    let facts = Facts::new(whole, table.event);
    let mut header = [facts.origin(), facts.measurements()].concat();
    if table.total.weight != facts.total.weight {
        let samples = size(&table.total, table.event);
        let share = percent(table.total.share_of(&facts.total));
        header.push(("Selected", format!("{samples} ({share}); the shares below are of these")));
    }
    let mut text = list(&header);
    if layout.spelling.processes {
        let name = |s: &Sample| process_name(&chosen.processes[chosen.threads[s.thread].process]);
        text += &table.of_threads(chosen, "Process", name);
    }
    if layout.spelling.threads {
        text += &table.of_threads(chosen, "Thread", |s| thread_name(&chosen.threads[s.thread]));
    }
    for key in &layout.labels {
        text += &table.of_label(chosen, key);
    }
    let mut frames = chosen.locations.rows().iter().flat_map(|location| &location.frames);
    let has_line = |frame: Frame| frame.line != Line::Unknown;
    let has_lines = frames.any(|frame| has_line(*frame));
    if !(layout.spelling.lines && has_lines) {
        text += &table.of_frames(&functions, functions.totals(), "Function");
    }
    drop(functions);
    if has_lines {
        let lines = CallTree::new(chosen, Spelling { lines: true, ..Spelling::default() });
        let mut rows = lines.totals();
        // Below the table of functions, those without lines would only be repeated.
        rows.retain(|row| {
            layout.spelling.lines || lines.labels[row.label].frame.is_some_and(has_line)
        });
        text += &table.of_frames(&lines, rows, "Line");
    }
    text + &format!("\n{FAINT}{}{FAINT:#}\n", error_legend(&table.total))
}

pub fn error_legend(whole: &Tally) -> &'static str {
    match whole.is_counted() {
        true => "± is the sampling error in percentage points, at 95% confidence.",
        false => {
            "The sampling error is unknown, as the file does not say how many samples were taken."
        }
    }
}

/// `12 samples`, or what they measure if their number is unknown.
pub fn size(tally: &Tally, event: &Event) -> String {
    if tally.is_counted() { counted(tally.samples, "sample") } else { measure(tally.weight, event) }
}

/// The facts of the first event and its few hottest functions, ending in a newline. Print it
/// through `anstream`, which drops the styles where they are not wanted.
pub fn summary(profile: &Profile) -> String {
    let event = first_event(profile).map(str::to_owned);
    let Ok(chosen) = (Selection { event, ..Selection::default() }).apply(profile) else {
        let reasons = super::why_empty(profile, profile.events.rows().first());
        let mut lines = reasons.lines();
        let first = ("Samples", format!("none{}", lines.next().unwrap_or_default()));
        return list(&Vec::from_iter(
            [first].into_iter().chain(lines.map(|it| ("", it.trim().into()))),
        ));
    };
    let tree = CallTree::new(&chosen, Spelling::default());
    let mut facts = Facts::new(profile, &chosen.events.rows()[0]).measurements();
    // A report shows only those of its own event, but this is the time to hear of them all.
    let others = profile.warnings.iter().filter(|&warning| !chosen.warnings.contains(warning));
    facts.extend(others.map(|warning| ("Warning", warning.clone())));
    let hottest = tree.totals().into_iter().filter(|row| row.own.weight > 0);
    for (rank, row) in hottest.take(SUMMARY_FUNCTIONS).enumerate() {
        let (share, name) = (share_with_error(&row.own, &tree.total), &tree.labels[row.label].text);
        facts.push((if rank == 0 { "Hottest" } else { "" }, format!("{share}  {name}")));
    }
    list(&facts)
}

fn list(facts: &[Fact]) -> String {
    let line = |(label, text): &Fact| {
        let style = if *label == "Warning" { CAUTION } else { Style::new() };
        format!("{HEADING}{label:<10}{HEADING:#} {style}{}{style:#}\n", escape_for_terminal(text))
    };
    facts.iter().map(line).collect()
}

/// Twelve columns wide: ` 41.2% ±2.7 `, or a dash for no samples.
pub fn share_with_error(part: &Tally, whole: &Tally) -> String {
    if part.weight == 0 {
        return format!("{:>6}{:6}", "-", "");
    }
    let error =
        part.margin_of_error(whole).map(|error| format!("±{:.1}", (error * 100.0).max(0.1)));
    format!("{:>6} {:<5}", percent(part.share_of(whole)), error.unwrap_or_default())
}

struct Table<'a> {
    event: &'a Event,
    total: Tally,
    layout: &'a Layout,
}

impl Table<'_> {
    fn of_frames(&self, tree: &CallTree, mut rows: Vec<Totals>, title: &str) -> String {
        if self.layout.order == Order::Total {
            rows.sort_by_key(|row| Reverse(row.total.weight));
        }
        let line = |row: &Totals| {
            let label = &tree.labels[row.label];
            let is_marker = label.frame.is_some_and(|frame| frame.kind == FrameKind::Marker);
            let style = if is_marker { CAUTION } else { Style::new() };
            let (own, total) = (self.cell(&row.own), self.cell(&row.total));
            format!("{own}  {total}  {style}{}{style:#}\n", escape_for_terminal(&label.text))
        };
        self.section(&format!("{:>6}{:17}{:>6}{:17}{title}", "Self", "", "Total", ""), &rows, line)
    }

    /// `name` must depend on the sample's thread alone.
    fn of_threads(
        &self,
        profile: &Profile,
        title: &str,
        name: impl Fn(&Sample) -> String,
    ) -> String {
        let mut by_thread = vec![None; profile.threads.len()];
        for sample in &profile.samples {
            let new = || (name(sample), Tally::default());
            by_thread[sample.thread.index()].get_or_insert_with(new).1 += Tally::of(sample);
        }
        self.of_names(title, by_thread.into_iter().flatten())
    }

    fn of_label(&self, profile: &Profile, key: &str) -> String {
        let named = |sample| (by_label::name(profile, sample, key), Tally::of(sample));
        self.of_names("Label", profile.samples.iter().map(named))
    }

    fn of_names(&self, title: &str, tallies: impl Iterator<Item = (String, Tally)>) -> String {
        let mut by_name = std::collections::BTreeMap::<_, Tally>::new();
        for (name, tally) in tallies {
            *by_name.entry(name).or_default() += tally;
        }
        let mut rows: Vec<_> = by_name.into_iter().collect();
        rows.sort_by_key(|(_, tally)| Reverse(tally.weight));
        self.section(&format!("{:>6}{:17}{title}", "Total", ""), &rows, |(name, tally)| {
            format!("{}  {}\n", self.cell(tally), escape_for_terminal(name))
        })
    }

    fn section<T>(&self, heading: &str, rows: &[T], line: impl Fn(&T) -> String) -> String {
        let mut text = format!("\n{HEADING}{heading}{HEADING:#}\n");
        text.extend(rows.iter().take(self.layout.rows).map(line));
        if rows.len() > self.layout.rows {
            let more = count((rows.len() - self.layout.rows) as u64);
            text += &format!("{FAINT}  ... and {more} more; --top 0 lists all{FAINT:#}\n");
        }
        text
    }

    fn cell(&self, tally: &Tally) -> String {
        let amount =
            if tally.weight == 0 { String::new() } else { measure(tally.weight, self.event) };
        format!("{}{amount:>9}", share_with_error(tally, &self.total))
    }
}
