//! Which methods are to be traced, and what has come of each wish.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use stacktick_profile::query::wildcard_matches;
use stacktick_sys::with_std::*;

/// Each class that is rewritten stops the VM for a moment.
pub const MOST_CLASSES: usize = 200;

/// To run other code in these could break the VM, or lead back into our own.
const UNTOUCHABLE: [&str; 7] = [
    "java.lang.StacktickSpans",
    "java.lang.Object",
    "java.lang.Thread",
    "java.lang.*VirtualThread*",
    "java.lang.ref.*",
    "java.lang.invoke.*",
    "jdk.internal.vm.*",
];

struct Pattern {
    class: String,
    method: String,
    has_class: AtomicBool,
    has_method: AtomicBool,
}

pub struct Patterns {
    patterns: Vec<Pattern>,
    /// How many have had a method that matches.
    pub classes: AtomicUsize,
    /// The classes are being put back.
    pub is_undone: AtomicBool,
    has_warned: AtomicBool,
}

impl Pattern {
    /// The pattern may leave out the package and the outer classes, and have a dot for a `$`.
    fn matches(&self, class: &str) -> bool {
        let class = class.replace('$', ".");
        let mut starts = [0].into_iter().chain(class.match_indices('.').map(|dot| dot.0 + 1));
        starts.any(|start| wildcard_matches(&self.class, &class[start..]))
    }
}

impl Patterns {
    pub fn new(texts: &[String]) -> Self {
        let pattern = |(class, method): (&str, &str)| {
            let (has_class, has_method) = Default::default();
            Pattern { class: class.replace('$', "."), method: method.into(), has_class, has_method }
        };
        let patterns = texts.iter().filter_map(|text| text.rsplit_once('.')).map(pattern).collect();
        Self { patterns, classes: 0.into(), is_undone: false.into(), has_warned: false.into() }
    }

    /// The test for the methods of a class, unless it can have none that match. `class` has dots.
    pub fn of_class(&self, class: &str) -> Option<impl Fn(&[u8]) -> bool> {
        let matching = Vec::from_iter(self.patterns.iter().filter(|it| it.matches(class)));
        matching.iter().for_each(|pattern| pattern.has_class.store(true, Relaxed));
        let is_allowed = || !UNTOUCHABLE.iter().any(|it| wildcard_matches(it, class));
        (!matching.is_empty() && is_allowed()).then_some(move |method: &[u8]| {
            let method = String::from_utf8_lossy(method);
            let found = matching
                .iter()
                .filter(|it| !method.starts_with('<') && wildcard_matches(&it.method, &method));
            found.map(|pattern| pattern.has_method.store(true, Relaxed)).count() > 0
        })
    }

    /// Only the first call gives any.
    pub fn take_warnings(&self) -> Vec<String> {
        let is_first = !self.has_warned.swap(true, Relaxed);
        let failed = self.patterns.iter().filter(|it| is_first && !it.has_method.load(Relaxed));
        let warning = |Pattern { class, method, has_class, .. }: &Pattern| {
            let cause = match has_class.load(Relaxed) {
                true => {
                    "the class declares no such method that can be traced; for one that it inherits or leaves abstract, name the class that has the code"
                }
                false => "the JVM has loaded no such class; letter case counts",
            };
            format!("--trace {class}.{method} matched no method: {cause}")
        };
        failed.map(warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_may_lack_its_package_but_no_part_of_its_name() {
        let traces = |pattern: &str, class| {
            Patterns::new(&[pattern.into()]).of_class(class).is_some_and(|it| it(b"total"))
        };
        for pattern in
            ["Line.total", "Cart.Line.total", "Cart$Line.t*", "com.shop.*.total", "*Line.*"]
        {
            assert!(traces(pattern, "com.shop.Cart$Line"), "{pattern}");
        }
        for pattern in ["ine.total", "Cart.total", "Line.tota", "shop.Line.total"] {
            assert!(!traces(pattern, "com.shop.Cart$Line"), "{pattern}");
        }
        assert!(!traces("java.lang.*.*", "java.lang.VirtualThread$1"));
    }
}
