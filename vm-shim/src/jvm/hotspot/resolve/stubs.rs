//! Names for generated code that belongs to no method.

use std::collections::BTreeMap;

use stacktick_sys::memory::c_string;
use stacktick_sys::with_std::*;

use crate::jvm::unforked::Unforked;

/// A few blobs hold hundreds of routines each, which only JVMTI names.
const SHARED_BLOBS: &str = "StubRoutines";
const LARGEST_ROUTINE: usize = 32 << 10;
const MOST_ROUTINES: usize = 4096;

/// By their start, with their length.
#[derive(Default)]
pub struct Routines(Unforked<BTreeMap<usize, (usize, Box<str>)>>);

impl Routines {
    pub fn note(&self, name: &str, start: usize, length: usize) {
        let is_named_by_its_blob =
            ["I2C/C2I", "vtable", "itable", SHARED_BLOBS].iter().any(|own| name.starts_with(own));
        if !is_named_by_its_blob
            && length < LARGEST_ROUTINE
            && let Some(mut routines) = self.0.try_lock()
            && routines.len() < MOST_ROUTINES
        {
            routines.insert(start, (length, name.into()));
        }
    }

    pub fn name(&self, pc: usize, blob_name: usize) -> String {
        let mut buffer = [0; 128];
        let blob = String::from_utf8_lossy(c_string(blob_name, &mut buffer).unwrap_or(b"stub"));
        let routine = || {
            let routines = self.0.lock().filter(|_| blob.starts_with(SHARED_BLOBS))?;
            let (start, (length, name)) = routines.range(..=pc).next_back()?;
            (pc - start < *length).then(|| name.to_string())
        };
        // Each of the foreign-function stubs has its signature for a suffix.
        let blob = ["upcall_stub"].into_iter().find(|kind| blob.starts_with(kind)).unwrap_or(&blob);
        routine().unwrap_or_else(|| blob.to_owned())
    }
}
