//! The areas of this process's address space, and how much of each is resident.

use core::ops::Range;

use super::files::own;
use crate::with_std::*;
use std::fs::File;
use std::io::{BufRead, BufReader};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    Anonymous,
    /// What `brk` grows.
    Break,
    MainStack,
    File,
    /// ZGC's heap is a file in memory.
    JavaHeap,
    /// From [`crate::mapping`].
    Agent,
}

#[derive(Clone)]
pub struct Area {
    pub range: Range<usize>,
    pub backing: Backing,
    pub is_writable: bool,
    /// In bytes.
    pub resident: u64,
}

/// In the order of their addresses. The kernel looks at every page for it.
pub fn areas() -> Option<Vec<Area>> {
    Some(parse(BufReader::with_capacity(1 << 15, File::open(own("smaps")).ok()?)))
}

fn parse(mut smaps: impl BufRead) -> Vec<Area> {
    let (mut areas, mut line) = (Vec::<Area>::new(), Vec::new());
    while matches!(smaps.read_until(b'\n', &mut line), Ok(1..)) {
        let has = |start: &[u8]| line.starts_with(start);
        let words = || line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        match areas.last_mut() {
            _ if !line.first().is_some_and(u8::is_ascii_uppercase) => {
                // The kernel lists an area again if it has grown since the last read.
                let area = heading(words());
                while areas
                    .pop_if(|last| area.as_ref().is_some_and(|it| it.range.start < last.range.end))
                    .is_some()
                {}
                areas.extend(area);
            }
            // Some releases of ZGC map each page three times.
            Some(area)
                if has(if area.backing == Backing::JavaHeap { b"Pss:" } else { b"Rss:" }) =>
            {
                area.resident =
                    words().nth(1).and_then(|it| number(it, 10)).unwrap_or(0) as u64 * 1024;
            }
            Some(area)
                if has(b"VmFlags:")
                    && area.backing == Backing::Anonymous
                    && [b"nr", b"rr"].iter().all(|flag| words().any(|word| word == *flag)) =>
            {
                area.backing = Backing::Agent;
            }
            _ => {}
        }
        line.clear();
    }
    areas
}

fn number(text: &[u8], base: u32) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(text).ok()?, base).ok()
}

fn heading<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<Area> {
    let mut ends = words.next()?.split(|&byte| byte == b'-').map(|end| number(end, 16));
    let range = ends.next()??..ends.next()??;
    let is_writable = words.next()?.starts_with(b"rw");
    let backing = match words.nth(3).unwrap_or_default() {
        b"" | b"/dev/zero" => Backing::Anonymous,
        b"[heap]" => Backing::Break,
        b"[stack]" => Backing::MainStack,
        name if name.starts_with(b"[anon") || name.starts_with(b"[stack:") => Backing::Anonymous,
        name if name.starts_with(b"/memfd:java_heap") => Backing::JavaHeap,
        _ => Backing::File,
    };
    Some(Area { range, backing, is_writable, resident: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_area_that_is_listed_again_counts_once() {
        let smaps = "1000-2000 r--p 0 8:1 7 /lib/x\nRss: 4 kB\n5000-7000 rw-p 0 0:0 0\nRss: 8 kB\n5000-9000 rw-p 0 0:0 0\nRss: 16 kB\n";
        let found = Vec::from_iter(
            parse(smaps.as_bytes()).into_iter().map(|area| (area.range, area.resident)),
        );
        assert_eq!(found, [(0x1000..0x2000, 4096), (0x5000..0x9000, 16384)]);
    }
}
