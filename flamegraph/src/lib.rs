//! Flame graphs: SVG and the HTML viewer.
//!
//! Both draw every sample and frame that they are given, so apply a
//! [`Selection`](stacktick_profile::query::Selection) first.
//!
//! Internal to stacktick: any release may change it.

mod html;
mod palette;
mod svg;
mod title;

pub use html::{Difference, Differences, HtmlOptions, Listing, ListingRow, Source};
pub use html::{write_html, write_viewer};
pub use svg::{Change, write_diff_svg, write_svg};
