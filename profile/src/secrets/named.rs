//! Secrets that a name gives away: `--token v`, `KEY=v`, `"password": "v"`, `Cookie: v`.

use std::ops::Range;

use super::names::{Secrecy, is_among, is_switch};
use super::{BOUNDARY, is_quote, is_separator, runs};

/// Options whose own names do not say that a password follows, by program.
const PASSWORD_OPTIONS: [(&str, &str); 8] = [
    ("sshpass login mongo mongosh mongodump mongorestore cqlsh", "-p"),
    ("redis-cli redis-benchmark valkey-cli valkey-benchmark", "-a"),
    ("ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami", "-w"),
    ("sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub ipmitool", "-P"),
    ("curl", "-u -U --user --proxy-user"),
    ("ab", "-A -P"),
    ("smbclient", "-U --user"),
    ("openssl", "-k -K"),
];
/// These take `-pPASSWORD`, and ask for one after a bare `-p`.
const WITH_ATTACHED_PASSWORD: &str = "mysql mysqldump mysqladmin mysqlimport mysqlslap mariadb \
    mariadb-dump mariadb-admin 7z 7za rar unrar sshpass";
const AUTHORIZATION_SCHEMES: &str = "bearer basic token digest negotiate apikey";
/// A longer value is taken for a secret unseen, which keeps the search linear.
const LONGEST_PLAIN_VALUE: usize = 256;

pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    let mut program = Program::default();
    for name in runs(text, |c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        if secrets.last().is_some_and(|secret| name.start < secret.end) {
            continue;
        }
        let name = Name { text, before: &text[..name.start], after: &text[name.end..], at: name };
        secrets.extend(program.password(&name).or_else(|| name.secret()));
    }
    secrets
}

struct Name<'a> {
    text: &'a str,
    at: Range<usize>,
    before: &'a str,
    after: &'a str,
}

impl Name<'_> {
    fn as_str(&self) -> &str {
        &self.text[self.at.clone()]
    }

    fn secret(&self) -> Option<Range<usize>> {
        let name = self.as_str();
        let is_key_of_map = self.after.starts_with(['"', '\'', '\\', ']']);
        let rest = self.after.trim_start_matches(['"', '\'', '\\', ']']);
        let is_spaced = rest.starts_with(" = ");
        let (secrecy, value) = if rest.starts_with('=') || is_spaced {
            let secrecy = Secrecy::of(name)?;
            let value = if is_spaced { &rest[3..] } else { &rest[1..] };
            (secrecy, self.value(value))
        } else if let Some(value) = rest.strip_prefix(':') {
            // Paths, images and ports have colons too.
            let is_header = is_among("authorization proxy-authorization cookie pass", name)
                || name.starts_with(['x', 'X']) && name[1..].starts_with('-');
            if !(is_header || is_key_of_map || value.starts_with(' ')) {
                return None;
            }
            (Secrecy::of(name)?, self.value(after_scheme(value.trim_start_matches(' '))))
        } else if rest.starts_with(is_separator) {
            (self.secrecy_of_next_word(rest)?, self.next_word()?)
        } else {
            return None;
        };
        let is_long = value.len() > LONGEST_PLAIN_VALUE;
        (is_long || secrecy.covers(&self.text[value.clone()])).then_some(value)
    }

    fn secrecy_of_next_word(&self, rest: &str) -> Option<Secrecy> {
        let name = self.as_str();
        if name.starts_with('-') {
            return Secrecy::of(name).filter(|_| !is_switch(name) && !name.starts_with("-D"));
        }
        // SQL: `PASSWORD 'v'` and `IDENTIFIED BY 'v'`.
        let is_sql = name.eq_ignore_ascii_case("password")
            || name.eq_ignore_ascii_case("by")
                && (self.before.ends_with("IDENTIFIED ") || self.before.ends_with("identified "));
        match name {
            _ if is_sql && rest.starts_with(" '") => Some(Secrecy::Always),
            "Bearer" if rest.starts_with(' ') => Some(Secrecy::UnlessPlain),
            _ if self.before.ends_with('/') => None,
            _ => Secrecy::of(name).filter(|&of| of > Secrecy::IfRandom).map(|_| Secrecy::IfRandom),
        }
    }

    /// `None` if another option follows instead.
    fn next_word(&self) -> Option<Range<usize>> {
        let rest = self.after.trim_start_matches(is_quote);
        let (word, length) = match rest.strip_prefix(BOUNDARY) {
            Some(word) => (word, word.find(BOUNDARY).unwrap_or(word.len())),
            None if rest.starts_with(is_separator) => {
                let word = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == '\\');
                (word, shell_word_length(word))
            }
            None => return None,
        };
        let is_option = word.starts_with("--") || (word.starts_with('-') && length == 2);
        let is_operator = word.starts_with(['|', '&', '<', '>']) && length <= 2;
        (!is_option && !is_operator).then(|| self.unquoted(word, length))
    }

    /// What stands before the name tells what ends its value.
    fn value(&self, rest: &str) -> Range<usize> {
        let is_script = ["\0-c\0", "\0-lc\0", "\0-ec\0"].iter().any(|s| self.before.ends_with(s));
        let length = match self.before.chars().next_back() {
            Some(BOUNDARY) if !is_script => length_until(rest, |_| false),
            _ if rest.trim_start_matches('\\').starts_with(is_quote) => quoted_length(rest),
            // A JSON number or the like.
            _ if self.after.starts_with(is_quote) => {
                length_until(rest, |r| r.starts_with([',', '}']))
            }
            Some(quote) if is_quote(quote) => length_until(rest, |r| closes(r, quote)),
            Some('?' | '&') => length_until(rest, |r| r.starts_with('&') || ends_word(r)),
            Some(';') if rest.starts_with('{') => length_until(rest, |r| r.starts_with("};")) + 1,
            Some(';') => length_until(rest, |r| r.starts_with(';') || closes_any(r)),
            Some(',') => length_until(rest, |r| starts_next_pair(r) || ends_word(r)),
            _ => shell_word_length(rest),
        };
        let length = rest.floor_char_boundary(length);
        self.unquoted(rest, rest[..length].trim_end_matches(BOUNDARY).len())
    }

    /// Where the first `length` bytes of `rest` lie in the text, without the quotes around them.
    fn unquoted(&self, rest: &str, length: usize) -> Range<usize> {
        let start = self.text.len() - rest.len();
        let is_around = |quote: &&str| {
            rest[..length].strip_prefix(quote).is_some_and(|inside| inside.ends_with(quote))
        };
        let quote = ["'", "\"", "\\\""].into_iter().find(is_around).map_or(0, str::len);
        start + quote..start + length - quote
    }
}

