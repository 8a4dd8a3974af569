//! The agent's options, which are also `record`'s.

use std::ffi::{OsStr, OsString, c_int};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::relay::Relay;
use crate::{EventKind, EventOptions, Keep};

/// The environment variable that holds the options, and that passes them on to descendants.
pub const VARIABLE: &str = "STACKTICK";

const NAMES: &str = "output, interval, wall-interval, delay, duration, rotate, keep, walker, jit-code, signal and start";
const INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);
const LONGEST_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const SHORTEST_FILE: Duration = Duration::from_secs(1);
const WALKERS: [(&str, WalkerChoice); 4] = [
    ("auto", WalkerChoice::Auto),
    ("vm", WalkerChoice::Vm),
    ("asgct", WalkerChoice::Asgct),
    ("jvmti", WalkerChoice::Jvmti),
];
/// Those that a process can go without. Real-time signals are added by number.
const SIGNALS: [(&str, c_int); 6] = [
    ("PROF", libc::SIGPROF),
    ("VTALRM", libc::SIGVTALRM),
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("STKFLT", libc::SIGSTKFLT),
    ("PWR", libc::SIGPWR),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub output: PathBuf,
    pub events: EventOptions,
    pub interval: Duration,
    pub wall_interval: Option<Duration>,
    /// From the start of the run.
    pub delay: Duration,
    /// From the end of the delay.
    pub duration: Option<Duration>,
    /// How long each file of a continuous recording lasts.
    pub rotate: Option<Duration>,
    pub keep: Keep,
    pub walker: WalkerChoice,
    /// Whether hot JIT code is copied into the recording.
    pub keeps_jit_code: bool,
    pub signal: c_int,
    /// Otherwise the agent is idle until `record --pid` asks for a recording.
    pub starts: bool,
    /// The run that an ancestor began, and that this process appends to.
    pub run: Option<Run>,
    /// Without the agent, no hook announces new threads.
    pub has_hooks: bool,
    /// The agent was loaded into a process that was running, whose children have not asked for it.
    pub is_attached: bool,
    /// For descendants that cannot open the output. A recording on request that has one is inherited.
    pub relay: Option<Relay>,
    /// A copy of the agent that any user can read.
    pub public_agent: Option<PathBuf>,
}

/// How a JVM's stacks are walked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WalkerChoice {
    /// Our own where the JVM is known, then AsyncGetCallTrace where that is safe, then JVMTI.
    #[default]
    Auto,
    /// Our own, on any release whose tables have what it needs.
    Vm,
    Asgct,
    Jvmti,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Its start in Unix nanoseconds.
    pub id: u64,
    /// Its start on the clock that counts from the boot, and that nobody sets. 0 if unknown.
    pub boot_ns: u64,
    /// Above 1, the output has this in its name, as other runs had the name that was asked for.
    pub number: u32,
}

