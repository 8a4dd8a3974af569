//! The process that an id or a name on the command line stands for.

use std::fs;

use anyhow::{Result, bail, ensure};
use stacktick_profile::Process;
use stacktick_profile::query::escape_for_terminal;
use stacktick_profile::secrets::mask_command;
use stacktick_protocol::proc::Stat;

const MOST_LISTED: usize = 20;
const LONGEST_COMMAND: usize = 100;

/// `None` for one that has ended, and for a thread of the kernel's.
fn describe(pid: u32) -> Option<Process> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok().filter(|line| !line.is_empty())?;
    let words = String::from_utf8_lossy(&line).into_owned();
    let command = words.split('\0').filter(|word| !word.is_empty()).map(str::to_owned).collect();
    let name =
        String::from_utf8_lossy(fs::read(format!("/proc/{pid}/comm")).ok()?.trim_ascii_end())
            .into_owned();
    Some(Process { pid, parent_pid: Stat::of(pid)?.parent, name, command, ..Process::default() })
}

/// With its path as it was typed, and the script of an interpreter.
fn names_of(process: &Process) -> Vec<String> {
    let is_interpreter =
        ["python", "node", "ruby", "perl"].iter().any(|it| process.name.starts_with(it));
    let script =
        process.command.iter().skip(1).find(|word| is_interpreter && !word.starts_with('-'));
    let paths = process.command.first().into_iter().chain(script);
    let typed =
        paths.flat_map(|path| [path, path.rsplit('/').next().unwrap_or(path)]).map(str::to_owned);
    process.names().into_iter().chain(typed).collect()
}

pub fn name_of(pid: u32) -> String {
    describe(pid).map(|process| process.title()).unwrap_or_default()
}

/// With `takes_children`, a process stands for its namesakes among its children too.
pub fn pid_of(text: &str, takes_children: bool) -> Result<u32> {
    let text = text.trim();
    ensure!(
        !text.is_empty(),
        "the process's id or name is empty; if a command was to print it, that found none"
    );
    if let Ok(pid) = text.parse() {
        return Ok(pid);
    }
    let pids =
        fs::read_dir("/proc")?.flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    let all = Vec::from_iter(pids.filter(|&pid| pid != std::process::id()).filter_map(describe));
    let named = |is_same: fn(&str, &str) -> bool| {
        Vec::from_iter(
            all.iter().filter(|process| names_of(process).iter().any(|name| is_same(name, text))),
        )
    };
    let mut found = Some(named(|a, b| a == b))
        .filter(|it| !it.is_empty())
        .unwrap_or_else(|| named(str::eq_ignore_ascii_case));
    let pids = Vec::from_iter(found.iter().map(|process| process.pid));
    let roots = Vec::from_iter(found.iter().copied().filter(|it| !pids.contains(&it.parent_pid)));
    let is_one_tree = roots.len() == 1;
    if takes_children {
        found = roots;
    }
    let line = |process: &&Process| {
        let command = mask_command(&process.command).join(" ");
        format!(
            "\n  {:>7}  {}",
            process.pid,
            escape_for_terminal(&command[..command.floor_char_boundary(LONGEST_COMMAND)])
        )
    };
    match found[..] {
        [] => bail!(
            "no process is called {text}; give an id, a program's name, or a JVM's jar or main class"
        ),
        [only] => Ok(only.pid),
        _ => bail!(
            "{} processes are called {text}; give the id of one{}:{}",
            found.len(),
            if is_one_tree { " (`record --children` takes them all)" } else { "" },
            String::from_iter(found.iter().take(MOST_LISTED).map(line))
        ),
    }
}
