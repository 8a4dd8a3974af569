//! The account of a process's resident memory.

/// The numbers are part of the recording format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryPart {
    Unexplained = 0,
    JavaHeap = 1,
    Metaspace = 2,
    CodeCache = 3,
    Gc = 4,
    Stacks = 5,
    MallocUsed = 6,
    MallocFree = 7,
    /// What the program was seen to map, such as an allocator of its own does.
    Mappings = 8,
    Files = 9,
    Agent = 10,
}

impl MemoryPart {
    /// In the order in which they are shown.
    pub const ALL: [Self; 11] = {
        use MemoryPart::*;
        [
            JavaHeap,
            Metaspace,
            CodeCache,
            Gc,
            Stacks,
            MallocUsed,
            MallocFree,
            Mappings,
            Files,
            Agent,
            Unexplained,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Unexplained => "unexplained",
            Self::JavaHeap => "Java heap",
            Self::Metaspace => "metaspace",
            Self::CodeCache => "code cache",
            Self::Gc => "GC structures",
            Self::Stacks => "thread stacks",
            Self::MallocUsed => "malloc in use",
            Self::MallocFree => "malloc free pages",
            Self::Mappings => "other mappings",
            Self::Files => "mapped files",
            Self::Agent => "stacktick",
        }
    }
}

/// Resident bytes, by the number of their part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account(pub [u64; MemoryPart::ALL.len()]);

impl Account {
    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }
}

impl std::ops::Index<MemoryPart> for Account {
    type Output = u64;

    fn index(&self, part: MemoryPart) -> &u64 {
        &self.0[part as usize]
    }
}

impl std::ops::IndexMut<MemoryPart> for Account {
    fn index_mut(&mut self, part: MemoryPart) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

/// One look at a process's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryReading {
    pub pid: u32,
    pub time_ns: u64,
    pub account: Account,
    /// Of its container, or 0 for none.
    pub limit: u64,
    /// The mean number of bytes between samples.
    pub alloc_interval: u64,
    /// How far back the event `live` is incomplete, as no collection has looked at those objects.
    pub unexamined_ns: u64,
}
