//! Moving objects, endless chains, native code, and a VM that wants SIGPROF.

use crate::common::{Recorded, Stacks};
use crate::{CUT, GAP, LATEST, SDKS, UNCERTAIN, Way, command, has, program, record, source};

const WAYS: [Way; 2] = [Way::Executable, Way::Jit];

fn scene(sdk: &str, way: Way, name: &str, milliseconds: u32) -> Recorded {
    record(command(sdk, way, "hazards").arg(name).arg(milliseconds.to_string()))
}

fn certain(stacks: &Stacks) -> Stacks {
    stacks.matching(|frames| !has(frames, UNCERTAIN))
}

#[test]
fn heavy_allocation_in_two_isolates_neither_crashes_nor_gives_a_wrong_chain() {
    for (sdk, way) in SDKS.into_iter().flat_map(|sdk| WAYS.map(|way| (sdk, way))) {
        let all = scene(sdk, way, "churn", 500).stacks(&[]);
        let hot = all.matching(|frames| frames.windows(2).any(|it| it == [GAP, "allocate"]));
        let is_whole = |frames: &[String]| {
            frames.windows(4).any(|it| it == ["churn", "request", GAP, "allocate"])
        };
        certain(&hot).assert_most(0.97, is_whole);
        assert!(hot.through(&["churn", "request", UNCERTAIN]).weight() > 0, "{hot}");
        assert!(hot.through(&["_RemoteRunner._run", "churn"]).weight() > 0, "{hot}");
        all.assert_most(0.98, |frames| !has(frames, "[broken]") && !has(frames, "[unloaded]"));
        println!("{sdk} {way:?}: {:.3} whole", hot.through(&["churn", "request"]).share_of(&hot));
    }
}

#[test]
fn a_long_chain_and_a_circular_one_are_cut_and_marked() {
    for (name, awaiter) in [("deep", "descend"), ("circle", "circle.waitForFirst")] {
        let hot = scene(LATEST, Way::Executable, name, 200).stacks(&[]).through(&["spin"]);
        hot.assert_most(0.97, |frames| {
            let awaiting = frames.iter().position(|frame| frame == GAP);
            frames[0] == CUT && has(frames, awaiter) && awaiting.is_some_and(|count| count <= 257)
        });
    }
}

#[test]
fn stacks_pass_through_native_calls_and_their_callbacks() {
    for (sdk, way) in SDKS.into_iter().flat_map(|sdk| WAYS.map(|way| (sdk, way))) {
        let recorded = scene(sdk, way, "ffi", 700);
        let all = recorded.stacks(&[]);
        let is_in = |frames: &[String], part| frames.iter().any(|frame| frame.contains(part));
        let native = all.matching(|frames| is_in(frames, "memset") && has(frames, "callNative"));
        assert!(native.weight() > 20, "{sdk} {way:?}:\n{all}");
        native.assert_most(0.97, |frames| frames[..4] == ["main", UNCERTAIN, GAP, "callNative"]);
        all.through(&["spin"]).assert_most(0.97, |frames| {
            frames[..3] == ["main", GAP, "callNative"]
                && is_in(frames, "qsort")
                && has(frames, "compare")
        });
    }
}

#[test]
fn time_in_calls_round_which_the_vm_blocks_sigprof_stays_with_them() {
    let all = scene(LATEST, Way::Executable, "read", 700).stacks(&[]).through(&["readZeros"]);
    let reading = all.matching(|frames| frames.last().unwrap().contains("read"));
    assert!(reading.share_of(&all) > 0.2, "{all}");
    all.assert_most(0.9, |frames| !frames.iter().any(|frame| frame.contains("sigmask")));
}

#[test]
fn the_vms_own_profiler_can_run_at_the_same_time() {
    let mut dart = program(LATEST, "dart");
    dart.args(["--profiler", "run"]).arg(source("hazards")).args(["shares", "1000"]);
    let hot = record(&dart).stacks(&[]).through(&["spin"]);
    assert!((250..=550).contains(&hot.weight()), "a second is 500 intervals:\n{hot}");
    hot.assert_most(0.97, |frames| frames[..2] == ["main", "shares"]);
}

#[test]
fn a_vm_with_another_layout_gets_plain_stacks_and_a_message() {
    let recorded = record(program("2.18", "dart").arg(source("old")));
    let message = recorded.stderr();
    assert!(message.contains("Dart 2.18") && message.contains("no awaiters"), "{message}");
    let dart = recorded.stacks(&[]).through(&["[dart code]"]);
    dart.assert_most(1.0, |frames| !has(frames, GAP));
    dart.assert_most(0.8, |frames| !has(frames, "[broken]"));
}
