//! Turns the labels that the handler copied into the recording's label sets.

use std::collections::BTreeMap;

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, LabelSet};
use stacktick_sampler::Record;

const OVERFLOW: (&str, &str) = ("stacktick.labels_dropped", "true");

pub fn of(record: &Record, writer: &mut StreamWriter) -> Option<Id<LabelSet>> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let mut labels = BTreeMap::new();
    for (key, value) in record.labels.filter(|(key, _)| !key.is_empty()) {
        labels.entry(text(key)).or_insert_with(|| text(value));
    }
    // An empty value hides the outer label of the same key.
    labels.retain(|_, value| !value.is_empty());
    if record.header.flags & stacktick_sampler::Header::HAS_DROPPED_LABELS != 0 {
        labels.insert(OVERFLOW.0.into(), OVERFLOW.1.into());
    }
    (!labels.is_empty()).then(|| writer.label_set(&LabelSet(labels.into_iter().collect())))
}
