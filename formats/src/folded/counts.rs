//! The numbers at the end of a line.

use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::{Event, Id, Sample};

pub const EXAMPLE: &str = "each line must look like `main;parse 12`";

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub whole: u64,
    /// Less than 1.
    pub fraction: f64,
    /// `12.000` could as well be twelve thousand.
    pub may_be_thousands: bool,
}

impl Count {
    fn parse(text: &str) -> Option<Self> {
        let (whole, decimals) = text.split_at(text.find('.').unwrap_or(text.len()));
        if !decimals.bytes().skip(1).all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self {
            whole: whole.parse().ok()?,
            fraction: decimals.parse().unwrap_or(0.0),
            may_be_thousands: decimals == ".000",
        })
    }
}

/// A line's stack and count, or `None` for a blank line or a comment.
pub fn split(line: &str) -> Result<Option<(&str, Count)>, String> {
    // Files that were joined with `cat` have a byte-order mark at the start of each.
    let line = line.trim_start_matches('\u{feff}').trim_end();
    if line.is_empty() || line.trim_start().starts_with("# ") {
        return Ok(None);
    }
    let (stack, count) = line.rsplit_once(char::is_whitespace).unwrap_or((line, ""));
    let shown = |text: &str| {
        let start = text.char_indices().rev().nth(39).map_or(0, |(index, _)| index);
        escape_for_terminal(&text[start..]).into_owned()
    };
    match Count::parse(count) {
        Some(count) => Ok(Some((stack, count))),
        None if line.trim_start().starts_with('#') => Ok(None),
        None if count.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) => {
            Err(format!(
                "has the count `{}`; write a number from 0 to 2^64 - 1, in plain digits",
                shown(count)
            ))
        }
        None => Err(format!("ends in `{}`, with no count after a space; {EXAMPLE}", shown(line))),
    }
}

/// What is left of a stack that ends in a further count, and that count.
pub fn split_again(stack: &str) -> Option<(&str, Count)> {
    let (rest, count) = stack.trim_end().rsplit_once(char::is_whitespace)?;
    let has_name = !rest.trim().is_empty() && !rest.trim_end().ends_with(';');
    Some((rest, Count::parse(count).filter(|_| has_name)?))
}

/// The counts may be bytes or nanoseconds. No sampler takes so many of each stack.
pub fn forget_implausible_counts(samples: &mut [Sample], event: Id<Event>) {
    const HIGHEST_MEAN: u64 = 100_000;
    /// Among more than a few stacks, some are rare.
    const HIGHEST_MINIMUM: u64 = 10_000;
    const FEW_STACKS: u64 = 10;
    let of_event = || samples.iter().filter(|sample| sample.event == event && sample.weight > 0);
    let counts = || of_event().map(|sample| u64::from(sample.observations));
    let stacks = counts().count() as u64;
    let has_no_rare = stacks >= FEW_STACKS && counts().all(|count| count >= HIGHEST_MINIMUM);
    if has_no_rare || counts().sum::<u64>() >= HIGHEST_MEAN * stacks {
        samples.iter_mut().filter(|s| s.event == event).for_each(|sample| sample.observations = 0);
    }
}
