//! A thread's frames, and which of them are shown.

use serde::{Serialize, Serializer};
use stacktick_profile::{FrameKind, Id, Line, Location, Marker, Profile, StackNode};
use stacktick_protocol::messages::Place;

/// JVMTI's location of a native method.
const NATIVE_METHOD: i64 = -1;

#[derive(clap::Args)]
pub struct Choice {
    /// Skip N frames at the top; -N starts N frames from the bottom
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    start_depth: isize,
    /// Show at most N frames of each thread
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_frames: Option<usize>,
    /// Count each thread's frames, and list none
    #[arg(long, conflicts_with_all = ["start_depth", "max_frames"])]
    count: bool,
    /// Show the VM's plumbing too, such as lambda forms
    #[arg(long)]
    hidden_frames: bool,
    /// Show the event loop that runs async code, rather than the functions that await it
    #[arg(long)]
    no_awaiters: bool,
}

#[derive(Serialize)]
pub struct Frame {
    pub depth: usize,
    pub java_depth: Option<usize>,
    pub name: String,
    #[serde(serialize_with = "kind_name")]
    pub kind: FrameKind,
    pub signature: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub bytecode_index: Option<i64>,
    pub module: Option<String>,
    pub inlined: bool,
    pub hidden: bool,
    pub awaiting: bool,
    pub pc: Option<Address>,
    pub return_address: Option<Address>,
    pub frame_address: Option<Address>,
    pub stack_address: Option<Address>,
}

/// A string, since JSON's numbers are not read exactly everywhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{:#x}", self.0))
    }
}

fn kind_name<S: Serializer>(kind: &FrameKind, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&format!("{kind:?}").to_lowercase())
}

impl Frame {
    fn new(
        profile: &Profile,
        location: &Location,
        frame: &stacktick_profile::Frame,
        place: Place,
    ) -> Self {
        let function = &profile.functions[frame.function];
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        let address = |address| (address != 0).then_some(Address(address));
        let is_native_method = frame.line == Line::NativeMethod;
        let index = frame.bytecode_index.map(i64::from);
        Self {
            depth: 0,
            java_depth: None,
            name: function.name.clone(),
            kind: frame.kind,
            signature: known(&function.signature),
            file: known(&function.file),
            line: if let Line::Number(line) = frame.line { Some(line) } else { None },
            bytecode_index: if is_native_method { Some(NATIVE_METHOD) } else { index },
            module: location.address.map(|it| profile.modules[it.module].path.clone()),
            inlined: frame.inlined,
            hidden: frame.hidden,
            awaiting: false,
            pc: address(place.pc),
            return_address: address(place.return_pc),
            frame_address: address(place.caller_sp),
            stack_address: address(place.sp),
        }
    }

    pub fn is_java(&self) -> bool {
        self.kind.is_java()
    }

    pub fn is_native_method(&self) -> bool {
        self.bytecode_index == Some(NATIVE_METHOD)
    }

    pub fn is(&self, marker: Marker) -> bool {
        self.kind == FrameKind::Marker && self.name == marker.name()
    }
}

/// An awaiter chain can split a machine frame in two, and only the outer part knows its caller.
fn complete(places: &[Place]) -> Vec<Place> {
    let mut places = places.to_vec();
    let mut outer = Place::default();
    for place in places.iter_mut().rev().filter(|place| place.sp != 0) {
        if (place.pc, place.sp) == (outer.pc, outer.sp) {
            *place = outer;
        }
        outer = *place;
    }
    places
}

impl Choice {
    /// Innermost first, with their depths.
    pub fn frames(&self, profile: &Profile, stack: Id<StackNode>, places: &[Place]) -> Vec<Frame> {
        let mut frames = Vec::new();
        let places = complete(places).into_iter().chain(std::iter::repeat(Place::default()));
        for (location, place) in profile.walk(stack).zip(places) {
            let shown = location.frames.iter().rev().filter(|it| self.hidden_frames || !it.hidden);
            frames.extend(shown.map(|frame| Frame::new(profile, location, frame, place)));
        }
        // A doubt about inlining is no frame, and would shift the depths of those that are.
        frames.retain(|frame| !(frame.kind == FrameKind::Marker && frame.inlined));
        self.choose_awaiters(&mut frames);
        let mut java_depths = Some(0..);
        for (depth, frame) in frames.iter_mut().enumerate() {
            frame.depth = depth;
            if frame.is(Marker::Truncated) {
                java_depths = None;
            } else if frame.is_java() && !frame.awaiting {
                frame.java_depth = java_depths.as_mut().and_then(Iterator::next);
            }
        }
        frames
    }

    /// They come as `running, [async gap], awaiting, [awaiters], event loop`.
    fn choose_awaiters(&self, frames: &mut Vec<Frame>) {
        while let Some(gap) = frames.iter().position(|frame| frame.is(Marker::AsyncGap)) {
            let is_end = |frame: &Frame| frame.is(Marker::Awaiters) || frame.is(Marker::Truncated);
            let end = frames[gap..].iter().position(is_end).map_or(frames.len(), |end| gap + end);
            let is_whole = frames.get(end).is_some_and(|frame| frame.is(Marker::Awaiters));
            let nobody_waits =
                frames[gap + 1..end].iter().all(|it| it.is(Marker::AwaitersUncertain));
            if self.no_awaiters || nobody_waits {
                frames.drain(gap..end + usize::from(is_whole));
            } else {
                frames.truncate(end + usize::from(!is_whole));
                return frames[gap + 1..].iter_mut().for_each(|frame| frame.awaiting = true);
            }
        }
    }

    /// `None` if frames are only counted.
    pub fn window(&self, frames: Vec<Frame>) -> Option<Vec<Frame>> {
        let start = usize::try_from(self.start_depth)
            .unwrap_or(frames.len().saturating_add_signed(self.start_depth));
        let shown = frames.into_iter().skip(start).take(self.max_frames.unwrap_or(usize::MAX));
        (!self.count).then(|| shown.collect())
    }
}
