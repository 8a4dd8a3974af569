//! A server's URL. Its password and query never appear in a message.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

const EXAMPLE: &str = "write it like http://localhost:4318 or https://example.com/prefix";

pub struct Endpoint {
    /// Without the user and the password.
    pub uri: Uri,
    /// The `Authorization` header that those stand for.
    pub authorization: Option<String>,
}

impl Endpoint {
    /// `path` is added to the URL's own, unless that already ends with it.
    pub fn parse(url: &str, path: &str) -> Result<Self> {
        let uri: Uri = url.trim().parse().with_context(|| format!("it is no URL; {EXAMPLE}"))?;
        let parts = uri.scheme_str().filter(|s| ["http", "https"].contains(s)).zip(uri.authority());
        let (scheme, authority) =
            parts.with_context(|| format!("it must start with http:// or https://; {EXAMPLE}"))?;
        let (user, host) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));
        let has_port = host != authority.host();
        ensure!(!authority.host().is_empty(), "it has no host; {EXAMPLE}");
        ensure!(!has_port || authority.port_u16().is_some(), "its port is no port; {EXAMPLE}");

        let base = if path.is_empty() { uri.path() } else { uri.path().trim_end_matches('/') };
        let base = base.strip_suffix(path).unwrap_or(base);
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let authorization = (!user.is_empty()).then(|| {
            let pair = if user.contains(':') { user.into() } else { format!("{user}:") };
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        });
        Ok(Self { uri: format!("{scheme}://{host}{base}{path}{query}").parse()?, authorization })
    }

    pub fn uses_tls(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.uri.to_string().split('?').next().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::Endpoint;

    #[test]
    fn the_path_is_added_once() {
        for (url, expected) in [
            ("http://a:1", "http://a:1/v1/p"),
            (" HTTP://a/ ", "http://a/v1/p"),
            ("https://[::1]:2/prefix/", "https://[::1]:2/prefix/v1/p"),
            ("http://a/v1/p/", "http://a/v1/p"),
            ("http://me:secret@a?key=1", "http://a/v1/p?key=1"),
        ] {
            assert_eq!(Endpoint::parse(url, "/v1/p").unwrap().uri, expected);
        }
        assert_eq!(Endpoint::parse("http://a/own/", "").unwrap().uri, "http://a/own/");
    }

    #[test]
    fn a_url_that_would_need_a_guess_is_refused() {
        for url in
            ["", "localhost:4318", "grpc://a:4317", "http://:1", "http://a:99999", "http://a b"]
        {
            let error = Endpoint::parse(url, "").err().expect(url);
            assert!(error.to_string().contains("write it like"), "{url}: {error}");
        }
    }
}
