//! Other tools' profile formats. Writers buffer their own output.
//!
//! ```
//! let profile = stacktick_formats::read(&b"main;parse 3\r\nmain 1\r\n"[..]).unwrap();
//! let mut text = Vec::new();
//! stacktick_formats::write_folded(&profile, Default::default(), &mut text).unwrap();
//! assert_eq!(text, b"main 1\nmain;parse 3\n");
//! ```
//!
//! Internal to stacktick: any release may change it.

mod cpuprofile;
mod error;
mod firefox;
mod folded;
mod gperftools;
mod import;
mod input;
mod jfr;
mod json;
mod json_input;
mod lines;
mod numbering;
mod otlp;
mod perf_script;
mod pprof;
mod sequence;
mod speedscope;
mod unread;

pub use error::Error;
pub use firefox::write_firefox;
pub use folded::write_folded;
pub use input::{read, read_with_binaries};
pub use jfr::write_jfr;
pub use json::write_json;
pub use otlp::write_otlp;
pub use pprof::{write_pprof, write_pprof_with_period_type};
pub use speedscope::write_speedscope;

use stacktick_profile::{Frame, Id, Location, Profile, StackNode};

/// For a profile that a format cannot hold.
fn refusal(message: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, message.into())
}

/// Protobuf formats keep their values in signed numbers.
fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// For each location, what `convert` makes of its frames.
struct FramesByLocation<T>(Vec<Vec<T>>);

impl<T> FramesByLocation<T> {
    fn new<'a>(
        profile: &'a Profile,
        mut convert: impl FnMut(&'a Location, &'a Frame) -> T,
    ) -> Self {
        let frames = |at: &'a Location| at.frames.iter().map(|frame| convert(at, frame)).collect();
        Self(profile.locations.rows().iter().map(frames).collect())
    }

    fn innermost_first(&self, profile: &Profile, stack: Id<StackNode>) -> impl Iterator<Item = &T> {
        std::iter::successors(Some(stack), |&node| profile.stacks[node].caller)
            .flat_map(|node| self.0[profile.stacks[node].location.index()].iter().rev())
    }

    fn outermost_first(&self, profile: &Profile, stack: Id<StackNode>) -> Vec<&T> {
        let mut frames: Vec<_> = self.innermost_first(profile, stack).collect();
        frames.reverse();
        frames
    }
}
