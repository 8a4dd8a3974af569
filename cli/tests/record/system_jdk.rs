//! The system's own JDK, which is the only one that plain `./test` has.

use std::process::Command;

use stacktick_testkit::{Jdk, workload};
use tempfile::TempDir;

use crate::common::Recorded;

#[test]
fn a_jvm_has_whole_stacks_of_all_four_events() {
    let (jdk, classes) = (Jdk::of_system(), TempDir::new().unwrap());
    jdk.compile(&[workload("jvm/FourEvents.java")], classes.path());
    let mut java = Command::new(jdk.bin("java"));
    java.arg("-cp").arg(classes.path()).arg("FourEvents");
    Recorded::new(&["-e", "cpu,wall,alloc,lock"], &java).assert_has_four_events();
}
