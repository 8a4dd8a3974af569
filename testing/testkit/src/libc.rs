//! C libraries other than the machine's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Libc {
    /// By its minor version.
    Glibc(u32),
    Musl,
}

impl Libc {
    pub const ALL: [Self; 4] = [Self::Glibc(17), Self::Glibc(28), Self::Glibc(34), Self::Musl];

    /// A folder that can serve as the root.
    pub fn glibc_root(minor: u32) -> PathBuf {
        tool(&format!("glibc2.{minor}/x86_64-conda-linux-gnu/sysroot"))
    }

    /// Takes a command, and runs it in a root folder that has only that glibc, the tools, and the
    /// `shared` folders in their usual places.
    pub fn in_glibc_root(minor: u32, shared: &[&Path]) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(["--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        bwrap.arg("--ro-bind").arg(Self::glibc_root(minor).join("lib64")).arg("/lib64");
        for folder in [tool("").as_path()].iter().chain(shared) {
            bwrap.arg("--bind").args([folder, folder]);
        }
        bwrap.args(["--chdir", "/"]);
        bwrap
    }

    /// Its programs run on this machine, with that library.
    pub fn compiler(self) -> Command {
        let mut gcc = Command::new(if self == Self::Musl { "musl-gcc" } else { "gcc" });
        // Alpine's compiler asks for the header by itself, but Debian's wrapper for musl does not.
        gcc.args(["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-Wl,--eh-frame-hdr"]);
        if let Self::Glibc(minor) = self {
            let root = Self::glibc_root(minor).display().to_string();
            gcc.args([
                format!("--sysroot={root}"),
                format!("-B{root}/usr/lib64"),
                format!("-L{root}/lib64"),
                format!("-L{root}/usr/lib64"),
                format!("-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"),
                format!("-Wl,--disable-new-dtags,-rpath,{root}/lib64"),
                // A `libgcc_s` for `pthread_exit` that asks for no newer glibc.
                format!("-Wl,-rpath,{}", tool("jdk21/lib").display()),
            ]);
        }
        gcc
    }
}
