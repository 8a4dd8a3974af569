//! The tables of the text report. They carry terminal styles.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anstyle::Style;
use stacktick_analysis::Row;
use stacktick_profile::query::Tally;
use stacktick_profile::{Event, FrameKind};

use crate::words::{CAUTION, FAINT, HEADING, Width, count, measure, percent};

/// The columns of a [`Table::cell`] and the space after it.
pub const CELL: usize = 23;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// By the samples that were running the function itself
    #[value(name = "self")]
    Own,
    /// By the samples in the function and all that it called
    Total,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub event: &'a Event,
    pub total: Tally,
    /// `usize::MAX` for all.
    pub rows: usize,
    pub width: Width,
}

impl Table<'_> {
    pub fn lists_all(&self) -> bool {
        self.rows == usize::MAX
    }

    pub fn of_frames(&self, mut rows: Vec<Row>, order: Order, title: &str) -> String {
        if order == Order::Total {
            rows.sort_by_key(|row| Reverse(row.total.weight));
        }
        let line = |row: &Row| {
            let style = if row.frame.kind == FrameKind::Marker { CAUTION } else { Style::new() };
            let (own, total) = (self.cell(&row.own), self.cell(&row.total));
            format!("{own}  {total}  {style}{}{style:#}\n", self.width.fit(&row.name, 2 * CELL))
        };
        let heading = format!("{:>6}{:17}{:>6}{:17}{title}", "Self", "", "Total", "");
        self.section(&heading, rows.len(), rows.iter().map(line))
    }

    pub fn of_names(&self, title: &str, tallies: impl Iterator<Item = (String, Tally)>) -> String {
        let mut by_name = BTreeMap::<_, Tally>::new();
        for (name, tally) in tallies {
            *by_name.entry(name).or_default() += tally;
        }
        let mut rows: Vec<_> = by_name.into_iter().collect();
        rows.sort_by_key(|(_, tally)| Reverse(tally.weight));
        let line = |(name, tally): &(String, Tally)| {
            format!("{}  {}\n", self.cell(tally), self.width.fit(name, CELL))
        };
        self.section(&format!("{:>6}{:17}{title}", "Total", ""), rows.len(), rows.iter().map(line))
    }

    pub fn section(
        &self,
        heading: &str,
        all: usize,
        lines: impl Iterator<Item = String>,
    ) -> String {
        let mut text = format!("\n{HEADING}{heading}{HEADING:#}\n");
        text.extend(lines.take(self.rows));
        if all > self.rows {
            let more = count((all - self.rows) as u64);
            text += &note(&format!("... and {more} more; --top 0 lists all"));
        }
        text
    }

    pub fn cell(&self, tally: &Tally) -> String {
        let amount =
            if tally.weight == 0 { String::new() } else { measure(tally.weight, self.event) };
        format!("{}{amount:>9}", share_with_error(tally, &self.total))
    }
}

/// A remark below a table.
pub fn note(text: &str) -> String {
    format!("{FAINT}  {text}{FAINT:#}\n")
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

pub fn error_legend(whole: &Tally) -> &'static str {
    match whole.is_counted() {
        true => "± is the sampling error in percentage points, at 95% confidence.",
        false => {
            "The sampling error is unknown, as the file does not say how many samples were taken."
        }
    }
}
