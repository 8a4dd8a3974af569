//! Which spans are the slow ones, and which samples lie in them.

use std::cmp::Reverse;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Stretches, wildcard_matches};
use crate::{Profile, Sample, Sighting, Span, SpanName, ThreadKey};

/// A span must pass every field. The default chooses none, and so leaves all samples alone.
#[derive(Clone, Default)]
pub struct SpanChoice {
    /// A method, a label's key, or `key=value`, in which `*` stands for any text.
    pub names: Vec<String>,
    /// A share from 0 to 1.
    pub slowest: Option<f64>,
    /// It also keeps the waits for locks, and the pauses, that lasted so long.
    pub longer_than: Option<Duration>,
}

impl SpanChoice {
    pub fn is_by_length(&self) -> bool {
        self.slowest.is_some() || self.longer_than.is_some()
    }

    pub fn is_given(&self) -> bool {
        self.is_by_length() || !self.names.is_empty()
    }

    /// The option to blame if nothing is left.
    pub(super) fn option(&self) -> &'static str {
        match (self.slowest, self.longer_than) {
            (_, Some(_)) => "--longer-than",
            (Some(_), _) => "--slowest",
            _ => "--span",
        }
    }

    /// For each name, whether its spans are ranked. Unless names are given, those are the spans of the
    /// chosen labels, or else the traced methods, or else all.
    fn ranked_names(&self, all: &[SpanName], labels: &[(String, String)]) -> Vec<bool> {
        let is_named = |name: &SpanName| {
            let (whole, is_method) = (name.to_string(), name.key.is_empty());
            self.names.iter().map(|it| it.trim()).any(|it| {
                wildcard_matches(it, &whole)
                    || wildcard_matches(it, &name.key) && !is_method
                    || wildcard_matches(&format!("*.{it}"), &whole.replace('$', ".")) && is_method
            })
        };
        let is_label =
            |name: &SpanName| labels.iter().any(|it| (&it.0, &it.1) == (&name.key, &name.value));
        let tests: [&dyn Fn(&SpanName) -> bool; 3] =
            [&is_label, &|name| name.key.is_empty(), &|_| true];
        let test = match self.names.is_empty() {
            true => tests.into_iter().find(|test| all.iter().any(test)).unwrap_or(&is_label),
            false => &is_named,
        };
        all.iter().map(test).collect()
    }
}

/// The spans that compete for being slow. None of them lies within another.
pub struct Ranking {
    /// The longest first.
    pub spans: Vec<Span>,
    /// How many of them were chosen.
    pub chosen: usize,
    /// Their ranks, in order of thread and time.
    order: Vec<u32>,
}

