//! Links the agent so that any C library can load it: glibc from 2.17, and musl.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// What an old glibc splits its functions among. musl takes each of these names for itself.
const NEEDED: [(&str, &str); 3] =
    [("c", "libc.so.6"), ("pthread", "libpthread.so.0"), ("dl", "libdl.so.2")];
/// Rust's standard library asks for these too, and needs nothing of them.
const UNNEEDED: [&str; 3] = ["rt", "util", "m"];
/// `src/stand_ins.rs` defines each, with `stacktick_` in front.
const STAND_INS: [(&str, &str); 7] = [
    ("stat", "stat"),
    ("stat64", "stat"),
    ("lstat", "lstat"),
    ("lstat64", "lstat"),
    ("fstat", "fstat"),
    ("fstat64", "fstat"),
    ("_dl_find_object", "dl_find_object"),
];

fn main() {
    // Linked against empty libraries, our imports name no symbol version of this machine's glibc.
    let stubs = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (name, soname) in NEEDED {
        make_stub(&stubs.join(format!("lib{name}.so")), soname);
    }
    for name in UNNEEDED {
        fs::write(stubs.join(format!("lib{name}.a")), "!<arch>\n").expect("OUT_DIR is writable");
    }
    link_with(&format!("-L{}", stubs.display()));
    link_with("-Wl,--push-state,--no-as-needed,-lpthread,-ldl,-lc,--pop-state");
    for (name, stand_in) in STAND_INS {
        link_with(&format!("-Wl,--defsym={name}=stacktick_{stand_in}"));
    }
    // Our own uses of a hook's name mean the hook, however the library is loaded. Plain -Bsymbolic
    // would also make `dlsym` find the hook in place of the real function.
    link_with("-Wl,-Bsymbolic-functions");
    // Signal handlers and thread destructors point into the library for good.
    link_with("-Wl,-z,nodelete");
}

fn link_with(argument: &str) {
    println!("cargo::rustc-cdylib-link-arg={argument}");
}

fn make_stub(path: &Path, soname: &str) {
    let mut compiler = cc::Build::new().get_compiler().to_command();
    compiler.args(["-shared", "-nostdlib", "-xc", "/dev/null", "-o"]).arg(path);
    let status = compiler.arg(format!("-Wl,-soname,{soname}")).status();
    assert!(status.expect("there is a C compiler").success(), "{soname} did not link");
}
