//! Where and how to send: from options, or else from OpenTelemetry's standard variables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use super::endpoint::Endpoint;
use super::pyroscope;
use super::tls::TlsArgs;

const OTLP_PATH: &str = "/v1development/profiles";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "The server")]
pub struct ServerArgs {
    /// An OTLP/HTTP receiver, such as http://localhost:4318
    #[arg(long, value_name = "URL", conflicts_with = "pyroscope")]
    otlp: Option<String>,
    /// A Pyroscope server, such as http://localhost:4040
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// A header for each request, or @FILE with one on each line; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The name under which the server files the profiles [default: after the program]
    #[arg(long, value_name = "NAME")]
    service_name: Option<String>,
    /// Describe the service, as in region=eu; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    attribute: Vec<String>,
    #[command(flatten)]
    tls: TlsArgs,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Otlp,
    Pyroscope,
}

pub struct Settings {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
    pub headers: HeaderMap,
    pub tls: TlsArgs,
    pub timeout: Option<Duration>,
    pub gzip: bool,
    /// OpenTelemetry's resource attributes.
    pub resource: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(args: ServerArgs) -> Result<Self> {
        let (protocol, endpoint) = match &args.pyroscope {
            Some(url) => {
                let endpoint = Endpoint::parse(url, pyroscope::PATH);
                (Protocol::Pyroscope, endpoint.context("cannot use --pyroscope")?)
            }
            None => (Protocol::Otlp, otlp_endpoint(args.otlp.as_deref())?),
        };
        let mut settings = Self {
            protocol,
            endpoint,
            headers: HeaderMap::new(),
            resource: resource(args.service_name, &args.attribute)?,
            tls: args.tls,
            timeout: Some(DEFAULT_TIMEOUT),
            gzip: protocol == Protocol::Otlp,
        };
        // Credentials that are meant for a collector must not go to another server.
        if protocol == Protocol::Otlp {
            settings.read_exporter_variables()?;
        }
        if let Some(credentials) = &settings.endpoint.authorization {
            settings.headers.insert(AUTHORIZATION, credentials.parse()?);
        }
        for header in &args.header {
            settings.add_header_option(header).context("cannot use --header")?;
        }
        Ok(settings)
    }

    /// For files that were recorded on this machine.
    pub fn add_host_name(&mut self) {
        if let Ok(name) = fs::read_to_string("/proc/sys/kernel/hostname") {
            self.resource.entry("host.name".into()).or_insert(name.trim().into());
        }
    }

    fn read_exporter_variables(&mut self) -> Result<()> {
        if let Some((name, list)) = exporter_variable("HEADERS") {
            let added = pairs(&list).and_then(|pairs| {
                pairs.iter().try_for_each(|(header, value)| self.add_header(header, value))
            });
            added.with_context(|| format!("cannot use {name}"))?;
        }
        if let Some((name, text)) = exporter_variable("TIMEOUT") {
            let milliseconds: u32 = (text.parse().ok()).with_context(|| {
                format!("{name} is `{text}`; write milliseconds, such as 10000")
            })?;
            self.timeout = (milliseconds > 0).then(|| Duration::from_millis(milliseconds.into()));
        }
        if let Some((name, text)) = exporter_variable("COMPRESSION") {
            self.gzip = match &*text.to_lowercase() {
                "gzip" => true,
                "none" => false,
                _ => bail!("{name} is `{text}`; set it to gzip or none"),
            };
        }
        for (file, suffix) in [
            (&mut self.tls.ca_cert, "CERTIFICATE"),
            (&mut self.tls.client_cert, "CLIENT_CERTIFICATE"),
            (&mut self.tls.client_key, "CLIENT_KEY"),
        ] {
            *file = file.take().or(exporter_variable(suffix).map(|(_, path)| PathBuf::from(path)));
        }
        Ok(())
    }

    fn add_header_option(&mut self, option: &str) -> Result<()> {
        let text = match option.strip_prefix('@') {
            Some(path) => {
                fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?
            }
            None => option.into(),
        };
        for line in text.trim_start_matches('\u{feff}').lines().filter(|l| !l.trim().is_empty()) {
            let (name, value) = line.split_once([':', '=']).context("write it as 'NAME: VALUE'")?;
            self.add_header(name, value)?;
        }
        Ok(())
    }

    /// Errors quote neither part, as a secret may have ended up in either.
    fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let name: HeaderName = (name.trim().parse().ok())
            .context("a header's name is empty or has a space or another forbidden character")?;
        let value: HeaderValue = (value.trim().parse().ok())
            .with_context(|| format!("the value of {name} has a control character; remove it"))?;
        self.headers.insert(name, value);
        Ok(())
    }
}

pub fn is_disabled() -> bool {
    variable("OTEL_SDK_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

fn otlp_endpoint(option: Option<&str>) -> Result<Endpoint> {
    if let Some(url) = option {
        return Endpoint::parse(url, OTLP_PATH).context("cannot use --otlp");
    }
    let Some((name, url)) = exporter_variable("ENDPOINT") else {
        bail!(
            "there is no default server; give --otlp URL or --pyroscope URL, or set OTEL_EXPORTER_OTLP_ENDPOINT"
        );
    };
    if let Some((name, protocol)) = exporter_variable("PROTOCOL")
        && !protocol.eq_ignore_ascii_case("http/protobuf")
    {
        bail!(
            "{name} is `{protocol}`, and push speaks only http/protobuf; give --otlp the receiver's HTTP address, usually port 4318"
        );
    }
    // A variable for one signal holds the whole URL.
    let path = if name.contains("_PROFILES_") { "" } else { OTLP_PATH };
    Endpoint::parse(&url, path).with_context(|| format!("cannot use {name}"))
}

fn resource(service: Option<String>, options: &[String]) -> Result<BTreeMap<String, String>> {
    let listed = pairs(&variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default());
    let mut resource = BTreeMap::from_iter(listed.context("cannot use OTEL_RESOURCE_ATTRIBUTES")?);
    let named = |name: String| ("service.name".into(), name);
    resource.extend(variable("OTEL_SERVICE_NAME").map(named));
    for option in options {
        let (key, value) = pair(option).context("cannot use --attribute")?;
        resource.insert(key.into(), value.into());
    }
    resource.extend(service.filter(|name| !name.trim().is_empty()).map(named));
    Ok(resource)
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

/// The name and value of the variable for profiles, or else of that for all signals.
fn exporter_variable(suffix: &str) -> Option<(String, String)> {
    let names = ["PROFILES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"));
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

/// `a=1,b=2`, with percent-encoding.
fn pairs(list: &str) -> Result<Vec<(String, String)>> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    items.map(|item| pair(item).map(|(key, value)| (decoded(key), decoded(value)))).collect()
}

fn pair(text: &str) -> Result<(&str, &str)> {
    let pair = text.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
    pair.filter(|(key, _)| !key.is_empty()).context("write each item as KEY=VALUE")
}
