//! Names for Rust's async functions and closures, which `debug = "line-tables-only"` leaves as
//! `{async_fn#0}` and `{closure#0}` wherever they are inlined. Only the source says whose they are.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::elf::{self, Elf};

const LARGEST_SOURCE: u64 = 4 << 20;

/// The functions of each source file, with their lines.
pub struct Sources {
    /// A source that has changed since may have other functions on those lines.
    built_ns: Option<u64>,
    files: HashMap<String, Vec<Function>>,
}

#[derive(Debug, PartialEq)]
struct Function {
    name: String,
    lines: RangeInclusive<usize>,
    is_async: bool,
}

pub fn is_anonymous(name: &str, file: &str) -> bool {
    name.starts_with('{') && file.ends_with(".rs")
}

impl Sources {
    pub fn of(debug_file: &Elf) -> Self {
        Self { built_ns: debug_file.stamp.map(|stamp| stamp.1), files: HashMap::new() }
    }

    /// For the anonymous function `name`, which is at `line` and whose code starts at `first_line`.
    /// Without the source, the latter tells it from the others.
    pub fn name(&mut self, name: &str, file: &str, [line, first_line]: [usize; 2]) -> String {
        let functions = self.files.entry(file.to_owned()).or_insert_with(|| {
            read(file.as_ref(), self.built_ns).map_or_else(Vec::new, |source| functions(&source))
        });
        let (kind, generics) = name.split_once('}').unwrap_or((name, ""));
        let is_async_body = kind.starts_with("{async_fn#");
        // The compiler gives some instructions no line, or one of the caller's.
        let owner = [line, first_line].into_iter().find_map(|line| {
            let around = functions.iter().filter(|function| function.lines.contains(&line));
            let innermost = around.max_by_key(|function| function.lines.start());
            innermost.filter(|function| function.is_async || !is_async_body)
        });
        match owner {
            Some(owner) if is_async_body => format!("{}{generics}", owner.name),
            Some(owner) => format!("{}::{name}", owner.name),
            None => {
                let file = file.rsplit('/').next().unwrap_or(file);
                format!("{kind} at {file}:{first_line}}}{generics}")
            }
        }
    }
}

fn read(path: &Path, built_ns: Option<u64>) -> Option<String> {
    let found = fs::metadata(path).ok()?;
    let is_as_built = found.is_file() && Some(elf::modified_ns(&found)) <= built_ns;
    if !is_as_built || !(1..=LARGEST_SOURCE).contains(&found.len()) {
        return None;
    }
    fs::read_to_string(path).ok()
}

fn functions(source: &str) -> Vec<Function> {
    let mut found = Vec::new();
    let mut groups: Vec<TokenStream> = source.parse().into_iter().collect();
    while let Some(group) = groups.pop() {
        let (mut follows_fn, mut name, mut is_async) = (false, None, false);
        for token in group {
            let is_fn = matches!(&token, TokenTree::Ident(word) if word == "fn");
            match token {
                TokenTree::Ident(word) if follows_fn => name = Some(word),
                TokenTree::Ident(word) => is_async |= word == "async",
                TokenTree::Punct(mark) if mark.as_char() == ';' => (name, is_async) = (None, false),
                TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => {
                    found.extend(name.take().map(|name| Function {
                        name: name.to_string(),
                        lines: name.span().start().line..=body.span().end().line,
                        is_async,
                    }));
                    groups.push(body.stream());
                    is_async = false;
                }
                TokenTree::Group(inner) => groups.push(inner.stream()),
                _ => {}
            }
            follows_fn = is_fn;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_with_bodies_are_found() {
        let source = "trait T { fn declared(&self); }\n\
            async fn outer(f: fn(u8) -> [u8; 2]) {\n\
            let s = \"fn quoted() {\"; // fn remark() {\n\
            fn inner() {}\n\
            }";
        let function =
            |name: &str, lines, is_async| Function { name: name.into(), lines, is_async };
        assert_eq!(
            functions(source),
            [function("outer", 2..=5, true), function("inner", 4..=4, false)]
        );
    }
}
