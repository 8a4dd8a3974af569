//! Copies of JIT code, and the locations in them.

use stacktick_profile::recording::{FunctionName, StreamWriter, WrittenCompilation, read};
use stacktick_profile::{Compilation, Frame, FrameKind, Id, InlinedScope, Line, Table};

use crate::{add_sample, header};

/// A sample at offset 2 of compilation 7, whose scopes are one chain of `depth`.
fn stream(id: u64, code: &[u8], depth: usize, described: usize) -> Vec<u8> {
    let mut writer = StreamWriter::new(id);
    let [_, method, inlined] = ["unused", "outer", "inner"]
        .map(|name| writer.function(FunctionName { name, ..Default::default() }));
    let location = writer.compiled_location(7, 2, &[Frame::new(method, FrameKind::C2)]);
    let stack = writer.node(None, location);
    add_sample(&mut writer, stack);
    let mut scopes = Table::default();
    (1..=depth as u32).fold(None, |caller, line| {
        let function = if caller.is_none() { method } else { inlined };
        Some(scopes.push(InlinedScope { caller, function, line: Line::Number(line) }))
    });
    let described = vec![(1, None), (3, Some(Id::from_index(described)))];
    writer.compilation(WrittenCompilation {
        number: 7,
        code: code.into(),
        method,
        scopes,
        described,
    });
    writer.take_chunks()
}

#[test]
fn the_compilations_of_two_processes_stay_apart_though_their_numbers_are_equal() {
    let file = [header(), stream(1, b"one", 2, 1), stream(2, b"two", 2, 1)].concat();
    let profile = read(&file[..]).unwrap();
    assert_eq!(profile.samples.len(), 2);
    for (sample, expected) in profile.samples.iter().zip([b"one", b"two"]) {
        let address = profile.walk(sample.stack).next().unwrap().compiled.unwrap();
        let Compilation { code, functions, scopes, described, .. } =
            &*profile.compilations[&address.compilation];
        assert_eq!((address.offset, &code[..]), (2, &expected[..]));
        let [(1, None), (3, Some(inner))] = described[..] else { panic!("{described:?}") };
        let spell = |id| {
            let InlinedScope { function, line, .. } = scopes[id];
            format!("{}:{}", functions[function].name, line.code())
        };
        assert_eq!([scopes[inner].caller.unwrap(), inner].map(spell), ["outer:1", "inner:2"]);
    }
}

#[test]
fn an_unsound_compilation_is_left_out_and_its_samples_stay() {
    for (depth, described) in [(2, 2), (Compilation::DEEPEST_INLINING + 1, 0)] {
        let profile = read(&[header(), stream(1, b"one", depth, described)].concat()[..]).unwrap();
        assert_eq!((profile.compilations.len(), profile.samples.len()), (0, 1));
    }
}
