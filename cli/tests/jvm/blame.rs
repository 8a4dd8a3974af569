//! Which inlined method a sample in compiled code belongs to.

use crate::common::{Recorded, Stacks};
use crate::{FAST, java, on_jdks};

fn warm(version: u32, words: &str) -> Stacks {
    Recorded::new(&FAST, &java(version, words)).stacks(&["--thread", "warm"])
}

on_jdks!(a_load_that_misses_the_cache_is_blamed: jdk_8 = 8, jdk_17 = 17, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn a_load_that_misses_the_cache_is_blamed(version: u32) {
    // In an unrolled loop, most loads are followed by more of their own method.
    warm(version, "-Xbatch -XX:-TieredCompilation -XX:LoopUnrollLimit=0 Blame chase 600")
        .through(&["Blame.chase"])
        .assert_most(0.95, |frames| frames.last().unwrap() == "Blame.load");
}

/// C1 describes few places, and fewer still in code that it compiled before we attached.
#[test]
fn a_method_beyond_a_branch_is_not_blamed_for_the_code_before_it() {
    for (version, sign) in [(11, '+'), (25, '-')] {
        let flags = format!("-XX:+UnlockDiagnosticVMOptions -XX:{sign}DebugNonSafepoints");
        let words = format!("{flags} -Xbatch -XX:TieredStopAtLevel=1 Blame branch 300");
        let all = warm(version, &words);
        all.assert_most(1.0, |frames| !frames.contains(&"Blame.never".into()));
        all.assert_most(0.5, |frames| frames.last().unwrap() == "Blame.compute");
    }
}

/// The samples in the case's own code once C2 has compiled it, from the case's frame on.
fn compiled(version: u32, flags: &str, case: &str) -> Stacks {
    let words = format!("-Xbatch -XX:-TieredCompilation {flags} Blame {case} 1200");
    let all = Recorded::new(&["-i", "4ms"], &java(version, &words)).stacks(&["--thread", "warm"]);
    let from_case = |(frames, weight): (Vec<String>, u64)| {
        let start = frames.iter().position(|frame| *frame == format!("Blame.{case}"))?;
        Some((frames[start..].to_vec(), weight))
    };
    Stacks(all.0.into_iter().filter_map(from_case).collect())
}

on_jdks!(a_division_is_blamed_and_not_the_xor_whose_row_covers_it);
fn a_division_is_blamed_and_not_the_xor_whose_row_covers_it(version: u32) {
    // By its row the xor gets nearly all. Zen 5 gives it a quarter, as the signal comes that late.
    compiled(version, "", "divide").assert_most(0.55, |frames| frames[1..] == ["Blame.quotient"]);
}

on_jdks!(the_zeroing_of_an_array_is_blamed_on_its_allocation);
fn the_zeroing_of_an_array_is_blamed_on_its_allocation(version: u32) {
    // G1's barrier has a fence, at which the store would truly wait for the zeroing.
    compiled(version, "-XX:+UseSerialGC", "allocate")
        .assert_most(0.85, |frames| frames.get(1).is_some_and(|frame| frame == "Blame.make"));
}

/// Older releases may give each division a row.
#[test]
fn divisions_that_cannot_be_told_apart_go_to_their_caller_with_a_doubt() {
    compiled(25, "", "divideTwice")
        .assert_most(0.55, |frames| frames[1..] == ["[Blame.divideTwice or inlined]"]);
}

#[test]
fn a_remainder_is_not_blamed_for_the_multiplications_of_a_call_before_it() {
    let all = compiled(25, "", "multiply");
    let mixing = |frames: &[String]| frames[1..] != ["Blame.rest"] && frames.len() > 1;
    all.assert_most(0.1, mixing);
}
