//! Tells the formats that are JSON apart, by the keys of their one object.

use std::collections::BTreeMap;
use std::io::Read;

use serde::de::{DeserializeOwned, IgnoredAny};
use stacktick_profile::Profile;
use stacktick_profile::query::escape_for_terminal;

use crate::error::{Error, Result};
use crate::import::Import;
use crate::{cpuprofile, speedscope, unread};

const MAX_BYTES: u64 = 1 << 30;
/// A list of empty lists takes so many times its text.
const MEMORY_PER_BYTE: usize = 8;
const LONGEST_PROBLEM: usize = 200;

pub fn recognizes(head: &[u8]) -> bool {
    let mut signs = head.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((signs.next(), signs.next()), (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{')))
}

pub fn read(input: &mut dyn Read, mut import: Import) -> Result<Profile> {
    let mut json = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut json)?;
    if json.len() as u64 > MAX_BYTES {
        return Err(Error::Unsupported("is over 1 GiB of JSON; export a shorter time".into()));
    }
    import.spend(json.len() * MEMORY_PER_BYTE)?;
    if json.trim_ascii_start().starts_with(b"[") {
        return Err(unread::json_list(&json));
    }
    let keys: BTreeMap<String, IgnoredAny> = parse(&json, "JSON")?;
    let has = |key: &str| keys.contains_key(key);
    if has("profiles") && has("shared") {
        speedscope::read(&json, import)
    } else if has("nodes") && has("startTime") {
        cpuprofile::read(&json, import)
    } else {
        Err(unread::json_object(has))
    }
}

pub fn parse<T: DeserializeOwned>(json: &[u8], format: &'static str) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        // The message may quote the file.
        let problem: String = error.to_string().chars().take(LONGEST_PROBLEM).collect();
        Error::damaged(format, escape_for_terminal(&problem))
    })
}
