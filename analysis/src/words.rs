//! How numbers are written for people.

use stacktick_profile::query::Tally;
use stacktick_profile::{Event, Unit};

/// Quoted as for a shell, if need be.
pub fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=:,./@%".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// `1,234,567`.
pub fn count(number: u64) -> String {
    let mut digits = number.to_string();
    for end in (1..digits.len().saturating_sub(2)).rev().step_by(3) {
        digits.insert(end, ',');
    }
    digits
}

/// `1 sample`, `2 samples`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A share from 0 to 1. A share that is small never reads as none.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".into() } else { format!("{:.1}%", share * 100.0) }
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

/// An amount of a unit: `1.25 s`, `310 MiB` or `4,200`.
pub fn amount(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanoseconds => time(value),
        Unit::Bytes => scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]),
        Unit::Count => count(value.round() as u64),
    }
}

/// What a weight of `event` measures.
pub fn measure(weight: u64, event: &Event) -> String {
    amount(weight as f64 * event.period as f64, event.unit)
}

/// `12 samples`, or what they measure if their number is unknown.
pub fn size(tally: &Tally, event: &Event) -> String {
    if tally.is_counted() { counted(tally.samples, "sample") } else { measure(tally.weight, event) }
}

/// Three significant digits, without trailing zeros.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let digits = format!("{value:.decimals$}");
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits} {}", units[unit])
}

pub fn bytes(count: u64) -> String {
    amount(count as f64, Unit::Bytes)
}

/// With its sign.
pub fn change_of_bytes(from: u64, to: u64) -> String {
    format!("{}{}", if to < from { '-' } else { '+' }, bytes(to.abs_diff(from)))
}
