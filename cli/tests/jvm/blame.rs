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
