//! `report --source`: a function's source with samples beside each line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anstyle::Style;
use anyhow::{Result, bail};
use stacktick_profile::query::{CallTree, Spelling, Tally, Totals, escape_for_terminal};
use stacktick_profile::{Function, Id, Line, Profile};

use super::text::{error_legend, share_with_error, size};
use crate::sources::{SourceArgs, SourceFile};
use crate::words::{CAUTION, FAINT, HEADING, HOT, count};

/// Lines that are shown on each side of a sampled one.
const CONTEXT: usize = 6;
const MOST_FUNCTIONS: usize = 10;

/// The self and total samples of each line.
type Lines = BTreeMap<Line, (Tally, Tally)>;

/// `profile` holds one event.
pub fn listing(
    profile: &Profile,
    pattern: &str,
    sources: &SourceArgs,
    debug_dirs: &[PathBuf],
) -> Result<String> {
    let tree = CallTree::new(profile, Spelling::default());
    let matches = matching(&tree, pattern.trim())?;
    let names = matches.iter().take(MOST_FUNCTIONS).map(|row| tree.labels[row.label].text.as_str());
    let lines = lines_by_function(profile, &names.collect());
    let sources = sources.find(profile, lines.keys().copied(), debug_dirs)?;
    if sources.files.is_empty() {
        let hottest = &tree.labels[matches[0].label].text;
        let mut functions = lines.keys().map(|&id| &profile.functions[id]);
        bail!(functions.find(|f| f.name == *hottest).map(why_missing).unwrap_or_default());
    }

    let mut text = String::new();
    for row in matches.iter().take(MOST_FUNCTIONS) {
        let name = &tree.labels[row.label].text;
        let [own, total] = [row.own, row.total].map(|part| share_with_error(&part, &tree.total));
        let (own, total, all) =
            (own.trim(), total.trim(), size(&tree.total, &profile.events.rows()[0]));
        let title = escape_for_terminal(name);
        text += &format!("{HEADING}{title}{HEADING:#}: self {own}, total {total} of {all}\n");
        for (id, lines) in lines.iter().filter(|(id, _)| profile.functions[**id].name == *name) {
            text += &match sources.file_of.get(id) {
                Some(&file) => annotate(&sources.files[file], lines, &tree.total),
                None => caution(&why_missing(&profile.functions[*id])),
            };
            text.push('\n');
        }
    }
    if matches.len() > MOST_FUNCTIONS {
        let more = matches.len() - MOST_FUNCTIONS;
        text += &caution(&format!("{more} cooler functions match too; give a longer name"));
    }
    Ok(text + &format!("{FAINT}{}{FAINT:#}\n", error_legend(&tree.total)))
}

/// The functions with exactly this name; failing that, with this name after a package, class or
/// namespace; failing that, with it anywhere in theirs.
fn matching(tree: &CallTree, pattern: &str) -> Result<Vec<Totals>> {
    let is_qualified = |name: &str| {
        name.match_indices(pattern).any(|(start, _)| {
            let (before, after) = (&name[..start], &name[start + pattern.len()..]);
            (before.is_empty() || before.ends_with(['.', ':', '$', '/']))
                && (after.is_empty() || after.starts_with(['(', '<']))
        })
    };
    let lower_case = pattern.to_lowercase();
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == pattern, &is_qualified, &|name| name.to_lowercase().contains(&lower_case)];
    let rows = tree.totals();
    let name = |row: &Totals| tree.labels[row.label].text.as_str();
    for test in tests {
        let found: Vec<_> = rows.iter().filter(|row| test(name(row))).copied().collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    let hottest: Vec<_> = rows.iter().take(3).map(|row| escape_for_terminal(name(row))).collect();
    bail!(
        "no sampled function is called {pattern}; the hottest are {}, and \
         `stacktick report --top 0` lists all",
        hottest.join(", ")
    )
}

/// Overloads share a name and a file, and are listed together under the first one's id.
fn lines_by_function(profile: &Profile, names: &BTreeSet<&str>) -> BTreeMap<Id<Function>, Lines> {
    let tree = CallTree::new(profile, Spelling { lines: true, ..Spelling::default() });
    let mut first_ids = BTreeMap::new();
    let mut functions = BTreeMap::<_, Lines>::new();
    for row in tree.totals() {
        let Some(frame) = tree.labels[row.label].frame else { continue };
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
