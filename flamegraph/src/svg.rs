//! Flame graphs as SVG, drawn by inferno.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options};
use stacktick_profile::query::{CallNode, CallTree, Spelling, Tally, escape_for_terminal};
use stacktick_profile::{Profile, Unit};

use crate::palette::{PALETTE, color_of};
use crate::title::title;

/// How a function differs from the earlier profile, beyond noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Grew,
    Shrank,
}

/// Frames that are narrower than this share of the graph are left out.
const NARROWEST: f64 = 1e-4;
const LONGEST_TITLE: usize = 90;
const LONGEST_SUBTITLE: usize = 160;

/// Draws a profile of one event, coloured by frame kind.
pub fn write_svg(profile: &Profile, spelling: Spelling, out: impl Write) -> io::Result<()> {
    let tree = CallTree::new(profile, spelling);
    let event = profile.samples.first().map_or("", |sample| &profile.events[sample.event].name);
    let mut subtitle =
        format!("{event}: {} {}", tree.total.weight, count_name(profile, &tree.total));
    if profile.duration_ns > 0 {
        subtitle += &format!(" in {:.2} s", profile.duration_ns as f64 / 1e9);
    }
    let colors = PALETTE.map(|swatch| swatch.light);
    draw(profile, &tree, &subtitle, &colors, |node| color_of(node.kind, node.inlined), out)
}

/// Draws the later of two profiles in grey, but for the functions in `changes`. Their names are
/// spelled as `spelling` has it. Those that shrank to nothing are listed above the graph.
pub fn write_diff_svg(
    after: &Profile,
    spelling: Spelling,
    changes: &BTreeMap<String, Change>,
    out: impl Write,
) -> io::Result<()> {
    const GREY_RED_BLUE: [u32; 3] = [0xdcdcdc, 0xf4836f, 0x82b1f5];
    let tree = CallTree::new(after, spelling);
    let mut subtitle = String::from(match changes.is_empty() {
        true => "No function changed by more than noise.",
        false => "Red grew, blue shrank, grey is within noise. Widths are of the later profile.",
    });
    let present: HashSet<_> = tree.labels.rows().iter().map(|label| &label.text).collect();
    let gone: Vec<_> = changes.keys().filter(|name| !present.contains(name)).cloned().collect();
    if !gone.is_empty() {
        subtitle += &format!(" Gone: {}", gone.join(", "));
    }
    let color = |node: &CallNode| match changes.get(&tree.labels[node.label].text) {
        None => 0,
        Some(Change::Grew) => 1,
        Some(Change::Shrank) => 2,
    };
    draw(after, &tree, &subtitle, &GREY_RED_BLUE, color, out)
}

fn draw(
    profile: &Profile,
    tree: &CallTree,
    subtitle: &str,
    colors: &[u32],
    color_of: impl Fn(&CallNode) -> u8,
    mut out: impl Write,
) -> io::Result<()> {
    if matches!(tree.total.weight, 0 | u64::MAX) {
        let message = "a flame graph needs samples whose weights add up to between 1 and 2^64";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mut palette = PaletteMap::default();
    let lines = folded_lines(tree, |node| {
        let color = color_of(node);
        let name = disguise(&tree.labels[node.label].text, color);
        palette.insert(&name, rgb(colors[usize::from(color)]));
        name
    });
    palette.insert("", rgb(colors[0]));

    let mut options = Options::default();
    options.title = heading(&title(profile), LONGEST_TITLE);
    options.subtitle = Some(heading(subtitle, LONGEST_SUBTITLE));
    options.count_name = count_name(profile, &tree.total).into();
    options.direction = Direction::Inverted;
    options.bgcolors = Some(BackgroundColor::Flat(rgb(0xffffff)));
    options.stroke_color = flamegraph::color::StrokeColor::Color(rgb(0xffffff));
    options.min_width = 100.0 * NARROWEST;
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    undisguise(&mut svg);
    out.write_all(&svg)
}

/// A narrow frame stands in for all that it calls, which keeps inferno's input small.
fn folded_lines(tree: &CallTree, mut name: impl FnMut(&CallNode) -> String) -> Vec<String> {
    let is_wide = |node: &CallNode| node.total.share_of(&tree.total) >= NARROWEST / 2.0;
    let mut lines = Vec::new();
    let mut path = String::new();
    let mut path_lengths = vec![0];
    for (id, depth) in tree.preorder() {
        let node = &tree.nodes[id];
        if node.parent.is_some_and(|parent| !is_wide(&tree.nodes[parent])) {
            continue;
        }
        path_lengths.truncate(depth + 1);
        path.truncate(path_lengths[depth]);
        if depth > 0 {
            path.push(';');
        }
        path += &name(node);
        path_lengths.push(path.len());
        let weight = if is_wide(node) { node.own.weight } else { node.total.weight };
        if weight > 0 {
            lines.push(format!("{path} {weight}"));
        }
    }
    lines
}

// inferno reads folded text, in which `;`, a leading `#`, a trailing number or `_[j]` and outer
// spaces all have a meaning, and it picks colours by name. So each name is wrapped in control
// characters, the last of which tells its colour, and they are taken out of the result again.
const SEMICOLON: u8 = 0x01;
const NAME_START: u8 = 0x02;
const FIRST_COLOR: u8 = 0x0e;
const _: () = assert!(FIRST_COLOR as usize + PALETTE.len() <= b' ' as usize);

fn disguise(name: &str, color: u8) -> String {
    let name = xml_characters(name).replace(';', char::from(SEMICOLON).encode_utf8(&mut [0]));
    format!("{}{name}{}", char::from(NAME_START), char::from(FIRST_COLOR + color))
}

fn undisguise(svg: &mut Vec<u8>) {
    svg.retain(|byte| !matches!(*byte, NAME_START | FIRST_COLOR..b' '));
    svg.iter_mut().filter(|byte| **byte == SEMICOLON).for_each(|byte| *byte = b';');
}

/// Spells out the characters that no XML document may hold.
fn xml_characters(text: &str) -> String {
    escape_for_terminal(text).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}

fn heading(text: &str, longest: usize) -> String {
    let text = xml_characters(text);
    match text.char_indices().nth(longest) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// What the weights count. A sample may stand for several intervals, or for many objects.
fn count_name(profile: &Profile, total: &Tally) -> &'static str {
    let event = profile.samples.first().map(|sample| &profile.events[sample.event]);
    match event.map(|event| (event.unit, event.period)) {
        Some((Unit::Bytes, 1)) => "bytes",
        Some((Unit::Nanoseconds, 1)) => "ns",
        _ if total.weight == total.samples => "samples",
        Some((Unit::Count, 1)) => "counts",
        _ => "intervals",
    }
}

fn rgb(color: u32) -> Color {
    let [_, r, g, b] = color.to_be_bytes();
    Color { r, g, b }
}
