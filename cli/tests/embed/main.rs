//! Fitting into other programs and into a fleet, on real programs.

mod allocator;
#[path = "../common/mod.rs"]
mod common;
mod custom_vm;
mod labels;
mod perf_map;
mod rotation;

use std::path::{Path, PathBuf};

use stacktick_testkit::{compile_c, repository};
use tempfile::TempDir;

fn program(name: &str) -> PathBuf {
    repository().join("cli/tests/embed/programs").join(name)
}

/// A C program that is built with our header, in a folder of its own.
struct Built {
    folder: TempDir,
    path: PathBuf,
}

impl Built {
    fn new(source: &Path, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(source.file_stem().unwrap());
        let header = format!("-I{}", repository().join("bindings/c").display());
        compile_c(source, &path, &[&[header.as_str()], flags].concat());
        Self { folder, path }
    }
}
