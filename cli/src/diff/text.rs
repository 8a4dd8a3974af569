//! A comparison in words and tables, with terminal styles.

use anstyle::{AnsiColor, Style};
use stacktick_analysis::Fact;
use stacktick_profile::query::escape_for_terminal;

use super::comparison::{Comparison, Row};
use super::run::Run;
use super::statistics::{Estimate, FALSE_ALARM_RATE, Need, Spread};
use crate::words::{FAINT, HEADING, HOT, Width, amount, count, counted, percent};

const COOL: Style = AnsiColor::Blue.on_default();
/// The columns before a row's name.
const FIGURES: usize = 79;
const UNSETTLED_ROWS: usize = 3;
pub const NO_COUNTS: &str =
    "a file does not say how many samples it has; compare recordings, or give several runs a side";
/// Where runs hardly differ, advice is given for a change of this share instead.
const SMALLEST_OF_INTEREST: f64 = 0.01;

/// `names` describes each side's files.
pub fn header(comparison: &Comparison, names: &[String; 2]) -> Vec<Fact> {
    let sides = ["Before", "After"].into_iter().zip(names).zip(comparison.sides());
    let mut facts = Vec::from_iter(
        sides.map(|((label, name), runs)| (label, format!("{name}: {}", describe(runs)))),
    );
    if !comparison.design.are_shares {
        let change = change(comparison, &comparison.whole);
        facts.push(("Overall", Vec::from_iter(change.split_whitespace()).join(" ")));
    }
    facts.push(("Verdict", verdict(comparison)));
    facts
}

pub fn report(
    comparison: &Comparison,
    names: &[String; 2],
    most_rows: usize,
    width: Width,
) -> String {
    let mut text = String::new();
    for (label, fact) in header(comparison, names) {
        text += &format!("{HEADING}{label:<7}{HEADING:#} {}\n", escape_for_terminal(&fact));
    }
    let table =
        |title, style, rows: &[&Row]| table(comparison, title, style, rows, most_rows, width);
    if comparison.is_scaled_evenly() {
        text +=
            "        No function's share of its run changed significantly, so the cause may be\n";
        text += "        the amount of work or the speed of the machine.\n";
    }

    let [grown, shrunk, unsettled] = groups(comparison);
    if !comparison.design.knows_noise() {
        return text + &table("Differences", Style::new(), &unsettled);
    }
    text += &table("Grew", HOT, &grown);
    text += &table("Shrank", COOL, &shrunk);
    let largest = &unsettled[..unsettled.len().min(UNSETTLED_ROWS)];
    text += &table("Unsettled", Style::new(), largest);
    if let Some(row) = largest.first().copied().or_else(|| hottest_if_unchanged(comparison)) {
        text += &format!("\n{}\n", advice(comparison, row));
    }
    text + &format!("\n{FAINT}{}{FAINT:#}\n", legend(comparison))
}

pub fn verdict(comparison: &Comparison) -> String {
    if !comparison.design.knows_noise() {
        return format!("none, as {NO_COUNTS}");
    }
    let [grown, shrunk, _] = groups(comparison);
    if !(grown.is_empty() && shrunk.is_empty()) {
        let grown = counted(grown.len() as u64, "function");
        return format!("{grown} grew and {} shrank significantly", count(shrunk.len() as u64));
    }
    match comparison.judge.is_significant(&comparison.whole) {
        true => "the total changed, but not through any one function".into(),
        false => "every difference is within noise".into(),
    }
}

/// The rows that grew, that shrank, and whose self weight differs by no more than noise could.
fn groups<'a>(comparison: &'a Comparison) -> [Vec<&'a Row<'a>>; 3] {
    let [mut grown, mut shrunk, mut unsettled] = [Vec::new(), Vec::new(), Vec::new()];
    for row in &comparison.rows {
        // Both hold where a function's own work moved to its callees, and they did more.
        if comparison.real_changes(row).any(|change| change > 0.0) {
            grown.push(row);
        }
        if comparison.real_changes(row).any(|change| change < 0.0) {
            shrunk.push(row);
        }
        if comparison.real_changes(row).next().is_none() && row.own.change() != 0.0 {
            unsettled.push(row);
        }
    }
    // The functions that changed themselves come before the callers that merely inherit it.
    for rows in [&mut grown, &mut shrunk] {
        let rank = |row: &Row| match comparison.judge.is_significant(&row.own) {
            true => (1, row.own.change().abs()),
            false => (0, row.total.change().abs()),
        };
        rows.sort_by(|a, b| rank(b).0.cmp(&rank(a).0).then(rank(b).1.total_cmp(&rank(a).1)));
    }
    [grown, shrunk, unsettled]
}

