use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use stacktick_profile::FrameKind;
use stacktick_profile::recording::{Opening, RunFile, StreamWriter, read};

use crate::add_sample;

#[test]
fn a_new_run_is_private_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tick");
    let opening = Opening { start: Duration::from_secs(9), owner: (4, 5), is_renamed: true };
    RunFile::create(&path, 7, opening).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(RunFile::create(&path, 8, opening).is_err());
    let file = RunFile::open(&path).unwrap();
    assert_eq!((file.header().unwrap().run, file.opening()), (7, Some(opening)));
}

#[test]
fn writers_that_append_at_once_never_tear_each_others_chunks() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("a.tick");
    RunFile::create(path, 1, Opening::default()).unwrap();
    std::thread::scope(|scope| {
        for stream in 0..8 {
            scope.spawn(move || {
                let (file, mut writer) = (RunFile::open(path).unwrap(), StreamWriter::new(stream));
                for round in 0..200 {
                    let location = writer.named_location(&format!("f{round}"), FrameKind::Native);
                    let stack = writer.node(None, location);
                    add_sample(&mut writer, stack);
                    file.append(&writer.take_chunks()).unwrap();
                }
            });
        }
    });
    let profile = read(File::open(path).unwrap()).unwrap();
    assert_eq!((profile.samples.len(), profile.warnings), (1600, vec![]));
}

#[test]
fn flags_reach_other_writers_and_the_reader_but_not_a_later_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.tick");
    RunFile::create(&path, 1, Opening::default()).unwrap();
    let [one, other] = [(); 2].map(|()| RunFile::open(&path).unwrap());
    one.note_write_error(&io::Error::from_raw_os_error(28)).unwrap();
    one.close_run().unwrap();
    assert!(other.header().unwrap().closed);
    let warnings = read(File::open(&path).unwrap()).unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("No space left")), "{warnings:?}");

    fs::remove_file(&path).unwrap();
    RunFile::create(&path, 2, Opening::default()).unwrap();
    assert!(one.close_run().is_err());
    assert!(!RunFile::open(&path).unwrap().header().unwrap().closed);
}
