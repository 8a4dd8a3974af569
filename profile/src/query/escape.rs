//! Making a profiled program's names safe to print.

use std::borrow::Cow;

/// Spells out whatever could move a terminal's cursor, start an escape sequence or reorder the
/// line: `\u{1b}`, `\n`. All other text is left as it is.
pub fn escape_for_terminal(text: &str) -> Cow<'_, str> {
    if !text.contains(is_dangerous) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_dangerous(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

fn is_dangerous(character: char) -> bool {
    // Line and paragraph separators, then the bidirectional overrides and isolates.
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
