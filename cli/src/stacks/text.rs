//! A dump in the manner of jstack.

use std::collections::HashMap;

use stacktick_profile::FrameKind;
use stacktick_profile::query::escape_for_terminal;

use super::frames::Frame;
use super::locks::{Lock, ThreadId};
use super::model::{Activity, Dump, Group, Thread};
use crate::words::{CAUTION, FAINT, HEADING, count, counted};

type Names<'a> = HashMap<ThreadId, &'a str>;

pub fn render(dump: &Dump) -> String {
    let runtime = dump.runtime.as_ref().map(|runtime| format!(", {runtime}")).unwrap_or_default();
    let title = format!("Thread dump of {} (pid {}){runtime}:", dump.name, dump.pid);
    let mut text = format!("{}\n{}\n\n", dump.time, escape_for_terminal(&title));
    let names = &dump.names();
    for thread in &dump.threads {
        let activity = &thread.activity;
        text += &(heading(thread) + &state(activity, names));
        if let Some(cause) = &thread.error {
            let lack = if activity.frame_count.is_some() { "Partial stack" } else { "No stack" };
            text += &format!("\t{lack}: {}\n", escape_for_terminal(cause));
        }
        text.extend(stack(activity));
    }
    for group in &dump.virtual_threads {
        text += &(group_heading(group) + &state(&group.activity, names));
        text.extend(stack(&group.activity));
    }
    let wants = dump.wants();
    for cycle in &dump.deadlocks {
        text += &format!(
            "{CAUTION}Deadlock of {}:{CAUTION:#}\n",
            counted(cycle.len() as u64, "thread")
        );
        text.extend(
            cycle
                .iter()
                .map(|&id| format!("\t{} {}\n", name(id, names), waiting(wants[&id], names))),
        );
        text += "\n";
    }
    if !dump.left_out.is_empty() {
        let gap = if text.ends_with("\n\n") { "" } else { "\n" };
        text += &format!("{gap}Left out: {}.\n", escape_for_terminal(&dump.left_out.join("; ")));
    }
    text
}

fn heading(thread: &Thread) -> String {
    let name = escape_for_terminal(&thread.name);
    let mounted = thread.virtual_id.map(|id| format!(" virtual #{id} on")).unwrap_or_default();
    format!("{HEADING}\"{name}\"{HEADING:#}{mounted} tid={} {}", thread.tid, thread.state)
}

fn group_heading(group: &Group) -> String {
    let names =
        Vec::from_iter(group.names.iter().map(|name| format!("\"{}\"", escape_for_terminal(name))));
    let (names, more) = (names.join(", "), if group.count > names.len() { ", ..." } else { "" });
    match group.virtual_ids[..] {
        [id] => format!("{HEADING}{names}{HEADING:#} virtual #{id} unmounted"),
        _ => format!(
            "{HEADING}{} virtual threads{HEADING:#} unmounted ({names}{more})",
            count(group.count as u64)
        ),
    }
}

/// The end of the heading's line, and the lines before the frames.
fn state(activity: &Activity, names: &Names) -> String {
    let mut text = String::new();
    if let (None, Some(frames)) = (&activity.frames, activity.frame_count) {
        let bound = if activity.truncated { "over " } else { "" };
        text += &format!(": {bound}{}", counted(frames as u64, "frame"));
        if let Some(java @ 1..) = activity.java_frame_count {
            text += &format!(", {bound}{} of them Java", count(java as u64));
        }
        return text + "\n";
    } else if let Some(state) = activity.java_state {
        let wait = activity.java_wait.map(|wait| format!(" ({wait})")).unwrap_or_default();
        text += &format!("\n   java.lang.Thread.State: {state}{wait}");
    }
    text.extend(activity.wants.iter().map(|lock| format!("\n\t- {}", waiting(lock, names))));
    text.extend(activity.holds.iter().map(|held| format!("\n\t- holds {}", lock(held))));
    text + "\n"
}

fn name(id: ThreadId, names: &Names) -> String {
    let name = names
        .get(&id)
        .map(|name| format!("\"{}\" ", escape_for_terminal(name)))
        .unwrap_or_default();
    match id {
        ThreadId::Tid(tid) => format!("{name}tid={tid}"),
        ThreadId::VirtualId(id) => format!("{name}virtual #{id}"),
    }
}

fn lock(lock: &Lock) -> String {
    format!("<{:#x}> (a {})", lock.address.0, escape_for_terminal(&lock.class))
}

fn waiting(wanted: &Lock, names: &Names) -> String {
    let holder = wanted
        .holder
        .map_or("whose holder is unknown".into(), |id| format!("held by {}", name(id, names)));
    format!("waits for {}, {holder}", lock(wanted))
}

fn stack(activity: &Activity) -> Option<String> {
    let (frames, count) = (activity.frames.as_ref()?, activity.frame_count.unwrap_or(0));
    let above = frames.first().map_or(count, |frame| frame.depth);
    let skipped = |count: usize| match count {
        0 => String::new(),
        _ => format!("\t... {}\n", counted(count as u64, "more frame")),
    };
    let lines: String = frames.iter().map(line).collect();
    Some(format!("{}{lines}{}\n", skipped(above), skipped(count - above - frames.len())))
}

fn line(frame: &Frame) -> String {
    let base = |path: &String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let source = frame.file.as_ref().map(base).map(|file| match frame.line {
        Some(line) => format!("{file}:{line}"),
        None => file,
    });
    let name = &frame.name;
    let text = match source.or(frame.module.as_ref().map(base)) {
        _ if matches!(frame.kind, FrameKind::Marker | FrameKind::Class) => name.clone(),
        _ if frame.is_native_method() => format!("at {name}(Native Method)"),
        Some(source) if frame.is_java() => format!("at {name}({source})"),
        None if frame.is_java() => format!("at {name}(Unknown Source)"),
        Some(place) if !name.starts_with(&place) => format!("at {name} ({place})"),
        _ => format!("at {name}"),
    };
    let text = escape_for_terminal(&text);
    match frame.kind {
        FrameKind::Vm | FrameKind::Stub => format!("\t{FAINT}{text}{FAINT:#}\n"),
        _ => format!("\t{text}\n"),
    }
}
