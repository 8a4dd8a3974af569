use stacktick_formats::{read, write_pprof};
use stacktick_profile::FrameKind;
use stacktick_profile::query::{ProfileBuilder, Spelling};

use crate::{folded, gzip, only, shop, tally, written};

const CLEAN: &str = "main 1\nmain;operator new 20\nmain;parse row;größe 300\n";

fn rewritten(bytes: impl AsRef<[u8]>) -> String {
    folded(&read(bytes.as_ref()).unwrap(), Spelling::default())
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    read(bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn text_as_editors_and_scripts_save_it_reads_like_a_clean_file() {
    for variant in [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace('\n', "\n\u{feff}"),
        format!("\n\n{}", CLEAN.replace('\n', " \t\n\n  ")),
        CLEAN.replace(" 1", "\t1").replace(" 20", "\t\t20").replace(" 300", "\u{a0}300"),
        CLEAN.replace(';', " ; "),
        CLEAN.replace('\n', ".0\n"),
        CLEAN.trim_end().into(),
        format!("# recorded in 2024\n#comment\n{CLEAN}"),
        "main;parse row;größe 100\nmain 1\nmain;operator new 20\nmain;parse row;größe 200".into(),
    ] {
        assert_eq!(rewritten(&variant), CLEAN, "{variant:?}");
        assert_eq!(rewritten(gzip(variant.as_bytes())), CLEAN, "gzipped {variant:?}");
    }
}

#[test]
fn utf16_from_powershell_reads_like_a_clean_file() {
    let text = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(rewritten(text.encode_utf16().flat_map(encode).collect::<Vec<_>>()), CLEAN);
    }
}

#[test]
fn text_that_starts_like_another_format_is_still_text() {
    for first in ["\n", "\r\n", "\n\n\t", "2", "\"", "FLR", "Hx", "*"] {
        let profile = read(format!("{first}main;work 5\n").as_bytes()).unwrap();
        assert_eq!(profile.samples[0].weight, 5, "{first:?}");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for ending in ["\n", "\r\n", "\r"] {
        for (line, problem) in [
            ("main;parse", "line 3 ends in `main;parse`, with no count"),
            ("main -4", "line 3 has the count `-4`"),
            ("main 1.5.2", "line 3 has the count `1.5.2`"),
            ("main 1,000", "line 3 has the count `1,000`"),
            ("main 18446744073709551616", "line 3 has the count `18446744073709551616`"),
            ("main 18446744073709551615", "line 3 brings its stack's count past 2^64"),
            ("\x1b[2Jmain", "line 3 ends in `\\u{1b}[2Jmain`"),
        ] {
            let message = error(["main 1", "", line, "main 2"].join(ending));
            assert!(message.starts_with(problem), "{line:?} gave {message}");
        }
    }
}

#[test]
fn a_file_of_another_kind_is_told_which_kinds_can_be_read() {
    for bytes in [&b"Dear diary\n"[..], b"\x01\x02\0\0"] {
        let message = error(bytes);
        assert!(message.starts_with("it is not a recording, pprof, JFR"), "{message}");
    }
}

#[test]
fn bytes_that_are_not_utf8_keep_their_samples_and_get_a_warning() {
    let profile = read(&b"main 1\nmain;gr\xf6\xdfe 2\n"[..]).unwrap();
    assert_eq!(folded(&profile, Spelling::default()), "main 1\nmain;gr\u{fffd}\u{fffd}e 2\n");
    assert!(profile.warnings[0].starts_with("line 2 is not UTF-8"), "{:?}", profile.warnings);
}

#[test]
fn other_profilers_annotations_give_the_kind_of_frame() {
    let profile = read(&b"[root];a_[0];b_[1];c_[j];d_[i];e_[k];f 1"[..]).unwrap();
    assert_eq!(folded(&profile, Spelling::default()), "[root];a;b;c;d;e;f 1\n");
    let frames = profile.locations.rows().iter().map(|location| location.frames[0]);
    use FrameKind::{C1, Interpreted, Java, Kernel, Marker, Unknown};
    assert!(frames.clone().map(|f| f.kind).eq([
        Marker,
        Interpreted,
        C1,
        Java,
        Java,
        Kernel,
        Unknown
    ]));
    assert_eq!(frames.clone().position(|frame| frame.inlined), Some(4));
}

#[test]
fn lines_and_threads_are_spelled_as_documented() {
    let spelling = Spelling { lines: true, threads: true, processes: false };
    let expected = "\
[main tid=40];[lost] 2
[main tid=40];main (shop.c:9);<[u8: 2] as größe::Größe>::\"🦀\" (shop.c:12) 3
[main tid=40];main (shop.c:9);parse (shop.c:5);skip (shop.c:2) 60
[worker 1 tid=41];main (shop.c:9);shop.Cart.total (Cart.java:31) 25
[worker 1 tid=41];main (shop.c:9);shop.Cart.total (Cart.java:31);java.lang.Object.hashCode (Native Method) 10
";
    assert_eq!(folded(&only("cpu", &shop::profile()), spelling), expected);
}

#[test]
fn no_name_can_break_a_line_or_turn_it_into_a_comment() {
    for name in ["a\nb 5", "a\r", "a;b", " ", "", "# a", "#", "\u{feff}# a", "\u{feff}", "a 7"] {
        let mut builder = ProfileBuilder::default();
        builder.add(&[name], 3);
        let profile = read(folded(&builder.profile, Spelling::default()).as_bytes()).unwrap();
        let weights: Vec<_> = profile.samples.iter().map(|sample| sample.weight).collect();
        assert_eq!((weights, profile.stacks.len()), (vec![3], 1), "{name:?}");
    }
}

#[test]
fn a_command_line_that_is_a_frame_loses_its_secrets() {
    let line = |token| format!("process 7:\"python a.py --token {token}\";User#password= (a) 3\n");
    assert_eq!(rewritten(line("s3cret")), line("***"));
}

#[test]
fn lines_that_all_have_two_counts_are_two_profiles() {
    let profile =
        read(&b"main;parse 10 25\r\nmain;load;worker 1\t30  0\n\nmain;parse 1 2"[..]).unwrap();
    let [before, after] =
        ["before", "after"].map(|event| folded(&only(event, &profile), Spelling::default()));
    assert_eq!(before, "main;load;worker 1 30\nmain;parse 11\n");
    assert_eq!(after, "main;parse 27\n");
    assert!(profile.warnings[0].contains("two counts"), "{:?}", profile.warnings);

    for names in ["a;worker 1 5\nb 2\n", "a 2\nb;worker 1 5\n", "a;7 5\n"] {
        assert_eq!(rewritten(names), names);
    }
}

#[test]
fn decimals_are_dropped_with_a_warning_unless_they_are_much_of_the_total() {
    for (text, expected, warning) in [
        ("a 31.23\nb 68.77\n", "a 31\nb 68\n", "dropped: 1.00% of the total"),
        ("a 12.000\n", "a 12\n", "12.000 was read as 12"),
        ("a 0.25\nb 0.5\nb 1\n", "a 250000\nb 1500000\n", "multiplied by a million"),
    ] {
        assert_eq!(rewritten(text), expected);
        let warnings = read(text.as_bytes()).unwrap().warnings;
        assert!(warnings[0].contains(warning), "{warnings:?}");
    }
}

#[test]
fn counts_that_cannot_be_samples_leave_their_number_unknown() {
    let many = |count: u64| (0..12).map(|n| format!("f{n} {}\n", count + n)).collect::<String>();
    for (text, is_counted) in [
        ("a 60\nb 70000\n".into(), true),
        (many(2000), true),
        (many(16_384), false),
        ("a 524288\nb 1048600\n".into(), false),
        ("a 31.23\n".into(), false),
    ] {
        let profile = read(text.as_bytes()).unwrap();
        let exported = read(&written(|out| write_pprof(&profile, out))[..]).unwrap();
        assert_eq!(tally(&profile).is_counted(), is_counted, "{text}");
        assert_eq!(tally(&exported).is_counted(), is_counted, "as pprof: {text}");
    }
}
