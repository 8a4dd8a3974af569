use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use stacktick_profile::Profile;
use stacktick_profile::recording::{Error, read};

use crate::script::{Whole, WrittenChunk, record, samples_in, samples_of, scripts};
use crate::{header, seeded};

fn warns(profile: &Profile) -> bool {
    profile.warnings.iter().any(|warning| warning.contains("cut or damaged"))
}

/// Whether each frame that was found is the true one, or a marker in its place.
fn invents_nothing(found: &Whole, truth: &Whole) -> bool {
    found.stack.len() <= truth.stack.len()
        && (found.stack.iter().zip(&truth.stack)).all(|(found, truth)| {
            found.is_part_of(truth) || ["[lost]", "[broken]"].contains(&found.name())
        })
        && (found.stack.len() == truth.stack.len()
            || found.stack.last().is_some_and(|root| root.name().starts_with('[')))
}

fn check(damaged: &[u8], chunks: &[WrittenChunk], harm: Range<usize>) -> Result<(), TestCaseError> {
    let profile = read(damaged).unwrap();
    prop_assert!(warns(&profile), "{:?}", profile.warnings);
    let (hit, intact): (Vec<_>, Vec<_>) = (chunks.iter())
        .partition(|chunk| chunk.bytes.start < harm.end && harm.start < chunk.bytes.end);
    let (found, expected) = (samples_of(&profile), samples_in(intact.iter().copied()));
    let measure = |sample: &Whole| (sample.unix_us, sample.weight, sample.event.clone());
    let measures = |samples: &[Whole]| samples.iter().map(measure).collect::<Vec<_>>();
    prop_assert_eq!(measures(&found), measures(&expected));
    for (found, truth) in found.iter().zip(&expected) {
        prop_assert!(invents_nothing(found, truth), "{found:?}\nis not\n{truth:?}");
    }
    let depends_on_harm = |chunk: &WrittenChunk| {
        hit.iter().any(|hit| hit.scope == chunk.scope && hit.bytes.start < chunk.bytes.start)
    };
    for truth in samples_in(intact.into_iter().filter(|chunk| !depends_on_harm(chunk))) {
        prop_assert!(found.contains(&truth), "{truth:?} has changed");
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_cut_keeps_every_chunk_before_it(steps in scripts(), at: Index) {
        let (file, chunks) = record(&steps);
        let len = 8 + at.index(file.len() - 8);
        let profile = read(&file[..len]).unwrap();
        let kept = chunks.iter().filter(|chunk| chunk.bytes.end <= len);
        prop_assert_eq!(samples_of(&profile), samples_in(kept));
        // A cut between two chunks leaves a sound recording of a shorter run.
        prop_assert_eq!(warns(&profile), chunks.iter().all(|chunk| chunk.bytes.start != len));
    }

    #[test]
    fn changed_bytes_cost_only_their_chunks(
        steps in scripts(),
        at: Index,
        noise in vec(1..=255u8, 3..200),
    ) {
        let (mut file, chunks) = record(&steps);
        let start = at.index(file.len());
        // The file's header and three chunks are always there, and one of them must survive.
        let harm = start..(start + noise.len()).min(file.len()).min(start + file.len() / 4);
        file[harm.clone()].iter_mut().zip(noise).for_each(|(byte, noise)| *byte ^= noise);
        check(&file, &chunks, harm)?;
    }

    #[test]
    fn a_torn_append_does_not_take_the_next_chunk_with_it(
        steps in scripts(),
        which: Index,
        at: Index,
    ) {
        let (mut file, chunks) = record(&steps);
        let torn = which.get(&chunks).bytes.clone();
        // Short of the last byte, which the next chunk's first could stand in for.
        let harm = torn.start + 1 + at.index(torn.len() - 2)..torn.end;
        file.drain(harm.clone());
        check(&file, &chunks, harm)?;
    }
}

#[test]
fn no_flipped_bit_in_the_fixture_goes_unnoticed() {
    const CLOSED_FLAG: usize = 9;
    let sound = read(crate::fixture::VERSION_1).unwrap();
    for bit in (0..crate::fixture::VERSION_1.len() * 8).filter(|&bit| bit != CLOSED_FLAG * 8) {
        let mut file = crate::fixture::VERSION_1.to_vec();
        file[bit / 8] ^= 1 << (bit % 8);
        assert_ne!(read(&file[..]).unwrap().warnings, sound.warnings, "bit {bit}");
    }
}

#[test]
fn other_files_are_refused_and_an_empty_run_is_not() {
    for file in [&b""[..], b"main;parse 3\n", b"\x7fELF\x02\x01\x01"] {
        assert!(matches!(read(file), Err(Error::NotARecording)), "{file:?}");
    }
    let empty = read(&header()[..]).unwrap();
    assert_eq!((empty.samples.len(), empty.warnings.len()), (0, 0));
}
