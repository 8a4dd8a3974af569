//! One HTTP request, and what its answer means by the rules of OTLP/HTTP.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, Request, Response, Uri};
use ureq::{Agent, Body, Proxy};

use super::retry::parse_retry_after;
use super::settings::{Protocol, Settings};
use crate::output::note;

const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_QUOTED_CHARS: usize = 500;
/// How the Collector and Pyroscope say with a 400 that a request is too large.
const TOO_LARGE: [&str; 4] =
    ["body too large", "size exceeds limit", "exceeds the size limit", "samples count limit"];
const HANG_UPS: [ErrorKind; 3] =
    [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::UnexpectedEof];

#[derive(Debug)]
pub enum Failure {
    /// The same request may succeed later.
    Unavailable {
        cause: String,
        retry_after: Option<Duration>,
        obstacle: Obstacle,
    },
    TooLarge,
    /// The server will never take this request, but may take others.
    Rejected(String),
    /// No request will succeed until someone changes something.
    Misconfigured(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// The only one that cannot be due to the request.
    NoConnection,
    NoAnswer,
    RateLimit,
    Busy,
}

impl Obstacle {
    pub fn cure(self) -> &'static str {
        match self {
            Self::NoConnection => "check that the server runs there, or raise --retry-for",
            Self::NoAnswer => "check that the port speaks HTTP, not gRPC, or raise --retry-for",
            Self::RateLimit => "raise the server's limits, or raise --retry-for",
            Self::Busy => "check the server's log, or raise --retry-for",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "the server finds a single sample too large; raise its size limit",
            Self::Unavailable { cause, .. }
            | Self::Rejected(cause)
            | Self::Misconfigured(cause) => cause,
        })
    }
}

pub struct Client {
    agent: Agent,
    protocol: Protocol,
    uri: Uri,
    headers: HeaderMap,
    gzip: bool,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self> {
        let Settings { protocol, ref endpoint, gzip, .. } = *settings;
        let may_use_proxy = endpoint.uses_tls() && !endpoint.is_loopback();
        let mut config = Agent::config_builder()
            .user_agent(concat!("stacktick/", env!("CARGO_PKG_VERSION")))
            .timeout_global(settings.timeout)
            .http_status_as_error(false)
            // Profiles and credentials go only where the user said.
            .max_redirects(0)
            .proxy(Proxy::try_from_env().filter(|_| may_use_proxy));
        if endpoint.uses_tls() {
            config = config.tls_config(settings.tls.load()?);
        }
        let mut headers = settings.headers.clone();
        let content_type = match protocol {
            Protocol::Otlp => "application/x-protobuf",
            Protocol::Pyroscope => "application/proto",
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(Self {
            agent: config.build().into(),
            protocol,
            uri: endpoint.uri.clone(),
            headers,
            gzip,
        })
    }

    /// Returns how many of the request's profiles the server rejected, though it took others.
    pub fn post(&self, body: &[u8]) -> Result<u64, Failure> {
        let packed = self.gzip.then(|| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(body).and_then(|()| encoder.finish()).expect("it writes to memory")
        });
        let mut request = Request::new(packed.as_deref().unwrap_or(body));
        *request.method_mut() = ureq::http::Method::POST;
        (*request.uri_mut(), *request.headers_mut()) = (self.uri.clone(), self.headers.clone());
        self.judge(self.agent.run(request).map_err(without_answer)?)
    }

    fn judge(&self, mut answer: Response<Body>) -> Result<u64, Failure> {
        // The status stands even if the rest of the answer is lost.
        let body = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let body = body.unwrap_or_default();
        let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok());
        let content_type = header(CONTENT_TYPE).unwrap_or_default();
        let is_page = content_type.contains("html");
        let explanation = match Status::decode(&body[..]) {
            Ok(status) if content_type.contains("proto") => quoted(&status.message),
            _ if is_page => String::new(),
            _ => quoted(&String::from_utf8_lossy(&body)),
        };
        let cause = format!("the server answered {}{explanation}", answer.status());
        let misconfigured = |cure| Err(Failure::Misconfigured(format!("{cause}; {cure}")));
        match answer.status().as_u16() {
            200..300 if is_page => misconfigured("that was a web page, so check the URL"),
            200..300 if self.protocol == Protocol::Otlp => Ok(partial_success(&body)),
            200..300 => Ok(0),
            status @ (429 | 502 | 503 | 504) => {
                let obstacle = if status == 429 { Obstacle::RateLimit } else { Obstacle::Busy };
                let retry_after =
                    header(RETRY_AFTER).and_then(|text| parse_retry_after(text, SystemTime::now()));
                Err(Failure::Unavailable { cause, retry_after, obstacle })
            }
            413 => Err(Failure::TooLarge),
            400 if TOO_LARGE.iter().any(|words| explanation.contains(words)) => {
                Err(Failure::TooLarge)
            }
            // Go's servers say this to plain HTTP on a port for TLS.
            400 if explanation.contains("HTTPS") => misconfigured("start the URL with https://"),
            300..400 => misconfigured("redirects are not followed, so give the final URL"),
            401 | 403 | 407 => misconfigured("check the credentials in --header"),
            404 | 405 | 415 if self.protocol == Protocol::Otlp => misconfigured(
                "check the URL, and that the collector has a profiles pipeline and the feature gate service.profilesSupport",
            ),
            404 | 405 | 415 => misconfigured("check the URL"),
            _ => Err(Failure::Rejected(cause)),
        }
    }
}

fn without_answer(error: ureq::Error) -> Failure {
    let tls = match &error {
        ureq::Error::Rustls(error) => Some(error),
        ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    let cause = match &error {
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::Timeout(_) => "the server did not answer in time".into(),
        other => other.to_string(),
    };
    let obstacle = match &error {
        ureq::Error::Timeout(_) => Obstacle::NoAnswer,
        ureq::Error::Io(error) if HANG_UPS.contains(&error.kind()) => Obstacle::NoAnswer,
        _ => Obstacle::NoConnection,
    };
    let cure = match (tls, &error) {
        (Some(rustls::Error::InvalidCertificate(_)), _) => "check the host's name and --ca-cert",
        (Some(_), _) => "check that the port speaks TLS, and whether it wants --client-cert",
        (None, ureq::Error::Protocol(_)) => {
            "check that the port speaks HTTP, as 4318 does, not gRPC"
        }
        _ => return Failure::Unavailable { cause, retry_after: None, obstacle },
    };
    Failure::Misconfigured(format!("{cause}; {cure}"))
}

fn partial_success(body: &[u8]) -> u64 {
    let answer = ExportResponse::decode(body).unwrap_or_default();
    let PartialSuccess { rejected, message } = answer.partial_success.unwrap_or_default();
    if rejected > 0 {
        note(&format!(
            "the server rejected {rejected} of a request's profiles{}",
            quoted(&message)
        ));
    } else if !message.is_empty() {
        note(&format!("warning from the server{}", quoted(&message)));
    }
    rejected.try_into().unwrap_or(0)
}

/// A server's words, on one line and in brackets.
fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    let words: Vec<_> = start.split_whitespace().collect();
    if words.is_empty() { String::new() } else { format!(" ({})", words.join(" ")) }
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    message: String,
}
