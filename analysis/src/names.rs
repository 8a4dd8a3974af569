//! The parts of a function's name, and shorter spellings of it.

use std::borrow::Cow;

use stacktick_profile::{FrameKind, Function};

/// Whether a frame is a JVM method. Folded text and pprof leave that to its name.
pub(crate) fn is_java(kind: FrameKind, function: &Function) -> bool {
    let Function { name, file, .. } = function;
    match kind {
        FrameKind::Unknown if file.is_empty() => {
            name.contains('.') && !name.contains([' ', ':', '+', '@']) && !name.contains(".(")
        }
        FrameKind::Unknown => function.has_jvm_source(),
        _ => kind.is_java(),
    }
}

/// Go's assembly has the names of its other functions.
pub(crate) fn is_go(Function { name, file, .. }: &Function) -> bool {
    file.ends_with(".go") || file.ends_with(".s") && name.contains('.')
}

/// async-profiler writes `java/util/HashMap.get`.
pub(crate) fn dotted(name: &str) -> Cow<'_, str> {
    if name.contains('/') { name.replace('/', ".").into() } else { name.into() }
}

/// The name by which C programs call a function that glibc knows as `__GI___libc_read`,
/// `__strlen_evex` or `pthread_cond_wait@@GLIBC_2.3.2`.
pub(crate) fn public_c_name(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    if !name.starts_with("__") || name.contains("::") {
        return name;
    }
    let name =
        ["GI_", "libc_", "new_"].iter().fold(name.trim_start_matches('_'), |name, prefix| {
            name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_')
        });
    let has_variants =
        ["mem", "str", "stp", "wcs", "wmem"].iter().any(|start| name.starts_with(start));
    if has_variants { name.split('_').next().unwrap_or(name) } else { name }
}

/// Whether a character that looks like a bracket is part of a name such as `operator<<`.
fn is_in_operator(before: &str, character: char) -> bool {
    let starts: &[&str] = match character {
        '<' => &["operator", "operator<"],
        '>' => &["operator", "operator>", "operator-", "operator<="],
        _ => &[],
    };
    starts.iter().any(|start| before.ends_with(start))
}

