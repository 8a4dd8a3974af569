//! The address space at one moment, whose resident bytes are claimed for one part after another.

use std::ops::Range;

use rangemap::RangeSet;
use stacktick_profile::{Account, MemoryPart};
use stacktick_sys::mapping::page_size;
use stacktick_sys::proc::{self, Area, Backing, resident_pages};

/// What a VM knows of its own areas. It only reads, and calls nothing in the VM.
pub trait VmMemory: Send {
    /// Those whose bounds it knows.
    fn ranges(&self) -> Vec<(Range<usize>, MemoryPart)>;

    /// What a stretch of one area is, which nothing else has claimed.
    fn recognise(&mut self, piece: &Range<usize>, survey: &Survey) -> Option<MemoryPart>;
}

pub struct Survey {
    pub(super) areas: Vec<Area>,
    /// Of the anonymous areas that have resident pages.
    unclaimed: RangeSet<usize>,
    pub(super) account: Account,
}

pub(super) fn common(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Survey {
    /// All that is anonymous starts as unexplained.
    pub(super) fn take() -> Option<Self> {
        let (areas, mut account, mut unclaimed) =
            (proc::areas()?, Account::default(), RangeSet::new());
        for area in areas.iter().filter(|area| area.resident > 0 && !area.range.is_empty()) {
            let part = match area.backing {
                Backing::Anonymous => MemoryPart::Unexplained,
                Backing::Break => MemoryPart::MallocUsed,
                Backing::MainStack => MemoryPart::Stacks,
                Backing::File => MemoryPart::Files,
                Backing::JavaHeap => MemoryPart::JavaHeap,
                Backing::Agent => MemoryPart::Agent,
            };
            account[part] += area.resident;
            if area.backing == Backing::Anonymous {
                unclaimed.insert(area.range.clone());
            }
        }
        Some(Self { areas, unclaimed, account })
    }

    pub(super) fn areas_in(&self, range: Range<usize>) -> impl Iterator<Item = &Area> {
        let first = self.areas.partition_point(|area| area.range.end <= range.start);
        self.areas[first..].iter().take_while(move |area| area.range.start < range.end)
    }

    /// Whether the address is in plain memory that can be read.
    pub fn is_data(&self, address: usize) -> bool {
        let is_plain = |area: &Area| matches!(area.backing, Backing::Anonymous | Backing::Break);
        self.areas_in(address..address.saturating_add(1))
            .any(|area| area.is_writable && is_plain(area))
    }

    /// All of the address space but the anonymous areas.
    pub(super) fn not_anonymous(&self) -> impl Iterator<Item = Range<usize>> {
        let anonymous = || self.areas.iter().filter(|area| area.backing == Backing::Anonymous);
        let starts = [0].into_iter().chain(anonymous().map(|area| area.range.end));
        let ends = anonymous().map(|area| area.range.start).chain([usize::MAX]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|range| !range.is_empty())
    }

    /// In bytes. Only a part of an area costs a look at its pages.
    pub(super) fn resident(&self, range: &Range<usize>) -> u64 {
        let of_area = |area: &Area| match common(range, &area.range) {
            part if part == area.range || area.resident == 0 => area.resident,
            part => area.resident.min((resident_pages(part).count() * page_size()) as u64),
        };
        self.areas_in(range.clone()).map(of_area).sum()
    }

    /// The unclaimed stretches, each within one area.
    pub(super) fn pieces(&self) -> Vec<Range<usize>> {
        let cut = |range: &Range<usize>| {
            Vec::from_iter(self.areas_in(range.clone()).map(|area| common(range, &area.range)))
        };
        self.unclaimed.iter().flat_map(cut).collect()
    }

    /// Returns how many bytes were still to be had.
    pub(super) fn claim(&mut self, range: Range<usize>, part: MemoryPart) -> u64 {
        if range.is_empty() {
            return 0;
        }
        let bytes = self
            .unclaimed
            .overlapping(&range)
            .map(|free| self.resident(&common(free, &range)))
            .sum();
        self.unclaimed.remove(range);
        self.transfer(bytes, MemoryPart::Unexplained, part);
        bytes
    }

    pub(super) fn transfer(&mut self, bytes: u64, from: MemoryPart, to: MemoryPart) {
        let bytes = bytes.min(self.account[from]);
        self.account[from] -= bytes;
        self.account[to] += bytes;
    }
}
