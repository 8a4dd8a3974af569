//! Machine code for the page, as JSON. `viewer/src/data/listings.js` reads it.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::{Id, Location};

/// The machine code of a function, with all that is inlined in it. Its texts hold a program's
/// names, so they must be escaped wherever they are shown.
pub struct Listing {
    pub title: String,
    pub locations: Vec<Id<Location>>,
    /// Or why there are none, and the cure.
    pub rows: Result<Vec<ListingRow>, String>,
}

/// One instruction.
pub struct ListingRow {
    pub address: u64,
    pub text: String,
    /// Its line, as `table.c:12`, and then each function that is inlined there, as `hash:40`.
    /// Empty if nothing is known.
    pub scopes: Vec<String>,
    /// Those of the profile that lie in it.
    pub locations: Vec<Id<Location>>,
}

#[derive(Serialize)]
struct Written<'a> {
    title: Cow<'a, str>,
    problem: Cow<'a, str>,
    locations: Vec<usize>,
    rows: Vec<WrittenRow<'a>>,
}

/// The address, the text, the scopes and the locations.
type WrittenRow<'a> = (String, Cow<'a, str>, Vec<Cow<'a, str>>, Vec<usize>);

pub(super) fn write(listings: &[Listing], out: &mut dyn Write) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &Vec::from_iter(listings.iter().map(written)))?)
}

fn written(listing: &Listing) -> Written<'_> {
    let indexes = |ids: &[Id<Location>]| Vec::from_iter(ids.iter().map(|id| id.index()));
    let rows = listing.rows.iter().flatten().map(|row| {
        let scopes = row.scopes.iter().map(|scope| escape_for_terminal(scope)).collect();
        let address = format!("{:x}", row.address);
        (address, escape_for_terminal(&row.text), scopes, indexes(&row.locations))
    });
    Written {
        title: escape_for_terminal(&listing.title),
        problem: escape_for_terminal(listing.rows.as_ref().err().map_or("", String::as_str)),
        locations: indexes(&listing.locations),
        rows: rows.collect(),
    }
}
