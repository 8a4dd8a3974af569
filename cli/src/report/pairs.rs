//! The lock report's table of who waited for whom.

use stacktick_analysis::{Culprit, Pair, short_name};
use stacktick_profile::query::Tally;

use super::culprits::activities;
use super::table::{CELL, Table, note};

/// What a holder's name leaves of a line for what it was doing.
const ROOM_FOR_ACTIVITY: usize = 20;

pub fn table(table: &Table, pairs: &[Pair]) -> String {
    let mut total = Tally::default();
    pairs.iter().for_each(|pair| total += pair.tally);
    let table = Table { total, ..*table };
    let lines = |pair: &Pair| {
        let waiter = format!("{} waits for {}", short_name(&pair.waiter), short_name(&pair.lock));
        let holder =
            format!("  held by {}", table.width.fit(&pair.holder, CELL + 10 + ROOM_FOR_ACTIVITY));
        let doing =
            pair.doing.iter().filter(|it| !it.0.is_empty()).map(|it| (&*it.0, it.1)).collect();
        let culprit = Culprit { tally: pair.tally, doing, ..Culprit::default() };
        let doing = activities(&culprit, CELL + holder.chars().count(), table.width);
        format!(
            "{}  {}\n{:CELL$}{holder}{doing}\n",
            table.cell(&pair.tally),
            table.width.fit(&waiter, CELL),
            ""
        )
    };
    table.section(
        &format!("{:>6}{:17}Waiter and holder", "Wait", ""),
        pairs.len(),
        pairs.iter().map(lines),
    ) + &note("Holders are sampled once in each interval; --owners has their stacks")
}
