//! A real OpenTelemetry Collector, and what it wrote down of the requests that it accepted.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::{Value, json};
use stacktick_testkit::tool;
use tempfile::TempDir;

use crate::{Running, Totals, totals, wait_until};

pub struct Collector {
    pub address: SocketAddr,
    pub config: Value,
    folder: TempDir,
    process: Option<Running>,
}

/// One value of a sample, with everything looked up in the dictionary.
pub struct Observation {
    pub event: String,
    pub period: String,
    /// Outermost first, and joined by `;`.
    pub stack: String,
    pub leaf_place: String,
    /// Of the resource, the profile, the sample, and the innermost location and its mapping.
    pub attributes: Value,
    pub link: Value,
    pub unix_ns: Option<u64>,
    pub value: u64,
}

impl Collector {
    pub fn started() -> Self {
        let mut collector = Self::stopped();
        collector.start();
        collector
    }

    pub fn stopped() -> Self {
        // On a loopback address of its own, nothing else takes the port during an outage.
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, high | 0x80, low, COUNT.fetch_add(1, Ordering::Relaxed));
        let address = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap();
        let config = json!({
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": address.to_string()}}}},
            "exporters": {"file": {"path": "received.json", "append": true, "flush_interval": "20ms"}},
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}},
            },
        });
        Self { address, config, folder: TempDir::new().unwrap(), process: None }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn http_config(&mut self) -> &mut Value {
        &mut self.config["receivers"]["otlp"]["protocols"]["http"]
    }

    pub fn start(&mut self) {
        fs::write(self.folder.path().join("config.yaml"), self.config.to_string()).unwrap();
        let mut command = Command::new(tool("otelcol-0.165.0"));
        command.args(["--config=config.yaml", "--feature-gates=service.profilesSupport"]);
        command.current_dir(&self.folder).env_clear();
        let process = Running::start(&mut command, self.folder.path().join("log"));
        self.process.insert(process).wait_for("Everything is ready");
    }

    /// Lets it write out all that it has accepted.
    pub fn stop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        // SAFETY: `kill` takes no pointers, and the id is that of our own child.
        unsafe { libc::kill(process.0.id() as i32, libc::SIGTERM) };
        wait_until(|| process.0.try_wait().unwrap().is_some());
    }

    /// Stops the collector first.
    pub fn requests(&mut self) -> Vec<Value> {
        self.stop();
        let lines = fs::read_to_string(self.folder.path().join("received.json")).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn observations(&mut self) -> Vec<Observation> {
        self.requests().iter().flat_map(observations).collect()
    }

    pub fn intervals_by_stack(&mut self) -> Totals {
        totals(self.observations().into_iter().map(|o| (o.stack, o.value)))
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// OTLP's JSON leaves zeros out, and quotes 64-bit numbers.
fn number(value: &Value) -> u64 {
    value.as_str().map_or(value.as_u64().unwrap_or(0), |text| text.parse().unwrap())
}

fn observations(request: &Value) -> Vec<Observation> {
    let row = |table: &str, index: &Value| &request["dictionary"][table][number(index) as usize];
    let string = |index: &Value| row("stringTable", index).as_str().unwrap();
    let plain = |value: &Value| match value {
        _ if !value["intValue"].is_null() => json!(number(&value["intValue"])),
        _ if !value["stringValue"].is_null() => value["stringValue"].clone(),
        _ => json!(string(&value["stringValueStrindex"])),
    };
    let type_name = |kind: &Value| {
        format!("{} {}", string(&kind["typeStrindex"]), string(&kind["unitStrindex"]))
    };
    let function = |line: &Value| row("functionTable", &line["functionIndex"]);

    let mut found = Vec::new();
    for resource in list(&request["resourceProfiles"]) {
        let profiles = list(&resource["scopeProfiles"][0]["profiles"]).iter();
        for (profile, sample) in
            profiles.flat_map(|p| list(&p["samples"]).iter().map(move |s| (p, s)))
        {
            let path = list(&row("stackTable", &sample["stackIndex"])["locationIndices"]);
            let leaf = row("locationTable", &path[0]);
            let lines = path.iter().flat_map(|index| list(&row("locationTable", index)["lines"]));
            let names: Vec<_> =
                lines.rev().map(|line| string(&function(line)["nameStrindex"])).collect();
            let line = &leaf["lines"][0];
            let leaf_place = format!(
                "{}:{}",
                string(&function(line)["filenameStrindex"]),
                number(&line["line"])
            );

            let owners = [profile, sample, leaf, row("mappingTable", &leaf["mappingIndex"])];
            let indexes = owners.iter().flat_map(|owner| list(&owner["attributeIndices"]));
            let pairs = indexes.map(|index| row("attributeTable", index));
            let attributes = Value::from_iter(
                pairs.chain(list(&resource["resource"]["attributes"])).map(|pair| {
                    (
                        pair["key"].as_str().unwrap_or_else(|| string(&pair["keyStrindex"])),
                        plain(&pair["value"]),
                    )
                }),
            );

            assert_eq!(list(&sample["values"]).len(), 1, "Pyroscope takes one value a row");
            let start = number(&profile["timeUnixNano"]);
            for (index, value) in list(&sample["values"]).iter().enumerate() {
                let unix_ns = list(&sample["timestampsUnixNano"]).get(index).map(number);
                let span = start..start + number(&profile["durationNano"]);
                assert!(
                    unix_ns.is_none_or(|time| span.contains(&time)),
                    "{unix_ns:?} is outside {span:?}"
                );
                found.push(Observation {
                    event: type_name(&profile["sampleType"]),
                    period: format!(
                        "{} {}",
                        number(&profile["period"]),
                        type_name(&profile["periodType"])
                    ),
                    stack: names.join(";"),
                    leaf_place: leaf_place.clone(),
                    attributes: attributes.clone(),
                    link: row("linkTable", &sample["linkIndex"]).clone(),
                    unix_ns,
                    value: number(value),
                });
            }
        }
    }
    found
}
