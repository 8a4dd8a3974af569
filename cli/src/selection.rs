//! The options that choose samples and tell them apart, which `report`, `view` and `diff` share.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use regex::Regex;
use stacktick_analysis::{FrameFilter, Request, Study};
use stacktick_flamegraph::HtmlOptions;
use stacktick_profile::query::{NameFilter, OWNERS, Selection, SpanChoice, Spelling};
use stacktick_profile::{Event, Profile, ThreadState};

use crate::output::note_warnings;
use crate::words::shell_word;

#[derive(Clone, Copy, clap::Args)]
pub struct SpellingArgs {
    /// Tell the lines of a function apart
    #[arg(long)]
    lines: bool,
    /// Tell threads apart
    #[arg(long)]
    threads: bool,
    /// Tell processes apart
    #[arg(long)]
    processes: bool,
}

impl From<SpellingArgs> for Spelling {
    fn from(SpellingArgs { lines, threads, processes }: SpellingArgs) -> Self {
        Self { lines, threads, processes }
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum State {
    Running,
    Sleeping,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing samples")]
pub struct SelectionArgs {
    /// cpu, wall, alloc, live, nativemem, nativemem-live, retained, lock, pause or another tool's
    /// event [default: the first that was recorded]
    #[arg(short, long)]
    pub event: Option<String>,
    /// Keep the samples with a matching frame; repeat for alternatives
    #[arg(long, value_name = "REGEX")]
    include: Vec<Regex>,
    /// Drop the samples with a matching frame; may be repeated
    #[arg(long, value_name = "REGEX")]
    exclude: Vec<Regex>,
    /// Drop the samples before this time, such as 2s or 1m30s
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Duration>,
    /// Drop the samples from this time on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Duration>,
    /// Keep this process; * in a name stands for any text; may be repeated
    #[arg(long, value_name = "PID|NAME")]
    process: Vec<String>,
    /// Keep this thread; * in a name stands for any text; may be repeated
    #[arg(long, value_name = "TID|NAME")]
    thread: Vec<String>,
    /// Keep the samples with this label; repeat to demand several
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Keep the samples of the slowest spans, such as 1%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    slowest: Option<f64>,
    /// Keep the samples of spans, and the lock waits and pauses, that lasted so long
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    longer_than: Option<Duration>,
    /// Keep the samples of these spans: a traced method, a label's key or KEY=VALUE; may be repeated
    #[arg(long, value_name = "NAME")]
    span: Vec<String>,
    /// Show lock waits by the stack of the thread that held the lock
    #[arg(long)]
    owners: bool,
    /// Keep the wall-clock samples of threads in this state
    #[arg(long, ignore_case = true)]
    state: Option<State>,
    /// Drop the wall-clock samples of threads that wait for work
    #[arg(long)]
    no_idle: bool,
    /// Keep only the matching frames, as the program's own code; repeat for alternatives
    #[arg(long, value_name = "REGEX")]
    show: Vec<Regex>,
    /// Drop the matching frames, and charge their callers; may be repeated
    #[arg(long, value_name = "REGEX")]
    hide: Vec<Regex>,
    /// Show the VM's plumbing too, such as lambda forms
    #[arg(long)]
    hidden_frames: bool,
    /// Show the event loop that ran async code, rather than the functions that await it
    #[arg(long)]
    no_awaiters: bool,
}

impl SelectionArgs {
    /// The event that `--event` names, or one that an option is about, or the first that has samples.
    pub fn one_event(&self, profile: &Profile) -> Option<String> {
        if self.owners {
            return Some(OWNERS.into());
        }
        let has_spans = !profile.timeline.spans.is_empty();
        let preferred: &[_] = match self.spans().is_given() {
            _ if self.state.is_some() || self.no_idle => &["wall"],
            true if has_spans || self.spans().longer_than.is_none() => &["wall"],
            true => &["lock", "pause"],
            false => &[],
        };
        let has = |name: &&str| profile.events.rows().iter().any(|event| event.name == *name);
        let fitting = preferred.iter().copied().find(has);
        self.event.as_deref().or(fitting).or_else(|| first_event(profile)).map(str::to_owned)
    }

    /// As [`Self::one_event`], for people: of two kinds of memory it is the one that grew.
    pub fn leading_event(&self, profile: &Profile) -> Option<String> {
        let event = self.one_event(profile)?;
        Some(if self.event.is_some() {
            event
        } else {
            stacktick_analysis::leading_event(profile, &event).into()
        })
    }

    /// `None` keeps every event unless `--event` names one.
    pub fn take_from(&self, mut whole: Profile, event: Option<&str>) -> Result<Profile> {
        let request = self.request(&whole, event)?;
        // A damaged file may be the reason why nothing is left.
        Ok(request.take_from(&mut whole).inspect_err(|_| note_warnings(&whole))?)
    }

    /// As [`Self::take_from`], with what a report or a page says of the samples.
    pub fn study(&self, mut whole: Profile, event: Option<&str>) -> Result<Study> {
        let request = self.request(&whole, event)?;
        Ok(Study::new(&mut whole, request).inspect_err(|_| note_warnings(&whole))?)
    }

    pub fn page_options(&self, whole: &Profile, spelling: Spelling) -> HtmlOptions {
        HtmlOptions {
            event: self.leading_event(whole),
            spelling,
            chosen_by: self.spelled(),
            comparison: None,
        }
    }

    /// The options that leave samples or frames out, as they could be typed.
    fn spelled(&self) -> String {
        let patterns = |all: &[Regex]| Vec::from_iter(all.iter().map(Regex::to_string));
        let time = |time: Option<Duration>| {
            Vec::from_iter(time.map(|it| format!("{}s", it.as_secs_f64())))
        };
        let options = [
            ("from", time(self.from)),
            ("to", time(self.to)),
            ("process", self.process.clone()),
            ("thread", self.thread.clone()),
            ("label", self.label.iter().map(|(key, value)| format!("{key}={value}")).collect()),
            ("state", Vec::from_iter(self.state.map(|state| format!("{state:?}").to_lowercase()))),
            (
                "slowest",
                Vec::from_iter(self.slowest.map(|share| format!("{}%", (share * 100.0) as f32))),
            ),
            ("longer-than", time(self.longer_than)),
            ("span", self.span.clone()),
            ("include", patterns(&self.include)),
            ("exclude", patterns(&self.exclude)),
            ("show", patterns(&self.show)),
            ("hide", patterns(&self.hide)),
        ];
        let given = options.iter().flat_map(|(name, values)| {
            values.iter().map(move |value| format!("--{name} {}", shell_word(value)))
        });
        let switches = [(self.no_idle, "--no-idle"), (self.owners, "--owners")];
        Vec::from_iter(given.chain(switches.iter().filter(|it| it.0).map(|it| it.1.into())))
            .join(" ")
    }

    pub fn frames(&self) -> FrameFilter {
        FrameFilter { show: any_of(&self.show), hide: any_of(&self.hide) }
    }

    fn request(&self, whole: &Profile, event: Option<&str>) -> Result<Request> {
        let selection = self.selection(event)?;
        let is_of_locks =
            |event: &String| ["lock", OWNERS].contains(&&*event.trim().to_lowercase());
        if self.owners && !self.event.iter().all(is_of_locks) {
            bail!("--owners is about the event lock; leave out --event");
        }
        // Only a profile that still has its samples can say why one of its events has none.
        if let Some(error) = empty_event(whole, selection.event.as_deref()) {
            return Err(error);
        }
        let mut names = whole.functions.rows().iter().map(|function| &function.name);
        if !self.show.is_empty() && !names.any(|name| self.show.iter().any(|it| it.is_match(name)))
        {
            bail!("no frame's name matches --show, in which letter case counts");
        }
        Ok(Request {
            selection,
            without_idle: self.no_idle,
            by_owners: self.owners,
            frames: self.frames(),
        })
    }

    fn spans(&self) -> SpanChoice {
        SpanChoice {
            names: self.span.clone(),
            slowest: self.slowest,
            longer_than: self.longer_than,
        }
    }

    fn selection(&self, event: Option<&str>) -> Result<Selection> {
        if self.from.zip(self.to).is_some_and(|(from, to)| from >= to) {
            bail!("--from must be earlier than --to; both count from the start of the profile");
        }
        Ok(Selection {
            event: event.or(self.event.as_deref()).map(str::to_owned),
            include: any_of(&self.include),
            exclude: any_of(&self.exclude),
            from: self.from,
            to: self.to,
            processes: self.process.clone(),
            threads: self.thread.clone(),
            labels: self.label.clone(),
            state: self.state.map(|state| match state {
                State::Running => ThreadState::Running,
                State::Sleeping => ThreadState::Sleeping,
            }),
            spans: self.spans(),
            hidden_frames: self.hidden_frames,
            machine_stacks: self.no_awaiters,
        })
    }
}

/// The error for an event that stacktick recorded in vain. Without a name, all must be empty.
fn empty_event(profile: &Profile, name: Option<&str>) -> Option<anyhow::Error> {
    let is_meant = |event: &Event| name.is_none_or(|it| event.name.eq_ignore_ascii_case(it.trim()));
    let has_samples = profile.samples.iter().any(|sample| is_meant(&profile.events[sample.event]));
    if has_samples || profile.run == 0 {
        return None;
    }
    let event = profile.events.rows().iter().find(|event| is_meant(event));
    if event.is_none() && !profile.events.is_empty() {
        return None;
    }
    let subject = event.map_or("the profile".into(), |event| format!("the event {}", event.name));
    Some(anyhow!("{subject} has no samples{}", crate::report::why_empty(profile, event)))
}

pub fn first_event(profile: &Profile) -> Option<&str> {
    // If nothing survived, all that was allocated must not be shown in its place.
    if let Some(live) = profile.events.rows().first().filter(|event| event.is_snapshot()) {
        return Some(&live.name);
    }
    let events = profile.samples.iter().filter(|sample| sample.weight > 0).map(|s| s.event);
    events.min().map(|event| profile.events[event].name.as_str())
}

fn any_of(patterns: &[Regex]) -> Option<NameFilter> {
    let patterns = patterns.to_vec();
    if patterns.is_empty() {
        return None;
    }
    Some(Box::new(move |name| patterns.iter().any(|pattern| pattern.is_match(name))))
}

fn parse_time(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text.trim())
        .map_err(|error| format!("{error}; write a time such as 2s, 1.5s, 500ms or 1m30s"))
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
    let share = percent.map(|percent| percent / 100.0).filter(|&share| share > 0.0 && share <= 1.0);
    share.ok_or("write a share up to 100% with its sign, such as 1% or 0.1%")
}

fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as route=/cart")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}
