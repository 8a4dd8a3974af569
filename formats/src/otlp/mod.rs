//! OpenTelemetry profiles: a resource for each process, with a profile for each event.

mod dictionary;
mod wire;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;
use stacktick_profile::{Event, Id, LabelSet, Process, Profile, Sample, Thread, ThreadState};

use self::dictionary::Dictionary;
use crate::signed;

/// Writes an `ExportProfilesServiceRequest` of opentelemetry-proto 1.11.0. Every process gets
/// the attributes in `resource`, which outrank its own.
pub fn write_otlp(
    profile: &Profile,
    resource: &BTreeMap<String, String>,
    mut out: impl Write,
) -> io::Result<()> {
    let mut groups: BTreeMap<_, BTreeMap<_, Vec<&Sample>>> = BTreeMap::new();
    for sample in &profile.samples {
        let events = groups.entry(profile.threads[sample.thread].process).or_default();
        events.entry(sample.event).or_default().push(sample);
    }
    let mut writer = Writer { profile, dictionary: Dictionary::new(profile) };
    let resources = groups.into_iter().map(|(process, events)| {
        let resource = describe(&profile.processes[process], resource);
        let profiles = events.into_iter().map(|(event, samples)| {
            let written = writer.profile(&profile.events[event], samples);
            wire::Profile { id: content_id((&resource, &written)), ..written }
        });
        let scope =
            wire::Scope { name: "stacktick".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scope = wire::ScopeProfiles { scope: Some(scope), profiles: profiles.collect() };
        wire::ResourceProfiles { resource: Some(resource), scopes: vec![scope] }
    });
    let resources = resources.collect();
    let request = wire::Request { resources, dictionary: Some(writer.dictionary.finish()) };
    out.write_all(&request.encode_to_vec())?;
    out.flush()
}

fn describe(process: &Process, given: &BTreeMap<String, String>) -> wire::Resource {
    let service = match &*process.name {
        "" => "unknown_service".into(),
        name => format!("unknown_service:{name}"),
    };
    let own = [
        ("service.name", &service),
        ("process.executable.name", &process.name),
        ("process.runtime.description", &process.runtime),
    ];
    let texts = own.into_iter().filter(|(_, text)| !text.is_empty());
    let pid = (process.pid != 0).then(|| ("process.pid", u64::from(process.pid).into()));
    let texts = texts.chain(given.iter().map(|(key, text)| (&**key, text)));
    let unique: BTreeMap<&str, wire::Value> =
        pid.into_iter().chain(texts.map(|(key, text)| (key, text.as_str().into()))).collect();
    let pairs =
        unique.into_iter().map(|(key, v)| wire::KeyValue { key: key.into(), value: Some(v) });
    wire::Resource { attributes: pairs.collect() }
}

/// A profile that is sent twice has one id, by which a server can drop the copy.
fn content_id(content: impl Hash) -> Vec<u8> {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, &content).hash(&mut hasher);
        hasher.finish().to_be_bytes()
    };
    [half(0), half(1)].concat()
}

type Context = (Id<Thread>, Option<Id<LabelSet>>, ThreadState);

struct Writer<'a> {
    profile: &'a Profile,
    dictionary: Dictionary<'a>,
}

impl<'a> Writer<'a> {
    fn profile(&mut self, event: &'a Event, mut samples: Vec<&Sample>) -> wire::Profile {
        let profile = self.profile;
        samples.sort_by_key(|sample| sample.time_ns);
        let last_time = samples.last().map_or(0, |sample| sample.time_ns);
        let is_timed = profile.start_unix_ns > 0 && last_time > 0;

        // Receivers know CPU time as a count of periods, which is how the eBPF profiler sends it.
        let is_counted = event.name == "cpu" && event.is_clock();
        let scale = if is_counted { 1 } else { event.period };

        // The schema allows a row many values, but Pyroscope takes only one.
        let mut rows: Vec<wire::Sample> = Vec::new();
        let mut contexts = FxHashMap::default();
        let mut row_of = FxHashMap::default();
        for sample in samples {
            let stack = self.dictionary.stack(sample.stack);
            let context = (sample.thread, sample.labels, sample.state);
            let time = is_timed.then(|| profile.start_unix_ns.saturating_add(sample.time_ns));
            let index = *row_of.entry((stack, context, time)).or_insert_with(|| {
                let blank = contexts.entry(context).or_insert_with(|| self.context(context));
                let (values, timestamps_unix_nano) = (vec![0], Vec::from_iter(time));
                rows.push(wire::Sample { stack, values, timestamps_unix_nano, ..blank.clone() });
                rows.len() - 1
            });
            let sum = &mut rows[index].values[0];
            *sum = sum.saturating_add(signed(sample.weight.saturating_mul(scale)));
        }

        let mut value_type = |name: Cow<'a, str>, unit: &'a str| wire::ValueType {
            name: self.dictionary.string(name),
            unit: self.dictionary.string(unit),
        };
        // Pyroscope refuses a type with a hyphen.
        let measure = value_type(event.name.replace('-', "_").into(), event.unit.name());
        let kind = if is_counted { value_type("samples".into(), "count") } else { measure };
        wire::Profile {
            sample_type: Some(kind),
            samples: rows,
            time_unix_nano: profile.start_unix_ns,
            // The end itself is outside a profile.
            duration_nano: profile.duration_ns.max(last_time.saturating_add(is_timed.into())),
            period_type: Some(measure),
            period: signed(event.period),
            id: Vec::new(),
            attributes: self.warnings().into_iter().collect(),
        }
    }

    /// A sample with only its attributes and its link.
    fn context(&mut self, (thread, labels, state): Context) -> wire::Sample {
        let profile = self.profile;
        let thread = &profile.threads[thread];
        let labels = labels.iter().flat_map(|&id| &profile.label_sets[id].0);
        let labels: BTreeMap<_, _> = labels.map(|(key, value)| (&**key, &**value)).collect();
        let ids = labels.get("trace_id").zip(labels.get("span_id"));
        let link = ids.and_then(|(trace, span)| self.dictionary.link(trace, span)).unwrap_or(0);

        let own = [
            (!thread.name.is_empty()).then(|| ("thread.name", thread.name.as_str().into())),
            (thread.tid != 0).then(|| ("thread.id", thread.tid.into())),
            (state == ThreadState::Sleeping).then(|| ("thread.state", "sleeping".into())),
        ];
        let labels = labels.into_iter().map(|(key, value)| (key, value.into()));
        let unique: BTreeMap<&str, wire::Value> = own.into_iter().flatten().chain(labels).collect();
        let attributes =
            unique.into_iter().map(|(key, value)| self.dictionary.attribute(key, value));
        wire::Sample { attributes: attributes.collect(), link, ..wire::Sample::default() }
    }

    fn warnings(&mut self) -> Option<u64> {
        let losses = self
            .profile
            .losses
            .iter()
            .map(|l| format!("lost {} of {}: {}", l.weight, l.event, l.cause));
        let lines: Vec<_> = losses.chain(self.profile.warnings.iter().cloned()).collect();
        (!lines.is_empty())
            .then(|| self.dictionary.attribute("stacktick.warnings", &*lines.join("\n")))
    }
}
