//! Whose code a frame is, as far as its name, source file and binary tell.

use stacktick_profile::{FrameKind, Function, Module};

use super::known;
use crate::names::{dotted, is_go, is_java, split_impl};

/// From the nearest to the program to the furthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Program,
    /// A framework or another dependency.
    Library,
    /// The VM, the language's standard library, the C library or the kernel.
    Runtime,
    /// A marker or a class.
    NotCode,
}

/// `has_jvm` is whether the profile has Java frames, beside which a C name without a binary is the VM's.
pub fn origin(
    function: &Function,
    kind: FrameKind,
    module: Option<&Module>,
    has_jvm: bool,
) -> Origin {
    match kind {
        FrameKind::Marker | FrameKind::Class => return Origin::NotCode,
        FrameKind::Vm | FrameKind::Stub | FrameKind::Kernel => return Origin::Runtime,
        _ => {}
    }
    let Function { name, file, .. } = function;
    if is_go(function) || !has_jvm && name.starts_with("runtime.") {
        return of_go(name).max(of_path(file));
    }
    if is_java(kind, function) {
        return of_java(&dotted(name));
    }
    let binary = match module {
        // Dart's frames may lie in its runtime's executable.
        Some(_) if kind == FrameKind::Dart => Origin::Program,
        Some(module) => of_module(module).max(of_extension(&module.path)),
        None if has_jvm && file.is_empty() => Origin::Runtime,
        None => of_c_name(name),
    };
    // Where inlined calls have no frames, a Rust function has the file of the code that they left.
    let file = if file.contains("/rustc/") && name.contains("::") { "" } else { file };
    binary.max(of_path(file)).max(of_path(name)).max(of_native_name(name))
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn listed(word: &str, runtime: &[&str], libraries: &[&str]) -> Origin {
    if runtime.contains(&word) {
        Origin::Runtime
    } else if libraries.contains(&word) {
        Origin::Library
    } else {
        Origin::Program
    }
}

pub fn of_java(name: &str) -> Origin {
    if starts_with_any(name, known::JVM_LIBRARIES) {
        Origin::Library
    } else if starts_with_any(name, known::JVM_RUNTIME)
        || known::GENERATED.iter().any(|part| name.contains(part))
    {
        Origin::Runtime
    } else {
        Origin::Program
    }
}

fn of_go(name: &str) -> Origin {
    listed(name.split(['.', '/']).next().unwrap_or(name), known::GO_STANDARD, &[])
}

fn of_path(path: &str) -> Origin {
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    if has(known::LIBRARY_PATHS) {
        Origin::Library
    } else if has(known::RUNTIME_PATHS) || starts_with_any(path, &["node:", "dart:"]) {
        Origin::Runtime
    } else {
        Origin::Program
    }
}

fn of_module(module: &Module) -> Origin {
    let name = module.file_name();
    let stem =
        name.split(|c: char| c == '.' || c == '-' || c.is_ascii_digit()).next().unwrap_or(name);
    let is_of_system = name.contains(".so") && starts_with_any(&module.path, known::SYSTEM_FOLDERS);
    match listed(stem, known::RUNTIME_MODULES, known::LIBRARY_MODULES) {
        // The linker, not the loader.
        _ if stem == "ld" && !name.contains(".so") => Origin::Program,
        Origin::Program if is_of_system => Origin::Library,
        origin => origin,
    }
}

/// An interpreter's native modules lie among its packages.
fn of_extension(path: &str) -> Origin {
    let is_extension = path.ends_with(".so") || path.ends_with(".node");
    if is_extension { of_path(path).min(Origin::Library) } else { Origin::Program }
}

fn of_c_name(name: &str) -> Origin {
    let is_libc = known::C_FUNCTIONS.contains(&name)
        || starts_with_any(name, known::C_PREFIXES)
        || name.starts_with("__") && !name.contains(' ');
    if is_libc { Origin::Runtime } else { Origin::Program }
}

fn of_native_name(name: &str) -> Origin {
    if name == "_start" || name.ends_with("@plt") || starts_with_any(name, &["__rust_", "__rdl_"]) {
        return Origin::Runtime;
    }
    let of_namespace = |path: &str| {
        let (first, _) = path.split_once("::")?;
        let is_word = first.chars().all(|c| c.is_alphanumeric() || c == '_');
        is_word.then(|| listed(first, known::RUNTIME_NAMESPACES, known::LIBRARY_NAMESPACES))
    };
    match split_impl(name) {
        // Either the type or the trait is of the crate that has the code. `T` and `u64` say nothing.
        Some((owner, implemented, _)) => [owner, implemented]
            .into_iter()
            .filter_map(of_namespace)
            .min()
            .unwrap_or(Origin::Runtime),
        None => of_namespace(name).unwrap_or(Origin::Program),
    }
}

#[cfg(test)]
mod tests {
    use FrameKind::{C2, Dart, Native, Unknown};
    use Origin::{Library, Program, Runtime};

    use super::*;

    #[test]
    fn each_language_has_its_own_code_told_from_what_it_runs_on() {
        for (name, file, path, kind, expected) in [
            ("com.acme.Cart.total", "Cart.java", "", C2, Program),
            ("com.acme.Cart$$SpringCGLIB$$0.total", "", "", C2, Runtime),
            ("javafx_game.Main.run", "", "", C2, Program),
            ("org.apache.tomcat.Acceptor.run", "", "", C2, Library),
            ("java/util/HashMap.get", "", "", Unknown, Runtime),
            ("parse", "/src/a.c", "/usr/lib/gcc/x86_64-linux-gnu/12/cc1", Native, Program),
            ("lang_process", "", "/usr/bin/ld.bfd", Native, Program),
            ("read", "", "/srv/app", Native, Program),
            ("read", "", "", Unknown, Runtime),
            ("qsort", "", "/lib/ld-musl-x86_64.so.1", Native, Runtime),
            ("xmlParse", "", "/usr/lib/x86_64-linux-gnu/libxml2.so.2", Native, Library),
            ("encode", "", "/opt/lib/python3.11/lib-dynload/_json.so", Native, Library),
            ("crunch", "", "/srv/libcrunch.so", Native, Program),
            ("operator()", "/usr/include/c++/12/bits/invoke.h", "/srv/app", Native, Runtime),
            ("<T as alloc::string::ToString>::to_string", "", "/srv/app", Native, Runtime),
            ("<app::Row as core::fmt::Debug>::fmt", "", "/srv/app", Native, Program),
            ("<&str as app::Parse>::parse", "", "/srv/app", Native, Program),
            ("itoa::write", "/h/.cargo/registry/src/itoa/lib.rs", "/srv/app", Native, Library),
            ("net/http.(*conn).serve", "/go/src/net/http/server.go", "/srv/app", Native, Runtime),
            ("shop/cart.Total", "/src/cart/cart.go", "/srv/app", Native, Program),
            ("handle", "/srv/node_modules/express/router.js", "", Unknown, Library),
            ("handler (/srv/app/views.py:7)", "", "", Unknown, Program),
            ("get (/usr/lib/python3.11/queue.py:7)", "", "", Unknown, Runtime),
            ("List.sort", "dart:core/list.dart", "", Dart, Runtime),
        ] {
            let function = Function { name: name.into(), file: file.into(), ..Function::default() };
            let module = Module { path: path.into(), ..Module::default() };
            let module = (!path.is_empty()).then_some(&module);
            assert_eq!(origin(&function, kind, module, false), expected, "{name}");
        }
    }
}
