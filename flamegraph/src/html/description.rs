//! The small parts of a profile, in JSON: the `Description` of `viewer/src/data/profile.js`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use stacktick_profile::query::Tally;
use stacktick_profile::query::{
    counts_failures, escape_for_terminal as text, process_name, thread_name,
};
use stacktick_profile::{Frame, FrameKind, LabelSet, Marker, Profile, Unit};

use super::HtmlOptions;
use super::places::Places;
use crate::palette::PALETTE;
use crate::title::title;

pub(super) fn write(
    profile: &Profile,
    options: &HtmlOptions,
    places: &Places,
    out: &mut impl Write,
) -> io::Result<()> {
    let processes = list(profile.processes.rows(), |process| {
        json!({
            "frame": text(&process_name(process)),
            "command": text(&process.command.join(" ")),
            "runtime": text(&process.runtime),
            "cpuNs": process.cpu_ns,
        })
    });
    let threads = list(profile.threads.rows(), |thread| {
        json!({
            "process": thread.process.index(),
            "name": text(&thread.name),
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
    let description = json!({
        "title": title(profile),
        "startUnixMs": profile.start_unix_ns / 1_000_000,
        "durationUs": profile.duration_ns / 1000,
        "events": events(profile),
        "processes": processes,
        "threads": threads,
        "labelSets": label_sets,
        "names": places.names.rows(),
        "files": places.files.rows(),
        "colors": colors,
        "losses": list(&profile.losses, |loss| json!([text(&loss.event), text(&loss.cause), loss.weight])),
        "countsFailures": counts_failures(profile),
        "warnings": list(&profile.warnings, |warning| json!(text(warning))),
        "opening": opening(profile, options),
    });
    // `<` occurs only within strings, and without it nothing can end the element.
    let description = description.to_string().replace('<', r"\u003c");
    writeln!(out, r#"<script type="application/json" id="description">{description}</script>"#)
}

fn list<T>(rows: impl IntoIterator<Item = T>, describe: impl FnMut(T) -> Value) -> Value {
    rows.into_iter().map(describe).collect()
}

fn opening(profile: &Profile, HtmlOptions { event, spelling }: &HtmlOptions) -> Value {
    let asked = event.as_deref().unwrap_or_default().trim();
    let events = profile.events.rows();
    let event = events.iter().position(|event| event.name.eq_ignore_ascii_case(asked));
    let group = match (spelling.threads, spelling.processes) {
        (true, _) => "thread",
        (_, true) => "process",
        _ => "",
    };
    let event = text(&events[event.unwrap_or(0)].name);
    json!({ "event": event, "lines": spelling.lines, "group": group })
}

fn events(profile: &Profile) -> Value {
    let troubles = troubles(profile);
    let mut weights = vec![BTreeMap::<Option<&str>, f64>::new(); profile.events.len()];
    let mut counts = vec![0; profile.events.len()];
    for sample in &profile.samples {
        counts[sample.event.index()] += Tally::of(sample).samples;
        let trouble = troubles[sample.stack.index()].and_then(|n| Marker::try_from(n as i32).ok());
        *weights[sample.event.index()].entry(trouble.map(Marker::name)).or_default() +=
            sample.weight as f64;
    }
    list(
        profile.events.rows().iter().zip(weights).zip(counts),
        |((event, mut weights), samples)| {
            let weight: f64 = weights.values().sum();
            weights.remove(&None);
            let lost = weights.remove(&Some(Marker::Lost.name())).unwrap_or_default();
            let unit = match event.unit {
                Unit::Count => "count",
                Unit::Nanoseconds => "nanoseconds",
                Unit::Bytes => "bytes",
            };
            json!({
                "name": text(&event.name),
                "unit": unit,
                "period": event.period,
                "weight": weight,
                "samples": samples,
                "failed": Vec::from_iter(weights),
                "lost": lost,
            })
        },
    )
}

/// For each stack, the number of its outermost marker that stands for a failure or a loss.
fn troubles(profile: &Profile) -> Vec<Option<u8>> {
    let markers: Vec<_> = (0..=u8::MAX)
        .filter_map(|number| Some((number, Marker::try_from(i32::from(number)).ok()?)))
        .filter(|(_, marker)| !marker.is_of_awaiters())
        .filter(|(_, marker)| !matches!(marker, Marker::NoJavaFrame | Marker::Truncated))
        .collect();
    let trouble = |frame: &Frame| {
        let name = &profile.functions[frame.function].name;
        let found = markers.iter().find(|(_, marker)| marker.name() == name);
        found.map(|&(number, _)| number).filter(|_| frame.kind == FrameKind::Marker)
    };
    let locations: Vec<_> = profile
        .locations
        .rows()
        .iter()
        .map(|place| place.frames.iter().find_map(trouble))
        .collect();
    let mut stacks: Vec<Option<u8>> = Vec::with_capacity(profile.stacks.len());
    for node in profile.stacks.rows() {
        let above = node.caller.and_then(|caller| stacks[caller.index()]);
        stacks.push(above.or(locations[node.location.index()]));
    }
    stacks
}
