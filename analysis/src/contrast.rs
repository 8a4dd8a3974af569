//! How the slow spans differ from the ordinary ones.
//!
//! The lengths of spans and of pauses are exact. `wall` samples only say how the rest is divided.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stacktick_profile::query::{Ranking, Stretches, subset};
use stacktick_profile::{Profile, Sample, ThreadKey};

use crate::explain::explain;
use crate::idle::Spending;
use crate::own::Ownership;

/// Of the slow spans and of the ordinary ones. Times are the mean of one span, in nanoseconds.
pub type Both = [f64; 2];

pub struct Contrast {
    pub counts: Both,
    pub lengths: Both,
    /// They add up to the lengths. The largest difference comes first.
    pub spendings: Vec<(&'static str, Both)>,
    /// A function and what it was doing, neither of them escaped. Likewise in order.
    pub places: Vec<(String, String, Both)>,
    /// How many samples lie in the slow spans.
    pub samples: usize,
}

impl Contrast {
    /// `None` unless there are spans of both kinds.
    pub fn new(whole: &Profile, ranking: &Ranking, ownership: &Ownership) -> Option<Self> {
        (1..ranking.spans.len()).contains(&ranking.chosen).then_some(())?;
        let side = |rank: usize| usize::from(rank >= ranking.chosen);
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for pause in &whole.timeline.pauses {
            by_cause
                .entry((pause.pid, &*pause.cause))
                .or_default()
                .push(pause.start_ns()..pause.end_ns);
        }
        let pauses =
            Vec::from_iter(by_cause.into_iter().map(|(key, all)| (key, Stretches::from_iter(all))));

        let (mut counts, mut lengths, mut paused) = ([0.0; 2], [0.0; 2], [0.0; 2]);
        let mut places = FxHashMap::<(String, String, Spending), Both>::default();
        let mut by_pause = vec![[0.0; 2]; pauses.len()];
        for (rank, span) in ranking.spans.iter().enumerate() {
            let (side, weight) = (side(rank), f64::from(span.weight));
            counts[side] += weight;
            lengths[side] += weight * span.length_ns as f64;
            for (((pid, _), stretches), sum) in pauses.iter().zip(&mut by_pause) {
                let overlap = if *pid == span.thread.pid {
                    stretches.overlap(span.start_ns()..span.end_ns)
                } else {
                    0
                };
                sum[side] += weight * overlap as f64;
                paused[side] += weight * overlap as f64;
            }
        }
        for (((_, cause), _), time) in pauses.iter().zip(by_pause).filter(|it| it.1 != [0.0; 2]) {
            add(
                places.entry(("[JVM pause]".into(), (*cause).into(), Spending::Pause)).or_default(),
                time,
            );
        }

        let has_wall = whole.events.rows().iter().any(|event| event.name == "wall");
        let sources: &[_] = if has_wall { &["wall"] } else { &["cpu", "lock"] };
        let ranked = |sample: &Sample| {
            let event =
                Some(&whole.events[sample.event]).filter(|it| sources.contains(&&*it.name))?;
            let (rank, pid) = (
                ranking.rank_of(whole, sample)?,
                ThreadKey::of(whole, &whole.threads[sample.thread]).pid,
            );
            let is_paused =
                pauses.iter().any(|it| it.0.0 == pid && it.1.contains(sample.moment_ns(event)));
            let time =
                sample.weight as f64 * event.period as f64 * f64::from(ranking.spans[rank].weight);
            (!is_paused).then_some((*sample, (side(rank), time)))
        };
        let (samples, times): (Vec<_>, Vec<_>) = whole.samples.iter().filter_map(ranked).unzip();
        let mut sampled = [0.0; 2];
        times.iter().for_each(|&(side, time)| sampled[side] += time);
        let rest = [0, 1].map(|side| (lengths[side] - paused[side]).max(0.0));
        let is_all = |side: usize| sampled[side] > 0.0 && (has_wall || sampled[side] > rest[side]);
        let scales = [0, 1].map(|side| if is_all(side) { rest[side] / sampled[side] } else { 1.0 });
        explain(&subset(whole, samples, false), ownership, |explanations| {
            let mut sums = FxHashMap::<_, Both>::default();
            for (explanation, &(side, time)) in explanations.into_iter().zip(&times) {
                sums.entry(explanation).or_default()[side] += time * scales[side];
            }
            places.extend(
                sums.into_iter()
                    .map(|(it, sum)| ((it.function.into(), it.doing.into(), it.spending), sum)),
            );
        });
        let unseen = [0, 1].map(|side| if is_all(side) { 0.0 } else { rest[side] - sampled[side] });
        if unseen != [0.0; 2] {
            let cure = if has_wall {
                "record for longer, or with a shorter --interval"
            } else {
                "record with -e wall to see waits"
            };
            places.insert(("[not sampled]".into(), cure.into(), Spending::Unseen), unseen);
        }

        let mean = |sum: Both| [0, 1].map(|side| sum[side] / counts[side]);
        let mut spendings =
            BTreeMap::from(Spending::ALWAYS_SHOWN.map(|spending| (spending, [0.0; 2])));
        let mut merged = BTreeMap::<_, Both>::new();
        for ((function, doing, spending), sum) in places {
            add(spendings.entry(spending).or_default(), mean(sum));
            add(merged.entry((function, doing)).or_default(), mean(sum));
        }
        let mut spendings =
            Vec::from_iter(spendings.into_iter().map(|(spending, mean)| (spending.text(), mean)));
        let mut places = Vec::from_iter(
            merged.into_iter().map(|((function, doing), mean)| (function, doing, mean)),
        );
        let by_difference = |a: &Both, b: &Both| (b[0] - b[1]).total_cmp(&(a[0] - a[1]));
        spendings.sort_by(|a, b| by_difference(&a.1, &b.1));
        places.sort_by(|a, b| by_difference(&a.2, &b.2));
        let samples = times.iter().filter(|time| time.0 == 0).count();
        Some(Self { counts, lengths: mean(lengths), spendings, places, samples })
    }
}

fn add(sum: &mut Both, more: Both) {
    *sum = [sum[0] + more[0], sum[1] + more[1]];
}
