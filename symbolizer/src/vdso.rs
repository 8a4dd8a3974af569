//! The kernel's library, which has no file.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::read::elf::FileHeader;

use crate::elf::{Elf, Header};
use crate::error::Result;

pub const PATH: &str = "[vdso]";

/// A copy of this process's vDSO. Every 64-bit process under one kernel has the same.
pub fn own() -> Result<Elf> {
    // SAFETY: `getauxval` has no preconditions.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let memory = File::open("/proc/self/mem")?;
    let mut bytes = vec![0; size_of::<Header>()];
    memory.read_exact_at(&mut bytes, start)?;
    // The section headers come last.
    let header = Header::parse(&*bytes)?;
    let headers_size = usize::from(header.e_shnum(LE)) * usize::from(header.e_shentsize(LE));
    bytes.resize(header.e_shoff(LE) as usize + headers_size, 0);
    memory.read_exact_at(&mut bytes, start)?;
    Elf::new(PATH.as_ref(), bytes)
}
