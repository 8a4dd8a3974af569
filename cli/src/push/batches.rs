//! A profile as requests that are within a server's limits. Those are Pyroscope's defaults, which
//! an OTLP receiver may well be, or forward to.
//!
//! Samples go out in a fixed order, so a count of them says how far a file has been sent.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use anyhow::Result;
use stacktick_profile::query::Selection;
use stacktick_profile::{Event, Id, Process, Profile, Sample};

use super::settings::Protocol;
use super::{depth, pyroscope};

/// As uncompressed pprof. This is half of the burst that the rate limit allows, and a larger
/// request would be refused however long we waited.
const MAX_BYTES: usize = 1 << 20;
const LOWEST_MAX_BYTES: usize = 16 << 10;
const MAX_ROWS: usize = 16_000;
/// Pyroscope files a whole request under its start, and its time series have steps of this length.
const MAX_SPAN_NS: u64 = 15_000_000_000;
/// Pyroscope may take one series of a request and refuse another, and sending the request again
/// then repeats the first. So only series with fewer samples than this share a request.
const FEW_SAMPLES: usize = 1000;
const MILLISECOND: u64 = 1_000_000;

/// Samples of different groups never share a request.
type Group = (Option<Id<Event>>, Option<Id<Process>>);

pub struct Batch {
    pub body: Vec<u8>,
    pub samples: usize,
    /// What a server's rate limit counts, roughly.
    bytes: usize,
    start_unix_ns: u64,
}

pub struct Batches {
    protocol: Protocol,
    resource: BTreeMap<String, String>,
    /// Holds the samples of one batch at a time.
    profile: Profile,
    samples: Vec<(Group, Sample)>,
    done: usize,
    most_samples: usize,
    most_bytes: usize,
    /// Pyroscope takes two profiles of one series and millisecond for copies.
    used_milliseconds: HashSet<(Group, u64)>,
}

impl Batches {
    pub fn new(
        mut profile: Profile,
        protocol: Protocol,
        resource: BTreeMap<String, String>,
        done: usize,
    ) -> Self {
        if profile.start_unix_ns == 0 {
            // Servers file profiles by time, and folded text has none.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            profile.start_unix_ns = now.as_nanos() as u64;
        }
        let samples = grouped(&mut profile, protocol);
        Self {
            protocol,
            resource,
            profile,
            done: done.min(samples.len()),
            samples,
            // In OTLP each sample is a row.
            most_samples: if protocol == Protocol::Otlp { MAX_ROWS } else { usize::MAX },
            most_bytes: MAX_BYTES,
            used_milliseconds: HashSet::new(),
        }
    }

