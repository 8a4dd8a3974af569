use proptest::prelude::*;
use stacktick_profile::recording::{StreamWriter, Tally, encode_symbols, read};
use stacktick_profile::{Frame, FrameKind, Function, Id, Line, Module, NativeAddress, Process};

use crate::script::{record, samples_in, samples_of, scripts};
use crate::{add_sample, header, seeded};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn interleaved_streams_and_generations_read_back_whole(steps in scripts()) {
        let (file, chunks) = record(&steps);
        let profile = read(&file[..]).unwrap();
        prop_assert_eq!(samples_of(&profile), samples_in(&chunks));
        prop_assert_eq!((profile.processes.len(), profile.warnings), (3, vec![]));
    }

    #[test]
    fn a_generation_needs_no_earlier_one(steps in scripts()) {
        let (file, chunks) = record(&steps);
        let later: Vec<_> = chunks.iter().filter(|chunk| chunk.scope.1 > 0).collect();
        let mut rest = header();
        later.iter().for_each(|chunk| rest.extend(&file[chunk.bytes.clone()]));
        prop_assert_eq!(samples_of(&read(&rest[..]).unwrap()), samples_in(later));
    }

    #[test]
    fn a_tally_counts_each_sample_once_however_the_file_grows(
        steps in scripts(),
        stride in 1..300usize,
    ) {
        let (file, chunks) = record(&steps);
        let (mut tally, mut len) = (Tally::default(), 0);
        for piece in file.chunks(stride) {
            len += piece.len();
            let whole = chunks.iter().filter(|chunk| chunk.bytes.end <= len);
            let expected: usize = whole.map(|chunk| chunk.samples.len()).sum();
            prop_assert_eq!(tally.update(piece).unwrap(), expected as u64);
        }
    }
}

#[test]
fn a_long_burst_is_split_into_chunks_that_a_reader_accepts() {
    let mut writer = StreamWriter::new(1);
    let mut caller = None;
    for depth in 0..100_000 {
        let location = writer.named_location(&format!("function_{depth:040}"), FrameKind::Native);
        caller = Some(writer.node(caller, location));
        add_sample(&mut writer, caller.unwrap());
    }
    let profile = read(&[header(), writer.take_chunks()].concat()[..]).unwrap();
    assert_eq!(profile.warnings, [""; 0]);
    assert_eq!(profile.samples.len(), 100_000);
    assert_eq!(profile.walk(profile.samples[99_999].stack).count(), 100_000);
}

#[test]
fn oversized_text_is_cut_between_characters_and_costs_no_sample() {
    let huge = "€".repeat(1 << 20);
    let mut writer = StreamWriter::new(1);
    let (name, runtime, command) = (huge.clone(), huge.clone(), vec![String::new(); 1 << 20]);
    writer.describe_process(&Process { name, runtime, command, ..Process::default() });
    let location = writer.named_location(&huge, FrameKind::Native);
    let stack = writer.node(None, location);
    add_sample(&mut writer, stack);
    let event =
        stacktick_profile::Event { name: "cpu".into(), unit: Default::default(), period: 1 };
    writer.loss(&event, &huge, 1);
    writer.warning(&huge);
    let profile = read(&[header(), writer.take_chunks()].concat()[..]).unwrap();
    let kept = "€".repeat((64 << 10) / 3);
    assert_eq!((profile.samples.len(), profile.warnings.len()), (1, 1));
    let function = &profile.functions.rows()[0].name;
    for text in [function, &profile.losses[0].cause, &profile.warnings[0]] {
        assert!(*text == kept, "{} bytes were kept", text.len());
    }
}

#[test]
fn the_latest_symbols_name_an_address_in_every_process() {
    let mut file = header();
    for stream in [1, 2] {
        let mut writer = StreamWriter::new(stream);
        let module = writer.module(&Module { path: "/app".into(), ..Module::default() }, 0);
        let frame = Frame::new(writer.function(Default::default()), FrameKind::Native);
        let location = writer.location(Some(NativeAddress { module, offset: 16 }), &[frame]);
        let stack = writer.node(None, location);
        add_sample(&mut writer, stack);
        file.extend(writer.take_chunks());
    }
    let mut profile = read(&file[..]).unwrap();
    assert!(profile.locations.rows()[0].needs_symbols);

    for name in ["first", "second"] {
        let function = Function { name: name.into(), file: "a.c".into(), ..Function::default() };
        let frame = Frame::new(profile.functions.push(function), FrameKind::Native);
        profile.locations[Id::from_index(0)].frames =
            vec![Frame { line: Line::Number(7), ..frame }];
        file.extend(encode_symbols(&profile));
        profile = read(&file[..]).unwrap();
        let leaves = profile.samples.iter().map(|sample| {
            let leaf = profile.walk(sample.stack).next().unwrap();
            let frame = leaf.frames[0];
            (&*profile.functions[frame.function].name, frame.line, leaf.needs_symbols)
        });
        assert_eq!(Vec::from_iter(leaves), [(name, Line::Number(7), false); 2]);
    }
}
