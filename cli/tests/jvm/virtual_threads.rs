//! The frames that a resumed virtual thread has left in the heap.

use crate::common::{Recorded, Stacks};
use crate::{FAST, configurations, is_whole, java, on_jdks, slowdown, stress_ms};

fn has_all_outer_frames(frames: &[String]) -> bool {
    let count = |name: &str| frames.iter().filter(|frame| *frame == name).count();
    frames[0] == "java.lang.VirtualThread.run"
        && count("Parked.outer") == 40
        && count("Parked.left") + count("Parked.right") == 1
}

fn working(run: &Recorded, options: &[&str]) -> Stacks {
    run.stacks(options).through(&["Parked.work"])
}

on_jdks!(a_resumed_thread_shows_its_outer_frames: jdk_21 = 21, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn a_resumed_thread_shows_its_outer_frames(version: u32) {
    for flags in configurations(version) {
        let rounds = if flags.ends_with("-Xint") { 10_000 } else { 150_000 };
        let words = format!("{flags} Parked {} {rounds} 0", 60 / slowdown().isqrt());
        let run = Recorded::new(&FAST, &java(version, &words));
        println!("with {flags}");
        working(&run, &[]).assert_most(0.98, has_all_outer_frames);
        working(&run, &["--thread", "left"])
            .assert_most(0.98, |frames| frames.contains(&"Parked.left".into()));
        let unnamed = working(&run, &["--threads"]).through(&["Parked.right"]);
        unnamed.assert_most(1.0, |frames| frames[0].starts_with("[VirtualThread #"));
    }
}

on_jdks!(a_stack_is_whole_or_marked_while_its_chunks_move: jdk_21 = 21, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn a_stack_is_whole_or_marked_while_its_chunks_move(version: u32) {
    let repeats = stress_ms(1000) / slowdown().pow(2);
    for collector in ["G1", "Z", "Shenandoah"] {
        let run = Recorded::new(
            &FAST,
            &java(version, &format!("-XX:+Use{collector}GC -Xmx32m Parked {repeats} 100 30")),
        );
        let work = working(&run, &[]);
        println!("{collector}: {} of {} whole", work.matching(is_whole).weight(), work.weight());
        work.matching(is_whole).assert_most(1.0, has_all_outer_frames);
        // Freezing and thawing must not repeat frames, nor join them to the carrier's.
        let all = run.stacks(&[]).through(&["Parked.outer"]);
        println!(
            "{} of {} whole:\n{}",
            all.matching(is_whole).weight(),
            all.weight(),
            all.matching(|frames| !is_whole(frames))
        );
        all.matching(is_whole).assert_most(1.0, |frames| {
            frames[0] == "java.lang.VirtualThread.run"
                && frames.iter().filter(|frame| *frame == "Parked.outer").count() <= 40
        });
    }
}

on_jdks!(a_stack_is_whole_while_its_frames_are_copied: jdk_21 = 21, jdk_25 = 25;
    others jdk_22 = 22, jdk_23 = 23, jdk_24 = 24, jdk_26 = 26, jdk_27 = 27);
fn a_stack_is_whole_while_its_frames_are_copied(version: u32) {
    let run = Recorded::new(&FAST, &java(version, &format!("Yields {}", stress_ms(1000))));
    let is_copying = |frame: &String| frame.starts_with("thaw<") || frame.starts_with("freeze<");
    let copying = run.stacks(&[]).matching(|frames| frames.iter().any(is_copying));
    copying.assert_most(0.97, |frames| {
        let is_carriers = frames.contains(&"java.lang.VirtualThread.runContinuation".into());
        is_whole(frames) && (is_carriers || frames[0] == "java.lang.VirtualThread.run")
    });
}
