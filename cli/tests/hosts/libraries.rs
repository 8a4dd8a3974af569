//! Libraries that are gone by the end keep their right names.

use crate::common::Recorded;
use crate::programs::{built, case};
use crate::{EVERY_MS, assert_near, whole};

/// Of one length, so that the libraries have the same layout.
const NAMES: [&str; 2] = ["apple", "lemon"];
const TURNS: usize = 15;

fn check(name: &str, build_id: &str) {
    let [apple, lemon] = NAMES
        .map(|name| built("plugin.c", &["-shared", "-fPIC", &format!("-DNAME={name}"), build_id]));
    let turns = [&apple, &lemon, &lemon].into_iter().cycle().take(TURNS);
    let recorded = Recorded::new(EVERY_MS, case("plugins.c", name).args(turns));
    assert!(recorded.reported("same_address") > 0.0, "no library took another's address");
    let (all, true_ms) = (recorded.stacks(&[]), recorded.reported("burn_ms"));
    for (name, share) in NAMES.into_iter().zip([1.0 / 3.0, 2.0 / 3.0]) {
        assert_near(&whole(&all, name).through(&["enter", name, "burn"]), true_ms * share, &all);
    }
}

#[test]
fn a_library_is_deleted_and_replaced() {
    check("deleted", "-Wl,--build-id");
}

#[test]
fn a_library_is_overwritten() {
    check("overwritten", "-Wl,--build-id");
}

#[test]
fn a_library_without_a_build_id_is_deleted_and_replaced() {
    check("deleted", "-Wl,--build-id=none");
}

#[test]
fn a_library_without_a_build_id_is_overwritten() {
    check("overwritten", "-Wl,--build-id=none");
}
