//! The stubs and inlined intrinsics that HotSpot writes by hand, each with a frame of its own shape.

use crate::common::Recorded;
use crate::{FAST, is_whole, java, on_jdks, stress_ms};

/// Those that move the stack pointer far, or compute in the frame pointer's register.
const AWKWARD: &str = "SHA-256|SHA-512|tan|pow|indexOf";

// `STACKTICK_STRESS_MS` tries every kind, with each width of vectors.
on_jdks!(a_stack_is_whole_in_any_intrinsic);
fn a_stack_is_whole_in_any_intrinsic(version: u32) {
    let (kinds, widths) = match stress_ms(0) {
        0 => (AWKWARD, &[""][..]),
        _ => (".*", &["-XX:UseAVX=3", "-XX:UseAVX=2", "-XX:UseAVX=0"][..]),
    };
    for width in widths {
        // A width that the CPU or the JDK lacks is lowered.
        let flags = format!("{width} -Xbatch -XX:-TieredCompilation -XX:CompileThreshold=500");
        let words = format!("{flags} Intrinsics {} {kinds}", stress_ms(300));
        let main = Recorded::new(&FAST, &java(version, &words)).stacks(&["--thread", "main"]);
        println!("JDK {version} {width}: {:.4}", main.matching(is_whole).share_of(&main));
        main.assert_most(0.99, is_whole);
        main.assert_most(0.999, |frames| !frames.last().unwrap().starts_with("StubRoutines"));
        let working = main
            .matching(is_whole)
            .matching(|frames| frames.iter().any(|frame| frame.starts_with("Intrinsics.lambda")));
        working.assert_most(1.0, |frames| frames.contains(&"Intrinsics.main".into()));
    }
}
