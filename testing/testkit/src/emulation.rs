//! Runs the tests' programs on AArch64, under qemu. The command that reads their recordings stays
//! this machine's. `.ci/aarch64` turns it on.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

const AGENT: &str = "STACKTICK_AARCH64_AGENT";
const C_LIBRARY: &str = "/usr/aarch64-linux-gnu";

pub fn is_emulated() -> bool {
    env::var_os(AGENT).is_some()
}

/// A C compiler for the CPU under test.
pub fn gcc() -> Command {
    if !is_emulated() {
        return Command::new("gcc");
    }
    let mut gcc = Command::new("aarch64-linux-gnu-gcc");
    gcc.arg("-mbranch-protection=standard");
    // Paths that hold outside the emulator too.
    gcc.arg(format!(
        "-Wl,--dynamic-linker={C_LIBRARY}/lib/ld-linux-aarch64.so.1,-rpath,{C_LIBRARY}/lib"
    ));
    gcc
}

/// The words that go before a program's own.
pub fn emulator(program: &Path) -> Vec<OsString> {
    let Some(agent) = env::var_os(AGENT) else { return Vec::new() };
    let own_root = program
        .ancestors()
        .map(|folder| folder.join("root"))
        .find(|root| root.join("usr/lib/jvm").exists());
    let mut preload = OsString::from("LD_PRELOAD=");
    preload.push(agent);
    let root = own_root.unwrap_or(C_LIBRARY.into());
    // With cargo's long path, the loader allocates from a page that qemu gets wrong at 64 KiB.
    let words = ["qemu-aarch64-static", "-U", "LD_LIBRARY_PATH", "-L"].map(OsString::from);
    [&words[..], &[root.into(), "-E".into(), preload]].concat()
}