impl Ranking {
    pub(super) fn new(
        profile: &Profile,
        choice: &SpanChoice,
        labels: &[(String, String)],
        is_wanted: impl Fn(&Span) -> bool,
    ) -> Self {
        let names = choice.ranked_names(profile.timeline.span_names.rows(), labels);
        let mut spans = Vec::from_iter(
            profile.timeline.spans.iter().filter(|it| names[it.name.index()]).copied(),
        );
        spans.sort_unstable_by_key(|span| (span.thread, span.start_ns(), Reverse(span.length_ns)));
        // Ends are in microseconds, so an inner span can seem to stick out of its outer one.
        let middle = |span: &Span| span.start_ns().saturating_add(span.length_ns / 2);
        spans.dedup_by(|next, kept| {
            let is_nested =
                next.thread == kept.thread && middle(next) < kept.end_ns.saturating_sub(1000);
            let is_outer = next.thread == kept.thread
                && middle(kept) > next.start_ns().saturating_add(1000)
                && next.length_ns > kept.length_ns;
            if is_outer {
                *kept = *next;
            }
            is_nested || is_outer
        });
        spans.retain(is_wanted);
        spans.sort_by_key(|span| Reverse(span.length_ns));

        let total: f64 = spans.iter().map(|span| f64::from(span.weight)).sum();
        let shortest =
            choice.longer_than.map_or(0, |time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let mut left = choice.slowest.map_or(f64::MAX, |share| (total * share).round().max(1.0));
        let is_chosen = |span: &&Span| {
            left -= f64::from(span.weight);
            left + f64::from(span.weight) > 0.0 && span.length_ns >= shortest
        };
        let (chosen, mut order) =
            (spans.iter().take_while(is_chosen).count(), Vec::from_iter(0..spans.len() as u32));
        order.sort_unstable_by_key(|&rank| {
            (spans[rank as usize].thread, spans[rank as usize].start_ns())
        });
        Self { spans, chosen, order }
    }

    /// The rank of the span in which a sample was taken.
    pub fn rank_of(&self, profile: &Profile, sample: &Sample) -> Option<usize> {
        let place = (
            ThreadKey::of(profile, &profile.threads[sample.thread]),
            sample.moment_ns(&profile.events[sample.event]),
        );
        let span = |rank: u32| &self.spans[rank as usize];
        let begun =
            self.order.partition_point(|&rank| (span(rank).thread, span(rank).start_ns()) <= place);
        let rank = *self.order[..begun].last()?;
        (span(rank).thread == place.0 && place.1 < span(rank).end_ns).then_some(rank as usize)
    }

    /// Gives what stays of a sample.
    pub(super) fn filter<'a>(
        &'a self,
        profile: &'a Profile,
        choice: &SpanChoice,
    ) -> impl Fn(&Sample) -> Option<Sample> + 'a {
        let shortest =
            choice.longer_than.filter(|_| choice.slowest.is_none() && choice.names.is_empty());
        let is_long =
            move |length: u64| shortest.is_some_and(|it| u128::from(length) >= it.as_nanos());
        // A pause holds up every thread of its process.
        let mut times = FxHashMap::<_, Vec<_>>::default();
        for span in &self.spans[..self.chosen] {
            times.entry(span.thread.pid).or_default().push(span.start_ns()..span.end_ns);
        }
        for pause in profile.timeline.pauses.iter().filter(|pause| is_long(pause.length_ns)) {
            times.entry(pause.pid).or_default().push(pause.start_ns()..pause.end_ns);
        }
        let times = FxHashMap::from_iter(
            times.into_iter().map(|(pid, all)| (pid, Stretches::from_iter(all))),
        );
        move |sample| {
            let event = &profile.events[sample.event];
            let length = sample.length_ns(event);
            if event.name == "pause" {
                let times =
                    times.get(&ThreadKey::of(profile, &profile.threads[sample.thread]).pid)?;
                return (times.overlap(sample.time_ns..sample.time_ns.saturating_add(length)) > 0)
                    .then_some(*sample);
            }
            let Some(rank) = self.rank_of(profile, sample).filter(|&rank| rank < self.chosen)
            else {
                return (event.period == 1 && length > 0 && is_long(length)).then_some(*sample);
            };
            let (span, moment) = (&self.spans[rank], sample.moment_ns(event));
            Some(match span.length_ns.checked_sub(length) {
                Some(slack) => Sample {
                    time_ns: sample
                        .time_ns
                        .clamp(span.start_ns(), span.start_ns().saturating_add(slack)),
                    ..*sample
                },
                // It also stands for spans in which the thread was not looked at.
                None => Sample { time_ns: moment, sighting: Sighting::InCrowd, ..*sample },
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{ProfileBuilder, Selection};

    const MS: u64 = 1_000_000;

    /// Each span is a name, a start, a length and a weight. There is a sample in each millisecond.
    fn profile(spans: &[(&str, u64, u64, f32)]) -> Profile {
        let mut builder = ProfileBuilder::default();
        (0..1000).for_each(|ms| builder.add(&["work"], 1).time_ns = ms * MS + MS / 2);
        let mut profile = builder.profile;
        let thread = ThreadKey::of(&profile, &profile.threads.rows()[0]);
        for &(name, start, length, weight) in spans {
            let (key, value) = name.split_once('=').unwrap_or(("", name));
            let name =
                profile.timeline.span_names.push(SpanName { key: key.into(), value: value.into() });
            profile.timeline.spans.push(Span {
                name,
                thread,
                end_ns: (start + length) * MS,
                length_ns: length * MS,
                weight,
            });
        }
        profile
    }

    fn kept(profile: &Profile, spans: SpanChoice) -> Vec<u64> {
        let chosen = Selection { spans, ..Selection::default() }.apply(profile).unwrap();
        chosen.samples.iter().map(|sample| sample.time_ns / MS).collect()
    }

    #[test]
    fn the_slowest_share_counts_the_spans_that_were_thinned_out() {
        let spans =
            [("a=1", 0, 1, 197.0), ("a=1", 10, 4, 1.0), ("a=2", 20, 3, 1.0), ("a=2", 30, 2, 1.0)];
        let choice = SpanChoice { slowest: Some(0.01), ..SpanChoice::default() };
        assert_eq!(kept(&profile(&spans), choice), [10, 11, 12, 13, 20, 21, 22]);
    }

    #[test]
    fn only_outermost_spans_compete_and_traced_methods_come_before_labels() {
        let mut spans = vec![("a=1", 0, 3, 1.0), ("b=1", 0, 2, 1.0), ("a=1", 10, 1, 1.0)];
        let choice = |names: &[&str]| SpanChoice {
            names: names.iter().map(|&it| it.into()).collect(),
            slowest: Some(1.0),
            longer_than: None,
        };
        assert_eq!(Selection::default().ranking(&profile(&spans)).spans.len(), 2);
        spans.push(("com.Cart$Line.total", 1, 1, 1.0));
        assert_eq!(kept(&profile(&spans), choice(&[])), [1]);
        assert_eq!(kept(&profile(&spans), choice(&["Line.total"])), [1]);
        assert_eq!(kept(&profile(&spans), choice(&["b"])), [0, 1]);
    }
}
