//! Builds each workload once for all the tests of a run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use stacktick_testkit::{compile_c, is_emulated, run, workload};

pub fn built(source: &str, flags: &[&str]) -> PathBuf {
    static PROGRAMS: Mutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = Mutex::new(BTreeMap::new());
    let (stem, language) = source.split_once('.').unwrap();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(env!("CARGO_CRATE_NAME"))
        .join(format!("{language}{:x}", crc32fast::hash(flags.concat().as_bytes())));
    let program = folder.join(Path::new(stem).file_name().unwrap());
    let once = PROGRAMS.lock().unwrap().entry(program.clone()).or_default().clone();
    once.get_or_init(|| {
        fs::create_dir_all(folder).unwrap();
        let (compiler, usual) = match language {
            "rs" => ("rustc", ["--edition=2024", "-Copt-level=2", "-g"].as_slice()),
            "go" => ("go", ["build"].as_slice()),
            _ => return compile_c(&workload(source), &program, flags),
        };
        let mut command = Command::new(compiler);
        if is_emulated() {
            command.envs([
                ("GOARCH", "arm64"),
                ("CGO_ENABLED", "1"),
                ("CC", "aarch64-linux-gnu-gcc"),
            ]);
            let target = ["--target=aarch64-unknown-linux-gnu", "-Clinker=aarch64-linux-gnu-gcc"];
            command.args(target.iter().filter(|_| language == "rs"));
        }
        run(command.args(usual).args(flags).arg("-o").arg(&program).arg(workload(source)));
    });
    program
}

pub fn case(source: &str, name: &str) -> Command {
    let is_cpp = source.ends_with(".cc");
    let flags: &[&str] = if is_cpp { &["-fnon-call-exceptions", "-lstdc++"] } else { &[] };
    let mut command = Command::new(built(source, flags));
    command.arg(name);
    command
}
