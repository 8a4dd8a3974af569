//! The small parts of a profile, in JSON: the `Description` of `viewer/src/data/profile.js`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use stacktick_analysis::{Study, pool_names};
use stacktick_profile::query::{
    counts_failures, escape_for_terminal as text, process_name, thread_name,
};
use stacktick_profile::{LabelSet, MemoryPart, ThreadKey};

use super::places::Places;
use super::{Differences, HtmlOptions};
use crate::palette::{PALETTE, color_of};
use crate::title::title;

/// Under more frames than this, the program's own would not be on the first screen.
const DEEPEST_PLUMBING: f64 = 20.0;
/// More would not show as marks of their own.
const MOST_PAUSES: usize = 5000;
const MOST_READINGS: usize = 400;
const MOST_SITES: usize = 20;

pub(super) fn write(
    study: &Study,
    options: &HtmlOptions,
    places: &Places,
    out: &mut impl Write,
) -> io::Result<()> {
    let profile = &study.profile;
    let processes = list(profile.processes.rows(), |process| {
        json!({
            "frame": text(&process_name(process)),
            "program": text(&process.title()),
            "command": text(&process.command.join(" ")),
            "runtime": text(&process.runtime),
        })
    });
    let threads = list(profile.threads.rows().iter().zip(pool_names(profile)), |(thread, pool)| {
        json!({
            "process": thread.process.index(),
            "name": text(&thread.name),
            "pool": text(&pool),
            "frame": text(&thread_name(thread)),
        })
    });
    let no_labels = LabelSet::default();
    let label_sets = list([&no_labels].into_iter().chain(profile.label_sets.rows()), |labels| {
        list(&labels.0, |(key, value)| json!([text(key), text(value)]))
    });
    let colors = list(&PALETTE, |swatch| {
        let [light, dark] = [swatch.light, swatch.dark].map(|color| format!("#{color:06x}"));
        json!({ "label": swatch.label, "light": light, "dark": dark })
    });
    let activities = study.activities.table.rows().iter().zip(&places.of_activities);
    let has_own_code = study.blame(false).is_telling;
    let description = json!({
        "title": title(profile),
        "startUnixMs": profile.start_unix_ns / 1_000_000,
        "durationUs": profile.duration_ns / 1000,
        "spanUs": [study.span.start / 1000, study.span.end / 1000],
        "chosenBy": text(&options.chosen_by),
        "events": events(study),
        "processes": processes,
        "threads": threads,
        "labelSets": label_sets,
        "pauses": pauses(study),
        "slowest": slowest(study),
        "memory": memory(study),
        "names": places.names.rows(),
        "files": places.files.rows(),
        "colors": colors,
        "activities": list(activities, |(activity, place)| {
            json!({ "place": place.index(), "color": color_of(activity.kind, false), "hasOwner": activity.has_owner })
        }),
        "standIns": (places.stand_ins.iter().map(|place| place.index()).collect::<Vec<_>>()),
        "hasOwnCode": has_own_code,
        "countsFailures": counts_failures(profile),
        "comparison": options.comparison.as_ref().map(comparison),
        "opening": opening(study, options, has_own_code),
    });
    // `<` occurs only within strings, and without it nothing can end the element.
    let description = description.to_string().replace('<', r"\u003c");
    writeln!(out, r#"<script type="application/json" id="description">{description}</script>"#)
}

fn list<T>(rows: impl IntoIterator<Item = T>, describe: impl FnMut(T) -> Value) -> Value {
    rows.into_iter().map(describe).collect()
}

fn pauses(study: &Study) -> Value {
    let mut pauses = Vec::from_iter(study.pauses());
    pauses.sort_by_key(|pause| Reverse(pause.length_ns));
    list(pauses.into_iter().take(MOST_PAUSES), |pause| {
        json!({
            "startUs": pause.start_ns() / 1000,
            "lengthNs": pause.length_ns,
            "reachingNs": pause.reaching_ns,
            "cause": text(&pause.cause),
        })
    })
}

fn slowest(study: &Study) -> Value {
    let (profile, mut rows) = (&study.profile, HashMap::<_, Vec<_>>::new());
    for (id, thread) in profile.threads.iter() {
        rows.entry(ThreadKey::of(profile, thread)).or_default().push(id.index());
    }
    list(&study.slowest, |span| {
        json!({
            "name": text(&profile.timeline.span_names[span.name].to_string()),
            "threads": rows.get(&span.thread).map_or(&[][..], Vec::as_slice),
            "startUs": span.start_ns() / 1000,
            "lengthNs": span.length_ns,
        })
    })
}

fn memory(study: &Study) -> Option<Value> {
    let footprint = study.footprint()?;
    // Of many readings in one column of the chart, the largest matters.
    let columns = footprint.readings.chunks(footprint.readings.len().div_ceil(MOST_READINGS));
    let [first, last] = footprint.ends();
    let largest = columns.filter_map(|it| it.iter().max_by_key(|reading| reading.account.total()));
    let mut readings = Vec::from_iter([first].into_iter().chain(largest).chain([last]));
    readings.dedup();
    let growing = study.sites.iter().filter_map(|site| Some((site, site.bytes_per_second?)));
    Some(json!({
        "process": footprint.process.as_deref().map(text),
        "limit": last.limit,
        "timesUs": list(&readings, |reading| (reading.time_ns / 1000).into()),
        "parts": list(footprint.parts(), |part| {
            let color = MemoryPart::ALL.iter().position(|&it| it == part);
            json!({ "name": part.name(), "color": color, "bytes": list(&readings, |it| it.account[part].into()) })
        }),
        "growing": list(growing.take(MOST_SITES), |(site, rate)| {
            json!({ "event": text(&site.event), "name": text(&site.function), "doing": text(&site.doing), "bytesPerSecond": rate })
        }),
        "remarks": footprint.remarks(),
    }))
}

fn opening(study: &Study, options: &HtmlOptions, has_own_code: bool) -> Value {
    let HtmlOptions { event, spelling, comparison, .. } = options;
    let asked = event.as_deref().unwrap_or_default().trim();
    let events = study.profile.events.rows();
    let event = events.iter().position(|event| event.name.eq_ignore_ascii_case(asked));
    let group = match (spelling.threads, spelling.processes) {
        (true, _) => "thread",
        (_, true) => "process",
        _ => "",
    };
    let (list, labels) = match comparison {
        Some(Differences { label: (key, value), .. }) => ("changes", format!("{key}={value}")),
        None => (if has_own_code { "own" } else { "functions" }, String::new()),
    };
    // A library's function that changed must be in the graph.
    let own = has_own_code && comparison.is_none() && study.depth_of_plumbing() > DEEPEST_PLUMBING;
    let event = text(&events[event.unwrap_or(0)].name);
    json!({ "event": event, "lines": spelling.lines, "group": group, "list": list, "labels": labels, "own": own })
}

/// Their figures are those of the text report's header, which the page only shows.
fn events(study: &Study) -> Value {
    let events = study.profile.events.rows().iter().zip(&study.summaries).zip(study.selected());
    list(events.zip(study.totals()), |(((event, summary), selected), total)| {
        let facts = summary.origin.iter().chain(&summary.measurements);
        json!({
            "name": text(&event.name),
            "unit": event.unit.name(),
            "period": event.period,
            "weight": total.weight,
            "isCounted": total.is_counted(),
            "headline": list(&summary.headline, |(figure, words)| json!([text(figure), text(words)])),
            "facts": list(facts, |(label, fact)| json!([label, text(fact)])),
            "troubles": summary.troubles,
            "selected": selected,
        })
    })
}

fn comparison(Differences { rows, legend, .. }: &Differences) -> Value {
    let rows = list(
        rows,
        |(name, [own, total])| json!({ "name": text(name), "self": own, "total": total }),
    );
    json!({ "rows": rows, "legend": legend })
}
