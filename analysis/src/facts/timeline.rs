//! The header's lines on pauses and spans.

use std::collections::{BTreeMap, BTreeSet};

use stacktick_profile::{PauseCoverage, Profile, Span, Timeline};

use crate::words::{count, percent, time};

const MOST_LINES: usize = 5;
/// A label with this many values is an id of some kind, and its spans are one group.
const MOST_VALUES: usize = 20;

pub fn pauses(profile: &Profile) -> Option<String> {
    let Timeline { pauses, pause_coverage, .. } = &profile.timeline;
    let limit = match pause_coverage {
        PauseCoverage::None => return None,
        PauseCoverage::Collections => " (only collections are seen, under -XX:-UsePerfData)",
        PauseCoverage::All => "",
    };
    let Some(longest) = pauses.iter().max_by_key(|pause| pause.length_ns) else {
        return Some(format!("none{limit}"));
    };
    let total: f64 = pauses.iter().map(|pause| pause.length_ns as f64).sum();
    let mut text = format!("{}{limit}, {} in all", count(pauses.len() as u64), time(total));
    if profile.duration_ns > 0 && pauses.iter().all(|pause| pause.pid == longest.pid) {
        text += &format!(" ({} of the time)", percent(total / profile.duration_ns as f64));
    }
    if *pause_coverage == PauseCoverage::All {
        text += &format!(
            ", {} of it to safepoint",
            time(pauses.iter().map(|it| it.reaching_ns as f64).sum())
        );
    }
    text += &format!("; longest {}", time(longest.length_ns as f64));
    Some(if longest.cause.is_empty() { text } else { format!("{text}, {}", longest.cause) })
}

/// A line for each name, those with the most time first.
pub fn spans(profile: &Profile) -> Vec<String> {
    let Timeline { span_names, spans, lost_spans, .. } = &profile.timeline;
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    span_names
        .rows()
        .iter()
        .for_each(|name| _ = values.entry(&name.key).or_default().insert(&name.value));
    let titles =
        Vec::from_iter(span_names.rows().iter().map(|name| match values[&name.key].len() {
            MOST_VALUES.. if !name.key.is_empty() => format!("{}=*", name.key),
            _ => name.to_string(),
        }));
    let mut groups = BTreeMap::<_, Vec<&Span>>::new();
    spans.iter().for_each(|span| groups.entry(&titles[span.name.index()]).or_default().push(span));
    let total = |spans: &[&Span]| {
        spans.iter().map(|it| f64::from(it.weight) * it.length_ns as f64).sum::<f64>()
    };
    let mut groups =
        Vec::from_iter(groups.into_iter().map(|(title, spans)| (total(&spans), title, spans)));
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let more = groups.len().saturating_sub(MOST_LINES);
    let mut lines = Vec::from_iter(
        groups.into_iter().take(MOST_LINES).map(|(_, title, spans)| line(title, spans)),
    );
    lines.extend((more > 0).then(|| format!("and {} more names", count(more as u64))));
    lines.extend(
        (*lost_spans > 0)
            .then(|| format!("about {} were lost, as the buffers were full", count(*lost_spans))),
    );
    lines
}

fn line(title: &str, mut spans: Vec<&Span>) -> String {
    spans.sort_unstable_by_key(|span| span.length_ns);
    let total: f64 = spans.iter().map(|span| f64::from(span.weight)).sum();
    let [median, p99, longest] = [0.5, 0.99, 1.0].map(|share| {
        let mut below = 0.0;
        let reached = spans.iter().find(|span| {
            below += f64::from(span.weight);
            below >= share * total
        });
        time(reached.or(spans.last()).map_or(0, |span| span.length_ns) as f64)
    });
    let (estimate, kept) = (total.round() as u64, spans.len() as u64);
    let figures = format!("{}, median {median}, p99 {p99}, max {longest}", count(estimate));
    match estimate > kept {
        true => format!(
            "{title}: about {figures}; short ones were thinned, and {} are kept",
            count(kept)
        ),
        false => format!("{title}: {figures}"),
    }
}
