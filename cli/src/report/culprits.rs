//! The report's first table: the program's own functions, each with what it was doing.

use stacktick_analysis::{Blame, Culprit};
use stacktick_profile::query::escape_for_terminal;

use super::table::{CELL, Table};
use crate::words::{FAINT, Width};

const MOST_ACTIVITIES: usize = 3;
/// A smaller share of a function's cost is worth no mention.
const LEAST_ACTIVITY: f64 = 0.05;
/// What a name leaves of a line for its first activity.
const ROOM_FOR_ACTIVITY: usize = 20;
/// One longer name does not push every activity to the right.
const WIDEST_COLUMN: usize = 56;

pub fn table(table: &Table, blame: &Blame, title: &str) -> String {
    let shown = Vec::from_iter(blame.culprits.iter().take(table.rows).chain([&blame.rest]));
    let names = name_column(&shown, title, CELL, table.width);
    let line = |(culprit, name): (&&Culprit, &String)| {
        let doing = activities(culprit, CELL + name.chars().count(), table.width);
        format!("{}  {name}{doing}", table.cell(&culprit.tally))
    };
    let mut lines = Vec::from_iter(shown.iter().zip(&names).map(line));
    let rest = lines.pop().filter(|_| blame.rest.tally.weight > 0);
    let column = names.last().map_or(0, |name| name.chars().count());
    let idle = (blame.idle.weight > 0).then(|| {
        format!("{}  {:column$}  leave out with --no-idle", table.cell(&blame.idle), "[idle]")
    });
    let heading = format!("{:>6}{:17}{title:column$}  Doing", "Cost", "");
    let text = table.section(&heading, blame.culprits.len(), lines.into_iter().map(|it| it + "\n"));
    rest.into_iter().chain(idle).fold(text, |text, line| format!("{text}{FAINT}{line}{FAINT:#}\n"))
}

/// The names, fitted into what `taken` columns leave, and padded to one width.
pub fn name_column(culprits: &[&Culprit], title: &str, taken: usize, width: Width) -> Vec<String> {
    let names =
        Vec::from_iter(culprits.iter().map(|it| width.fit(&it.name, taken + ROOM_FOR_ACTIVITY)));
    let lengths = names.iter().map(|name| name.chars().count());
    let column = lengths.filter(|&length| length <= WIDEST_COLUMN).fold(title.len(), usize::max);
    names.iter().map(|name| format!("{name:column$}")).collect()
}

/// As many as fit after `taken` columns: `socket read`, or `itself 60%, HashMap.resize 35%`.
pub fn activities(culprit: &Culprit, taken: usize, width: Width) -> String {
    let mut text = String::new();
    for (rank, &(activity, weight)) in culprit.doing.iter().take(MOST_ACTIVITIES).enumerate() {
        let share = weight as f64 / culprit.tally.weight as f64;
        let separator = if rank == 0 { "  " } else { ", " };
        let mut part = format!("{separator}{}", escape_for_terminal(activity));
        if share < 0.995 {
            // Halves go up, as in the viewer.
            part += &format!(" {}%", (share * 100.0).round());
        }
        let fits = width.has_room(taken + text.chars().count() + part.chars().count());
        if rank > 0 && (share < LEAST_ACTIVITY || !fits) {
            break;
        }
        text += &part;
    }
    text
}
