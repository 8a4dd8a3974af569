//! What each sample's innermost own function was doing, in a word or a name.

use rustc_hash::FxHashMap;
use stacktick_profile::{Doubt, Frame, FrameKind, Id, Interner, Location, Profile, Sample, Table};
use stacktick_profile::{ThreadRole, ThreadState};

use crate::frames::{PerFrame, fold_stacks, module_of};
use crate::groups::library;
use crate::idle::places;
use crate::names::{is_java, short_name};
use crate::own::{Origin, Role, origins};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Activity {
    /// Such as `socket read`, `byte[]` or `HashMap.resize`. Without own code on the stack it says
    /// whose work it was, such as `GC` or `org.apache.tomcat`. Not escaped.
    pub text: String,
    /// That of the frame which it is named after, or else `Marker`.
    pub kind: FrameKind,
    /// Whether it is an own function's. An own filter is on the stack, and yet did not ask for it.
    pub has_owner: bool,
}

/// The calls by which a filter or an interceptor passes a request on to its framework.
const HANDING_BACK: [&str; 4] =
    ["FilterChain.doFilter", "FilterChain.filter", "Point.proceed", "Invocation.proceed"];

/// Parts of the names of the JVM's slow paths, which each tier has its own of.
const VM_ENTRIES: [(&str, &str); 6] = [
    ("monitor", "lock"),
    ("new_array", "allocation"),
    ("newarray", "allocation"),
    ("new_type_array", "allocation"),
    ("new_object_array", "allocation"),
    ("new_instance", "allocation"),
];

pub struct Activities {
    pub table: Table<Activity>,
    /// One for each sample.
    pub of_samples: Vec<Id<Activity>>,
}

/// A frame, as its location and its position there. It is small, as each stack node has one.
type At = (Id<Location>, u16);

/// What lies below a stack's innermost own frame.
#[derive(Clone, Copy, Default)]
struct Tail {
    has_own_code: bool,
    has_left_class: bool,
    /// A [`Doubt`] follows the own frame.
    is_doubtful: bool,
    /// The function that it called: in Java, the last one before the call left that class. Without
    /// own code, the innermost frame of a library, or failing that of the runtime.
    frame: Option<At>,
}

