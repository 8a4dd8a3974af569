//! Masking the values in a command line that look like secrets.
//!
//! ```
//! use stacktick_profile::secrets::mask_text;
//!
//! assert_eq!(mask_text("app --token s3cret --port 80"), "app --token *** --port 80");
//! ```
//!
//! It runs in the agent, so it uses no regex engine. Its time is linear in the text's length, and
//! masking twice changes nothing more.

mod named;
mod names;
mod shapes;
#[cfg(test)]
mod tests;

use std::ops::Range;

const MASK: &str = "***";
/// Stands between arguments, as in /proc/PID/cmdline. No value reaches across it.
const BOUNDARY: char = '\0';

/// For a program's arguments, where a value may hold spaces.
pub fn mask_command(words: &[String]) -> Vec<String> {
    if words.is_empty() {
        return Vec::new();
    }
    // With a boundary in front, the first word is an argument like the others.
    let line: String = words.iter().flat_map(|word| ["\0", word]).collect();
    mask_text(&line).split(BOUNDARY).skip(1).map(str::to_owned).collect()
}

/// For a command line whose arguments were joined with spaces, or any text that may quote one.
pub fn mask_text(text: &str) -> String {
    let mut secrets: Vec<Range<usize>> = named::find(text);
    secrets.extend(shapes::find(text));
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        if secret.start >= done {
            masked.extend([&text[done..secret.start], MASK]);
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}

fn is_separator(c: char) -> bool {
    c == BOUNDARY || c.is_ascii_whitespace()
}

fn is_quote(c: char) -> bool {
    c == '\'' || c == '"'
}

/// Where each longest run of the characters that `belongs` accepts lies.
fn runs(text: &str, belongs: impl Fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(&belongs)?;
        end = text[start..].find(|c| !belongs(c)).map_or(text.len(), |length| start + length);
        Some(start..end)
    })
}

/// Whether a machine is likely to have made this up: it is long, and is neither words nor a number.
fn looks_random(value: &str) -> bool {
    const SHORTEST: usize = 16;
    let count = |is: fn(&u8) -> bool| value.bytes().filter(is).count();
    let [digits, upper, lower] =
        [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase].map(count);
    let has_long_run = runs(value, |c| c.is_ascii_alphanumeric()).any(|run| run.len() >= 10);
    let is_mixed = (digits > 1 && upper + lower > 0) || upper.min(lower) * 4 >= value.len();
    value.len() >= SHORTEST && has_long_run && is_mixed
}
