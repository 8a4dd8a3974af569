//! The lines of a perf map: `START SIZE NAME`, with the numbers in hexadecimal.

use std::ops::Range;

use stacktick_profile::recording::{FunctionName, StreamWriter};
use stacktick_profile::{Frame, FrameKind, Id, Location};

const V8_FUNCTIONS: [&str; 6] =
    ["JS:", "LazyCompile:", "InterpretedFunction:", "Function:", "Script:", "Eval:"];
const V8_TIERS: [char; 4] = ['~', '^', '+', '*'];
const V8_STUBS: [&str; 5] = ["Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "RegExp"];

/// The code's addresses, and where in the line its name is.
pub fn split(line: &[u8]) -> Option<(Range<usize>, Range<usize>)> {
    let line = line.trim_ascii_end();
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    let name = line.len() - name.trim_ascii_start().len()..line.len();
    (size > 0 && !name.is_empty()).then_some((start..start.checked_add(size)?, name))
}

fn number(text: &[u8]) -> Option<(usize, &[u8])> {
    let text = text.trim_ascii_start();
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = str::from_utf8(digits).ok()?.trim_start_matches("0x");
    Some((usize::from_str_radix(digits, 16).ok()?, rest))
}

pub fn location(text: &str, writer: &mut StreamWriter) -> Id<Location> {
    let (name, file) = javascript(text).unwrap_or((text.to_owned(), ""));
    let is_stub = V8_STUBS.iter().any(|prefix| text.starts_with(prefix));
    let function = writer.function(FunctionName { name: &name, file, ..FunctionName::default() });
    let kind = if is_stub { FrameKind::Stub } else { FrameKind::Unknown };
    writer.location(None, &[Frame::new(function, kind)])
}

/// V8 writes `JS:*name file:line:column`. The tier is left out, so that a function is one frame.
/// The line is where the function is defined and not where it runs, so it only tells nameless
/// ones apart.
fn javascript(text: &str) -> Option<(String, &str)> {
    let text = V8_FUNCTIONS.iter().find_map(|prefix| text.strip_prefix(prefix))?;
    // Code that is specialized for one closure has an apostrophe after its tier.
    let text =
        text.strip_prefix(V8_TIERS).map_or(text, |rest| rest.strip_prefix('\'').unwrap_or(rest));
    let mut parts = text.rsplitn(3, ':');
    let (_column, line, rest) = (parts.next()?, parts.next()?, parts.next()?);
    line.parse::<u32>().ok()?;
    // Both a name, as in `get size`, and a path may have spaces.
    let space = rest.find(" /").or(rest.find(" file://")).or(rest.rfind(' '))?;
    let (name, file) = (&rest[..space], rest[space + 1..].trim_start_matches("file://"));
    let anonymous = || format!("(anonymous {}:{line})", file.rsplit('/').next().unwrap_or(file));
    Some((if name.is_empty() { anonymous() } else { name.to_owned() }, file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_as_jits_write_them() {
        assert_eq!(split(b"0x10 0x0020  a b\r\n"), Some((16..48, 13..16)));
        for bad in ["10 20\n", "10 0 a\n", "x 1 a\n", "ffffffffffffffff 2 a\n", "\n"] {
            assert_eq!(split(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn javascript_functions_lose_their_tier_and_keep_their_file() {
        for (text, name, file) in [
            ("JS:*get size /my app/a.js:3:14", "get size", "/my app/a.js"),
            ("JS:*'fib /app/a.js:1:13", "fib", "/app/a.js"),
            ("JS:+' /app/a.js:2:1", "(anonymous a.js:2)", "/app/a.js"),
            ("JS:~ file:///app/a.mjs:7:1", "(anonymous a.mjs:7)", "/app/a.mjs"),
            ("LazyCompile:^emit node:events:467:44", "emit", "node:events"),
        ] {
            assert_eq!(javascript(text), Some((name.to_owned(), file)));
        }
    }
}
