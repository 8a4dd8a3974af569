//! The text report, and the summary that `record` ends with. Both carry terminal styles.

use std::collections::HashSet;
use std::io;

use anstyle::Style;
use stacktick_analysis::{
    Culprit, Fact, Level, Request, Row, Study, leading_event, totals, why_empty,
};
use stacktick_profile::query::{Selection, Spelling, Tally};
use stacktick_profile::query::{escape_for_terminal, process_name, thread_name};
use stacktick_profile::{Line, Profile, Sample, Unit};

use super::roots::{self, Root};
use super::table::{Order, Table, error_legend, note, share_with_error};
use super::{calls, contrast, culprits, memory, pairs, pauses};
use crate::selection::first_event;
use crate::words::{CAUTION, FAINT, HEADING, Width, counted};

const SUMMARY_FUNCTIONS: usize = 5;
/// Of a fact's label and the space after it.
const LABEL: usize = 11;
/// Of a share with its error, and the space after it.
const SHARE: usize = 14;

/// What follows the header.
pub enum Body {
    Tables,
    Tree,
    Callers(String),
}

pub struct Layout {
    pub body: Body,
    /// Each gets a table, or a level of the tree.
    pub roots: Vec<Root>,
    /// What the study's frames stand for, unless they are functions.
    pub level: Option<Level>,
    pub spelling: Spelling,
    pub order: Order,
    pub rows: usize,
    pub width: Width,
}

/// The study is of one event.
pub fn report(study: &Study, layout: &Layout) -> String {
    let summary = &study.summaries[0];
    let mut header = [&summary.origin[..], &summary.measurements].concat();
    let selected = study.selected().remove(0);
    header.extend(
        selected.map(|part| ("Selected", format!("{part}; the shares below are of these"))),
    );
    let (event, total) = (&study.profile.events.rows()[0], study.totals()[0]);
    let table = Table { event, total, rows: layout.rows, width: layout.width };
    let body = match &layout.body {
        Body::Tables => tables(study, &table, layout),
        Body::Tree => calls::tree(study, &table, layout.spelling),
        Body::Callers(function) => calls::callers(study, &table, function, layout.spelling),
    };
    match event.is_exact() {
        true => list(&header) + &body,
        false => format!("{}{body}\n{FAINT}{}{FAINT:#}\n", list(&header), error_legend(&total)),
    }
}

fn tables(study: &Study, table: &Table, layout: &Layout) -> String {
    let profile = &study.profile;
    let mut text = String::from_iter(study.contrast.iter().map(|it| contrast::tables(table, it)));
    if table.event.name == "pause" && !profile.timeline.pauses.is_empty() {
        text += &pauses::table(table, study);
    }
    if layout.spelling.processes {
        let name = |s: &Sample| process_name(profile.process_of(s));
        text += &table.of_names("Process", by_thread(profile, name));
    }
    if layout.spelling.threads {
        text += &table
            .of_names("Thread", by_thread(profile, |s| thread_name(&profile.threads[s.thread])));
    }
    for root in &layout.roots {
        let name = roots::namer(profile, root);
        text += &match root {
            Root::Label(_) => {
                table.of_names("Label", profile.samples.iter().map(|s| (name(s), Tally::of(s))))
            }
            Root::Program => table.of_names("Program", by_thread(profile, name)),
            Root::Pool => table.of_names("Pool", by_thread(profile, name)),
        };
    }
    match layout.level {
        Some(level) => {
            text + &table.of_frames(totals(profile, false), layout.order, &format!("{level:?}"))
        }
        // What `--by` asked for is the whole answer.
        None if layout.roots.iter().any(|root| !matches!(root, Root::Label(_))) => text,
        None => text + &function_tables(study, table, layout),
    }
}

