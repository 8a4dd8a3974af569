use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Frame, FrameKind, Line, Location, Process, Profile, Thread, ThreadRole};

fn profile_of(stacks: &[(&str, u64)]) -> Profile {
    let mut builder = ProfileBuilder::default();
    for (stack, weight) in stacks {
        builder.add(&stack.split(';').collect::<Vec<_>>(), *weight);
    }
    builder.profile
}

fn folded(profile: &Profile, spelling: Spelling) -> Vec<String> {
    let tree = CallTree::new(profile, spelling);
    let leaves = tree.preorder().into_iter().filter(|(id, _)| tree.nodes[*id].own.weight > 0);
    let line = |(id, _)| format!("{} {}", tree.path(id).join(";"), tree.nodes[id].own.weight);
    leaves.map(line).collect()
}

fn chosen(selection: Selection, profile: &Profile) -> Vec<String> {
    folded(&selection.apply(profile).unwrap(), Spelling::default())
}

fn named(wanted: &'static str) -> Option<NameFilter> {
    Some(Box::new(move |name| name == wanted))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn totals_equal_a_count_of_each_stack_even_with_recursion(
        stacks in prop::collection::vec((prop::collection::vec("[a-d]", 1..8), 1..9u64), 1..30),
    ) {
        let mut builder = ProfileBuilder::default();
        let mut expected = BTreeMap::<&str, (u64, u64)>::new();
        for (names, weight) in &stacks {
            let mut names: Vec<_> = names.iter().map(String::as_str).collect();
            builder.add(&names, *weight);
            expected.entry(names[names.len() - 1]).or_default().0 += weight;
            names.sort_unstable();
            names.dedup();
            names.into_iter().for_each(|name| expected.entry(name).or_default().1 += weight);
        }
        let profile = Selection::default().apply(&builder.profile).unwrap();
        let tree = CallTree::new(&profile, Spelling::default());
        let entry = |row: Totals| (&*tree.labels[row.label].text, (row.own.weight, row.total.weight));
        prop_assert_eq!(tree.totals().into_iter().map(entry).collect::<BTreeMap<_, _>>(), expected);
    }
}

#[test]
fn a_stack_of_a_hundred_thousand_frames_needs_no_recursion() {
    let mut builder = ProfileBuilder::default();
    builder.add(&vec!["again"; 100_000], 2);
    let profile = Selection::default().apply(&builder.profile).unwrap();
    let rows = CallTree::new(&profile, Spelling::default()).totals();
    assert_eq!((rows.len(), rows[0].own.weight, rows[0].total.weight), (1, 2, 2));
}

#[test]
fn include_and_exclude_judge_whole_stacks_and_leave_no_unused_names() {
    let profile = profile_of(&[("main;a;x", 1), ("main;a;secret", 2), ("main;b", 4)]);
    let selection =
        Selection { include: named("a"), exclude: named("secret"), ..Default::default() };
    let result = selection.apply(&profile).unwrap();
    assert_eq!(folded(&result, Spelling::default()), ["main;a;x 1"]);
    assert_eq!(result.functions.len(), 3);
}

#[test]
fn hidden_frames_give_their_weight_to_their_caller_and_no_sample_is_dropped() {
    let mut profile =
        profile_of(&[("main;glue;f", 1), ("main;f", 2), ("main;glue", 4), ("glue", 8)]);
    let glue = profile.locations.iter().nth(1).unwrap().0;
    profile.locations[glue].frames[0].hidden = true;
    assert_eq!(chosen(Selection::default(), &profile), ["glue 8", "main 4", "main;f 3"]);
    let all = Selection { hidden_frames: true, ..Default::default() };
    assert_eq!(chosen(all, &profile), ["glue 8", "main;f 2", "main;glue 4", "main;glue;f 1"]);
}

#[test]
fn a_time_range_includes_its_start_and_not_its_end() {
    let mut builder = ProfileBuilder::default();
    for (name, seconds) in [("early", 1), ("start", 2), ("end", 3)] {
        builder.add(&[name], 1).time_ns = seconds * 1_000_000_000;
    }
    let [from, to] = [2, 3].map(|seconds| Some(Duration::from_secs(seconds)));
    let range = || Selection { from, to, ..Default::default() };
    assert_eq!(chosen(range(), &builder.profile), ["start 1"]);
    let error = range().apply(&profile_of(&[("untimed", 1)])).unwrap_err();
    assert!(error.to_string().contains("no timestamps"), "{error}");
}

