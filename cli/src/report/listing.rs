//! `report --source`: a function's source with samples beside each line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anstyle::Style;
use anyhow::{Result, bail};
use stacktick_analysis::totals;
use stacktick_profile::query::{Tally, escape_for_terminal};
use stacktick_profile::{Doubt, Function, Id, Line, Profile};

use super::find::matching;
use super::table::{error_legend, share_with_error};
use crate::sources::{SourceArgs, SourceFile};
use crate::words::{CAUTION, FAINT, HEADING, HOT, count, size};

/// Lines that are shown on each side of a sampled one.
const CONTEXT: usize = 6;
const MOST_FUNCTIONS: usize = 10;

/// The self and total samples of each line.
type Lines = BTreeMap<Line, (Tally, Tally)>;

/// `profile` holds one event, and has a function that matches.
pub fn listing(
    profile: &Profile,
    pattern: &str,
    sources: &SourceArgs,
    debug_dirs: &[PathBuf],
) -> Result<String> {
    let mut whole = Tally::default();
    profile.samples.iter().for_each(|sample| whole += Tally::of(sample));
    let rows = totals(profile, false);
    let doubts = rows.iter().filter(|row| Doubt::is_named(&row.name));
    let doubts = BTreeMap::from_iter(doubts.map(|row| (row.name.to_string(), row.own)));
    let matches = matching(rows, |row| &row.name, pattern);
    let names = matches.iter().take(MOST_FUNCTIONS).map(|row| &*row.name);
    let lines = lines_by_function(profile, &names.collect());
    let sources = sources.find(profile, lines.keys().copied(), debug_dirs)?;
    if sources.files.is_empty() {
        let hottest = &matches[0].name;
        let mut functions = lines.keys().map(|&id| &profile.functions[id]);
        bail!(functions.find(|f| f.name == *hottest).map(why_missing).unwrap_or_default());
    }

    let mut text = String::new();
    for row in matches.iter().take(MOST_FUNCTIONS) {
        let name = &row.name;
        let [own, total] = [row.own, row.total].map(|part| share_with_error(&part, &whole));
        let (own, total, all) = (own.trim(), total.trim(), size(&whole, &profile.events.rows()[0]));
        let title = escape_for_terminal(name);
        text += &format!("{HEADING}{title}{HEADING:#}: self {own}, total {total} of {all}\n");
        if let Some(doubt) = doubts.get(&Doubt::about(name)) {
            let share = share_with_error(doubt, &whole);
            text += &caution(&format!(
                "{} more is in this method or in one that it inlines, and counts under Total alone.",
                share.trim()
            ));
        }
        for (id, lines) in lines.iter().filter(|(id, _)| profile.functions[**id].name == *name) {
            text += &match sources.file_of.get(id) {
                Some(&file) => annotate(&sources.files[file], lines, &whole),
                None => caution(&why_missing(&profile.functions[*id])),
            };
            text.push('\n');
        }
    }
    if matches.len() > MOST_FUNCTIONS {
        let more = matches.len() - MOST_FUNCTIONS;
        text += &caution(&format!("{more} cooler functions match too; give a longer name"));
    }
    Ok(text + &format!("{FAINT}{}{FAINT:#}\n", error_legend(&whole)))
}

/// Overloads share a name and a file, and are listed together under the first one's id.
fn lines_by_function(profile: &Profile, names: &BTreeSet<&str>) -> BTreeMap<Id<Function>, Lines> {
    let mut first_ids = BTreeMap::new();
    let mut functions = BTreeMap::<_, Lines>::new();
    for row in totals(profile, true) {
        let frame = row.frame;
        let Function { name, file, .. } = &profile.functions[frame.function];
        if names.contains(name.as_str()) {
            let id = *first_ids.entry((name, file)).or_insert(frame.function);
            let (own, total) = functions.entry(id).or_default().entry(frame.line).or_default();
            *own += row.own;
            *total += row.total;
        }
    }
    functions
}

fn why_missing(Function { name, file, .. }: &Function) -> String {
    let (name, file) = (escape_for_terminal(name), escape_for_terminal(file));
    if file.is_empty() {
        return format!(
            "the profile names no source file for {name}; build it with debug information (-g), \
             or give --debug-dir the folder of its debug file"
        );
    }
    format!(
        "cannot find the source of {name} ({file}); give --source-path the folder, jar or JDK that \
         holds it, or see its lines' numbers with --lines"
    )
}

fn annotate(file: &SourceFile, lines: &Lines, whole: &Tally) -> String {
    let source: Vec<_> = file.text.lines().collect();
    let mut text = format!("{}\n", escape_for_terminal(&file.origin));
    if file.is_newer {
        text += &caution("The file was changed after the recording, so lines may have moved.");
    }
    let heading =
        format!("{:>6}{:>14}{:>8}{:>14}{:>7}", "Self", "Samples", "Total", "Samples", "Line");
    text += &format!("{HEADING}{heading}{HEADING:#}\n");
    let hottest = lines.values().map(|(own, _)| own.weight).max().unwrap_or_default();
    let row = |line: Line, number: &str, code: &str| {
        let code = escape_for_terminal(&code.replace('\t', "    ")).into_owned();
        let Some((own, total)) = lines.get(&line) else {
            return format!("{:43}{FAINT}{number:>6}{FAINT:#}  {code}", "").trim_end().to_owned()
                + "\n";
        };
        let style = if own.weight > 0 && own.weight >= hottest / 2 { HOT } else { Style::new() };
        let [own, total] = [own, total].map(|part| {
            let samples = if part.samples == 0 { String::new() } else { count(part.samples) };
            format!("{}{samples:>8}", share_with_error(part, whole))
        });
        format!("{style}{own}  {total} {number:>6}  {code}{style:#}\n")
    };
    let mut next = 1;
    for &line in lines.keys() {
        match line {
            Line::Unknown => text += &row(line, "?", "(no line is known)"),
            Line::NativeMethod => text += &row(line, "?", "(Native Method)"),
            Line::Number(number) if number as usize > source.len() => {
                text += &row(
                    line,
                    &number.to_string(),
                    "(past the end: this is not the file that ran)",
                );
            }
            Line::Number(number) => {
                let first = (number as usize).saturating_sub(CONTEXT).max(next);
                if first > next && next > 1 {
                    text += &format!("{FAINT}{:>49}{FAINT:#}\n", "...");
                }
                next = (number as usize + CONTEXT).min(source.len()) + 1;
                for shown in first..next {
                    text += &row(Line::Number(shown as u32), &shown.to_string(), source[shown - 1]);
                }
            }
        }
    }
    text
}

fn caution(text: &str) -> String {
    format!("{CAUTION}{text}{CAUTION:#}\n")
}
