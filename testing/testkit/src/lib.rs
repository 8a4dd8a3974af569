//! Finds runtimes and builds workloads for tests and benchmarks. Whatever is missing or fails
//! is a panic that says what to do.

mod emulation;
mod java;
mod kotlin;
mod libc;
mod memory;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub use emulation::{emulator, is_emulated};
pub use java::{JDKS, Jdk};
pub use kotlin::{kotlin_libraries, kotlinc};
pub use libc::Libc;
pub use memory::Metered;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("the crate is in the repository")
}

/// A file or folder that `.ci/setup` installs.
pub fn tool(name: &str) -> PathBuf {
    let tools = env::var_os("STACKTICK_TOOLS")
        .map(PathBuf::from)
        .unwrap_or_else(|| env::home_dir().expect("HOME is set").join(".cache/stacktick-tools"));
    let path = tools.join(name);
    assert!(path.exists(), "{} is missing: run .ci/setup", path.display());
    path
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (out, err) = (text(&output.stdout), text(&output.stderr));
    assert!(output.status.success(), "{command:?} ended with {}\n{out}\n{err}", output.status);
    output
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A source file of the `workloads` folder.
pub fn workload(name: &str) -> PathBuf {
    repository().join("testing/workloads").join(name)
}

/// Compiles C for the CPU under test as release builds are: optimized, and without frame pointers.
pub fn compile_c(source: &Path, output: &Path, flags: &[impl AsRef<OsStr>]) {
    let usual = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-Wall", "-Wextra", "-Werror"];
    run(emulation::gcc().args(usual).arg(source).arg("-o").arg(output).args(flags));
}