fn hottest_if_unchanged<'a>(comparison: &'a Comparison) -> Option<&'a Row<'a>> {
    let rows = &comparison.rows;
    let hottest = rows.iter().max_by(|a, b| a.own.before.total_cmp(&b.own.before));
    hottest.filter(|_| !comparison.has_real_change())
}

fn describe(runs: &[Run]) -> String {
    let event = &runs[0].event;
    let samples = counted(mean(runs, |run| run.tree.total.samples as f64).round() as u64, "sample");
    let total = amount(mean(runs, Run::total), event.unit);
    let mut text = match samples.starts_with(&format!("{total} sample")) {
        _ if runs.iter().any(|run| !run.tree.total.is_counted()) => format!("{total} in all"),
        true => samples,
        false => format!("{samples}, {total} of {}", event.name),
    };
    if runs.len() > 1 {
        text += " a run";
    }
    text
}

fn mean(runs: &[Run], value: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().map(value).sum::<f64>() / runs.len() as f64
}

fn table(
    comparison: &Comparison,
    title: &str,
    style: Style,
    rows: &[&Row],
    most: usize,
    width: Width,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let columns =
        |name| format!("{:>12}{:>10}{:>8}{:9}", format!("{name} before"), "after", "change", "");
    let (own, total) = (columns("Self"), columns("Total"));
    let mut text = format!("\n{HEADING}{title}\n{own}{total} Function{HEADING:#}\n");
    let cell = |estimate: &Estimate| {
        let style = if comparison.judge.is_significant(estimate) { style } else { Style::new() };
        let [before, after] = [estimate.before, estimate.after].map(|v| value(comparison, v));
        format!("{before:>12} {after:>9}{style}{:<17}{style:#}", change(comparison, estimate))
    };
    for row in rows.iter().take(most) {
        let name = width.fit(row.name, FIGURES);
        text += &format!("{}{} {name}\n", cell(&row.own), cell(&row.total));
    }
    if rows.len() > most {
        let more = count((rows.len() - most) as u64);
        text += &format!("{FAINT}  ... and {more} more; --top 0 lists all{FAINT:#}\n");
    }
    text
}

fn value(comparison: &Comparison, value: f64) -> String {
    if comparison.design.are_shares { percent(value) } else { amount(value, comparison.unit()) }
}

/// `   +5.0% ±2.6 *`, where the star marks a significant change.
fn change(comparison: &Comparison, estimate: &Estimate) -> String {
    if estimate.before == 0.0 && estimate.after == 0.0 {
        return format!("{:>8}", "-");
    }
    let [change, margin] = [estimate.change(), comparison.judge.margin(estimate)]
        .map(|v| comparison.relative(v) * 100.0);
    if !comparison.design.knows_noise() {
        return format!("{change:>+7.1}%");
    }
    let mark = if comparison.judge.is_significant(estimate) { " *" } else { "" };
    format!("{change:>+7.1}% ±{margin:.1}{mark}")
}

fn advice(comparison: &Comparison, row: &Row) -> String {
    let observed = comparison.relative(row.own.change()).abs();
    let share =
        if observed < SMALLEST_OF_INTEREST / 10.0 { SMALLEST_OF_INTEREST } else { observed };
    let samples =
        comparison.runs.iter().map(|run| run.tree.total.samples as f64).sum::<f64>() / 2.0;
    let need = match comparison.judge.need(&row.own, share * comparison.whole.before) {
        Need::Samples(factor) => format!("{} samples", count(roughly(samples * factor))),
        Need::Runs(runs) => format!("{} runs", count(roughly(runs))),
    };
    let (share, name) = (percent(share), escape_for_terminal(row.name));
    format!("About {need} a side would settle a change of {share} in {name}.")
}

/// Rounded up to two digits.
fn roughly(number: f64) -> u64 {
    let step = 10f64.powf(number.log10().floor() - 1.0).max(1.0);
    ((number / step).ceil() * step) as u64
}

pub fn legend(comparison: &Comparison) -> String {
    let confidence = 100.0 * (1.0 - FALSE_ALARM_RATE);
    let comparisons = counted(comparison.judge.comparisons as u64, "comparison");
    let mut text = match comparison.design.are_shares {
        true => "Changes are in each function's share of its own run.",
        false => {
            "Changes are shares of the earlier total. If the runs did unequal work, use --shares."
        }
    }
    .to_owned();
    text +=
        &format!("\n± is a {confidence:.0}% confidence interval, corrected for {comparisons}; ");
    text += "* marks a change beyond it.\n";
    let covered = match comparison.design.spread {
        Spread::BetweenRuns => {
            return text + "It covers sampling error and the spread between runs.";
        }
        Spread::OverTime => "and the spread over time within each run",
        Spread::AmongFunctions { .. } => "and the spread among the functions",
        Spread::Unknown => "only",
    };
    text + &format!(
        "It covers sampling error {covered}.\nTo cover the spread between runs too, give several a side."
    )
}
