//! The first tables of a report on slow spans: how they differ from the ordinary ones.

use stacktick_analysis::{Both, Contrast};
use stacktick_profile::query::escape_for_terminal;

use super::table::{Table, note};
use crate::words::{HEADING, count, counted, time};

/// The columns of the three times.
const TIMES: usize = 33;
/// A smaller share of the whole difference takes no row.
const LEAST_SHARE: f64 = 0.005;

pub fn tables(table: &Table, contrast: &Contrast) -> String {
    let Contrast { counts, lengths, spendings, places, samples } = contrast;
    let [slow, ordinary] = counts.map(|it| it.round() as u64);
    let heading = |title| format!("{:>10} {:>10} {:>10} {title}", "Difference", "Slow", "Ordinary");
    let title = format!(
        "\nThe mean of {}, beside that of {} ordinary\n",
        counted(slow, "slow span"),
        count(ordinary)
    );
    let least = LEAST_SHARE * (lengths[0] - lengths[1]);
    let places = Vec::from_iter(places.iter().filter(|place| place.2[0] - place.2[1] >= least));
    let lines = places.iter().map(|(function, doing, both)| {
        let name = table.width.fit(function, TIMES + 2 + doing.chars().count());
        format!("{} {name}  {}\n", times(both), escape_for_terminal(doing))
    });
    let by_kind = spendings.iter().map(|(text, both)| format!("{} {text}\n", times(both)));
    let by_kind =
        format!("\n{HEADING}{}{HEADING:#}\n{}", heading(" Spent"), String::from_iter(by_kind));
    title
        + &table.section(&heading(" Where"), places.len(), lines)
        + &by_kind
        + &format!("{} In all\n", times(lengths))
        + &note(&format!("The slow spans have {}", counted(*samples as u64, "sample")))
}

fn times(&[slow, ordinary]: &Both) -> String {
    let sign = if slow > ordinary {
        "+"
    } else if slow < ordinary {
        "-"
    } else {
        ""
    };
    let difference = format!("{sign}{}", time((slow - ordinary).abs()));
    format!("{difference:>10} {:>10} {:>10} ", time(slow), time(ordinary))
}
