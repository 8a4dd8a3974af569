//! The tables about memory: what keeps growing, the account, and the paths that hold objects.

use stacktick_analysis::words::{bytes, change_of_bytes};
use stacktick_analysis::{Footprint, Site, Study, short_name};
use stacktick_profile::query::{Tally, escape_for_terminal};
use stacktick_profile::{Account, Frame, FrameKind, Profile};

use super::table::{CELL, Table, note};
use crate::words::percent;

const MOST_LEVELLED: usize = 3;
/// A site with a smaller share of what is live is not worth naming as levelled off.
const NOTABLE: f64 = 0.05;
const MOST_PATHS: usize = 8;
/// Of a long path, so many frames are shown at each end.
const ENDS_OF_PATH: usize = 3;

pub fn growth(table: &Table, study: &Study) -> String {
    let sites = study.sites.iter().filter(|site| site.event == table.event.name);
    let (growing, levelled): (Vec<_>, Vec<_>) =
        sites.partition(|site| site.bytes_per_second.is_some());
    let line = |site: &&Site| {
        let rate = format!("+{}/s", bytes(site.bytes_per_second.unwrap_or(0.0) as u64));
        let name = table.width.fit(&site.function, 2 * CELL);
        format!(
            "{rate:>12}{:>9}  {name}  {}\n",
            bytes(site.bytes),
            escape_for_terminal(&site.doing)
        )
    };
    let mut text = match growing.len() {
        0 if levelled.is_empty() => return String::new(),
        0 => format!("\n{}", note("No site was seen to keep growing")),
        count => table.section(
            &format!("{:>12}{:>9}  Still growing", "Rate", "Live"),
            count,
            growing.iter().map(line),
        ),
    };
    let has_own_code = |site: &&&Site| !site.function.starts_with('[');
    let notable = levelled
        .iter()
        .filter(has_own_code)
        .filter(|it| it.bytes as f64 > table.total.weight as f64 * NOTABLE);
    for (is_sure, verdict) in [
        (true, "Levelled off"),
        (false, "Cannot tell; record for longer, or lower --alloc-interval"),
    ] {
        let sites = notable.clone().filter(|site| site.has_levelled == is_sure).take(MOST_LEVELLED);
        let names = Vec::from_iter(
            sites.map(|it| format!("{} {}", short_name(&it.function), bytes(it.bytes))),
        );
        text.extend(
            (!names.is_empty())
                .then(|| note(&format!("{verdict}: {}", escape_for_terminal(&names.join(", "))))),
        );
    }
    let is_java = study.profile.processes.rows().iter().any(|it| it.is_jvm());
    if is_java && table.event.name == "live" && !growing.is_empty() {
        text += &note("Garbage in the old generation counts until that is collected");
    }
    text
}

pub fn account(table: &Table, footprint: &Footprint) -> String {
    let [first, last] = footprint.ends();
    let line = |name: &str, part: &dyn Fn(&Account) -> u64| {
        let (start, end) = (part(&first.account), part(&last.account));
        let share = percent(end as f64 / last.account.total().max(1) as f64);
        format!("{share:>6}{:>15}{:>12}  {name}\n", bytes(end), change_of_bytes(start, end))
    };
    let mut lines = Vec::from_iter(footprint.parts().map(|part| line(part.name(), &|it| it[part])));
    lines.push(line("all", &Account::total));
    let of = footprint
        .process
        .as_ref()
        .map_or(String::new(), |it| format!(" of {}", escape_for_terminal(it)));
    let heading = format!("{:>6}{:>15}{:>12}  Memory{of}", "Share", "Resident", "Change");
    let text =
        Table { rows: usize::MAX, ..*table }.section(&heading, lines.len(), lines.into_iter());
    footprint.remarks().iter().fold(text, |text, remark| text + &note(remark))
}

pub fn paths(table: &Table, profile: &Profile) -> String {
    // Several processes may have the same path.
    let mut paths = std::collections::BTreeMap::<_, Tally>::new();
    profile.samples.iter().for_each(|it| *paths.entry(it.stack).or_default() += Tally::of(it));
    let mut paths = Vec::from_iter(paths);
    paths.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.weight));
    let name = |frame: &Frame| match &profile.functions[frame.function].name {
        class if frame.kind == FrameKind::Class => class.clone(),
        field => short_name(field),
    };
    let line = |&(stack, tally): &(_, Tally)| {
        let frames = profile.walk(stack).flat_map(|location| location.frames.iter().rev());
        let mut names = Vec::from_iter(frames.map(name));
        names.reverse();
        if names.len() > 2 * ENDS_OF_PATH + 1 && !table.lists_all() {
            names.splice(ENDS_OF_PATH..names.len() - ENDS_OF_PATH, ["...".to_owned()]);
        }
        format!("{}  {}\n", table.cell(&tally), escape_for_terminal(&names.join(" > ")))
    };
    let rows = if table.lists_all() { table.rows } else { table.rows.min(MOST_PATHS) };
    let heading = format!("{:>6}{:17}Path from a root", "Total", "");
    Table { rows, ..*table }.section(&heading, paths.len(), paths.iter().map(line))
}
