//! Text, a line at a time.

use std::io::BufRead;

use crate::error::{Error, Result};

const MAX_LINE_BYTES: usize = 16 << 20;

/// Lines that end in LF, CRLF or CR, and that are refused before they fill the memory.
pub struct Lines<R> {
    input: R,
    pub number: u64,
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, number: 0, after_cr: false }
    }

    pub fn next(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        self.number += 1;
        if self.after_cr && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                return Ok(!line.is_empty());
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let len = end.unwrap_or(buffer.len());
            if line.len() + len > MAX_LINE_BYTES {
                let problem = format!(
                    "is longer than {} MiB, which no stack is; export the profile again",
                    MAX_LINE_BYTES >> 20
                );
                return Err(Error::BadLine { line: self.number, problem });
            }
            line.extend(&buffer[..len]);
            self.after_cr = buffer.get(len) == Some(&b'\r');
            self.input.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}
