//! C libraries other than the machine's own.

use std::path::PathBuf;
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

    /// Its programs run on this machine, with that library.
    pub fn compiler(self) -> Command {
        let mut gcc = Command::new(if self == Self::Musl { "musl-gcc" } else { "gcc" });
        gcc.args(["-O2", "-g", "-fomit-frame-pointer", "-pthread"]);
        if let Self::Glibc(minor) = self {
            let root = Self::glibc_root(minor).display().to_string();
            gcc.args([
                format!("--sysroot={root}"),
                format!("-B{root}/usr/lib64"),
                format!("-L{root}/lib64"),
                format!("-L{root}/usr/lib64"),
                format!("-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2"),
                format!("-Wl,--disable-new-dtags,-rpath,{root}/lib64"),
            ]);
        }
        gcc
    }
}