/// For each character, how many `<` and `(` are open around it. A bracket is outside of itself.
fn nesting(name: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let mut depth = 0usize;
    name.char_indices().map(move |(at, character)| {
        let before = &name[..at];
        match character {
            _ if is_in_operator(before, character) => {}
            '>' if before.ends_with('-') => {}
            '<' | '(' => {
                depth += 1;
                return (at, character, depth - 1);
            }
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (at, character, depth)
    })
}

/// The type and the trait of Rust's `<Type as Trait>::method`, and what follows them.
pub(crate) fn split_impl(name: &str) -> Option<(&str, &str, &str)> {
    name.strip_prefix('<')?;
    let (end, ..) = nesting(name).skip(1).find(|&(.., depth)| depth == 0)?;
    let inside = &name[1..end];
    let is_as =
        |&(at, _, depth): &(usize, char, usize)| depth == 0 && inside[at..].starts_with(" as ");
    let (owner, implemented) = match nesting(inside).find(is_as) {
        Some((at, ..)) => (&inside[..at], &inside[at + 4..]),
        None => (inside, ""),
    };
    let owner = ["&", "*", "mut ", "const ", "dyn "]
        .iter()
        .fold(owner, |owner, prefix| owner.trim_start_matches(prefix));
    Some((owner, implemented, name[end + 1..].strip_prefix("::")?))
}

/// The parts between the `::` of a C++ or Rust name, without type arguments and parameters.
pub(crate) fn path_of(name: &str) -> Vec<String> {
    let whole = split_impl(name).map(|(owner, implemented, rest)| {
        // `T` or `u64` says less than the trait.
        let is_bare = !owner.contains("::") && !implemented.is_empty();
        format!("{}::{rest}", if is_bare { implemented } else { owner })
    });
    let name = whole.as_deref().unwrap_or(name).replace("operator()", "operator\0");
    let is_plain = |&(at, character, depth): &(usize, char, usize)| {
        depth == 0 && (!"<>()".contains(character) || is_in_operator(&name[..at], character))
    };
    let plain: String =
        nesting(&name).filter(is_plain).map(|(_, character, _)| character).collect();
    let parts = plain.trim_end_matches(" const").split("::").filter(|part| !part.is_empty());
    parts.map(|part| part.trim().replace('\0', "()")).collect()
}

/// `HashMap.resize`, `vector::push_back` or `strlen`.
pub fn short_name(name: &str) -> String {
    if name.contains("::") || name.ends_with('>') && !name.ends_with("init>") {
        let path = path_of(name);
        let short = path[path.len().saturating_sub(2)..].join("::");
        return if short.is_empty() { name.into() } else { short };
    }
    if name.contains([' ', '+', '[']) {
        return name.into();
    }
    let name = public_c_name(name);
    let start = name.rmatch_indices(['.', '/']).nth(1).map_or(0, |(at, _)| at + 1);
    // Go's `http.(*conn).serve` needs its package.
    match name[start..].starts_with('(') {
        true => name.rsplit('/').next().unwrap_or(name).into(),
        false => name[start..].into(),
    }
}

/// A name in at most `width` characters. Type arguments and parameters go first, from the
/// innermost out, and then its start: the end says most.
pub fn fit_name(name: &str, width: usize) -> Cow<'_, str> {
    const DEEPEST_SHOWN: usize = 6;
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.into();
    }
    // The `(file.c:12)` of a line is no list of parameters.
    let (name, place) = match name.rfind(" (").filter(|_| name.ends_with(')')) {
        Some(at) => name.split_at(at),
        None => (name, ""),
    };
    let mut text = String::new();
    for limit in (0..=DEEPEST_SHOWN).rev() {
        text = match split_impl(name).filter(|_| limit == 0) {
            Some((owner, _, rest)) => cut_below(&format!("{owner}::{rest}"), 0),
            None => cut_below(name, limit),
        } + place;
        if fits(&text) {
            return text.into();
        }
    }
    let excess = text.chars().count() + 1 - width.max(1);
    std::iter::once('…').chain(text.chars().skip(excess)).collect()
}

fn cut_below(name: &str, limit: usize) -> String {
    let mut text = String::new();
    for (_, character, depth) in nesting(name) {
        if depth <= limit {
            text.push(character);
        } else if !text.ends_with('…') {
            text.push('…');
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSERT: &str = "std::map<int, std::vector<long, std::allocator<long> > >::operator[]";

    #[test]
    fn a_short_name_is_the_class_and_the_method() {
        for (name, short) in [
            ("java.util.HashMap.resize", "HashMap.resize"),
            ("java/util/HashMap$Node.<init>", "HashMap$Node.<init>"),
            (INSERT, "map::operator[]"),
            ("std::less<int>::operator()", "less::operator()"),
            ("std::operator<< <char>", "std::operator<<"),
            ("std::unique_ptr<A>::operator->", "unique_ptr::operator->"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "Vec::drop"),
            ("<T as alloc::string::ToString>::to_string", "ToString::to_string"),
            ("wait<main()::<lambda()> >", "wait"),
            ("__strlen_evex", "strlen"),
            ("__GI___libc_write", "write"),
            ("memcmp@plt", "memcmp"),
            ("net/http.(*conn).serve", "http.(*conn).serve"),
            ("libz.so.1+0x2f10", "libz.so.1+0x2f10"),
            ("::", "::"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }

    #[test]
    fn a_long_name_loses_its_innermost_arguments_first_and_its_end_last() {
        let fitted = [99, 66, 45, 25, 12].map(|width| fit_name(INSERT, width));
        let expected = [
            INSERT,
            "std::map<int, std::vector<long, std::allocator<…> > >::operator[]",
            "std::map<int, std::vector<…> >::operator[]",
            "std::map<…>::operator[]",
            "…:operator[]",
        ];
        assert_eq!(fitted, expected);
        assert_eq!(
            fit_name("<app::Rows<T> as core::Drop>::drop (a.rs:7)", 30),
            "app::Rows<…>::drop (a.rs:7)"
        );
    }
}