impl Run {
    fn parse(text: &str) -> Option<Self> {
        let (id, rest) = text.split_once(':')?;
        let (boot_ns, number) = rest.split_once(':')?;
        Some(Self {
            id: id.parse().ok()?,
            boot_ns: boot_ns.parse().ok()?,
            number: number.parse().ok()?,
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OptionError(String);

impl Default for Options {
    fn default() -> Self {
        Self {
            output: "profile.tick".into(),
            events: EventOptions::default(),
            interval: Duration::from_millis(10),
            delay: Duration::ZERO,
            duration: None,
            rotate: None,
            keep: Keep::All,
            walker: WalkerChoice::Auto,
            keeps_jit_code: true,
            signal: libc::SIGPROF,
            starts: true,
            run: None,
            has_hooks: true,
            is_attached: false,
            relay: None,
            public_agent: None,
            wall_interval: None,
        }
    }
}

impl Options {
    /// Reads `name=value,name=value`, where `,,` stands for a comma in a value.
    pub fn parse(text: &[u8]) -> Result<Self, OptionError> {
        let mut options = Self::default();
        for item in split(text) {
            let mut parts = item.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
            let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let value = parts.next();
            if !name.is_empty() || value.is_some() {
                options.set(&name, OsStr::from_bytes(value.unwrap_or_default()))?;
            }
        }
        options.check().map(|()| options)
    }

    /// Whether the options that were [set](Self::set) fit together.
    pub fn check(&self) -> Result<(), OptionError> {
        if self.keep != Keep::All && self.rotate.is_none() {
            return Err(OptionError("keep limits rotated files; set rotate too, as to 60s".into()));
        }
        if self.wall_interval.is_some() && !self.events.has(EventKind::Wall) {
            return Err(OptionError("wall-interval is about the event wall; add that".into()));
        }
        self.events.check().map_err(OptionError)
    }

    /// How often threads that do not run are looked at.
    pub fn look_interval(&self) -> Duration {
        self.wall_interval.unwrap_or(self.interval)
    }

    /// How often those that run are sampled.
    pub fn timer_interval(&self) -> Duration {
        if self.events.has(EventKind::Cpu) { self.interval } else { self.look_interval() }
    }

    /// Fills in the output's `%p` and `%t`. It must be done only once.
    pub fn name_output(&mut self, pid: u32) {
        let time = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':'], "");
        let (mut named, mut rest) =
            (Vec::new(), self.output.file_name().unwrap_or_default().as_bytes());
        while !rest.is_empty() {
            let (text, length) = match rest {
                [b'%', b'p', ..] => (pid.to_string().into_bytes(), 2),
                [b'%', b't', ..] => (time.clone().into_bytes(), 2),
                [b'%', b'%', ..] => (vec![b'%'], 2),
                _ => (vec![rest[0]], 1),
            };
            named.extend(text);
            rest = &rest[length..];
        }
        if self.output.file_name().is_some_and(|name| name.as_bytes() != named) {
            self.output.set_file_name(OsString::from_vec(named));
        }
    }

    pub fn set(&mut self, name: &str, value: &OsStr) -> Result<(), OptionError> {
        let name = name.trim_start_matches('-').to_ascii_lowercase();
        let text = value.to_string_lossy().trim().to_ascii_lowercase();
        let refuse = |cure: &str| OptionError(format!("{name} cannot be {value:?}; {cure}"));
        let time = || {
            let time = humantime::parse_duration(&text).ok().filter(|time| *time <= LONGEST_TIME);
            time.ok_or_else(|| refuse("give a time with its unit, such as 10ms, 30s or 5m"))
        };
        let yes_or_no = || match text.as_str() {
            "yes" | "true" => Ok(true),
            "no" | "false" => Ok(false),
            _ => Err(refuse("choose yes or no")),
        };
        match name.as_str() {
            "output" if value.is_empty() => return Err(refuse("name a file")),
            "output" => self.output = value.into(),
            "interval" if INTERVALS.contains(&time()?) => self.interval = time()?,
            "wall-interval" if INTERVALS.contains(&time()?) => self.wall_interval = Some(time()?),
            "interval" | "wall-interval" => return Err(refuse("give a time from 1ms to 1h")),
            "delay" => self.delay = time()?,
            "duration" if time()?.is_zero() => return Err(refuse("leave it out to have no limit")),
            "duration" => self.duration = Some(time()?),
            "rotate" if time()? >= SHORTEST_FILE => self.rotate = Some(time()?),
            "rotate" => return Err(refuse("give a time of 1s or more")),
            "keep" => {
                let cure = "give a number of files, such as 60, or a size, such as 500MB";
                self.keep = Keep::parse(&text).ok_or_else(|| refuse(cure))?;
            }
            "trace" => self.events.add_trace(&value.to_string_lossy()).map_err(refuse)?,
            "walker" => {
                let walker = WALKERS.iter().find(|walker| walker.0 == text);
                self.walker = walker.ok_or_else(|| refuse("choose auto, vm, asgct or jvmti"))?.1;
            }
            "signal" => {
                let cure =
                    "choose SIGPROF, SIGVTALRM, SIGUSR1, SIGUSR2, or SIGRTMIN+N from 34 to 64";
                self.signal = parse_signal(&text).ok_or_else(|| refuse(cure))?;
            }
            "jit-code" => self.keeps_jit_code = yes_or_no()?,
            "start" => self.starts = yes_or_no()?,
            "public-agent" => self.public_agent = Some(value.into()),
            "relay" => {
                self.relay =
                    Some(Relay::parse(&text).ok_or_else(|| refuse("leave it to stacktick"))?)
            }
            "run" => {
                self.run = Some(Run::parse(&text).ok_or_else(|| refuse("leave it to stacktick"))?)
            }
            _ => {
                let names = [EventOptions::NAMES, NAMES].join(", ");
                let unknown = OptionError(format!("there is no option {name:?}; they are {names}"));
                self.events.set(&name, &text).ok_or(unknown)?.map_err(|cure| refuse(&cure))?;
            }
        }
        Ok(())
    }

    /// What [`Self::parse`] reads back.
    pub fn encode(&self) -> OsString {
        let path = |name: &str, path: &PathBuf| {
            let bytes = path.as_os_str().as_bytes().iter();
            let escaped =
                bytes.flat_map(|&byte| std::iter::repeat_n(byte, if byte == b',' { 2 } else { 1 }));
            Vec::from_iter(name.bytes().chain(escaped))
        };
        let mut text = path("output=", &self.output);
        text.extend(self.public_agent.iter().flat_map(|agent| path(",public-agent=", agent)));
        let time = |time: Duration| humantime::format_duration(time).to_string().replace(' ', "");
        let walker = WALKERS.iter().find(|walker| walker.1 == self.walker);
        let others = [
            ("interval", Some(time(self.interval))),
            ("wall-interval", self.wall_interval.map(time)),
            ("relay", self.relay.map(Relay::encode)),
            ("delay", (!self.delay.is_zero()).then(|| time(self.delay))),
            ("duration", self.duration.map(time)),
            ("rotate", self.rotate.map(time)),
            ("keep", self.keep.encode()),
            ("walker", walker.map(|walker| walker.0.to_owned())),
            ("jit-code", (!self.keeps_jit_code).then(|| "no".to_owned())),
            ("signal", Some(self.signal.to_string())),
            ("start", (!self.starts).then(|| "no".to_owned())),
            ("run", self.run.map(|run| format!("{}:{}:{}", run.id, run.boot_ns, run.number))),
        ];
        let events = self.events.encode().into_iter().map(|(name, value)| (name, Some(value)));
        for (name, value) in others.into_iter().chain(events) {
            text.extend(value.map(|value| format!(",{name}={value}")).unwrap_or_default().bytes());
        }
        OsString::from_vec(text)
    }
}

fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut items, mut item) = (Vec::new(), Vec::new());
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        if byte == b'\n' || byte == b',' && bytes.next_if_eq(&b',').is_none() {
            items.push(std::mem::take(&mut item));
        } else {
            item.push(byte);
        }
    }
    items.push(item);
    items
}

