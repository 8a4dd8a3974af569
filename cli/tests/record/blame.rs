//! A sample blames the instruction that was running.

use crate::EVERY_MS;
use crate::common::{Recorded, Stacks};
use crate::programs::case;

/// The stacks in the case's function, up to where they enter the kernel or a function is inlined.
fn leaves(name: &str) -> Stacks {
    let all = Recorded::new(EVERY_MS, &case("x86_64/blame.c", name)).stacks(&[]);
    let leaf = |(frames, weight): (Vec<String>, u64)| {
        let at = frames.iter().position(|frame| frame == name)?;
        Some((vec![frames.get(at + 1).unwrap_or(&frames[at]).clone()], weight))
    };
    Stacks(all.0.into_iter().filter_map(leaf).collect())
}

#[test]
fn a_load_that_misses_the_cache_and_not_the_addition_after_it() {
    leaves("straight").assert_most(0.95, |leaf| leaf == ["load"]);
}

#[test]
fn a_load_before_the_target_of_a_branch_that_was_not_taken() {
    leaves("guarded").assert_most(0.95, |leaf| leaf == ["load"]);
}

#[test]
fn a_taken_branch_and_not_the_code_that_it_skips() {
    let leaves = leaves("skipping");
    leaves.assert_most(1.0, |leaf| leaf != ["never"]);
    leaves.assert_most(0.8, |leaf| leaf == ["is_linked"]);
}

#[test]
fn a_call_and_neither_its_callee_nor_the_function_before_that() {
    leaves("dispatching").assert_most(1.0, |leaf| leaf == ["dispatching"]);
}

#[test]
fn a_store_that_faults_and_neither_of_its_neighbours() {
    leaves("faulting").assert_most(0.9, |leaf| leaf == ["touch"]);
}

#[test]
fn a_system_call_and_not_the_addition_after_it() {
    leaves("calling").assert_most(0.9, |leaf| leaf == ["enter_kernel"]);
}
