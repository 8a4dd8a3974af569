//! A pprof profile in a request of Pyroscope's `push.v1.PusherService`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use prost::Message;
use stacktick_profile::{Id, Profile};

pub const PATH: &str = "/push.v1.PusherService/Push";
/// The server's default limits. It adds a sample's labels to those of its series.
const MAX_LABEL_BYTES: usize = 1024;
const MAX_LABELS: usize = 30;
const OUR_LABELS: [&str; 5] = ["__name__", "__delta__", "service_name", "process", "thread_state"];
/// The server keeps these with the samples, and makes no series of them.
const TRACE_LABELS: [&str; 2] = ["span_id", "trace_id"];

/// The request for a profile of one event, and the profile's uncompressed size. The labels must
/// have been through [`fit_labels`].
pub fn request(
    mut profile: Profile,
    resource: &BTreeMap<String, String>,
) -> Result<(Vec<u8>, usize)> {
    // The names of Go's profiles, by which Grafana knows their units and how to add them up.
    const SPACE: Option<(&str, &str)> = Some(("space", "bytes"));
    const CONTENTIONS: Option<(&str, &str)> = Some(("contentions", "count"));
    let event = &mut profile.events[Id::from_index(0)];
    let own = label_name(&event.name);
    let (series, sample_type, period_type) = match &*own {
        "cpu" => ("process_cpu", "cpu", None),
        "alloc" => ("memory", "alloc_space", SPACE),
        "live" => ("memory", "inuse_space", SPACE),
        "nativemem" => ("nativemem", "alloc_space", SPACE),
        "nativemem_live" => ("nativemem", "inuse_space", SPACE),
        "retained" => ("retained", "inuse_space", SPACE),
        "lock" => ("mutex", "delay", CONTENTIONS),
        "alloc_space" | "alloc_objects" | "inuse_space" | "inuse_objects" => {
            ("memory", &*own, SPACE)
        }
        "delay" | "contentions" => ("mutex", &*own, CONTENTIONS),
        other => (other, other, None),
    };
    event.name = sample_type.into();

    let program = profile.processes.rows().first().map(|process| &*process.name);
    let program = program.filter(|name| !name.is_empty()).unwrap_or("unknown_service");
    let mut labels = BTreeMap::from([("service_name".into(), cut(program))]);
    labels.extend(resource.clone());
    labels.insert("__name__".into(), series.into());
    if series == "memory" {
        // Otherwise the server takes allocations for running totals, and subtracts the last.
        labels.insert("__delta__".into(), "false".into());
    }
    merge_threads(&mut profile);
    // The server has no use for these, and they would make more rows.
    profile.samples.iter_mut().for_each(|sample| sample.observations = 0);

    let mut pprof = Vec::new();
    stacktick_formats::write_pprof_with_period_type(&profile, period_type, &mut pprof)?;
    // gzip ends with the unpacked size.
    let unpacked = pprof.last_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize);

    let labels = labels.into_iter().map(|(name, value)| Label { name, value }).collect();
    let series = Series { labels, profiles: vec![RawProfile { pprof }] };
    Ok((PushRequest { series: vec![series] }.encode_to_vec(), unpacked))
}

/// Pyroscope makes a series of each distinct set of labels, and thread names are often unique.
fn merge_threads(profile: &mut Profile) {
    let mut first_by_program = HashMap::new();
    for sample in &mut profile.samples {
        let program = &profile.processes[profile.threads[sample.thread].process].name;
        sample.thread = *first_by_program.entry(program).or_insert(sample.thread);
    }
    for thread in first_by_program.into_values().collect::<Vec<_>>() {
        let thread = &mut profile.threads[thread];
        (thread.name, thread.tid) = (String::new(), 0);
        profile.processes[thread.process].pid = 0;
    }
    // A command line, which would become a comment, may hold secrets.
    for process in (0..profile.processes.len()).map(Id::from_index) {
        profile.processes[process].command.clear();
    }
}

/// One bad or repeated name, or one label too many, would make the server refuse the whole profile.
pub fn fit_labels(profile: &mut Profile, resource: &mut BTreeMap<String, String>) {
    let given = resource.iter().filter(|(_, value)| !value.is_empty());
    *resource = given.map(|(key, value)| (label_name(key), cut(value))).collect();
    let mut dropped = BTreeSet::new();
    let mut keep = |name: &String, room: &mut usize| {
        if OUR_LABELS.contains(&&**name) || TRACE_LABELS.contains(&&**name) {
            return true;
        }
        if *room == 0 {
            dropped.insert(name.clone());
            return false;
        }
        *room -= 1;
        true
    };
    let mut room = MAX_LABELS - OUR_LABELS.len();
    resource.retain(|name, _| keep(name, &mut room));
    for set in (0..profile.label_sets.len()).map(Id::from_index) {
        let renamed = profile.label_sets[set].0.iter().map(|(key, value)| {
            let name = label_name(key);
            let is_taken = resource.contains_key(&name) || OUR_LABELS.contains(&&*name);
            (if is_taken { format!("label_{name}") } else { name }, cut(value))
        });
        let (mut labels, mut room) = (BTreeMap::from_iter(renamed), room);
        labels.retain(|name, _| keep(name, &mut room));
        profile.label_sets[set].0 = labels.into_iter().collect();
    }
    if !dropped.is_empty() {
        let names = Vec::from_iter(dropped).join(", ");
        let warning =
            format!("Pyroscope takes {MAX_LABELS} labels, so these are left out: {names}");
        profile.warnings.push(warning);
    }
}

/// Letters, digits and underscores. Names that start with two of those are the server's own.
fn label_name(key: &str) -> String {
    let name = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic());
    cut(&if starts_well { name } else { format!("label_{name}") })
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL_BYTES)].into()
}

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    profiles: Vec<RawProfile>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawProfile {
    #[prost(bytes = "vec", tag = "1")]
    pprof: Vec<u8>,
}
