//! From pprof's sample types to events.

use stacktick_profile::{Event, Unit};

/// A sample type, and what its values have in common.
pub struct Column {
    name: String,
    unit: Unit,
    /// From the file's unit to ours.
    scale: u64,
    /// The file's period, while it divides every value.
    period: Option<u64>,
    /// The value for each of the previous column's, while that is the same in every sample.
    ratio: Ratio,
}

#[derive(Clone, Copy, PartialEq)]
enum Ratio {
    Unseen,
    Fixed(u64),
    Varies,
}

/// A value in the column `index` is a weight of `value * multiplier / divisor`.
pub struct Measure {
    pub index: usize,
    pub event: Event,
    pub multiplier: u64,
    pub divisor: u64,
    pub count: Count,
}

/// Where the number of samples in a row is.
#[derive(Clone, Copy)]
pub enum Count {
    Weight,
    PreviousColumn,
    /// Bytes, waits and objects are estimates, which were scaled up from fewer samples.
    Unknown,
}

impl Column {
    /// `period` is given if the file's period is of this type.
    pub fn new(name: &str, unit: &str, period: Option<u64>) -> Self {
        let (unit, scale) = match unit.to_ascii_lowercase().as_str() {
            "nanoseconds" | "nanosecond" | "ns" => (Unit::Nanoseconds, 1),
            "microseconds" | "microsecond" | "us" => (Unit::Nanoseconds, 1_000),
            "milliseconds" | "millisecond" | "ms" => (Unit::Nanoseconds, 1_000_000),
            "seconds" | "second" | "s" => (Unit::Nanoseconds, 1_000_000_000),
            "bytes" | "byte" => (Unit::Bytes, 1),
            "kilobytes" | "kb" => (Unit::Bytes, 1 << 10),
            "megabytes" | "mb" => (Unit::Bytes, 1 << 20),
            _ => (Unit::Count, 1),
        };
        let name = if name.is_empty() { "samples" } else { name }.into();
        Self {
            name,
            unit,
            scale,
            period: period.filter(|&period| period > 0),
            ratio: Ratio::Unseen,
        }
    }

    fn counts_samples(&self) -> bool {
        self.unit == Unit::Count && (self.name == "samples" || self.name.ends_with("_samples"))
    }
}

pub fn observe(columns: &mut [Column], values: &[u64]) {
    let mut previous = None;
    for (column, &value) in columns.iter_mut().zip(values) {
        column.period = column.period.filter(|&period| value.is_multiple_of(period));
        column.ratio = match (previous.replace(value), column.ratio) {
            (Some(0), ratio) if value == 0 => ratio,
            (Some(count @ 1..), ratio) if value >= count && value.is_multiple_of(count) => {
                let own = Ratio::Fixed(value / count);
                if ratio == Ratio::Unseen || ratio == own { own } else { Ratio::Varies }
            }
            _ => Ratio::Varies,
        };
    }
}

/// A count of samples that is followed by the same in another unit makes one event with it.
/// The event of the column `default` comes first.
pub fn measures(columns: &[Column], default: usize) -> Vec<Measure> {
    let mut measures: Vec<Measure> = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let follows_count = index > 0 && columns[index - 1].counts_samples();
        let period = match column.ratio {
            Ratio::Fixed(ratio) if follows_count => Some(ratio),
            Ratio::Unseen if follows_count => Some(column.period.unwrap_or(1)),
            _ => None,
        };
        if period.is_some() {
            measures.pop();
        }
        let period = period.or(column.period.filter(|_| column.unit == Unit::Nanoseconds));
        let (multiplier, divisor) = period.map_or((column.scale, 1), |period| (1, period));
        let period = period.map_or(1, |period| period.saturating_mul(column.scale));
        let event = Event { name: column.name.clone(), unit: column.unit, period };
        let count = match () {
            _ if column.counts_samples() => Count::Weight,
            _ if follows_count => Count::PreviousColumn,
            _ if period > 1 => Count::Weight,
            _ => Count::Unknown,
        };
        measures.push(Measure { index, event, multiplier, divisor, count });
    }
    let first = measures.partition_point(|measure| measure.index < default);
    measures[..=first].rotate_right(1);
    measures
}
