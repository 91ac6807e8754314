//! What a batch did to the machine. An access that hits in the first level leaves nothing here.

use std::ops::RangeInclusive;

use tilewright_core::cache::Lookup;
use tilewright_core::memory::AccessKind;

use super::simulator::CacheId;
use crate::stream::BATCH_CAPACITY;

/// What is asked of a cache, or of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Operation {
    /// A program's load or instruction fetch, or the fetch of a line that a miss waits for.
    #[default]
    Load,
    /// The fetch of a line that nothing waits for yet.
    Prefetch,
    /// A program's store, which may have gone through or around the levels above.
    Store,
    /// A store to a write-through region, which dirties and allocates nothing.
    StoreThrough,
    /// A line that the level above has evicted or cleaned.
    WriteBack,
}

impl Operation {
    #[inline(always)]
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Load | Self::Prefetch => AccessKind::Load,
            Self::Store | Self::StoreThrough | Self::WriteBack => AccessKind::Store,
        }
    }
}

/// An operation on some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub address: u64,
    /// The length less one.
    pub last_offset: u16,
    /// The position in the batch of the access that has led to this.
    pub origin: u16,
    pub operation: Operation,
}

impl Request {
    /// Splits the request at multiples of `unit`, which is a power of two.
    #[inline(always)]
    pub fn parts(self, unit: u64) -> impl Iterator<Item = Self> {
        let last = self.address + u64::from(self.last_offset);
        let starts = std::iter::successors(Some(self.address), move |start| {
            let end = start | (unit - 1);
            (end < last).then(|| end + 1)
        });
        starts.map(move |address| Self {
            address,
            last_offset: ((address | (unit - 1)).min(last) - address) as u16,
            ..self
        })
    }
}

/// Why a cache has added an entry to its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Reason {
    /// A request missed, and its line is fetched.
    #[default]
    Fetch,
    /// A line is fetched ahead, for this level or for one above it. That doesn't count as a miss.
    Prefetch,
    /// A store missed, but it writes its whole line, so nothing is fetched.
    Overwrite,
    /// A store missed, and goes on to the level below without taking a frame.
    WriteAround,
    /// A store goes on to the level below, whether or not it has also changed this one.
    WriteThrough,
    /// A dirty line was evicted.
    DirtyVictim,
    /// A clean line was evicted, and moves to the exclusive level below.
    CleanVictim,
    /// An inclusive level has evicted a clean line. Nothing moves, but the nearer levels must drop it too.
    Dropped,
    /// A dirty line is written back because the program or another core has asked for that.
    Cleaned,
    /// A dirty line was taken by an inclusive level that evicts it. Its data leaves with that level's victim.
    Recalled,
}

impl Reason {
    pub const ALL: [Self; 10] = [
        Self::Fetch,
        Self::Prefetch,
        Self::Overwrite,
        Self::WriteAround,
        Self::WriteThrough,
        Self::DirtyVictim,
        Self::CleanVictim,
        Self::Dropped,
        Self::Cleaned,
        Self::Recalled,
    ];

    #[inline(always)]
    pub fn is_miss(self) -> bool {
        matches!(self, Self::Fetch | Self::Overwrite | Self::WriteAround)
    }

    #[inline(always)]
    pub fn reads_line(self) -> bool {
        matches!(self, Self::Fetch | Self::Prefetch)
    }

    /// Whether the level below, or memory, is asked to store something.
    #[inline(always)]
    pub fn writes_below(self) -> bool {
        matches!(self, Self::WriteAround | Self::WriteThrough | Self::DirtyVictim | Self::Cleaned)
    }

    /// Whether the entry's bytes count in its level's `bytes_out`.
    #[inline(always)]
    pub fn is_outgoing(self) -> bool {
        self.writes_below() || matches!(self, Self::CleanVictim | Self::Recalled)
    }

    pub fn is_eviction(self) -> bool {
        matches!(self, Self::DirtyVictim | Self::CleanVictim | Self::Dropped)
    }
}

/// An entry of a level's queue. For a miss, it describes the request that missed. For a line that leaves the cache, it
/// describes the whole line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Transfer {
    pub address: u64,
    pub last_offset: u16,
    pub operation: Operation,
    pub reason: Reason,
    /// The level that has written the entry. The instruction cache comes after the last level.
    pub sender: u8,
    /// The base-2 logarithm of the sender's line size.
    pub line_shift: u8,
    pub origin: u16,
}

impl Transfer {
    /// What the level below is asked to do, if anything.
    #[inline(always)]
    pub fn request_below(&self) -> Option<Request> {
        let &Self { address, origin, last_offset, operation, .. } = self;
        match self.reason {
            Reason::Fetch => Some(self.whole_line(Operation::Load, self.line_shift.into())),
            Reason::Prefetch => Some(self.whole_line(Operation::Prefetch, self.line_shift.into())),
            reason => reason.writes_below().then_some(Request { address, origin, last_offset, operation }),
        }
    }

    #[inline(always)]
    pub fn whole_line(&self, operation: Operation, line_shift: u32) -> Request {
        let offset_mask = (1 << line_shift) - 1;
        Request {
            address: self.address & !offset_mask,
            last_offset: offset_mask as u16,
            origin: self.origin,
            operation,
        }
    }