/// The latest word that named a program with a password option of its own.
#[derive(Default)]
struct Program {
    options: &'static str,
    attaches_password: bool,
}

impl Program {
    fn password(&mut self, name: &Name) -> Option<Range<usize>> {
        let word = name.as_str();
        if !word.starts_with('-') {
            let options = PASSWORD_OPTIONS.iter().find(|(programs, _)| is_among(programs, word));
            let attaches_password = is_among(WITH_ATTACHED_PASSWORD, word);
            if (options.is_some() || attaches_password) && name.after.starts_with(is_separator) {
                *self = Self { options: options.map_or("", |found| found.1), attaches_password };
            }
            return None;
        }
        let is_bare = name.after.is_empty() || name.after.starts_with(is_separator);
        let value =
            if self.attaches_password && word.starts_with("-p") && !(word == "-p" && is_bare) {
                name.value(&name.text[name.at.start + 2..])
            } else if self.options.split(' ').any(|option| option == word) {
                name.after
                    .strip_prefix('=')
                    .map(|rest| name.value(rest))
                    .or_else(|| name.next_word())?
            } else {
                return None;
            };
        // To the command that `sshpass` runs, `-p` means something else.
        if word.starts_with("-p") {
            *self = Self::default();
        }
        Some(value)
    }
}

fn after_scheme(value: &str) -> &str {
    let length = value.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(0);
    let rest = value[length..].strip_prefix(' ');
    rest.filter(|_| is_among(AUTHORIZATION_SCHEMES, &value[..length])).unwrap_or(value)
}

/// Up to the first tail of `text` that `is_end` accepts, or the end of the argument.
fn length_until(text: &str, mut is_end: impl FnMut(&str) -> bool) -> usize {
    let end = text.char_indices().find(|&(at, c)| c == BOUNDARY || is_end(&text[at..]));
    end.map_or(text.len(), |(at, _)| at)
}

/// A quote within a password is followed by more of it.
fn closes(rest: &str, quote: char) -> bool {
    let after = rest.strip_prefix('\\').unwrap_or(rest).strip_prefix(quote);
    after.is_some_and(|after| {
        after.chars().next().is_none_or(|c| is_separator(c) || ";,)}]'\"".contains(c))
    })
}

fn closes_any(rest: &str) -> bool {
    closes(rest, '\'') || closes(rest, '"')
}

fn ends_word(rest: &str) -> bool {
    rest.starts_with(is_separator) || closes_any(rest)
}

fn starts_next_pair(rest: &str) -> bool {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    rest.strip_prefix(',').is_some_and(|name| name.trim_start_matches(is_of_name).starts_with('='))
}

/// With both quotes, or to the end of the argument if the second is missing.
fn quoted_length(text: &str) -> usize {
    let opening = &text[..text.find(is_quote).map_or(0, |at| at + 1)];
    let inside = &text[opening.len()..];
    let length = length_until(inside, |rest| {
        let is_escaped = opening == "\"" && inside[..inside.len() - rest.len()].ends_with('\\');
        // A shell writes a quote within quotes as `'\''`, and SQL as `''`.
        let after = rest.strip_prefix(opening).filter(|_| !is_escaped);
        after.is_some_and(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '\\'))
            && !after.is_some_and(|after| after.starts_with(opening))
    });
    opening.len() + length + if inside[length..].starts_with(opening) { opening.len() } else { 0 }
}

fn shell_word_length(text: &str) -> usize {
    if text.trim_start_matches('\\').starts_with(is_quote) {
        return quoted_length(text);
    }
    length_until(text, |rest| {
        let is_escaped = text[..text.len() - rest.len()].ends_with('\\');
        !is_escaped && (ends_word(rest) || rest.starts_with("; "))
    })
}
