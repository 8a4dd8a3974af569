//! Bombs and damage. "Quick" is judged by how much of a file was read, never by the clock.

use std::io::Cursor;

use stacktick_formats::{Error, read, write_jfr, write_pprof};
use stacktick_testkit::Metered;

use crate::{gzip, shop, written};

const BOMB_BYTES: usize = 14 << 20;

/// gzip members may follow one another, so one megabyte of `unit` is packed only once. `noise`
/// bytes in the header of each lower the ratio.
fn bomb(start: &[u8], unit: &[u8], noise: usize) -> Vec<u8> {
    const HAS_COMMENT: u8 = 0x10;
    let mut member = gzip(&unit.repeat((1 << 20) / unit.len()));
    member[3] |= HAS_COMMENT;
    member.splice(10..10, vec![b'x'; noise].into_iter().chain([0]));
    [gzip(start), member.repeat(BOMB_BYTES / member.len())].concat()
}

#[track_caller]
fn assert_refused_within(read_bytes: u64, bomb: Vec<u8>) {
    let mut input = Cursor::new(bomb);
    let (result, peak) = Metered::peak(|| read(&mut input).map(drop));
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Bomb | Error::TooLarge | Error::BadLine { .. }), "{error}");
    assert!(input.position() <= read_bytes, "{} bytes were read", input.position());
    assert!(peak < 400 << 20, "{peak} bytes were held");
}

#[test]
fn a_bomb_of_valid_folded_lines_is_refused_from_its_first_kilobytes() {
    for unit in [&b"a 1\n"[..], b"main;work 1\n", b"\n", b"# a\n"] {
        assert_refused_within(64 << 10, bomb(b"", unit, 0));
        assert_refused_within(64 << 10, bomb(b"", unit, 2000));
    }
}

#[test]
fn a_bomb_of_long_folded_lines_is_refused_from_its_first_kilobytes() {
    let deep = |root: &str| format!("{root}{} 1\n", ";a".repeat(2000));
    assert_refused_within(128 << 10, bomb(b"", (deep("x") + &deep("y")).as_bytes(), 0));
    assert_refused_within(128 << 10, bomb(b"", b"a", 0));
    assert_refused_within(128 << 10, bomb(b"", b"a;", 0));
}

#[test]
fn a_large_bomb_that_packs_no_better_than_real_text_is_refused_too() {
    let line = format!("main;{} 1\n", "w".repeat(2000));
    assert_refused_within(2 << 20, bomb(b"", line.as_bytes(), 2000));
}

#[test]
fn bombs_of_pprof_and_jfr_are_refused_from_their_first_kilobytes() {
    let (sample_type, empty_string, sample) = (b"\x0a\x00", b"\x32\x00", b"\x12\x02\x10\x01");
    for unit in [&empty_string[..], sample] {
        assert_refused_within(128 << 10, bomb(&[*sample_type, *empty_string].concat(), unit, 0));
    }
    let mut chunk = written(|out| write_jfr(&shop::profile(), out));
    chunk[8..16].copy_from_slice(&(2u64 << 30).to_be_bytes());
    assert_refused_within(128 << 10, bomb(&chunk, b"\0", 0));
}

#[test]
fn bombs_of_perf_script_json_and_gperftools_are_refused_from_their_first_kilobytes() {
    let (heading, header) =
        (b"a 1 1.0: 1 cycles:\n", [0u64, 3, 0, 1, 0].map(u64::to_le_bytes).concat());
    for (start, unit) in [
        (&heading[..], &heading[..]),
        (heading, b"\t1 f (a)\n"),
        (br#"{"shared":{},"profiles":["#, b"{},"),
        (&header, &1u64.to_le_bytes()),
    ] {
        assert_refused_within(256 << 10, bomb(start, unit, 0));
    }
}

#[test]
fn a_cpuprofile_whose_nodes_form_a_circle_is_refused() {
    let nodes =
        r#"[{"id":1,"callFrame":{},"children":[2]},{"id":2,"callFrame":{},"children":[1]}]"#;
    let file = format!(r#"{{"nodes":{nodes},"startTime":0,"endTime":9,"samples":[2]}}"#);
    assert!(matches!(read(file.as_bytes()), Err(Error::Damaged { .. })));
}

#[test]
fn a_real_file_that_packs_well_is_no_bomb() {
    let lines =
        (0..2000).map(|depth| format!("main{} 1\n", ";java.util.TreeMap.walk".repeat(depth)));
    let text: String = lines.collect();
    let packed = gzip(text.as_bytes());
    assert!(text.len() > 40 << 20 && text.len() / packed.len() > 200);
    assert_eq!(read(&packed[..]).unwrap().samples.len(), 2000);
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let profile = shop::profile();
    for file in [written(|out| write_pprof(&profile, out)), written(|out| write_jfr(&profile, out))]
    {
        for len in 1..file.len() {
            assert!(read(&file[..len]).is_err(), "{len} of {} bytes were accepted", file.len());
        }
    }
}

#[test]
fn a_jfr_file_that_is_cut_in_a_later_chunk_gives_the_earlier_ones_and_a_warning() {
    let chunk = written(|out| write_jfr(&shop::profile(), out));
    let whole = read(&chunk[..]).unwrap();
    let cut = read(&chunk.repeat(3)[..chunk.len() * 5 / 2]).unwrap();
    assert_eq!(cut.samples.len(), 2 * whole.samples.len());
    assert_eq!(cut.warnings, ["the JFR file ends early, at chunk 3: it ends within a chunk"]);
}

#[test]
fn a_huge_number_anywhere_in_a_file_takes_little_memory() {
    let profile = shop::profile();
    let pprof = crate::pprof::unpacked(&written(|out| write_pprof(&profile, out)));
    for file in [pprof, written(|out| write_jfr(&profile, out))] {
        for at in 0..file.len() - 5 {
            let mut damaged = file.clone();
            damaged[at..at + 5].copy_from_slice(b"\xff\xff\xff\xff\x07");
            let (_, peak) = Metered::peak(|| read(&damaged[..]).map(drop));
            assert!(peak < 1 << 20, "{peak} bytes for damage at {at}");
        }
    }
}
