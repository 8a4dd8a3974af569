//! A profile as requests that are small enough for a server.
//!
//! Samples go out in a fixed order, so a count of them says how far a file has been sent.

use std::time::SystemTime;

use anyhow::Result;
use stacktick_profile::query::Selection;
use stacktick_profile::{Profile, Sample};

use super::pyroscope;
use super::settings::{Protocol, Settings};

/// Before compression. Pyroscope's default limit, and that of the gRPC by which collectors
/// forward what they get.
const MAX_BYTES: usize = (4 << 20) - (64 << 10);

pub struct Batch {
    pub body: Vec<u8>,
    pub samples: usize,
}

pub struct Batches<'a> {
    settings: &'a Settings,
    /// Holds the samples of one batch at a time.
    profile: Profile,
    samples: Vec<Sample>,
    done: usize,
    most_samples: usize,
}

impl<'a> Batches<'a> {
    pub fn new(mut profile: Profile, settings: &'a Settings, done: usize) -> Self {
        if profile.start_unix_ns == 0 {
            // Servers file profiles by time, and folded text has none.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            profile.start_unix_ns = now.as_nanos() as u64;
        }
        let mut samples = std::mem::take(&mut profile.samples);
        samples.retain(|sample| sample.weight > 0);
        samples.sort_by_key(|sample| (group(settings, sample), sample.time_ns));
        Self { settings, profile, done: done.min(samples.len()), samples, most_samples: usize::MAX }
    }

    /// The same batch comes again until [`Self::advance`] or [`Self::shrink`] is called.
    pub fn next(&mut self) -> Result<Option<Batch>> {
        let Some(first) = self.samples.get(self.done) else { return Ok(None) };
        let of = |sample: &Sample| group(self.settings, sample);
        let start = self.samples.partition_point(|sample| of(sample) < of(first));
        let end = self.samples.partition_point(|sample| of(sample) <= of(first));
        loop {
            let samples = self.most_samples.min(end - self.done);
            self.profile.samples = self.samples[self.done..][..samples].to_vec();
            let mut part = Selection::default().apply(&self.profile)?;
            if samples < end - start {
                narrow_time(&mut part, self.done - start);
            }
            let (body, fits) = self.encode(part)?;
            let batch = Batch { body, samples };
            if fits || !self.shrink(&batch) {
                return Ok(Some(batch));
            }
        }
    }

    /// Returns how many samples are done.
    pub fn advance(&mut self, batch: &Batch) -> usize {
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

    /// The request, and whether it is within the limits.
    fn encode(&self, part: Profile) -> Result<(Vec<u8>, bool)> {
        let resource = &self.settings.resource;
        if self.settings.protocol == Protocol::Pyroscope {
            return pyroscope::request(part, resource, MAX_BYTES);
        }
        let mut body = Vec::new();
        stacktick_formats::write_otlp(&part, resource, &mut body)?;
        let fits = body.len() <= MAX_BYTES;
        Ok((body, fits))
    }
}

/// Samples of different groups never share a request: Pyroscope has a series for each event.
fn group(settings: &Settings, sample: &Sample) -> usize {
    if settings.protocol == Protocol::Pyroscope { sample.event.index() } else { 0 }
}

/// Gives a part of a profile the stretch of time that its own samples cover. Parts need times
/// of their own even if their samples have none, or a server could take them for copies.
fn narrow_time(part: &mut Profile, earlier_samples: usize) {
    let times = || part.samples.iter().map(|sample| sample.time_ns);
    let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
    if last == 0 {
        part.start_unix_ns = part.start_unix_ns.saturating_add(earlier_samples as u64 * 1000);
        return;
    }
    // A time of 0 would mean none.
    let shift = first.saturating_sub(1);
    part.start_unix_ns = part.start_unix_ns.saturating_add(shift);
    part.duration_ns = last - shift;
    part.samples.iter_mut().for_each(|sample| sample.time_ns -= shift);
}
