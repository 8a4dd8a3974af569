//! What we write, we read again.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stacktick_formats::{read, write_jfr, write_pprof};
use stacktick_profile::query::{ProfileBuilder, Spelling};
use stacktick_profile::{Profile, Sample};

use crate::{folded, label, measured, only, shop, tally, written};

const DETAILED: Spelling = Spelling { lines: true, threads: true, processes: true };

fn through_pprof(profile: &Profile) -> Profile {
    read(&written(|out| write_pprof(profile, out))[..]).unwrap()
}

fn through_jfr(profile: &Profile) -> Profile {
    read(&written(|out| write_jfr(profile, out))[..]).unwrap()
}

#[test]
fn pprof_keeps_events_lines_threads_labels_and_warnings() {
    let (before, after) = (shop::profile(), through_pprof(&shop::profile()));
    assert_eq!((&after.events, &after.warnings), (&before.events, &before.warnings));
    assert_eq!(
        (after.start_unix_ns, after.duration_ns),
        (before.start_unix_ns, before.duration_ns)
    );
    for event in before.events.rows() {
        let [before, after] = [&before, &after].map(|profile| {
            let one = only(&event.name, profile);
            let context =
                |s: &Sample| format!("{:?}", (s.state, s.labels.map(|id| &one.label_sets[id])));
            (folded(&one, DETAILED), measured(&one, context))
        });
        assert_eq!(after, before);
    }
}

#[test]
fn jfr_keeps_events_threads_times_and_classes() {
    let (before, after) = (shop::profile(), through_jfr(&shop::profile()));
    assert_eq!(after.events, before.events);
    assert_eq!(
        (after.start_unix_ns, after.duration_ns),
        (before.start_unix_ns, before.duration_ns)
    );
    for event in before.events.rows() {
        let [before, after] = [&before, &after].map(|profile| {
            let one = only(&event.name, profile);
            let context =
                |s: &Sample| format!("{:?}", (s.time_ns, s.state, label(&one, s, "class")));
            (
                folded(&one, Spelling { threads: true, ..Spelling::default() }),
                measured(&one, context),
            )
        });
        assert_eq!(after, before);
    }
}

#[test]
fn the_number_of_samples_and_their_error_survive_every_chain_of_exports() {
    let mut profile = shop::profile();
    let originals = std::mem::take(&mut profile.samples);
    for (round, factor) in (0..300).zip([1, 1, 4, 5, 1, 40].into_iter().cycle()) {
        profile.samples.extend(originals.iter().map(|sample| Sample {
            time_ns: sample.time_ns + round * 2000 * shop::MS,
            weight: sample.weight * factor,
            ..*sample
        }));
    }
    let [pprof, jfr] = [through_pprof(&profile), through_jfr(&profile)];
    for copy in [through_pprof(&pprof), through_jfr(&pprof), through_pprof(&jfr), pprof, jfr] {
        for event in profile.events.rows() {
            let [before, after] = [&profile, &copy].map(|whole| tally(&only(&event.name, whole)));
            assert_eq!((after.weight, after.samples), (before.weight, before.samples), "{event:?}");
            assert!((after.squares / before.squares - 1.0).abs() < 0.05, "{after:?} {before:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_stacks_survive_every_format(
        samples in vec((vec("[ab]{1,2}|[a-c.;: 0-9é🦀]{1,6}", 1..6), 1..50u64), 1..20),
    ) {
        let mut builder = ProfileBuilder::default();
        for (names, weight) in &samples {
            builder.add(&names.iter().map(String::as_str).collect::<Vec<_>>(), *weight);
        }
        let text = folded(&builder.profile, Spelling::default());
        prop_assert!(text.lines().is_sorted(), "{}", text);
        let from_text = read(text.as_bytes()).unwrap();
        let total: u64 = from_text.samples.iter().map(|sample| sample.weight).sum();
        prop_assert_eq!(total, samples.iter().map(|sample| sample.1).sum::<u64>());
        for after in [from_text, through_pprof(&builder.profile), through_jfr(&builder.profile)] {
            prop_assert_eq!(&folded(&after, Spelling::default()), &text);
        }
    }
}
