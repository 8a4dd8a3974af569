//! Tells formats apart by their contents, and unpacks gzip within a limit.

use std::cell::Cell;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use stacktick_profile::Profile;

use crate::error::{Error, Result};
use crate::import::Import;
use crate::{folded, gperftools, jfr, json_input, perf_script, pprof, unread};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"];
const HEAD_LEN: u64 = 4096;
/// Folded text of deep stacks shrinks up to some 200 times, and a bomb about 1,000 times.
/// Each limit is a number of bytes, plus a ratio to those stored. The second keeps a large file
/// that stays just under the first from unpacking to gigabytes.
const LIMITS: [(u64, u64); 2] = [(32 << 20, 400), (256 << 20, 50)];

/// Reads any other tool's profile that we know, gzipped or not.
pub fn read(input: impl Read) -> Result<Profile> {
    read_with_binaries(input, &[])
}

/// `folders` may have the binaries that a profile without names needs.
pub fn read_with_binaries(input: impl Read, folders: &[PathBuf]) -> Result<Profile> {
    let stored = Cell::new(0);
    let (head, input) = peek(Counted { input, count: &stored })?;
    if head.starts_with(GZIP_MAGIC) {
        let unpacked = Unpacked { decoder: MultiGzDecoder::new(input), stored: &stored, count: 0 };
        read_unpacked(&mut { unpacked }, Import::new(&stored), folders)
    } else {
        read_unpacked(&mut { input }, Import::new(&stored), folders)
    }
}

fn read_unpacked(input: &mut dyn Read, import: Import, folders: &[PathBuf]) -> Result<Profile> {
    let (head, mut input) = peek(input)?;
    let profile = if head.starts_with(jfr::MAGIC) {
        jfr::read(&mut input, import)
    } else if gperftools::recognizes(&head) {
        gperftools::read(&mut input, import, folders)
    } else if BYTE_ORDER_MARKS.iter().any(|mark| head.starts_with(mark)) {
        let mut decoder = DecodeReaderBytesBuilder::new();
        read_text(&mut decoder.utf8_passthru(true).strip_bom(true).build(input), import)
    } else if pprof::recognizes(&head) {
        pprof::read(&mut input, import)
    } else if head.contains(&0) {
        Err(Error::UnknownFormat)
    } else {
        read_text(&mut input, import)
    };
    // Only a file that no reader takes is looked up, since a function may have any name.
    profile.map_err(|error| match error {
        Error::Io(_) | Error::Bomb | Error::TooLarge => error,
        _ => unread::by_start(&head).unwrap_or(error),
    })
}

fn read_text(input: &mut dyn Read, import: Import) -> Result<Profile> {
    let (head, mut input) = peek(input)?;
    if json_input::recognizes(&head) {
        json_input::read(&mut input, import)
    } else if perf_script::recognizes(&head) {
        perf_script::read(&mut input, import)
    } else {
        folded::read(&mut input, import)
    }
}

/// The start of `input`, and a reader of all of it.
fn peek(mut input: impl Read) -> Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(input)))
}

struct Counted<'a, R> {
    input: R,
    count: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.count.set(self.count.get() + count as u64);
        Ok(count)
    }
}

/// Judges the ratio as it goes, so a bomb of any size is refused after its first few megabytes.
struct Unpacked<'a, R> {
    decoder: MultiGzDecoder<R>,
    stored: &'a Cell<u64>,
    count: u64,
}

impl<R: Read> Read for Unpacked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::other(Error::damaged("gzip", error)),
        })?;
        self.count += count as u64;
        if LIMITS.iter().any(|(base, ratio)| self.count > base + ratio * self.stored.get()) {
            return Err(io::Error::other(Error::Bomb));
        }
        Ok(count)
    }
}
