//! Flame graphs: SVG and the HTML viewer.
