//! Sending one file: its requests, their retries, and an account of what the server took.

use std::time::Duration;

use anyhow::{Result, bail};
use stacktick_profile::Profile;

use super::batches::{Batch, Batches};
use super::client::{Client, Failure, Obstacle};
use super::pyroscope;
use super::retry::Retry;
use super::settings::{Protocol, Settings};
use crate::output::note;
use crate::words::{count, counted, time};

/// With no limit on retries, other files get their turn after this many refusals of one request.
const REFUSALS_PER_TURN: u32 = 3;

/// What goes on beside the sending of a file.
pub trait Watcher {
    /// The server has taken or rejected this many samples, from the first on.
    fn progress(&mut self, _samples: usize) {}

    fn wait(&mut self, pause: Duration) {
        std::thread::sleep(pause);
    }
}

pub struct Unwatched;

impl Watcher for Unwatched {}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Whole,
    /// The server will never take the rest.
    InPart,
    /// The server keeps refusing this file for now, and may take others.
    Postponed,
}

pub struct Sender {
    pub settings: Settings,
    /// `None` for ever.
    pub patience: Option<Duration>,
    client: Client,
    /// Lasts until the server takes or rejects something, so that going on to another file
    /// neither shortens the pauses nor renews the patience.
    retry: Option<Retry>,
}

/// What became of a batch, after any retries.
enum Delivery {
    /// With the number of its profiles that the server says it rejected.
    Taken(u64),
    Failed(Failure),
    Shrunk,
    Postponed,
}

impl Sender {
    pub fn new(settings: Settings, patience: Option<Duration>) -> Result<Self> {
        Ok(Self { client: Client::new(&settings)?, settings, patience, retry: None })
    }

    /// Sends all but the first `skipped` samples. An error means that no other file would fare better.
    pub fn send(
        &mut self,
        name: &str,
        mut profile: Profile,
        skipped: usize,
        watcher: &mut dyn Watcher,
    ) -> Result<Outcome> {
        let mut resource = self.settings.resource.clone();
        if self.settings.protocol == Protocol::Pyroscope {
            pyroscope::fit_labels(&mut profile, &mut resource);
        }
        profile.warnings.iter().for_each(|warning| note(&format!("{name}: warning: {warning}")));
        let mut batches = Batches::new(profile, self.settings.protocol, resource, skipped);
        let (mut sent, mut rejected, mut rejected_profiles, mut refusals) = (0, 0, 0u64, 0);
        while let Some(batch) = batches.next()? {
            match self.deliver(name, &batch, &mut batches, &mut refusals, watcher)? {
                Delivery::Taken(profiles) => {
                    sent += batch.samples as u64;
                    rejected_profiles = rejected_profiles.saturating_add(profiles);
                }
                Delivery::Shrunk => continue,
                Delivery::Postponed => {
                    let left = counted(batches.samples_left() as u64, "sample");
                    note(&format!("{name}: {left} could not be sent yet"));
                    return Ok(Outcome::Postponed);
                }
                Delivery::Failed(Failure::TooLarge) if batches.shrink(&batch) => continue,
                // The rest would take a request for each sample.
                Delivery::Failed(failure @ Failure::TooLarge) => {
                    note(&format!("{name}: {failure}"));
                    rejected += batches.samples_left() as u64;
                    break;
                }
                Delivery::Failed(failure) => {
                    note(&format!("{name}: {failure}"));
                    rejected += batch.samples as u64;
                }
            }
            refusals = 0;
            watcher.progress(batches.advance(&batch));
        }
        let mut account = format!("{name}: sent {}", counted(sent, "sample"));
        if rejected_profiles > 0 {
            account +=
                &format!(", but the server rejected {}", counted(rejected_profiles, "profile"));
        }
        if rejected > 0 {
            account += &format!("; {} rejected", count(rejected));
        }
        note(&account);
        Ok(if rejected == 0 && rejected_profiles == 0 { Outcome::Whole } else { Outcome::InPart })
    }

    /// `refusals` counts those of the same samples in larger batches too.
    fn deliver(
        &mut self,
        name: &str,
        batch: &Batch,
        batches: &mut Batches,
        refusals: &mut u32,
        watcher: &mut dyn Watcher,
    ) -> Result<Delivery> {
        let server = &self.settings.endpoint;
        loop {
            let retry = self.retry.get_or_insert_with(|| Retry::new(self.patience));
            let (cause, retry_after, obstacle) = match self.client.post(&batch.body) {
                Err(Failure::Unavailable { cause, retry_after, obstacle }) => {
                    (cause, retry_after, obstacle)
                }
                Err(Failure::Misconfigured(cause)) => {
                    bail!("cannot send {name} to {server}: {cause}")
                }
                answer => {
                    self.retry = None;
                    return Ok(answer.map_or_else(Delivery::Failed, Delivery::Taken));
                }
            };
            let Some(pause) = retry.next_pause(retry_after) else {
                let message =
                    format!("cannot send {name} to {server}: {cause}; {}", obstacle.cure());
                if obstacle == Obstacle::NoConnection {
                    bail!(message);
                }
                note(&message);
                return Ok(Delivery::Postponed);
            };
            note(&format!("{server}: {cause}; trying again in {}", time(pause.as_nanos() as f64)));
            watcher.wait(pause);

            if obstacle == Obstacle::NoConnection {
                continue;
            }
            *refusals += 1;
            // A rate limit that a pause has not lifted may be one on the size of a burst.
            if obstacle == Obstacle::RateLimit && *refusals > 1 && batches.lower_size_limit(batch) {
                return Ok(Delivery::Shrunk);
            }
            if self.patience.is_none() && *refusals >= REFUSALS_PER_TURN {
                return Ok(Delivery::Postponed);
            }
        }
    }
}