    /// The same batch comes again until it is passed to one of the methods below.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let left = &self.samples[self.done..];
        let Some(&(group, first)) = left.first() else { return Ok(None) };
        let end_ns = first.time_ns.saturating_add(MAX_SPAN_NS);
        let in_span = left.partition_point(|(of, sample)| *of == group && sample.time_ns < end_ns);
        let in_group = self.samples.partition_point(|(of, _)| *of <= group)
            - self.samples.partition_point(|(of, _)| *of < group);
        loop {
            let samples = self.most_samples.min(in_span);
            self.profile.samples =
                self.samples[self.done..][..samples].iter().map(|s| s.1).collect();
            let mut part = Selection::default().apply(&self.profile)?;
            depth::truncate(&mut part);
            if samples < in_group || part.duration_ns > MAX_SPAN_NS {
                self.narrow_time(&mut part, group);
            }
            let rows = part.samples.iter().map(|s| (s.stack, s.thread, s.labels, s.state));
            let rows = HashSet::<_>::from_iter(rows).len();
            let start_unix_ns = part.start_unix_ns;
            let (body, bytes) = self.encode(part)?;
            let batch = Batch { body, samples, bytes, start_unix_ns };
            if (bytes <= self.most_bytes && rows <= MAX_ROWS) || !self.shrink(&batch) {
                return Ok(Some(batch));
            }
        }
    }

    /// Returns how many samples are done.
    pub fn advance(&mut self, batch: &Batch) -> usize {
        let group = self.samples[self.done].0;
        self.used_milliseconds.insert((group, batch.start_unix_ns / MILLISECOND));
        self.done += batch.samples;
        self.done
    }

    pub fn samples_left(&self) -> usize {
        self.samples.len() - self.done
    }

    /// Whether there can be a smaller batch than this.
    pub fn shrink(&mut self, batch: &Batch) -> bool {
        if batch.samples > 1 {
            self.most_samples = batch.samples.div_ceil(2);
        }
        batch.samples > 1
    }

    /// For a server whose rate limit may never admit this batch. Whether the next is smaller.
    pub fn lower_size_limit(&mut self, batch: &Batch) -> bool {
        self.most_bytes = self.most_bytes.min(batch.bytes / 4).max(LOWEST_MAX_BYTES);
        batch.samples > 1 && batch.bytes > self.most_bytes
    }

    /// The request, and its size as pprof.
    fn encode(&self, part: Profile) -> Result<(Vec<u8>, usize)> {
        let resource = &self.resource;
        if self.protocol == Protocol::Pyroscope {
            return pyroscope::request(part, resource);
        }
        let mut body = Vec::new();
        stacktick_formats::write_otlp(&part, resource, &mut body)?;
        // pprof repeats the stack and the labels in each row.
        const BYTES_PER_LOCATION: usize = 2;
        const BYTES_PER_LABEL: usize = 8;
        let depths = depth::depths(&part);
        let repeated = part.samples.iter().map(|sample| {
            let labels = sample.labels.map_or(0, |id| part.label_sets[id].0.len());
            BYTES_PER_LOCATION * depths[sample.stack.index()] + BYTES_PER_LABEL * labels
        });
        let bytes = body.len() + repeated.sum::<usize>();
        Ok((body, bytes))
    }

    /// Gives a part of a profile the stretch of time that its own samples cover.
    fn narrow_time(&self, part: &mut Profile, group: Group) {
        let times = || part.samples.iter().map(|sample| sample.time_ns);
        let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        // A time of 0 would mean none.
        let origin = part.start_unix_ns;
        let mut start = origin.saturating_add(first.saturating_sub(1));
        while start >= MILLISECOND && self.used_milliseconds.contains(&(group, start / MILLISECOND))
        {
            start -= MILLISECOND;
        }
        part.start_unix_ns = start;
        if last > 0 {
            let moved = |time_ns: u64| origin.saturating_add(time_ns) - start;
            part.duration_ns = moved(last);
            part.samples.iter_mut().for_each(|sample| sample.time_ns = moved(sample.time_ns));
        }
    }
}

/// Takes the samples out of the profile, in the order in which they are sent.
fn grouped(profile: &mut Profile, protocol: Protocol) -> Vec<(Group, Sample)> {
    let mut samples = std::mem::take(&mut profile.samples);
    samples.retain(|sample| sample.weight > 0);
    let series = |sample: &Sample| (sample.event, profile.threads[sample.thread].process);
    let mut sizes = HashMap::<_, usize>::new();
    samples.iter().for_each(|sample| *sizes.entry(series(sample)).or_default() += 1);
    let group = |sample: &Sample| match (protocol, series(sample)) {
        (Protocol::Pyroscope, (event, _)) => (Some(event), None),
        (Protocol::Otlp, own) if sizes[&own] < FEW_SAMPLES => (None, None),
        (Protocol::Otlp, (event, process)) => (Some(event), Some(process)),
    };
    let mut samples: Vec<_> = samples.into_iter().map(|sample| (group(&sample), sample)).collect();
    samples.sort_by_key(|(group, sample)| (*group, sample.time_ns));
    samples
}
