//! A pprof profile in a request of Pyroscope's `push.v1.PusherService`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use prost::Message;
use stacktick_profile::{Id, Profile};

pub const PATH: &str = "/push.v1.PusherService/Push";
/// The server's default limits.
const MAX_DISTINCT_SAMPLES: usize = 16_000;
const MAX_LABEL_BYTES: usize = 1024;

/// The request for a profile of one event, and whether it is within the server's limits.
pub fn request(
    mut profile: Profile,
    resource: &BTreeMap<String, String>,
    max_bytes: usize,
) -> Result<(Vec<u8>, bool)> {
    let event = &mut profile.events[Id::from_index(0)];
    let (series, sample_type) = match &*event.name {
        "cpu" => ("process_cpu".into(), "cpu".into()),
        "alloc" => ("memory".into(), "alloc_space".into()),
        "live" => ("memory".into(), "inuse_space".into()),
        "lock" => ("mutex".into(), "delay".into()),
        other => (label_name(other), label_name(other)),
    };
    event.name = sample_type;

    let program = profile.processes.rows().first().map(|process| &*process.name);
    let program = program.filter(|name| !name.is_empty()).unwrap_or("unknown_service");
    let given = resource.iter().filter(|(_, value)| !value.is_empty());
    let given = given.map(|(key, value)| (label_name(key), cut(value)));
    let mut labels = BTreeMap::from([("service_name".into(), cut(program))]);
    labels.extend(given.chain([("__name__".into(), series)]));
    rename_sample_labels(&mut profile, &labels);
    merge_threads(&mut profile);

    let mut pprof = Vec::new();
    stacktick_formats::write_pprof(&profile, &mut pprof)?;
    // gzip ends with the unpacked size.
    let unpacked = pprof.last_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize);
    let distinct: HashSet<_> =
        profile.samples.iter().map(|s| (s.stack, s.thread, s.labels, s.state)).collect();
    let fits = unpacked <= max_bytes && distinct.len() <= MAX_DISTINCT_SAMPLES;

    let labels = labels.into_iter().map(|(name, value)| Label { name, value }).collect();
    let series = Series { labels, profiles: vec![RawProfile { pprof }] };
    Ok((PushRequest { series: vec![series] }.encode_to_vec(), fits))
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

/// One bad or repeated name would make the server refuse the whole profile.
fn rename_sample_labels(profile: &mut Profile, series: &BTreeMap<String, String>) {
    let ours = ["process", "thread_state"];
    for set in (0..profile.label_sets.len()).map(Id::from_index) {
        let renamed = profile.label_sets[set].0.iter().map(|(key, value)| {
            let name = label_name(key);
            let is_taken = series.contains_key(&name) || ours.contains(&&*name);
            (if is_taken { format!("label_{name}") } else { name }, cut(value))
        });
        profile.label_sets[set].0 = renamed.collect::<BTreeMap<_, _>>().into_iter().collect();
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