fn function_tables(study: &Study, table: &Table, layout: &Layout) -> String {
    let profile = &study.profile;
    let mut frames = profile.locations.rows().iter().flat_map(|location| &location.frames);
    let has_lines = frames.any(|frame| frame.line != Line::Unknown);
    let only_lines = layout.spelling.lines && has_lines;
    let mut text = String::new();
    let blame = study.blame(only_lines);
    if table.event.is_exact() {
        return memory::paths(table, profile) + &culprits::table(table, &blame, "Own field");
    }
    if blame.is_telling {
        text +=
            &culprits::table(table, &blame, if only_lines { "Own line" } else { "Own function" });
    }
    text += &memory::growth(table, study);
    if table.event.unit == Unit::Bytes {
        text.extend(study.footprint().map(|footprint| memory::account(table, &footprint)));
    }
    if !study.pairs.is_empty() {
        text += &pairs::table(table, &study.pairs);
    }
    let culprits: HashSet<_> = blame.culprits.iter().map(|culprit| culprit.name.as_str()).collect();
    let of_frames = |mut rows: Vec<Row>, title| {
        let all = rows.len();
        // An own function that called nothing but libraries is the answer, however common it is.
        let is_culprit = |row: &Row| {
            culprits.contains(&*row.name)
                || culprits.contains(&*profile.functions[row.frame.function].name)
        };
        rows.retain(|row| !row.is_root || is_culprit(row) || table.lists_all());
        let roots = (all - rows.len()) as u64;
        let remark = note(&format!("Left out: {} that the stacks share", counted(roots, "root")));
        match (rows.is_empty(), roots) {
            (true, _) => String::new(),
            (false, 0) => table.of_frames(rows, layout.order, title),
            (false, _) => table.of_frames(rows, layout.order, title) + &remark,
        }
    };
    if !only_lines {
        text += &of_frames(totals(profile, false), "Function");
    }
    if has_lines {
        let mut rows = totals(profile, true);
        // Below the table of functions, those without lines would only be repeated.
        rows.retain(|row| only_lines || row.frame.line != Line::Unknown);
        text += &of_frames(rows, "Line");
    }
    text
}

/// `name` must depend on the sample's thread alone.
fn by_thread(
    profile: &Profile,
    name: impl Fn(&Sample) -> String,
) -> impl Iterator<Item = (String, Tally)> {
    let mut by_thread = vec![None; profile.threads.len()];
    for sample in &profile.samples {
        let new = || (name(sample), Tally::default());
        by_thread[sample.thread.index()].get_or_insert_with(new).1 += Tally::of(sample);
    }
    by_thread.into_iter().flatten()
}

/// The facts of the first event and its few hottest functions, ending in a newline. Print it
/// through `anstream`, which drops the styles where they are not wanted.
pub fn summary(profile: &Profile) -> String {
    let event = first_event(profile).map(|first| leading_event(profile, first).to_owned());
    let selection = Selection { event, ..Selection::default() };
    let Ok(study) = Study::new(&mut profile.clone(), Request { selection, ..Request::default() })
    else {
        let reasons = why_empty(profile, profile.events.rows().first());
        let mut lines = reasons.lines();
        let first = ("Samples", format!("none{}", lines.next().unwrap_or_default()));
        return list(&Vec::from_iter(
            [first].into_iter().chain(lines.map(|it| ("", it.trim().into()))),
        ));
    };
    let mut facts = study.summaries[0].measurements.clone();
    // A report shows only those of its own event, but this is the time to hear of them all.
    let told: HashSet<_> = study.profile.warnings.iter().collect();
    let others =
        profile.warnings_about(profile.events.rows()).filter(|warning| !told.contains(warning));
    facts.extend(others.map(|warning| ("Warning", warning.clone())));
    let labels = std::iter::once("Hottest").chain(std::iter::repeat(""));
    facts.extend(labels.zip(hottest(&study, Width::of(io::stderr()))));
    list(&facts)
}

/// The own functions that cost most, or failing those the functions with the most self weight.
fn hottest(study: &Study, width: Width) -> Vec<String> {
    let (total, blame) = (study.totals()[0], study.blame(false));
    if !blame.is_telling {
        let rows = totals(&study.profile, false).into_iter().filter(|row| row.own.weight > 0);
        let line = |row: Row| {
            format!(
                "{}  {}",
                share_with_error(&row.own, &total),
                width.fit(&row.name, LABEL + SHARE)
            )
        };
        return rows.take(SUMMARY_FUNCTIONS).map(line).collect();
    }
    let mut shown = Vec::from_iter(blame.culprits.iter().take(SUMMARY_FUNCTIONS));
    if shown.last().is_some_and(|last| blame.rest.tally.weight >= last.tally.weight) {
        shown.push(&blame.rest);
    }
    let names = culprits::name_column(&shown, "", LABEL + SHARE, width);
    let line = |(culprit, name): (&Culprit, String)| {
        let start = format!("{}  {name}", share_with_error(&culprit.tally, &total));
        let doing = culprits::activities(culprit, LABEL + start.chars().count(), width);
        start + &doing
    };
    shown.into_iter().zip(names).map(line).collect()
}

fn list(facts: &[Fact]) -> String {
    let line = |(label, text): &Fact| {
        let style = if *label == "Warning" { CAUTION } else { Style::new() };
        format!("{HEADING}{label:<10}{HEADING:#} {style}{}{style:#}\n", escape_for_terminal(text))
    };
    facts.iter().map(line).collect()
}
