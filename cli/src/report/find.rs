//! The functions that a name on the command line stands for.

use anyhow::{Result, bail};
use stacktick_analysis::{Row, fold_stacks, totals};
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::{FrameKind, Profile};

/// The rows with exactly this name; failing that, with this name after a package, class or
/// namespace; failing that, with it anywhere in theirs. They keep their order.
pub fn matching<T>(rows: Vec<T>, name: impl Fn(&T) -> &str, pattern: &str) -> Vec<T> {
    let pattern = pattern.trim().trim_end_matches("()");
    let is_qualified = |name: &str| {
        name.match_indices(pattern).any(|(start, _)| {
            let (before, after) = (&name[..start], &name[start + pattern.len()..]);
            (before.is_empty() || before.ends_with(['.', ':', '$', '/']))
                && (after.is_empty() || after.starts_with(['(', '<']))
        })
    };
    let loose = |name: &str| name.to_lowercase().replace("::", ".").replace('#', ".");
    let loose_pattern = loose(pattern);
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == pattern, &is_qualified, &|name| loose(name).contains(&loose_pattern)];
    let test = tests.into_iter().find(|test| rows.iter().any(|row| test(name(row))));
    rows.into_iter().filter(|row| test.is_some_and(|test| test(name(row)))).collect()
}

/// The one row that matches. `rows` has the hottest first.
pub fn only_match<'a>(rows: Vec<Row<'a>>, pattern: &str) -> Result<Row<'a>> {
    const MOST_NAMED: usize = 10;
    let mut matches = matching(rows, |row| &row.name, pattern);
    // A JIT thread's frame is named after the method that it works on.
    let is_task = |row: &Row| row.frame.kind == FrameKind::Vm && row.name.starts_with("compiling ");
    if !matches.iter().all(is_task) {
        matches.retain(|row| !is_task(row));
    }
    if matches.len() == 1 {
        return Ok(matches.remove(0));
    }
    let names = matches.iter().take(MOST_NAMED).map(|row| escape_for_terminal(&row.name));
    bail!(
        "{} functions match {pattern}; give the whole name of one. The hottest are:\n  {}",
        matches.len(),
        Vec::from_iter(names).join("\n  ")
    )
}

/// The events of a whole profile that have samples in such a function.
pub fn events_with(whole: &Profile, pattern: &str) -> Vec<String> {
    let mut is_match = vec![false; whole.functions.len()];
    for (id, _) in
        matching(whole.functions.iter().collect(), |(_, function)| &function.name, pattern)
    {
        is_match[id.index()] = true;
    }
    let has_match = fold_stacks(whole, |above: bool, location| {
        above
            || whole.locations[location].frames.iter().any(|frame| is_match[frame.function.index()])
    });
    let mut has_samples = vec![false; whole.events.len()];
    whole
        .samples
        .iter()
        .for_each(|it| has_samples[it.event.index()] |= has_match[it.stack.index()]);
    let events = whole.events.rows().iter().zip(has_samples);
    events.filter(|(_, has_samples)| *has_samples).map(|(event, _)| event.name.clone()).collect()
}

/// Says where else to look if `chosen` has no such function. `events` are those that have it.
pub fn require(chosen: &Profile, pattern: &str, events: &[String]) -> Result<()> {
    let hottest = Vec::from_iter(totals(chosen, false).into_iter().map(|row| row.name));
    if !matching(hottest.iter().collect(), |name| name, pattern).is_empty() {
        return Ok(());
    }
    let event = &chosen.events.rows()[0].name;
    let shown = |names: &[_]| escape_for_terminal(&names.join(", ")).into_owned();
    match events {
        _ if events.contains(event) => {
            bail!("the options leave out every sample or frame of {pattern}; try it without them")
        }
        [first, ..] => bail!(
            "{pattern} has no samples of {event}, only of {}; add --event {first}",
            shown(events)
        ),
        [] => bail!(
            "no sampled function is called {pattern}; the hottest are {}, and `stacktick report --top 0` lists all",
            shown(&Vec::from_iter(hottest.iter().take(3).map(|name| name.to_string())))
        ),
    }
}
