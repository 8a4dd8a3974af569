//! V8's `.cpuprofile`, as Chrome's DevTools and `node --cpu-prof` write it: a call tree, and the
//! node that each sample was in.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use stacktick_profile::{Event, Frame, FrameKind, Function, Id, Location, Profile, StackNode};
use stacktick_profile::{ThreadState, Unit};

use crate::error::{Error, Result};
use crate::import::{Import, UNKNOWN, observations};

const IDLE: &str = "(idle)";
/// V8's names for what is not JavaScript.
const NOT_CODE: [&str; 4] = ["(root)", "(program)", "(garbage collector)", IDLE];

/// Times are in microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    nodes: Vec<Node>,
    start_time: f64,
    end_time: f64,
    #[serde(default)]
    samples: Vec<u64>,
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: u64,
    call_frame: CallFrame,
    #[serde(default)]
    hit_count: u64,
    #[serde(default)]
    children: Vec<u64>,
    parent: Option<u64>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    /// Where the function starts, from 0.
    line_number: i64,
}

fn damaged(problem: &str) -> Error {
    Error::damaged(".cpuprofile", problem)
}

pub fn read(json: &[u8], mut import: Import) -> Result<Profile> {
    let document: Document = crate::json_input::parse(json, ".cpuprofile")?;
    let Document { nodes, samples, time_deltas, .. } = &document;
    if !time_deltas.is_empty() && time_deltas.len() != samples.len() {
        return Err(damaged("it has not as many times as samples"));
    }
    let stacks = stacks(nodes, &mut import)?;
    let hits = nodes.iter().map(|node| node.hit_count).fold(0, u64::saturating_add);
    let count = if samples.is_empty() { hits } else { samples.len() as u64 };
    let duration_ns = ((document.end_time - document.start_time) * 1e3) as u64;
    // The file does not state the interval. As in DevTools, each sample has an equal part of the time.
    let period = (duration_ns / count.max(1)).max(1);
    let event = import.builder.event(Event { name: "cpu".into(), unit: Unit::Nanoseconds, period });
    let thread = import.builder.unknown_thread();
    import.builder.profile.duration_ns = duration_ns;

    let mut add = |node: u64, weight: u64, time_ns: u64| {
        let &(stack, state) =
            stacks.get(&node).ok_or_else(|| damaged("a sample's node is missing"))?;
        let sample = import.builder.sample(event, thread, stack, weight);
        (sample.time_ns, sample.state, sample.observations) =
            (time_ns, state, observations(weight));
        import.spend(0)
    };
    let mut now_us = 0.0;
    for (index, &node) in samples.iter().enumerate() {
        let time_ns = time_deltas.get(index).map(|delta| {
            now_us += delta;
            ((now_us * 1e3) as u64).max(1)
        });
        add(node, 1, time_ns.unwrap_or(0))?;
    }
    for node in nodes.iter().filter(|node| samples.is_empty() && node.hit_count > 0) {
        add(node.id, node.hit_count, 0)?;
    }
    Ok(import.builder.profile)
}

type Stacks = FxHashMap<u64, (Id<StackNode>, ThreadState)>;

/// By the id of each node that a root leads to. A root is no frame, unless it has samples itself.
fn stacks(nodes: &[Node], import: &mut Import) -> Result<Stacks> {
    let mut parents = FxHashMap::default();
    for node in nodes {
        parents.extend(node.children.iter().map(|&child| (child, node.id)));
        parents.extend(node.parent.map(|parent| (node.id, parent)));
    }
    let mut children = FxHashMap::<_, Vec<&Node>>::default();
    nodes.iter().for_each(|node| children.entry(parents.get(&node.id)).or_default().push(node));

    let mut stacks = Stacks::default();
    let mut pending = vec![(None, None)];
    while let Some((parent, caller)) = pending.pop() {
        for node in children.remove(&parent).unwrap_or_default() {
            let name = node.call_frame.function_name.as_str();
            let location = location(&node.call_frame, import)?;
            let stack = import.extend(caller, [location])?.expect("it has a frame");
            let state = if name == IDLE { ThreadState::Sleeping } else { ThreadState::Running };
            stacks.insert(node.id, (stack, state));
            pending.push((Some(&node.id), Some(stack).filter(|_| name != "(root)")));
        }
    }
    Ok(stacks)
}

/// It has no line: V8 does not say which one a sample or a call was on.
fn location(frame: &CallFrame, import: &mut Import) -> Result<Id<Location>> {
    let CallFrame { function_name, url, line_number } = frame;
    let file = url.strip_prefix("file://").unwrap_or(url);
    // A query may hold a token.
    let file = file.split('?').next().unwrap_or(file);
    let name = match (function_name.as_str(), file.rsplit('/').next()) {
        ("", None | Some("")) => UNKNOWN.into(),
        ("", Some(script)) => format!("(anonymous {script}:{})", line_number.saturating_add(1)),
        (name, _) => name.to_owned(),
    };
    let kind = match file {
        _ if NOT_CODE.contains(&name.as_str()) => FrameKind::Marker,
        "" => FrameKind::Vm,
        _ => FrameKind::Unknown,
    };
    let function =
        import.function(Function { name, file: file.into(), signature: String::new() })?;
    import.frame(Frame::new(function, kind))
}
