//! The viewer's own markup, styles and scripts.
//!
//! The scripts are ES modules that go into the page unchanged: an import map gives each a `data:`
//! URL. So there is no bundler, and building stacktick needs no Node.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, json};

macro_rules! files {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../viewer/", $folder, "/", $name)))),*]
    };
}

const STYLES: &[(&str, &str)] =
    files!("style": "base.css" "frame.css" "timeline.css" "flame.css" "panels.css");

const MODULES: &[(&str, &str)] = files!("src":
    "data/analysis.js"
    "data/blame.js"
    "data/compare.js"
    "data/filter.js"
    "data/grouping.js"
    "data/listings.js"
    "data/profile.js"
    "data/reshape.js"
    "data/search.js"
    "data/sorting.js"
    "data/statistics.js"
    "data/totals.js"
    "data/tree.js"
    "flame/graph.js"
    "flame/labels.js"
    "flame/layout.js"
    "flame/paint.js"
    "flame/time-order.js"
    "flame/tooltip.js"
    "flame/view.js"
    "main.js"
    "memo.js"
    "panels/assembly.js"
    "panels/call-tree.js"
    "panels/changes.js"
    "panels/footer.js"
    "panels/functions.js"
    "panels/header.js"
    "panels/memory.js"
    "panels/neighbors.js"
    "panels/own.js"
    "panels/slowest.js"
    "panels/source.js"
    "panels/steps.js"
    "panels/syntax.js"
    "panels/toolbar.js"
    "state.js"
    "timeline/chart.js"
    "timeline/heat.js"
    "timeline/pauses.js"
    "timeline/range.js"
    "timeline/tracks.js"
    "timeline/view.js"
    "timeline/zoom.js"
    "ui/dom.js"
    "ui/format.js"
    "ui/list.js"
    "ui/names.js"
    "ui/shortcuts.js"
    "ui/splitters.js"
    "ui/theme.js"
);

/// The browser is to refuse any request, whatever a profile holds.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";

/// They precede the profile, so that a page that was cut short can say so. Modules run only once
/// the whole page is parsed.
pub(super) fn write(out: &mut impl Write) -> io::Result<()> {
    write_markup(out)?;
    write_scripts(out)
}

fn write_markup(out: &mut impl Write) -> io::Result<()> {
    let styles: String = STYLES.iter().map(|(_, style)| *style).collect();
    let logo = data_url("image/svg+xml", include_str!("../../viewer/logo.svg"));
    let body = include_str!("../../viewer/page.html").replace("logo.svg", &logo);
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>stacktick</title>
<link rel="icon" href="{logo}">
<style>{styles}</style>
{body}"#
    )
}

fn write_scripts(out: &mut impl Write) -> io::Result<()> {
    let import = |(name, code): &(&str, &str)| {
        let url = data_url("text/javascript", &format!("{code}//# sourceURL={name}"));
        (format!("#viewer/{name}"), url.into())
    };
    let imports: Map<_, _> = MODULES.iter().map(import).collect();
    writeln!(out, r#"<script type="importmap">{}</script>"#, json!({ "imports": imports }))?;
    writeln!(out, r##"<script type="module">import "#viewer/main.js";</script>"##)
}

fn data_url(media_type: &str, text: &str) -> String {
    format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(text))
}
