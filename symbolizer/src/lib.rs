//! Native addresses to functions, inlined callers, files and lines.
