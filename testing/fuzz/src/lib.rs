//! What must hold for any profile that a reader accepts.

use std::io::sink;

use stacktick_formats as formats;
use stacktick_profile::Profile;
use stacktick_profile::query::{CallTree, Selection, Spelling};

/// An output can rightly be as large as samples times depth, which would only slow the search.
const MAX_EXPORTED_ROWS: usize = 200;
const MAX_EXPORTED_WEIGHT: u128 = 2000;

/// Reads a file of another tool, and checks the profile if there is one.
pub fn import(bytes: &[u8]) {
    match formats::read(bytes) {
        Ok(profile) => check(&profile),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

/// Every reference leads to a row, no writer panics, and folded text keeps the total.
pub fn check(profile: &Profile) {
    assert!(profile.stacks.iter().all(|(id, node)| node.caller < Some(id)));
    assert!(profile.locations.rows().iter().all(|location| !location.frames.is_empty()));
    let Ok(chosen) = Selection::default().apply(profile) else { return };
    let spelling = Spelling { lines: true, threads: true, processes: true };
    CallTree::new(&chosen, spelling).totals();
    if chosen.stacks.len() + chosen.samples.len() > MAX_EXPORTED_ROWS {
        return;
    }
    formats::write_pprof(&chosen, sink()).unwrap();
    formats::write_otlp(&chosen, &Default::default(), sink()).unwrap();
    formats::write_json(&chosen, sink()).unwrap();
    formats::write_speedscope(&chosen, spelling, sink()).unwrap();
    if weight(&chosen) <= MAX_EXPORTED_WEIGHT {
        let mut jfr = Vec::new();
        if formats::write_jfr(&chosen, &mut jfr).is_ok() {
            formats::read(&jfr[..]).unwrap();
        }
    }
    let mut text = Vec::new();
    formats::write_folded(&chosen, Spelling::default(), &mut text).unwrap();
    if weight(&chosen) <= u64::MAX.into() {
        assert_eq!(weight(&formats::read(&text[..]).unwrap()), weight(&chosen));
    }
}

fn weight(profile: &Profile) -> u128 {
    profile.samples.iter().map(|sample| u128::from(sample.weight)).sum()
}
