//! A dump in the manner of jstack.

use stacktick_profile::FrameKind;
use stacktick_profile::query::escape_for_terminal;

use super::frames::Frame;
use super::model::{Dump, Thread};
use crate::words::{FAINT, HEADING, counted};

pub fn render(dump: &Dump) -> String {
    let runtime = dump.runtime.as_ref().map(|runtime| format!(", {runtime}")).unwrap_or_default();
    let title = format!("Thread dump of {} (pid {}){runtime}:", dump.name, dump.pid);
    let mut text = format!("{}\n{}\n\n", dump.time, escape_for_terminal(&title));
    for thread in &dump.threads {
        text += &heading(thread);
        if let Some(cause) = &thread.error {
            let lack = if thread.frame_count.is_some() { "Partial stack" } else { "No stack" };
            text += &format!("\t{lack}: {}\n", escape_for_terminal(cause));
        }
        text.extend(thread.frames.as_ref().map(|frames| stack(thread, frames)));
    }
    if !dump.left_out.is_empty() {
        let gap = if text.ends_with("\n\n") { "" } else { "\n" };
        text += &format!("{gap}Left out: {}.\n", dump.left_out.join("; "));
    }
    text
}

fn heading(thread: &Thread) -> String {
    let name = escape_for_terminal(&thread.name);
    let mounted = thread.virtual_id.map(|id| format!(" virtual #{id} on")).unwrap_or_default();
    let mut text =
        format!("{HEADING}\"{name}\"{HEADING:#}{mounted} tid={} {}", thread.tid, thread.state);
    if let (None, Some(count)) = (&thread.frames, thread.frame_count) {
        let bound = if thread.truncated { "over " } else { "" };
        text += &format!(": {bound}{}", counted(count as u64, "frame"));
        if let Some(java @ 1..) = thread.java_frame_count {
            text += &format!(", {bound}{} of them Java", crate::words::count(java as u64));
        }
    } else if let Some(state) = thread.java_state {
        let wait = thread.java_wait.map(|wait| format!(" ({wait})")).unwrap_or_default();
        text += &format!("\n   java.lang.Thread.State: {state}{wait}");
    }
    text + "\n"
}

fn stack(thread: &Thread, frames: &[Frame]) -> String {
    let count = thread.frame_count.unwrap_or(0);
    let above = frames.first().map_or(count, |frame| frame.depth);
    let skipped = |count: usize| match count {
        0 => String::new(),
        _ => format!("\t... {}\n", counted(count as u64, "more frame")),
    };
    let lines: String = frames.iter().map(line).collect();
    format!("{}{lines}{}\n", skipped(above), skipped(count - above - frames.len()))
}

fn line(frame: &Frame) -> String {
    let base = |path: &String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let source = frame.file.as_ref().map(base).map(|file| match frame.line {
        Some(line) => format!("{file}:{line}"),
        None => file,
    });
    let name = &frame.name;
    let text = match source.or(frame.module.as_ref().map(base)) {
        _ if frame.kind == FrameKind::Marker => name.clone(),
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
