//! The symbolizer, with the input as the binary that ran.

#![no_main]

use std::fs;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{FrameKind, Location, Module, NativeAddress};
use stacktick_symbolizer::Symbolizer;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> =
    LazyLock::new(|| TempDir::new_in(env!("CARGO_MANIFEST_DIR").to_owned() + "/target").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("binary");
    // A file system may flush a file that is overwritten, but not a new one.
    _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    let modified_ns = modified.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;

    let mut builder = ProfileBuilder::default();
    let module = builder.module(Module {
        path: path.display().to_string(),
        build_id: Vec::new(),
        file_stamp: Some((bytes.len() as u64, modified_ns)),
    });
    let frame = builder.frame("recorded", "", FrameKind::Native);
    // The seeds have their code in this range.
    for offset in (0x240..0x380).step_by(5).chain([0, u64::MAX - 1, u64::MAX]) {
        let address = Some(NativeAddress { module, offset });
        builder.location(Location {
            address,
            compiled: None,
            frames: vec![frame],
            needs_symbols: true,
        });
    }
    Symbolizer::new(Vec::new()).symbolize(&mut builder.profile);
    stacktick_fuzz::check(&builder.profile);
});
