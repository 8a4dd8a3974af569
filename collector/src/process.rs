//! What a recording says of this process.

use std::path::Path;

use stacktick_profile::Process;
use stacktick_profile::recording::{RunFile, StreamWriter};
use stacktick_sys::{proc, signal, time};

pub fn describe(parent_pid: u32) -> Process {
    let name = proc::executable().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (command, architecture) = (proc::command_line(), std::env::consts::ARCH.into());
    Process {
        pid: std::process::id(),
        parent_pid,
        name,
        command,
        architecture,
        ..Process::default()
    }
}

/// Says that the process goes on without a collector. `cause` follows "as".
pub fn escape(name: &str, cause: &str) -> Vec<u8> {
    let pid = std::process::id();
    let mut writer = StreamWriter::outside_processes(time::unique());
    writer.escape(pid, name, cause);
    writer.take_chunks()
}

pub fn report_escape(output: &Path, cause: &str) {
    let chunks = escape(&describe(0).name, cause);
    let _ = signal::without_write_signals(|| RunFile::open(output)?.append(&chunks));
}
