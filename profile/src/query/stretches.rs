//! Stretches of time, joined where they overlap.

use std::ops::Range;

#[derive(Default)]
pub struct Stretches {
    /// In order, each with the length of all before it.
    parts: Vec<(Range<u64>, u64)>,
}

impl FromIterator<Range<u64>> for Stretches {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let (mut ranges, mut parts) = (Vec::from_iter(ranges), Vec::<(Range<u64>, u64)>::new());
        ranges.sort_unstable_by_key(|range| range.start);
        for range in ranges {
            match parts.last_mut() {
                Some((last, _)) if range.start <= last.end => last.end = last.end.max(range.end),
                Some(&mut (Range { start, end }, before)) => {
                    parts.push((range, before + (end - start)))
                }
                None => parts.push((range, 0)),
            }
        }
        Self { parts }
    }
}

impl Stretches {
    fn before(&self, time: u64) -> u64 {
        let begun = &self.parts[..self.parts.partition_point(|part| part.0.start < time)];
        begun.last().map_or(0, |(last, before)| before + (last.end.min(time) - last.start))
    }

    /// How much of the range they cover.
    pub fn overlap(&self, range: Range<u64>) -> u64 {
        self.before(range.end).saturating_sub(self.before(range.start))
    }

    pub fn contains(&self, time: u64) -> bool {
        self.overlap(time..time.saturating_add(1)) > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_has_the_overlap_that_counting_gives() {
        let ranges = [7..9, 1..4, 2..3, 12..12, 3..5, 9..10];
        let stretches = Stretches::from_iter(ranges.clone());
        for range in (0..14).flat_map(|start| (start..14).map(move |end| start..end)) {
            let counted = range.clone().filter(|time| ranges.iter().any(|it| it.contains(time)));
            assert_eq!(stretches.overlap(range), counted.count() as u64);
        }
    }
}
