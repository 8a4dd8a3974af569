//! `report --asm` on JIT code.

use stacktick_testkit::text;

use crate::common::{Recorded, stacktick};
use crate::listing::instructions;
use crate::{java, on_jdks, slowdown};

const WIDE_KEY: u64 = 0x1a2b_4c5d_6e7f_5a6b;
const NARROW_KEY: u32 = 0x7c8d_9eaf;

fn record(version: u32, options: &[&str], flags: &str) -> Recorded {
    let (keys, time) = (format!("-Dwide={WIDE_KEY} -Dnarrow={NARROW_KEY}"), 1000 * slowdown());
    let apart = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Dividing::churn";
    Recorded::new(
        options,
        &java(version, &format!("-Xbatch {apart} {keys} {flags} Dividing {time}")),
    )
}

fn refusal(recorded: &Recorded, function: &str) -> String {
    let output = stacktick().arg("report").arg(recorded.path()).args(["--asm", function]).output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", text(&output.stdout));
    text(&output.stderr)
}

#[test]
fn no_character_of_a_constant_string_reaches_the_recording() {
    let flags = "-XX:-TieredCompilation -XX:CompileCommand=dontinline,Dividing::compare";
    let recorded = record(25, &["-i", "4ms"], &format!("{flags} -Dpassword=kmsuwy"));
    let listing = recorded.report(&["--asm", "Dividing.compare", "--top", "0"]);
    let texts = Vec::from_iter(instructions(&listing).into_iter().map(|it| it.text));
    assert!(texts.iter().filter(|text| text.contains('?')).count() >= 12, "{listing}");
    let is_own = |text: &&String| !["sp", "r15", "x28"].iter().any(|it| text.contains(it));
    let operands = texts.iter().filter(is_own).filter_map(|text| text.split_once(", "));
    for (_, operand) in operands {
        for character in "kmsuwy".chars().map(u32::from) {
            let numbers = [character, 16 + 4 * character].map(|it| format!("{it:#x}"));
            let mut words = operand.split(|it: char| !it.is_alphanumeric());
            assert!(!words.any(|word| numbers.iter().any(|it| it == word)), "{listing}");
        }
    }
}

on_jdks!(hot_code_has_its_samples_and_scopes_but_not_its_constants);
fn hot_code_has_its_samples_and_scopes_but_not_its_constants(version: u32) {
    for (flags, compiler) in [("-XX:-TieredCompilation", "C2"), ("-XX:TieredStopAtLevel=1", "C1")] {
        let recorded = record(version, &[], flags);
        let listing = recorded.report(&["--asm", "churn", "--top", "0"]);
        assert!(listing.contains(&format!("Dividing.churn, compiled by {compiler}")), "{listing}");
        let all = instructions(&listing);
        let inlined = "Dividing.java:21 > Dividing.look:14";
        assert!(all.iter().any(|it| it.scopes == inlined), "{listing}");
        let own: u64 = all.iter().map(|it| it.own).sum();
        assert!(own > 30, "{listing}");
        // qemu delivers a signal only between blocks of code.
        if slowdown() == 1 {
            let dividing = all.iter().filter(|it| it.text.contains("div ")).map(|it| it.own);
            assert!(4 * dividing.sum::<u64>() > own, "{listing}");
        }

        assert!(all.iter().any(|it| it.text.ends_with('?')), "{listing}");
        // AArch64 would show them in parts of 16 bits.
        for part in ["1a2b", "4c5d", "6e7f", "5a6b", "7c8d", "9eaf"] {
            let has_part = |text: &str| text.contains(part) && !text.contains("rip");
            assert!(!all.iter().any(|it| has_part(&it.text)), "{part}:\n{listing}");
        }
        let keys = [WIDE_KEY as u32, (WIDE_KEY >> 32) as u32, NARROW_KEY].map(u32::to_le_bytes);
        for compilation in recorded.profile().compilations.values() {
            assert!(!compilation.code.windows(4).any(|it| keys.iter().any(|key| key == it)));
        }
    }
}

#[test]
fn a_method_that_only_calls_is_said_not_to_be_kept() {
    let error = refusal(&record(25, &[], "-XX:TieredStopAtLevel=1"), "relay");
    assert!(error.contains("Dividing.relay: its JIT code was not kept"), "{error}");
}

#[test]
fn no_code_is_kept_on_request() {
    let recorded = record(25, &["--no-jit-code"], "");
    assert!(recorded.profile().compilations.is_empty());
    let error = refusal(&recorded, "churn");
    assert!(error.contains("without --no-jit-code"), "{error}");
}

#[test]
fn each_rotated_file_has_the_code_and_merged_files_share_it() {
    let flags = "-Xbatch -XX:TieredStopAtLevel=1 -XX:-UseOnStackReplacement Dividing 3000";
    let recorded = Recorded::new(&["--rotate", "1s"], &java(25, flags));
    let entries = std::fs::read_dir(&recorded.folder).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(entries.filter(|it| it.extension().is_some_and(|it| it == "tick")));
    let listing = |files: &[_]| {
        text(
            &stacktick()
                .arg("report")
                .args(files)
                .args(["--asm", "churn"])
                .output()
                .unwrap()
                .stdout,
        )
    };
    let own = |listing: &str| instructions(listing).iter().map(|it| it.own).sum::<u64>();
    let apart = Vec::from_iter(files.chunks(1).map(|file| own(&listing(file))));
    assert!(apart.iter().filter(|&&samples| samples > 0).count() >= 2, "{apart:?}");
    let merged = listing(&files);
    assert!(own(&merged) >= apart.iter().sum(), "{apart:?}\n{merged}");
    assert_eq!(merged.matches("Dividing.churn, compiled by C1 as").count(), 1, "{merged}");
}
