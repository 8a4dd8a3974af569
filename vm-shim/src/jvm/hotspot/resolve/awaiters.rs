//! Names the objects of an awaiter chain after the code that their authors wrote.

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Frame, FrameKind, Id, Line, Location};

use super::pool::{MethodReference, Value};
use crate::jvm::hotspot::views::frames::{Verb, Waiter};
use crate::jvm::hotspot::views::layout::Layout;
use crate::jvm::hotspot::views::method::Class;
use crate::jvm::names::MethodName;

const KOTLIN_METADATA: &str = "Lkotlin/coroutines/jvm/internal/DebugMetadata;";

/// The metadata has the function's class (`c`), name (`m`) and file (`f`), and the line (`l`) of
/// each call that can suspend it. Labels count those from 1.
pub fn suspended(
    layout: &'static Layout,
    waiter: Waiter,
    label: u32,
    writer: &mut StreamWriter,
) -> Option<Id<Location>> {
    location(layout, waiter, writer, |class| {
        let metadata = class.annotation(KOTLIN_METADATA).unwrap_or_default();
        let element = |name: &[u8]| metadata.iter().find(|own| own.0 == name).map(|own| &own.1);
        let text = |name| match element(name) {
            Some(Value::Text(text)) if !text.is_empty() => Some(text.as_slice()),
            _ => None,
        };
        let line = match element(b"l") {
            Some(Value::Array(lines)) => lines.get((label as usize).wrapping_sub(1)),
            _ => None,
        };
        let line = match line {
            Some(&Value::Int(line @ 1..)) => Line::from_code(line.into()),
            _ => Line::Unknown,
        };
        let own = class.name()?.to_vec()?;
        let (holder, name) = text(b"c").zip(text(b"m")).unwrap_or((&own, b"invokeSuspend"));
        Some((MethodName::new(holder, name, b"", text(b"f").unwrap_or_default())?, line))
    })
}

pub fn stage(
    layout: &'static Layout,
    waiter: Waiter,
    verb: Verb,
    writer: &mut StreamWriter,
) -> Option<Id<Location>> {
    location(layout, waiter, writer, |class| {
        let verb = match verb {
            Verb::Apply => "apply",
            Verb::Accept => "accept",
            Verb::Run => "run",
        };
        let own = MethodName::new(&class.name()?.to_vec()?, verb.as_bytes(), b"", b"")?;
        let target = own.is_plumbing().then(|| lambda_target(class)).flatten();
        let target = target.and_then(|to| MethodName::new(&to.class, &to.name, &to.signature, b""));
        Some((target.unwrap_or(own), Line::Unknown))
    })
}

fn location(
    layout: &'static Layout,
    waiter: Waiter,
    writer: &mut StreamWriter,
    describe: impl FnOnce(Class) -> Option<(MethodName, Line)>,
) -> Option<Id<Location>> {
    let class = Class(layout, waiter.class);
    // It may be unloaded, and its memory reused, while we read it.
    let is_still = || class.name().is_some_and(|name| name.1 as u32 == waiter.stamp);
    let (name, line) = is_still().then(|| describe(class))?.filter(|_| is_still())?;
    let frame = Frame { line, ..Frame::new(name.write(writer), FrameKind::Java) };
    Some(writer.location(None, &[frame]))
}

/// The class behind a lambda or a method reference calls that, and otherwise only converts values
/// and constructs or serializes itself.
fn lambda_target(class: Class) -> Option<MethodReference> {
    const BOXES: [&str; 9] =
        ["Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double", "Number"];
    let converts = |method: &MethodReference| {
        let class = method.class.strip_prefix(b"java/lang/");
        BOXES.iter().any(|name| class == Some(name.as_bytes()))
            && (method.name == b"valueOf" || method.name.ends_with(b"Value"))
    };
    let is_plumbing = |method: &MethodReference| {
        let constructs = |class: &[u8]| method.class == class && method.name == b"<init>";
        method.class.starts_with(b"java/lang/invoke/")
            || method.class.windows(8).any(|part| part == b"$$Lambda")
            || constructs(b"java/lang/Object")
            || constructs(b"java/io/NotSerializableException")
    };
    let mut methods = class.pool()?.methods()?;
    methods.retain(|method| !is_plumbing(method));
    if methods.len() > 1 {
        methods.retain(|method| !converts(method));
    }
    methods.pop().filter(|_| methods.is_empty())
}