fn parse_signal(text: &str) -> Option<c_int> {
    let name = text.replace(' ', "").to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    // As `kill -l` has them, whichever C library the program has.
    let real_time = 34..=64;
    let from = |prefix: &str, base: c_int| match name.strip_prefix(prefix)? {
        "" => Some(base),
        offset => base.checked_add(offset.parse().ok()?),
    };
    let named = SIGNALS.iter().find(|signal| signal.0 == name).map(|signal| signal.1);
    let number = named.or(name.parse().ok());
    let number =
        number.or(from("RTMIN", *real_time.start())).or(from("RTMAX", *real_time.end()))?;
    (real_time.contains(&number) || SIGNALS.iter().any(|signal| signal.1 == number))
        .then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Options, String> {
        Options::parse(text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn options_survive_the_environment() {
        let text = "output=/a,,b=c/x,,,interval=1500us,delay=90s,duration=2h,walker=asgct,jit-code=no,signal=40,run=7:8:2,trace=a.B$C.*";
        let options = parse(text).unwrap();
        assert_eq!(options.output, PathBuf::from("/a,b=c/x,"));
        assert_eq!(Options::parse(options.encode().as_bytes()).unwrap(), options);
    }

    #[test]
    fn options_may_be_typed_loosely() {
        let loose = parse(" --Interval = 5 MS , Signal=sigRtMin+2,walker=VM\r\n");
        assert_eq!(loose, parse("interval=5ms,signal=36,walker=vm"));
        assert_eq!(parse("TRACE= com/shop/Cart#total() "), parse("trace=com.shop.Cart.total"));
        assert_eq!(parse(""), Ok(Options::default()));
    }

    #[test]
    fn keep_is_a_count_or_a_size() {
        for (text, keep) in [
            ("60", Keep::Files(60)),
            ("1.5 GB", Keep::Bytes(1_500_000_000)),
            ("2Mi", Keep::Bytes(2 << 20)),
        ] {
            let options = parse(&format!("keep={text},rotate=1m")).unwrap();
            assert_eq!(options.keep, keep);
            assert_eq!(Options::parse(options.encode().as_bytes()).unwrap(), options);
        }
    }

    #[test]
    fn a_bad_option_is_named_with_its_cure() {
        for (text, expected) in [
            ("interval=10", "such as 10ms"),
            ("interval=1us", "from 1ms"),
            ("signal=KILL", "choose SIGPROF"),
            ("signal=11", "choose SIGPROF"),
            ("file=x", "no option \"file\""),
            ("start=later", "yes or no"),
            ("trace=total", "as Cart.total"),
            ("trace=Cart.total(int)", "leave out the parameters"),
            ("trace=*.*", "name a class"),
            ("keep=5", "set rotate too"),
            ("rotate=5ms", "1s or more"),
            ("rotate=1m,keep=0", "such as 60"),
            ("rotate=1m,keep=10m", "such as 500MB"),
            ("rotate=1m,keep=-1GB", "such as 500MB"),
            ("output", "name a file"),
        ] {
            assert!(parse(text).unwrap_err().contains(expected), "{text}: {:?}", parse(text));
        }
    }
}
