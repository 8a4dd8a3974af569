//! From the VM's internal names to those of its stack traces, which compiled programs have too.

use stacktick_sys::with_std::*;

use crate::dart::journal::Style;

const TOP_LEVEL: &str = "::";

pub struct Names {
    pub file: String,
    pub name: String,
}

pub fn decode(record: &[usize]) -> Option<Names> {
    let bytes: Vec<u8> = record.iter().flat_map(|word| word.to_le_bytes()).collect();
    let (&style, texts) = bytes.split_first()?;
    let texts = String::from_utf8_lossy(texts);
    let mut texts = texts.trim_end_matches('\0').split('\0');
    let (url, class) = (texts.next()?, texts.next()?);
    let functions: Vec<_> = texts.rev().collect();
    let name = qualified(class, &functions, style == Style::Constructor as u8);
    Some(Names { file: url.strip_prefix("file://").unwrap_or(url).to_owned(), name })
}

/// `functions` go outermost first.
fn qualified(class: &str, functions: &[&str], is_constructor: bool) -> String {
    let own: Vec<_> = functions.iter().map(|name| as_written(name)).collect();
    let own = own.join(".");
    // The class that applies a mixin is named after its superclass and all of its mixins.
    let class = without_keys(class.rsplit('&').next().unwrap_or(class));
    match class.as_str() {
        _ if is_constructor => format!("new {own}"),
        "" | TOP_LEVEL => own,
        _ => format!("{class}.{own}"),
    }
}

fn as_written(internal: &str) -> String {
    let name = without_keys(internal);
    // `|` is also an operator.
    let (extension, member) = match name.split_once('|') {
        Some((extension, member)) if !member.is_empty() => (extension, member),
        _ => ("", name.as_str()),
    };
    let split = |text| str::rsplit_once(text, [':', '#']);
    let (outer_role, extension) = split(extension).unwrap_or(("", extension));
    let (role, member) = split(member).unwrap_or((outer_role, member));
    let dot = if extension.is_empty() { "" } else { "." };
    let equals = if role.ends_with("set") { "=" } else { "" };
    format!("{extension}{dot}{}{equals}", member.trim_end_matches('.'))
}

/// A private name carries its library's key: `_Cart@12345`.
fn without_keys(name: &str) -> String {
    let mut parts = name.split('@');
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    std::iter::once(first).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::qualified;

    #[test]
    fn names_are_spelled_as_in_stack_traces() {
        for (class, functions, expected) in [
            ("::", &["main", "<anonymous closure>"][..], "main.<anonymous closure>"),
            ("_Cart@123", &["get:_total@123"], "_Cart._total"),
            ("Cart", &["set:owner"], "Cart.owner="),
            ("Cart", &["|"], "Cart.|"),
            ("_Cart&Object&Priced", &["dyn:price"], "Priced.price"),
            ("", &["Sums|get#total"], "Sums.total"),
            ("", &["_Sums@9|set#total"], "_Sums.total="),
        ] {
            assert_eq!(qualified(class, functions, false), expected);
        }
        assert_eq!(qualified("Cart", &["Cart."], true), "new Cart");
        assert_eq!(qualified("_Cart@1", &["_Cart@1._empty@1"], true), "new _Cart._empty");
    }
}
