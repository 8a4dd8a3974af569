//! The pause report's table of causes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stacktick_analysis::Study;
use stacktick_profile::Pause;

use super::table::Table;
use crate::words::{count, time};

/// The columns of the four figures.
const FIGURES: usize = 44;

pub fn table(table: &Table, study: &Study) -> String {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for pause in study.pauses() {
        by_cause.entry(&*pause.cause).or_default().push(pause);
    }
    let sum = |pauses: &[&Pause], part: fn(&Pause) -> u64| {
        pauses.iter().map(|it| part(it)).fold(0, u64::saturating_add)
    };
    let mut rows = Vec::from_iter(by_cause);
    rows.sort_by_cached_key(|(_, pauses)| Reverse(sum(pauses, |it| it.length_ns)));
    let line = |(cause, pauses): &(&str, Vec<&Pause>)| {
        let longest = pauses.iter().map(|pause| pause.length_ns).max().unwrap_or(0);
        let [total, reaching, longest] =
            [sum(pauses, |it| it.length_ns), sum(pauses, |it| it.reaching_ns), longest]
                .map(|it| time(it as f64));
        let cause =
            table.width.fit(if cause.is_empty() { Pause::UNKNOWN_CAUSE } else { cause }, FIGURES);
        format!(
            "{:>8} {total:>9} {reaching:>13} {longest:>9}  {cause}\n",
            count(pauses.len() as u64)
        )
    };
    let heading =
        format!("{:>8} {:>9} {:>13} {:>9}  Cause", "Count", "Total", "To safepoint", "Longest");
    table.section(&heading, rows.len(), rows.iter().map(line))
}
