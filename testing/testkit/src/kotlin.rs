//! The Kotlin compiler, and the libraries that its programs need.

use std::path::Path;
use std::process::Command;

use crate::{Jdk, tool};

const LIBRARIES: [&str; 2] = ["kotlin-stdlib-2.2.21", "kotlinx-coroutines-core-jvm-1.10.2"];
const COMPILER: [&str; 4] = [
    "kotlin-compiler-embeddable-2.2.21",
    "kotlin-script-runtime-2.2.21",
    "kotlin-reflect-1.6.10",
    "annotations-13.0",
];

fn class_path(jars: &[&str]) -> String {
    let paths = jars.iter().map(|jar| tool(&format!("jars/{jar}.jar")).display().to_string());
    paths.collect::<Vec<_>>().join(":")
}

/// The class path of the standard library and kotlinx.coroutines.
pub fn kotlin_libraries() -> String {
    class_path(&LIBRARIES)
}

/// Compiles for JDK 8, with warnings as errors.
pub fn kotlinc(source: &Path, classes: &Path) -> Command {
    let mut java = Command::new(Jdk::new(21).bin("java"));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
    java.arg(format!("{}:{}", class_path(&COMPILER), kotlin_libraries()));
    java.args([
        "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler",
        "-Werror",
        "-no-stdlib",
        "-no-reflect",
    ]);
    java.args(["-jvm-target", "1.8", "-cp", &kotlin_libraries(), "-d"]).arg(classes).arg(source);
    java
}
