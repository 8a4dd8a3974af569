//! Sampled chains against the VM's own stack traces from the same place.

use crate::common::{Recorded, Stacks};
use crate::{GAP, LATEST, SDKS, UNCERTAIN, Way, command, has, record};

const CONSTRUCTS: usize = 13;
const HOT: &str = "Job.burn";

/// The frames that await `Job.burn` or call it, outermost first, as `--lines` spells them.
fn expected(trace: &str) -> Vec<String> {
    let mut frames = Vec::new();
    let mut has_gap = false;
    for line in trace.lines().skip(1).filter(|line| !line.is_empty()) {
        if let Some((_, frame)) = line.strip_prefix('#').and_then(|line| line.split_once(' ')) {
            let (name, place) = frame.trim().trim_end_matches(')').rsplit_once(" (").unwrap();
            // The URL may have colons, and only the JIT adds a column.
            let line = place.split(':').find(|part| part.parse::<u32>().is_ok()).unwrap();
            frames.push(format!("{name}:{line}"));
        } else if !std::mem::replace(&mut has_gap, true) {
            frames.push(GAP.to_owned());
        }
    }
    frames.reverse();
    frames
}

/// Keeps the line of each frame outside `Job.burn`, and the samples in the work below it.
fn hot_stacks(recorded: &Recorded) -> Stacks {
    let without_file = |frame: &String| match frame.rsplit_once(" (") {
        Some((name, place)) => {
            format!("{name}:{}", place.trim_end_matches(')').rsplit(':').next().unwrap())
        }
        None => frame.clone(),
    };
    let all = recorded.stacks(&["--lines", "--include", "^spin$"]).0.into_iter();
    let outside = |frames: &[String]| {
        let outer = frames.iter().take_while(|frame| !frame.starts_with(HOT));
        // The JIT compiles the work from inside it, which marks the same chain.
        outer.filter(|frame| *frame != UNCERTAIN).map(without_file).collect()
    };
    Stacks(all.map(|(frames, weight)| (outside(&frames), weight)).collect())
}

fn chains_equal_stack_traces(sdk: &str, way: Way) {
    let recorded = record(command(sdk, way, "chains").arg("200"));
    let (hot, output) = (hot_stacks(&recorded), recorded.stdout());
    let traces: Vec<_> = output.split("== ").filter_map(|it| it.split_once('\n')).collect();
    assert_eq!(traces.len(), CONSTRUCTS, "{output}");
    let chains: Vec<_> = traces.iter().map(|(_, trace)| expected(trace)).collect();
    let names = |frames: &[String], name: &str| frames.iter().any(|it| it.starts_with(name));
    let wrong = hot.matching(|frames| !chains.iter().any(|chain| chain == frames));
    for ((name, _), chain) in traces.iter().zip(&chains) {
        assert!(has(chain, GAP) && names(chain, name), "{chain:?}");
        // A wrong chain that does not say whose it is counts against every construct.
        let wrong = wrong.matching(|frames| {
            names(frames, name) || !traces.iter().any(|(other, _)| names(frames, other))
        });
        let right = hot.matching(|frames| frames == chain).weight();
        assert!(
            right >= 30 && right as f64 >= 0.97 * (right + wrong.weight()) as f64,
            "{name} on {sdk} {way:?}: {right} samples have {chain:?}, against these:\n{wrong}"
        );
    }
    println!("{sdk} {way:?}: {} of {} are wrong", wrong.weight(), hot.weight());
    assert!(recorded.profile().warnings.iter().all(|it| !it.contains("awaiters")));
}

#[test]
fn chains_in_an_executable_equal_the_vms_stack_traces() {
    SDKS.iter().for_each(|sdk| chains_equal_stack_traces(sdk, Way::Executable));
}

#[test]
fn chains_in_a_snapshot_equal_the_vms_stack_traces() {
    SDKS.iter().for_each(|sdk| chains_equal_stack_traces(sdk, Way::Snapshot));
}

#[test]
fn chains_under_the_jit_equal_the_vms_stack_traces() {
    SDKS.iter().for_each(|sdk| chains_equal_stack_traces(sdk, Way::Jit));
}

#[test]
fn two_callers_of_the_same_work_get_their_shares() {
    for way in [Way::Executable, Way::Jit] {
        let recorded = record(command(LATEST, way, "hazards").args(["shares", "2500"]));
        let hot = recorded.stacks(&[]).through(&["spin"]);
        // Samples fall on the kernel's ticks, which may be 10 ms apart.
        let tolerance = 4.5 * (0.75 * 0.25 / 250.0_f64).sqrt();
        for (caller, wanted) in [("heavy", 0.75), ("light", 0.25)] {
            let share = hot.through(&["main", "shares", caller, GAP, "shared"]).share_of(&hot);
            println!("{way:?}: {caller} has {share:.3} of {}", hot.weight());
            assert!((share - wanted).abs() < tolerance, "{caller} has {share}:\n{hot}");
        }

        let machine = recorded.stacks(&["--no-awaiters"]).through(&["spin"]);
        assert_eq!(machine.weight(), hot.weight());
        machine.assert_most(1.0, |frames| !has(frames, GAP) && !has(frames, "heavy"));
        machine.assert_most(0.97, |frames| {
            has(frames, "start_thread") && has(frames, "_microtaskLoop") && has(frames, "shared")
        });
    }
}
