//! Secrets that their own form gives away: credentials in a URL, and well-known kinds of token.

use std::ops::Range;

use super::{BOUNDARY, is_separator, looks_random, runs};

/// GitHub, GitLab, Slack, Stripe and AI services, AWS, Google, Vault, Grafana, package registries,
/// and the `{"` that starts a JSON Web Token.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- xoxb- xoxp- xoxa- \
    xoxs- xapp- sk- sk_live_ sk_test_ rk_live_ whsec_ hf_ AKIA ASIA AIza ya29. hvs. glsa_ glc_ \
    npm_ pypi- dckr_pat_ dop_v1_ shpat_ SG. AGE-SECRET-KEY- eyJ";
const SHORTEST_TOKEN: usize = 20;
/// The rest of such a URL is all that it takes to use it.
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
const KEY_START: &str = "PRIVATE KEY-----";
const KEY_END: &str = "-----END";

pub fn find(text: &str) -> Vec<Range<usize>> {
    let is_of_token = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let mut secrets: Vec<_> =
        runs(text, is_of_token).filter(|run| is_token(&text[run.clone()])).collect();
    for word in runs(text, |c| !is_separator(c)) {
        let found = credentials(&text[word.clone()]).into_iter();
        secrets.extend(found.map(|secret| word.start + secret.start..word.start + secret.end));
    }
    for argument in runs(text, |c| c != BOUNDARY) {
        let whole = &text[argument.clone()];
        let Some(start) = whole.find(KEY_START).map(|at| at + KEY_START.len()) else { continue };
        let end = whole[start..].rfind(KEY_END).map_or(whole.len(), |length| start + length);
        secrets.push(argument.start + start..argument.start + end);
    }
    secrets
}

fn is_token(word: &str) -> bool {
    if word.len() < SHORTEST_TOKEN {
        return false;
    }
    let is_aws_id =
        word.len() == 20 && word.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9'));
    let prefix = TOKEN_PREFIXES.split(' ').find(|prefix| word.starts_with(prefix));
    // Variables such as `npm_config_registry` start like tokens, but go on in words.
    let has_long_run =
        runs(word, |c| c.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_TOKEN);
    prefix.is_some() && (is_aws_id || has_long_run || looks_random(word))
}

/// Within a word that has no spaces.
fn credentials(word: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    for webhook in WEBHOOKS {
        let end = word.trim_end_matches(['\'', '"']).len();
        secrets.extend(word.find(webhook).map(|at| at + webhook.len()..end));
    }
    let mut start = 0;
    for (index, part) in word.split("://").enumerate() {
        let found = if index == 0 { without_scheme(part) } else { after_scheme(part) };
        secrets.extend(found.map(|secret| start + secret.start..start + secret.end));
        start += part.len() + "://".len();
    }
    secrets
}

/// `user:password@host`. People leave `@` and `/` in a password unescaped.
fn after_scheme(url: &str) -> Option<Range<usize>> {
    let user = &url[..url.find([':', '@', '/', '?', ';', '['])?];
    let rest = &url[user.len()..];
    if rest.starts_with('@') {
        return looks_random(user).then_some(0..user.len());
    }
    let rest = rest.strip_prefix(':')?;
    let after_digits = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    if after_digits.len() < rest.len() && after_digits.starts_with(['/', ',', '?', ';']) {
        return None;
    }
    let first_at = rest.find('@')?;
    let host_end = rest[first_at..].find(['?', ';']).map_or(rest.len(), |n| first_at + n);
    let start = if looks_random(user) { 0 } else { user.len() + 1 };
    Some(start..user.len() + 1 + rest[..host_end].rfind('@')?)
}

/// Go's `user:password@tcp(host)`, and Oracle's `jdbc:oracle:thin:user/password@host`.
fn without_scheme(word: &str) -> Option<Range<usize>> {
    let (login, host) = word.rsplit_once('@')?;
    if let Some(at) = login.find("jdbc:oracle:") {
        return Some(at + login[at..].find('/')? + 1..login.len());
    }
    let (user, password) = login.split_once(':')?;
    let is_host = host.starts_with(|c: char| c.is_ascii_alphabetic())
        && !host.starts_with("sha256:")
        || host.split('.').count() == 4;
    let is_other_notation = ["mailto", "npm"].iter().any(|scheme| user.ends_with(scheme))
        || user.starts_with("-X")
        || login.contains('/') && !host.starts_with("tcp(");
    (is_host && !is_other_notation).then_some(login.len() - password.len()..login.len())
}
