//! Every recording must open for ever. The fixture is never written again: a later format
//! version gets one of its own.

use stacktick_profile::recording::read;
use stacktick_profile::{Audit, Escape};
use stacktick_profile::{Frame, Function, Location, Process, Profile, Sample};

pub const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.tick");

#[test]
fn version_1_reads_as_it_always_has() {
    let text = describe(&read(VERSION_1).unwrap());
    assert!(text == include_str!("../fixtures/version-1.txt"), "it now reads as:\n{text}");
}

/// A shell that used 11 ms, of which 1 before the agent ran, and whose static child used 500.
#[test]
fn version_1_with_an_audit_reads_as_it_always_has() {
    let profile = read(&include_bytes!("../fixtures/version-1-audit.tick")[..]).unwrap();
    let (program, cause) = ("tool".into(), "it is static".into());
    let escapes = vec![Escape { program, cause, processes: 1, cpu_ns: 500_000_000 }];
    assert_eq!(
        profile.audit,
        Audit { charged_ns: 513_000_000, start_and_exit_ns: 3_000_000, escapes }
    );
    let shell = &profile.processes.rows()[0];
    assert_eq!((shell.agent_inline_cpu_ns, shell.memory_growth), (1_000_000, 4096));
    assert_eq!(profile.warned_events["no locks"], ["lock"]);
    assert_eq!(profile.start_unix_ns, 1_700_000_000_000_000_000);
}

fn describe(profile: &Profile) -> String {
    let mut lines =
        vec![format!("start {} duration {}", profile.start_unix_ns, profile.duration_ns)];
    lines.extend(profile.events.rows().iter().map(|row| format!("{row:?}")));
    for Process { pid, parent_pid, name, command, runtime, cpu_ns, agent_cpu_ns, .. } in
        profile.processes.rows()
    {
        lines.push(format!(
            "Process {{ pid: {pid}, parent_pid: {parent_pid}, name: {name:?}, command: {command:?}, \
             runtime: {runtime:?}, cpu_ns: {cpu_ns}, agent_cpu_ns: {agent_cpu_ns} }}"
        ));
    }
    lines.extend(profile.threads.rows().iter().map(|row| format!("{row:?}")));
    lines.extend(profile.modules.rows().iter().map(|row| format!("{row:?}")));
    lines.extend(profile.losses.iter().map(|row| format!("{row:?}")));
    lines.extend(profile.warnings.iter().map(|warning| format!("warning: {warning}")));
    for &Sample { time_ns, weight, event, thread, stack, labels, state, .. } in &profile.samples {
        let labels = labels.map_or(&[][..], |id| &profile.label_sets[id].0);
        lines.push(format!(
            "at {time_ns}: {weight} of event {event:?}, thread {thread:?}, {state:?} {labels:?}"
        ));
        for Location { address, frames, needs_symbols, .. } in profile.walk(stack) {
            if let Some(address) = address {
                let note = if *needs_symbols { ", needs symbols" } else { "" };
                lines.push(format!("  module {:?} + {:#x}{note}", address.module, address.offset));
            }
            lines.extend(frames.iter().rev().map(|frame| describe_frame(profile, frame)));
        }
    }
    lines.join("\n") + "\n"
}

fn describe_frame(profile: &Profile, frame: &Frame) -> String {
    let Frame { function, line, kind, inlined, hidden, bytecode_index } = *frame;
    let Function { name, file, signature } = &profile.functions[function];
    let index = bytecode_index.map(|index| format!(" bytecode {index}")).unwrap_or_default();
    let inlined = if inlined { " inlined" } else { "" };
    let hidden = if hidden { " hidden" } else { "" };
    format!("    {name}{signature} {file:?} {line:?} {kind:?}{index}{inlined}{hidden}")
}
