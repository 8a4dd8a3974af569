//! stacktick.jar, built by Maven round the agent under test, in real JVMs.

#[path = "../common/mod.rs"]
mod common;

mod jmh;
mod loading;
mod otel;
mod recording;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use stacktick_testkit::{Jdk, repository, run, tool, workload};
use tempfile::TempDir;

static JAR: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = fresh("build");
    let agents = build.join("agents").join(std::env::consts::ARCH);
    fs::create_dir_all(&agents).unwrap();
    fs::copy(common::agent(), agents.join("libstacktick.so")).unwrap();
    let mut maven = Command::new("mvn");
    maven.env("JAVA_HOME", Jdk::new(21).home).env("MAVEN_OPTS", QUICK);
    // .ci/setup has fetched what it needs.
    maven.args(["-B", "-q", "--offline", "package", "-f"]).arg(repository().join("bindings/java"));
    run(maven.arg(format!("-Dstacktick.build={}", build.display())));
    build.join("stacktick.jar")
});

/// The programs that need only the jar.
static CLASSES: LazyLock<PathBuf> = LazyLock::new(|| {
    compile(8, "classes", &["Recorder", "Loaders", "Plain"], &class_path(&[&JAR], &[]), &[])
});

const QUICK: &str = "-XX:TieredStopAtLevel=1";

fn fresh(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jar").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn class_path(own: &[&Path], libraries: &[&str]) -> String {
    let libraries = libraries.iter().map(|name| tool(&format!("jars/{name}.jar")));
    let all = own.iter().map(|path| path.to_path_buf()).chain(libraries);
    Vec::from_iter(all.map(|path| path.display().to_string())).join(":")
}

fn compile(jdk: u32, name: &str, programs: &[&str], class_path: &str, flags: &[&str]) -> PathBuf {
    let classes = fresh(name);
    let sources = programs.iter().chain(&["Burn"]).map(|it| workload(&format!("jar/{it}.java")));
    let mut javac = Command::new(Jdk::new(jdk).bin("javac"));
    javac.arg(format!("-J{QUICK}")).args(["-Xlint:all", "-Werror", "-cp", class_path]).args(flags);
    run(javac.arg("-d").arg(&classes).args(sources));
    classes
}

/// It runs in `folder`, whose `tmp` is its temporary folder.
fn java(jdk: u32, folder: &TempDir, class_path: &str) -> Command {
    let temporary = folder.path().join("tmp");
    fs::create_dir_all(&temporary).unwrap();
    let mut java = Command::new(Jdk::new(jdk).bin("java"));
    java.current_dir(folder).args(["-cp", class_path]);
    java.arg(format!("-Djava.io.tmpdir={}", temporary.display()));
    java.args((jdk >= 24).then_some("--enable-native-access=ALL-UNNAMED"));
    java
}

fn names_in(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string());
    let mut names = Vec::from_iter(names.map(Result::unwrap));
    names.sort();
    names
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
