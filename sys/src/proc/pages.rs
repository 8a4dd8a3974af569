//! Which pages are resident.

use core::ops::Range;

use crate::arch::syscall;
use crate::mapping::page_size;
use crate::with_std::*;
use std::fs::File;
use std::os::unix::fs::FileExt;

const AT_ONCE: usize = 512;

/// The starts of the resident pages that the range touches. It may end early at a hole.
pub fn resident_pages(range: Range<usize>) -> impl Iterator<Item = usize> {
    let (page, end) = (page_size(), range.end);
    // systemd's usual filter kills a service for `mincore`. The file is closed to one that has changed its user.
    let map = crate::thread::is_filtered().then(|| File::open(super::own("pagemap")).ok());
    let windows =
        (range.start / page * page..end).step_by(AT_ONCE * page).map_while(move |start| {
            let size = (end - start).min(AT_ONCE * page);
            let marks = match &map {
                Some(map) => by_file(map.as_ref()?, start / page, size.div_ceil(page))?,
                None => by_call(start, size)?,
            };
            Some((start..start + size).step_by(page).zip(marks))
        });
    windows.flatten().filter(|(_, mark)| mark & 1 != 0).map(|(start, _)| start)
}

fn by_call(start: usize, size: usize) -> Option<[u8; AT_ONCE]> {
    let mut marks = [0; AT_ONCE];
    // SAFETY: there is a mark for each page.
    (unsafe { syscall(libc::SYS_mincore, [start, size, &raw mut marks as usize, 0]) } == 0)
        .then_some(marks)
}

/// It has eight bytes for each page, whose top bit tells.
fn by_file(map: &File, first: usize, count: usize) -> Option<[u8; AT_ONCE]> {
    let mut entries = [[0; 8]; AT_ONCE];
    map.read_exact_at(entries.get_mut(..count)?.as_flattened_mut(), 8 * first as u64).ok()?;
    Some(entries.map(|[.., top]| top >> 7))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_call_and_the_file_agree() {
        let (page, start) = (page_size(), crate::mapping::map(4 * page_size()).unwrap());
        // SAFETY: the page is ours.
        unsafe { ((start + 2 * page) as *mut u8).write_volatile(1) };
        assert_eq!(Vec::from_iter(resident_pages(start..start + 4 * page)), [start + 2 * page]);
        let map = File::open("/proc/self/pagemap").unwrap();
        assert_eq!(by_file(&map, start / page, 4).unwrap()[..4], [0, 0, 1, 0]);
    }
}
