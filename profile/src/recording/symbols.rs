//! The chunks that make a recording independent of the binaries that ran.

use std::hash::{BuildHasher, RandomState};

use super::{FunctionName, StreamWriter};
use crate::{Frame, NativeAddress, Profile};

/// Chunks that, appended to the recording that `profile` was read from, give its native
/// addresses the frames that they have in `profile`.
pub fn encode_symbols(profile: &Profile) -> Vec<u8> {
    // A stream of its own each time, or a second set of symbols would inherit the first one's ids.
    let mut writer = StreamWriter::outside_processes(RandomState::new().hash_one(()));
    for location in profile.locations.rows() {
        let Some(NativeAddress { module, offset }) = location.address else { continue };
        let copy = |frame: &Frame| {
            let function = &profile.functions[frame.function];
            let name =
                FunctionName { name: &function.name, file: &function.file, ..Default::default() };
            Frame { function: writer.function(name), ..*frame }
        };
        let frames: Vec<Frame> = location.frames.iter().map(copy).collect();
        let module = writer.module(&profile.modules[module], 0);
        writer.location(Some(NativeAddress { module, offset }), &frames);
    }
    profile.warnings.iter().for_each(|warning| writer.warning(warning));
    writer.take_chunks()
}
