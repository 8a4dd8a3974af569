//! What the name of an option, property, variable or header says about its value.

use super::looks_random;

/// These also count as the end of a longer word, as in `PGPASSWORD`.
const PASSWORDS: &str = "password passwords passwd passphrase passcode storepass keypass \
    requirepass sshpass dbpass rootpw bindpw masterauth";
const SECRETS: &str = "secret token apikey accesskey secretkey privatekey credential credentials \
    creds authorization cookie";
/// These have innocent meanings too.
const AMBIGUOUS: &str = "key pass pwd pw auth passin passout psk pin otp pat bearer jwt";
/// These say too little without a look at the value.
const HINTS: &str = "key keys tokens secrets auth sig signature salt session sessionid";
/// Before `key`, these leave no doubt.
const SECRET_KEYS: &str = "api access secret private account license master encryption signing";
/// Before `key` or `token`, these tell of data.
const ORDINARY_KINDS: &str = "sort primary foreign partition routing public pub cache group hash \
    row shard index map join lookup order message record object hot eos bos pad unk per max";
/// At the end of a name, these say that the value is about a secret, and is not the secret.
const DESCRIPTIONS: &str = "file files path dir directory location url uri endpoint host port name \
    id type format length size count limit ttl timeout expiry lifetime interval enabled required \
    stdin fd env var command prompt policy provider encoder encryption algorithm method mode store \
    class user username alias arn ref field header manager";
/// At the start of an option, these make a switch of it.
const SWITCHES: &str = "no ask prompt use with without skip enable disable require allow show";
const PLAIN_VALUES: &str = "true false yes no on off none null auto default basic digest bearer \
    trust md5 scram-sha-256 kerberos ldap oauth oauth2 oidc required optional";
const KEY_FILES: &str = "pem key crt der p12 pfx jks json yaml yml txt pub gpg";

/// How sure a name makes it that the value is a secret.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Secrecy {
    IfRandom,
    UnlessPlain,
    UnlessFile,
    Always,
}

impl Secrecy {
    /// `name` may be `--db-password`, `-Ddb.password`, `DB_PASSWORD` or `dbPassword`.
    pub fn of(name: &str) -> Option<Self> {
        let words = words(name);
        let (last, earlier) = words.split_last()?;
        let ends_in = |list: &str, word: &String| list.split(' ').any(|end| word.ends_with(end));
        let follows = |list| earlier.last().is_some_and(|word| is_among(list, word));
        let is_kind_of_data = (last == "key" || last == "token") && follows(ORDINARY_KINDS);
        if is_among(DESCRIPTIONS, last) || is_kind_of_data {
            return None;
        }
        if ends_in(PASSWORDS, last) {
            return Some(Self::Always);
        }
        if ends_in(SECRETS, last) || (last == "key" && follows(SECRET_KEYS)) {
            return Some(Self::UnlessFile);
        }
        let is_qualified = earlier.iter().any(|word| ends_in(PASSWORDS, word) || word == "secret");
        if is_among(AMBIGUOUS, last) || is_qualified {
            return Some(Self::UnlessPlain);
        }
        let is_hint = |word: &String| is_among(HINTS, word) || ends_in(SECRETS, word);
        (words.iter().any(is_hint) || last.ends_with("key")).then_some(Self::IfRandom)
    }

    pub fn covers(self, value: &str) -> bool {
        let is_small_number = value.len() <= 3 && value.bytes().all(|b| b.is_ascii_digit());
        // As in `sort --key=2,3n`.
        let is_column = value.len() <= 6
            && value
                .split_once(',')
                .is_some_and(|(first, _)| first.bytes().all(|byte| byte.is_ascii_digit()));
        match self {
            Self::Always => !is_among("true false", value),
            Self::UnlessFile => !is_among("true false", value) && !is_file(value),
            Self::UnlessPlain => {
                !(is_among(PLAIN_VALUES, value) || is_small_number || is_column || is_file(value))
            }
            Self::IfRandom => looks_random(value) && !is_file(value) && !value.contains("://"),
        }
    }
}

/// Whether an option such as `--no-password` takes no value.
pub fn is_switch(option: &str) -> bool {
    let first = option.trim_start_matches('-').split(['-', '_']).next().unwrap_or_default();
    is_among(SWITCHES, first)
}

pub fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Base64 may start with a slash too.
fn is_file(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let extension = value.rsplit_once('.').map_or("", |(_, extension)| extension);
    is_among(KEY_FILES, extension) || (is_path && !looks_random(value))
}

/// In lower case, without digits, and without the `-D` of a Java property.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower_case = false;
    for c in name.strip_prefix("-D").unwrap_or(name).chars() {
        if !c.is_ascii_alphabetic() || (after_lower_case && c.is_ascii_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_ascii_alphabetic()) {
            word.push(c.to_ascii_lowercase());
        }
        after_lower_case = c.is_ascii_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}
