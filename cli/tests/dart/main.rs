//! Dart programs on the stock SDKs, in each way of running them.

mod chains;
#[path = "../common/mod.rs"]
mod common;
mod hazards;
mod symbols;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use common::Recorded;
use stacktick_testkit::{run, tool, workload};

const SDKS: [&str; 2] = ["3.11", "3.12"];
const LATEST: &str = "3.12";
const GAP: &str = "[async gap]";
const UNCERTAIN: &str = "[awaiters uncertain]";
const CUT: &str = "[awaiters cut]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Executable,
    Snapshot,
    Jit,
}

fn program(sdk: &str, name: &str) -> Command {
    Command::new(tool(&format!("dart{sdk}/bin/{name}")))
}

fn source(name: &str) -> PathBuf {
    workload(&format!("dart/{name}.dart"))
}

fn compile(sdk: &str, form: &str, name: &str, output: &Path) -> Command {
    let mut command = program(sdk, "dart");
    command.args(["compile", form]).arg(source(name)).arg("-o").arg(output);
    command
}

/// Each is built once in a run of the tests.
fn compiled(sdk: &str, form: &str, name: &str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, PathBuf>>> = LazyLock::new(Mutex::default);
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let path = built.entry(format!("{name}-{sdk}.{form}")).or_insert_with_key(|file| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
        run(&mut compile(sdk, form, name, &path));
        path
    });
    path.clone()
}

fn command(sdk: &str, way: Way, name: &str) -> Command {
    let (mut command, arguments) = match way {
        Way::Executable => return Command::new(compiled(sdk, "exe", name)),
        Way::Snapshot => {
            (program(sdk, "dartaotruntime"), vec![compiled(sdk, "aot-snapshot", name)])
        }
        Way::Jit => (program(sdk, "dart"), vec!["run".into(), source(name)]),
    };
    command.args(arguments);
    command
}

fn record(command: &Command) -> Recorded {
    Recorded::new(&["--interval", "2ms"], command)
}

fn has(frames: &[String], wanted: &str) -> bool {
    frames.iter().any(|frame| frame == wanted)
}