    #[inline(always)]
    pub fn bytes(&self) -> u64 {
        u64::from(self.last_offset) + 1
    }
}

/// What the caches of one level have asked of the level below during a batch.
#[derive(Default)]
pub(crate) struct Queue {
    /// Only the first `length` are entries. The rest is room, which saves a check of the capacity for each entry.
    storage: Vec<Transfer>,
    length: usize,
    /// The level below has dealt with this many entries.
    pub(super) delivered: usize,
    /// Every lookup in order, if the simulator was asked for that detail.
    pub log: Vec<LogEntry>,
}

/// One request leads to at most a fetch, a victim, a store that passes through, a prefetch and its victim.
const MOST_ENTRIES_PER_REQUEST: usize = 5;

impl Queue {
    #[inline(always)]
    pub fn transfers(&self) -> &[Transfer] {
        &self.storage[..self.length]
    }

    #[inline(always)]
    pub(super) fn transfers_mut(&mut self) -> &mut [Transfer] {
        &mut self.storage[..self.length]
    }

    /// Makes room for all that this many requests can lead to.
    #[inline(always)]
    pub(super) fn writer(&mut self, requests: usize) -> QueueWriter<'_> {
        let needed = self.length + MOST_ENTRIES_PER_REQUEST * requests;
        if needed > self.storage.len() {
            self.grow(needed);
        }
        let Self { storage, length, log, .. } = self;
        QueueWriter { free: storage[*length..needed].iter_mut(), end: needed, length, log }
    }

    /// The room for a fetch and its victim, and the length that the caller must add them to. It is `None` if the queue would
    /// have to grow.
    #[inline(always)]
    pub(super) fn room_for_fill(&mut self) -> Option<(&mut [Transfer; 2], &mut usize)> {
        Some((self.storage.get_mut(self.length..)?.first_chunk_mut()?, &mut self.length))
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        self.storage.resize(needed, Transfer::default());
    }

    fn clear(&mut self) {
        (self.length, self.delivered) = (0, 0);
        self.log.clear();
    }
}

/// Appends to a queue. It keeps its position in registers, and updates the queue when it is dropped.
pub(super) struct QueueWriter<'a> {
    free: std::slice::IterMut<'a, Transfer>,
    end: usize,
    length: &'a mut usize,
    pub log: &'a mut Vec<LogEntry>,
}

impl QueueWriter<'_> {
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.free.len()
    }

    #[inline(always)]
    pub fn push(&mut self, transfer: Transfer) {
        // A panic here, although it can't happen, would make the loops keep all their state in memory for the unwinding.
        debug_assert!(self.room() > 0, "the writer has room for all that its requests lead to");
        if let Some(slot) = self.free.next() {
            *slot = transfer;
        }
    }
}

impl Drop for QueueWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.length = self.end - self.free.len();
    }
}

/// Something that happened in one cache, for the studies that need more than the misses.
#[derive(Clone, Debug)]
pub(crate) enum LogEntry {
    /// A counted access within one line. A prefetch is not logged.
    Access { cache: CacheId, address: u64, last_offset: u16, kind: AccessKind, lookup: Lookup },
    /// Another core's store has removed the line.
    Taken { cache: CacheId, line: u64 },
    /// The program has invalidated these lines, whether or not the cache held them.
    Invalidated { cache: CacheId, lines: RangeInclusive<u64> },
}

/// Where an access goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    DataCache,
    /// It is a store to a write-through region, and so goes through every level.
    ThroughDataCache,
    InstructionCache,
    /// No cache may serve it.
    Memory,
}

/// What became of a line that another core's store took away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SharingKind {
    /// The access missed, and needs a byte that another core has written.
    True,
    /// The access missed, although the other cores have written only other bytes of the line.
    False,
    /// The access has led the first level to prefetch the line, which hides the miss.
    Prefetched,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SharingEvent {
    pub origin: u16,
    pub kind: SharingKind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TlbMiss {
    pub origin: u16,
    /// The level of TLB, from 0.
    pub depth: u8,
}

pub(crate) struct Outcomes {
    /// A queue for each level. The instruction cache shares the first level's, because both feed the second level.
    pub queues: Vec<Queue>,
    /// The route of each access.
    pub routes: [Route; BATCH_CAPACITY],
    /// The positions of the accesses to the data cache, without those that only repeat a recent line. It is filled only
    /// if the simulator was given a sample.
    pub noted: Vec<u16>,
    /// The accesses that went straight to memory.
    pub uncached: Vec<Request>,
    pub tlb_misses: Vec<TlbMiss>,
    pub sharing: Vec<SharingEvent>,
}

impl Outcomes {
    pub(super) fn new(levels: usize) -> Self {
        Self {
            queues: (0..levels).map(|_| Queue::default()).collect(),
            routes: [Route::DataCache; BATCH_CAPACITY],
            noted: Vec::new(),
            uncached: Vec::new(),
            tlb_misses: Vec::new(),
            sharing: Vec::new(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.queues.iter_mut().for_each(Queue::clear);
        self.noted.clear();
        self.uncached.clear();
        self.tlb_misses.clear();
        self.sharing.clear();
    }
}
