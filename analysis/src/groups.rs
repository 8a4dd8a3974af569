//! Coarser names for frames and threads: libraries, packages and pools.

use rustc_hash::FxHashMap;
use stacktick_profile::{Frame, FrameKind, Function, Location, Module, Profile, Thread};

use crate::frames::module_of;
use crate::names::{dotted, is_go, is_java, path_of};
use crate::own::{Origin, of_java};
use crate::reframe::reframe;

const UNKNOWN_LIBRARY: &str = "[unknown library]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Library,
    Package,
}

/// Puts its library or package in place of each frame. A class is no code, and goes to its caller.
pub fn group_frames(profile: Profile, level: Level) -> Profile {
    let mut groups = FxHashMap::default();
    reframe(profile, true, |builder, location| {
        let code = location.frames.iter().filter(|frame| frame.kind != FrameKind::Class);
        let group = |frame: &Frame| {
            let key = (frame.function, frame.kind, location.address.map(|address| address.module));
            *groups.entry(key).or_insert_with(|| {
                let profile = &builder.profile;
                let (function, module) =
                    (&profile.functions[frame.function], module_of(profile, location));
                let (name, kind) = match (frame.kind, level) {
                    (FrameKind::Marker, _) => (function.name.clone(), FrameKind::Marker),
                    (kind, Level::Library) => (library(function, kind, module), FrameKind::Unknown),
                    (kind, Level::Package) => (package(function, kind, module), FrameKind::Unknown),
                };
                builder.frame(&name, "", kind)
            })
        };
        Location { frames: code.map(group).collect(), ..Location::default() }
    })
}

/// A binary's file name, or a project of a language that has none.
pub(crate) fn library(function: &Function, kind: FrameKind, module: Option<&Module>) -> String {
    if is_java(kind, function) && module.is_none() {
        let name = dotted(&function.name);
        let is_jdk =
            ["java.", "javax.", "jdk.", "sun.", "com.sun."].iter().any(|it| name.starts_with(it));
        if is_jdk && of_java(&name) == Origin::Runtime {
            return "JDK".into();
        }
        let package = java_package(&name);
        let parts = match package.split('.').collect::<Vec<_>>()[..] {
            [_, "apache" | "eclipse" | "google" | "github" | "sun" | "qos", ..] => 3,
            [domain, ..] if domain.len() <= 3 => 2,
            _ => 1,
        };
        return package.split('.').take(parts).collect::<Vec<_>>().join(".");
    }
    let after = |folder| Some(function.file.rsplit_once(folder)?.1.split('/').next()?.to_owned());
    let installed =
        || after("node_modules/").or_else(|| after("-packages/")).or_else(|| after("package:"));
    match (module, kind) {
        (Some(module), _) => module.file_name().into(),
        (None, FrameKind::Kernel) => Module::KERNEL.into(),
        (None, FrameKind::Stub) => "[VM stubs]".into(),
        (None, FrameKind::Vm) => "[VM]".into(),
        _ if function.file.starts_with("node:") => "node".into(),
        _ => installed().unwrap_or_else(|| UNKNOWN_LIBRARY.into()),
    }
}

/// A Java or Go package, a Rust crate, a C++ namespace or a script. Other code has only a library.
fn package(function: &Function, kind: FrameKind, module: Option<&Module>) -> String {
    let Function { name, file, .. } = function;
    if is_go(function) {
        let start = name.split('[').next().and_then(|path| path.rfind('/')).unwrap_or(0);
        return name[..name[start..].find('.').map_or(name.len(), |dot| start + dot)].into();
    }
    if is_java(kind, function) {
        return java_package(&dotted(name)).into();
    }
    match &path_of(name)[..] {
        [namespace, _, ..] if kind != FrameKind::Vm => namespace.clone(),
        _ if !file.is_empty() && (module.is_none() || kind == FrameKind::Dart) => file.clone(),
        _ => library(function, kind, module),
    }
}

fn java_package(method: &str) -> &str {
    // A hidden class's name goes on after a dot, as in `App$$Lambda.0x01.run`.
    let class = match method.split_once("$$") {
        Some((class, _)) => class,
        None => method.rsplit_once('.').map_or(method, |(class, _)| class),
    };
    class.rsplit_once('.').map_or("[default package]", |(package, _)| package)
}

/// For each thread, its name with `*` for the last number if others differ only in that. It is a
/// pattern for `--thread`.
pub fn pool_names(profile: &Profile) -> Vec<String> {
    let pattern = |thread: &Thread| {
        let name = &thread.name;
        let end = name.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1);
        let stem = name[..end].trim_end_matches(|c: char| c.is_ascii_digit());
        if end == 0 { name.clone() } else { format!("{stem}*{}", &name[end..]) }
    };
    let threads = profile.threads.rows();
    let mut first_names = FxHashMap::<String, (&str, bool)>::default();
    for thread in threads {
        let (first, varies) = first_names.entry(pattern(thread)).or_insert((&thread.name, false));
        *varies |= *first != thread.name;
    }
    let name = |thread: &Thread| match pattern(thread) {
        pattern if first_names[&pattern].1 => pattern,
        _ if thread.name.is_empty() => "unnamed".into(),
        _ => thread.name.clone(),
    };
    threads.iter().map(name).collect()
}
