//! Builds the agent, which the command embeds so that `cargo install` is all that a user needs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: [&str; 11] = [
    "agent",
    "sys",
    "collector",
    "events",
    "protocol",
    "vm-shim",
    "sampler",
    "unwind",
    "profile/src",
    "Cargo.toml",
    "Cargo.lock",
];
/// The outer build's linter and flags are not meant for a library that goes into other programs.
const NOT_INHERITED: [&str; 5] = [
    "RUSTC_WORKSPACE_WRAPPER",
    "CLIPPY_ARGS",
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_BUILD_TARGET",
];

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let workspace = variable("CARGO_MANIFEST_DIR").join("..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    // Beside the outer build's profiles, so that they all share one build of the agent.
    let out = variable("OUT_DIR");
    let target = out.ancestors().nth(4).map_or(out.clone(), Path::to_owned).join("embedded");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "--package", "stacktick-agent", "--profile", "agent"]);
    cargo
        .arg("--target-dir")
        .arg(&target)
        .current_dir(&workspace)
        .env("CARGO_BUILD_BUILD_DIR", &target);
    let cross = env::var("TARGET").ok().filter(|triple| env::var("HOST").as_ref() != Ok(triple));
    cargo.args(cross.iter().flat_map(|triple| ["--target", triple]));
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");
    let library = out.join("libstacktick.so");
    let built = target.join(cross.unwrap_or_default()).join("agent/libstacktick_agent.so");
    std::fs::copy(built, &library).expect("the agent was built");
    println!("cargo::rustc-env=STACKTICK_AGENT={}", library.display());
}
