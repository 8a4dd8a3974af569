//! Secrets in a command line reach neither the file nor a reader of an older one.

use stacktick_profile::Process;
use stacktick_profile::recording::{StreamWriter, read};

use crate::header;
use crate::hostile::{chunk, field};

#[test]
fn a_secret_is_never_written() {
    const CHUNK_HEADER_LEN: usize = 20;
    let mut writer = StreamWriter::new(1);
    let command = ["./shop", "--token", "s3cret", "--port=80"].map(String::from).into();
    writer.describe_process(&Process { command, ..Process::default() });
    let message = lz4_flex::decompress_size_prepended(&writer.take_chunks()[CHUNK_HEADER_LEN..]);
    let text = String::from_utf8_lossy(&message.unwrap()).into_owned();
    assert!(text.contains("--port=80") && !text.contains("s3cret"), "{text:?}");
}

#[test]
fn a_secret_that_an_earlier_release_wrote_is_not_read() {
    const PROCESS: u32 = 5;
    const COMMAND: u32 = 4;
    let words = ["./shop", "--token", "s3cret"].map(|word| field(COMMAND, word.as_bytes()));
    let file = [header(), chunk(1, &field(PROCESS, &words.concat()))].concat();
    assert_eq!(read(&file[..]).unwrap().processes.rows()[0].command, ["./shop", "--token", "***"]);
}