/// What an activity's text follows from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source<'a> {
    Words(&'a str),
    Ownerless(&'a str),
    Function(At),
    Library(At),
    Class { name: &'a str, is_lock: bool },
}

impl Activities {
    /// The positions in the table of running the own function's code, and of waiting for work.
    pub const ITSELF: usize = 0;
    pub const IDLE: usize = 1;

    /// `profile` still has the frames that `--show` and `--hide` drop. `idle` marks its samples.
    pub fn new(profile: &Profile, roles: &PerFrame<Role>, idle: &[bool]) -> Self {
        let sleeps = |sample: &Sample| sample.state == ThreadState::Sleeping;
        let places = if profile.samples.iter().any(sleeps) { places(profile) } else { Vec::new() };
        let tails = tails(profile, roles);
        let are_locks = Vec::from_iter(
            profile
                .events
                .rows()
                .iter()
                .map(|event| event.name.ends_with("lock") && event.lasts(ThreadState::Running)),
        );
        let source = |sample: &Sample, is_idle: bool| {
            let (tail, is_lock) = (tails[sample.stack.index()], are_locks[sample.event.index()]);
            let wait = places.get(sample.stack.index()).and_then(|place| place.wait);
            let worker = match profile.threads[sample.thread].role {
                _ if profile.events[sample.event].name == "pause" => class(profile, roles, sample),
                ThreadRole::Jit => Some("JIT"),
                ThreadRole::Gc => Some("GC"),
                ThreadRole::Vm => Some("VM"),
                ThreadRole::Application | ThreadRole::Virtual => None,
            };
            if is_idle {
                Source::Ownerless("idle")
            } else if !tail.has_own_code {
                let library = tail.frame.map(Source::Library);
                worker
                    .map(Source::Ownerless)
                    .or(library)
                    .unwrap_or(Source::Ownerless("hidden frames"))
            } else if let Some(name) = class(profile, roles, sample) {
                Source::Class { name, is_lock }
            } else if is_lock {
                Source::Words("lock")
            } else if let Some(wait) = wait.filter(|_| sleeps(sample)) {
                Source::Words(wait.text())
            } else if tail.is_doubtful {
                Source::Words("itself or inlined")
            } else {
                tail.frame.map_or(Source::Words("itself"), Source::Function)
            }
        };

        let (mut table, mut interner) = (Table::default(), Interner::default());
        let mut known = FxHashMap::default();
        let mut number = |source| {
            *known
                .entry(source)
                .or_insert_with(|| interner.intern(&mut table, describe(profile, source)))
        };
        let first =
            [Source::Words("itself"), Source::Ownerless("idle")].map(|it| number(it).index());
        debug_assert_eq!(first, [Self::ITSELF, Self::IDLE]);
        // The samples of one stack are mostly alike in all else that counts. Few nodes end a stack.
        let (mut rows, mut lasts) = (vec![None; profile.stacks.len()], Table::default());
        let of_sample = |(sample, &is_idle): (&Sample, &bool)| {
            let role = profile.threads[sample.thread].role;
            let rest = (sample.event, sample.labels, sample.state, role, is_idle);
            let row = *rows[sample.stack.index()].get_or_insert_with(|| lasts.push(None));
            let last = &mut lasts[row];
            last.take_if(|(old, _)| *old != rest);
            last.get_or_insert_with(|| (rest, number(source(sample, is_idle)))).1
        };
        let of_samples = profile.samples.iter().zip(idle).map(of_sample).collect();
        Self { table, of_samples }
    }
}

fn frame_at(profile: &Profile, (location, position): At) -> &Frame {
    &profile.locations[location].frames[usize::from(position)]
}

fn tails(profile: &Profile, roles: &PerFrame<Role>) -> Vec<Tail> {
    let origins = origins(profile);
    let origin_at = |(location, position): At| origins.of(location)[usize::from(position)];
    let class_at = |at: At| {
        let frame = frame_at(profile, at);
        let function = &profile.functions[frame.function];
        let class = function.name.rsplit_once('.').filter(|_| is_java(frame.kind, function));
        class.and_then(|(class, _)| class.split('$').next())
    };
    let name_at = |at| &profile.functions[frame_at(profile, at).function].name;
    // Our probes stand between a function and what it really called.
    let is_probe = |at| name_at(at).starts_with("stacktick_");
    // The function that a probe stands for has no binary, unlike the one that called it.
    let has_address = |at: At| profile.locations[at.0].address.is_some();
    let is_subject = |at, caller| {
        frame_at(profile, at).kind == FrameKind::Native && !has_address(at) && has_address(caller)
    };
    fold_stacks(profile, |mut tail: Tail, location| {
        for (position, &role) in (0..=u16::MAX).zip(roles.of(location)) {
            let at = (location, position);
            match (role, tail.frame) {
                (Role::Own, _) => tail = Tail { has_own_code: true, ..Tail::default() },
                (Role::Hidden, _) => {}
                (_, nearest) if !tail.has_own_code => {
                    if nearest
                        .is_none_or(|it| origin_at(at) <= origin_at(it) && !is_subject(at, it))
                    {
                        tail.frame = Some(at);
                    }
                }
                (_, None) if Doubt::is_named(name_at(at)) => tail.is_doubtful = true,
                _ if tail.has_left_class || origin_at(at) == Origin::NotCode || is_probe(at) => {}
                (_, None) => {
                    tail.has_own_code = !HANDING_BACK.iter().any(|end| name_at(at).ends_with(end));
                    tail.frame = Some(at);
                }
                (_, Some(callee)) => match class_at(callee) {
                    Some(class) if class_at(at) == Some(class) => tail.frame = Some(at),
                    _ => tail.has_left_class = true,
                },
            }
        }
        tail
    })
}

/// The class that a sample allocates or waits for. JFR has it as a label.
fn class<'a>(profile: &'a Profile, roles: &PerFrame<Role>, sample: &Sample) -> Option<&'a str> {
    // A clock's samples have none, and looking would cost a cache miss for each.
    if profile.events[sample.event].period > 1 {
        return None;
    }
    let location = profile.stacks[sample.stack].location;
    let innermost = profile.locations[location].frames.last()?;
    if innermost.kind == FrameKind::Class && roles.of(location).last() != Some(&Role::Hidden) {
        return Some(&profile.functions[innermost.function].name);
    }
    let labels = &profile.label_sets[sample.labels?].0;
    labels.iter().find(|(key, _)| key == "class").map(|(_, value)| value.as_str())
}

fn describe(profile: &Profile, source: Source) -> Activity {
    let function = |at| &profile.functions[frame_at(profile, at).function];
    let (text, kind) = match source {
        Source::Words(words) | Source::Ownerless(words) => (words.into(), FrameKind::Marker),
        Source::Function(at) => {
            let (name, kind) = (&function(at).name, frame_at(profile, at).kind);
            let is_vm = matches!(kind, FrameKind::Stub | FrameKind::Vm);
            match VM_ENTRIES.iter().find(|(part, _)| is_vm && name.contains(part)) {
                Some((_, words)) => (words.to_string(), FrameKind::Marker),
                None => (short_name(name), kind),
            }
        }
        Source::Library(at) => match frame_at(profile, at).kind {
            kind @ (FrameKind::Marker | FrameKind::Class) => (function(at).name.clone(), kind),
            kind => {
                (library(function(at), kind, module_of(profile, &profile.locations[at.0])), kind)
            }
        },
        Source::Class { name, is_lock: true } => (format!("lock on {name}"), FrameKind::Class),
        Source::Class { name, is_lock: false } => (name.into(), FrameKind::Class),
    };
    // One method is one activity, in whichever tier it ran.
    let has_owner = !matches!(source, Source::Ownerless(_) | Source::Library(_));
    Activity { text, kind: if kind.is_java() { FrameKind::Java } else { kind }, has_owner }
}
