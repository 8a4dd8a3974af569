//! Raw symbols to the names that programmers wrote.

use std::collections::HashMap;
use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// Longer names are cut. A short mangled name can stand for an exponentially long one.
pub const MAX_NAME_BYTES: usize = 16 << 10;

/// What compilers append to a function's name when they split, specialize or rename it.
const CLONE_SUFFIXES: [&str; 10] = [
    "__part",
    "__uniq",
    "clone",
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "part",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// C, C++, Rust and Go, whose names tell which they are.
    Native,
    /// Its names are not mangled, and `Cart.clone` is no clone of `Cart`.
    Dart,
}

/// Demangles each distinct name once.
pub struct Cache<'a>(Language, HashMap<&'a [u8], String>);

impl<'a> Cache<'a> {
    pub fn new(language: Language) -> Self {
        Self(language, HashMap::new())
    }

    pub fn readable(&mut self, raw: &'a [u8]) -> String {
        let raw = &raw[..raw.len().min(MAX_NAME_BYTES)];
        let readable = if self.0 == Language::Dart { crate::dart::readable } else { readable };
        self.1.entry(raw).or_insert_with(|| readable(&String::from_utf8_lossy(raw))).clone()
    }
}

/// A name that is already readable comes back as it is.
pub fn readable(raw: &str) -> String {
    if let Some(target) = raw.strip_suffix("@plt") {
        return format!("{}@plt", demangle(target));
    }
    demangle(raw)
}

fn demangle(raw: &str) -> String {
    let name = without_clone_suffixes(without_version(raw));
    // glibc calls its own functions through hidden aliases.
    let name = name.strip_prefix("__GI_").filter(|rest| !rest.is_empty()).unwrap_or(name);
    if !(name.starts_with("_Z") || name.starts_with("_R")) {
        return name.into();
    }
    let mut text = Bounded(String::new());
    let written = if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").is_ok()
    } else {
        let options = DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(name)
            .is_ok_and(|symbol| symbol.structured_demangle(&mut text, &options).is_ok())
    };
    if written && !text.0.is_empty() { text.0 } else { name.into() }
}

/// `memcpy@@GLIBC_2.14` is `memcpy`. Go's `example.com/m@v1.2.0/p.F` has no version.
fn without_version(name: &str) -> &str {
    let is_version =
        |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"@_.".contains(&b));
    match name.split_once('@') {
        Some((bare, version)) if !bare.is_empty() && is_version(version) => bare,
        _ => name,
    }
}

/// Numbers go only together with a known suffix, so Go's `main.init.0` stays whole.
fn without_clone_suffixes(name: &str) -> &str {
    let (mut bare, mut rest) = (name, name);
    while let Some((before, last)) = rest.rsplit_once('.').filter(|(before, _)| !before.is_empty())
    {
        if CLONE_SUFFIXES.contains(&last) {
            bare = before;
        } else if !last.bytes().all(|byte| byte.is_ascii_digit()) {
            break;
        }
        rest = before;
    }
    bare
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_lose_what_the_toolchain_added_and_then_stay_the_same() {
        for (raw, expected) in [
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("cfree@GLIBC_2.2.5", "cfree"),
            ("__GI___libc_read", "__libc_read"),
            ("parse.constprop.0.isra.0.cold", "parse"),
            ("parse.__uniq.1234.llvm.5678", "parse"),
            ("_ZN2ns3BoxIiE3getEPKc.part.0", "ns::Box<int>::get"),
            ("_Z5twiceIdET_S0_", "twice<double>"),
            ("_ZN2ns3BoxclEi", "ns::Box::operator()"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.99", "core::fmt::write"),
            ("_RNvCs1234_5crate4work.llvm.99", "crate::work"),
            ("main.init.0", "main.init.0"),
            ("example.com/m@v1.2.0/p.F", "example.com/m@v1.2.0/p.F"),
            ("_Znot_mangled", "_Znot_mangled"),
            (".cold", ".cold"),
        ] {
            assert_eq!(readable(raw), expected);
            assert_eq!(readable(expected), expected);
        }
    }

    #[test]
    fn a_name_that_would_expand_exponentially_stays_mangled() {
        let mut bomb = String::from("_Z1fI1aIiiE");
        for level in "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars() {
            bomb += &format!("S0_IS{level}_S{level}_E");
        }
        bomb += "Evv";
        assert_eq!(readable(&bomb), bomb);
    }
}
