//! On AArch64 no thread is borrowed.

use std::path::Path;

use anyhow::{Result, bail};

use super::INSTEAD;
use crate::attach::Target;

pub fn check(_: &Target) -> Result<()> {
    bail!(
        "it is not a JVM, and on AArch64 no other process can be made to load the agent; {INSTEAD}"
    )
}

pub fn inject(target: &Target, _: &Path, _: i32) -> Result<()> {
    check(target)
}