#[test]
fn threads_are_chosen_by_id_name_or_wildcard_and_a_miss_lists_the_choices() {
    let mut builder = ProfileBuilder::default();
    let process = builder.process(Process { pid: 7, name: "java".into(), ..Default::default() });
    for (tid, name) in [(7, "main"), (8, "pool-1-thread-1"), (9, "pool-2-thread-1")] {
        let role = ThreadRole::Application;
        let thread = builder.thread(Thread { process, tid, name: name.into(), role });
        builder.add(&["run"], tid).thread = thread;
    }
    let choose = |name: &str| {
        let selection = Selection { threads: vec![name.into()], ..Default::default() };
        let spelling = Spelling { threads: true, processes: true, lines: false };
        selection.apply(&builder.profile).map(|profile| folded(&profile, spelling))
    };
    assert_eq!(choose("7").unwrap(), ["[java pid=7];[main tid=7];run 7"]);
    assert_eq!(choose(" main ").unwrap(), choose("7").unwrap());
    assert_eq!(choose("pool-*-thread*").unwrap().len(), 2);
    assert_eq!(choose("*2*").unwrap(), ["[java pid=7];[pool-2-thread-1 tid=9];run 9"]);
    let error = choose("pool").unwrap_err().to_string();
    assert!(error.contains("--thread: choose from [main tid=7], [pool-1"), "{error}");
}

#[test]
fn lines_are_spelled_as_java_spells_them() {
    let mut builder = ProfileBuilder::default();
    let cases = [
        ("Map.java", FrameKind::C2, Line::Number(564), "f (Map.java:564)"),
        ("Map.java", FrameKind::Java, Line::NativeMethod, "f (Native Method)"),
        ("Map.java", FrameKind::C1, Line::Unknown, "f (Map.java)"),
        ("", FrameKind::Interpreted, Line::Unknown, "f (Unknown Source)"),
        ("/src/table.c", FrameKind::Native, Line::Number(88), "f (table.c:88)"),
        ("", FrameKind::Native, Line::Unknown, "f"),
    ];
    for (file, kind, line, expected) in cases {
        let frame = Frame { line, ..builder.frame("f", file, kind) };
        assert_eq!(frame_name(&builder.profile, &frame, true), expected);
        assert_eq!(frame_name(&builder.profile, &frame, false), "f");
    }
}

#[test]
fn a_node_takes_the_kind_in_which_it_mostly_ran() {
    let mut builder = ProfileBuilder::default();
    let [outer, inner] = ["outer", "inner"].map(|name| builder.frame(name, "", FrameKind::C2));
    let frames = vec![outer, Frame { inlined: true, ..inner }];
    let location = builder.location(Location { frames, ..Default::default() });
    let compiled = builder.call(None, location);
    builder.add(&["outer", "inner"], 2);
    builder.add(&["outer", "inner"], 3).stack = compiled;
    builder.add(&["outer"], 2);
    let tree = CallTree::new(&builder.profile, Spelling::default());
    let kinds: Vec<_> = tree.nodes.rows().iter().map(|node| (node.kind, node.inlined)).collect();
    assert_eq!(kinds, [(FrameKind::Native, false), (FrameKind::C2, true)]);
}

#[test]
fn overruns_add_weight_but_no_certainty() {
    let margin = |weight, observations| {
        let mut builder = ProfileBuilder::default();
        for name in ["a", "b"].repeat(50) {
            builder.add(&[name], weight).observations = observations;
        }
        let tree = CallTree::new(&builder.profile, Spelling::default());
        tree.totals()[0].own.margin_of_error(&tree.total).map(|margin| (margin * 1000.0).round())
    };
    // Half of 100 samples is 50% ±9.6, and of 400 is ±4.9.
    assert_eq!([margin(1, 1), margin(4, 1), margin(4, 4)], [96.0, 96.0, 49.0].map(Some));
    assert_eq!(margin(4, 0), None);
}

#[test]
fn escaping_disarms_control_characters_and_keeps_other_text() {
    assert_eq!(escape_for_terminal("größe<T>"), "größe<T>");
    let escaped = escape_for_terminal("\x1b[2J\n\u{9b}\u{202e}");
    assert_eq!(escaped, r"\u{1b}[2J\n\u{9b}\u{202e}");
}
