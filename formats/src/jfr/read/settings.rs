//! What a recording's settings say about its samples.

use stacktick_profile::{Event, Unit};

use super::chunk::{Chunk, Value};
use crate::error::Result;

const ASYNC_PROFILER_CPU_EVENTS: [&str; 5] = ["", "cpu", "ctimer", "itimer", "cpu-clock"];
/// The name of Datadog's CPU samples beside the JDK's, which cover the same time.
pub const DATADOG_CPU: &str = "cpu-datadog";
const DEFAULT_CPU_NS: u64 = 10_000_000;
const DEFAULT_WALL_NS: u64 = 50_000_000;
const MAX_SETTING_LEN: usize = 256;

/// Kept from chunk to chunk, since not every writer repeats them.
#[derive(Default)]
pub struct Settings {
    /// The JDK's and Datadog's periods, in nanoseconds.
    execution_period: Option<u64>,
    native_period: Option<u64>,
    datadog_interval: Option<u64>,
    /// async-profiler's options, which we write too. An interval of 0 means the default.
    event: Option<String>,
    interval: Option<u64>,
    wall_interval: Option<u64>,
    pub by_async_profiler: bool,
}

impl Settings {
    pub fn note(&mut self, chunk: &Chunk, setting: Value) -> Result<()> {
        let [id, name, value] = chunk.fields(setting, ["id", "name", "value"])?;
        let value = chunk.text(value)?;
        match (chunk.type_name(id.number()), chunk.text(name)?.as_str()) {
            _ if value.len() > MAX_SETTING_LEN => {}
            ("jdk.ExecutionSample", "period") => {
                self.execution_period = timespan(&value).or(self.execution_period)
            }
            ("jdk.NativeMethodSample", "period") => {
                self.native_period = timespan(&value).or(self.native_period)
            }
            ("jdk.ExecutionSample", "interval") => self.interval = value.parse().ok(),
            ("datadog.ExecutionSample", "interval") => self.datadog_interval = value.parse().ok(),
            ("jdk.ExecutionSample", "wall") => self.wall_interval = value.parse().ok(),
            ("jdk.ActiveRecording", "event") => self.event = Some(value),
            ("jdk.ActiveRecording", "engine") => self.by_async_profiler = true,
            _ => {}
        }
        Ok(())
    }

    /// What a `jdk.ExecutionSample` in the given thread state stands for.
    pub fn execution(&self, state: &str) -> Event {
        let chosen = self.interval.filter(|&interval| interval > 0);
        match self.event.as_deref() {
            None => timed("cpu", self.execution_period),
            Some("wall") => self.wall(),
            // When async-profiler samples both, only its wall-clock samples have a state.
            Some(_) if self.wall_interval.is_some() && state != "STATE_DEFAULT" => self.wall(),
            Some(name) if ASYNC_PROFILER_CPU_EVENTS.contains(&name) => {
                timed("cpu", self.interval.map(|_| chosen.unwrap_or(DEFAULT_CPU_NS)))
            }
            Some(name) => timed(name, self.execution_period),
        }
    }

    pub fn wall(&self) -> Event {
        let alone = self.interval.filter(|_| self.event.as_deref() == Some("wall"));
        let chosen =
            [self.wall_interval, alone].into_iter().flatten().find(|&interval| interval > 0);
        timed("wall", Some(chosen.unwrap_or(DEFAULT_WALL_NS)))
    }

    pub fn datadog(&self) -> Event {
        timed(DATADOG_CPU, self.datadog_interval)
    }

    pub fn native(&self) -> Event {
        timed("native", self.native_period)
    }
}

/// Samples whose period is unknown can only be counted.
pub fn timed(name: &str, period: Option<u64>) -> Event {
    match period {
        Some(period @ 1..) => Event { name: name.into(), unit: Unit::Nanoseconds, period },
        _ => Event { name: name.into(), unit: Unit::Count, period: 1 },
    }
}

/// `20 ms` in nanoseconds.
fn timespan(text: &str) -> Option<u64> {
    let span = humantime::parse_duration(text).ok()?;
    span.as_nanos().try_into().ok().filter(|&nanoseconds| nanoseconds > 0)
}
