//! What a simulator tells the analysis that watches it.

use tilewright_core::cache::{Lookup, Maintenance, Scope};
use tilewright_core::memory::AccessKind;

/// Identifies one cache of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    /// The index of its level, from 0. The instruction cache comes after the last level.
    pub level: usize,
    /// The core that owns it. This is 0 for a shared level.
    pub core: usize,
}

/// What is asked of a cache, or of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Operation {
    /// A program's load or instruction fetch, or the fetch of a line that a miss waits for.
    Load,
    /// The fetch of a line that nothing waits for yet.
    Prefetch,
    /// An instruction fetch that has yet to reach a cache, where it is a `Load`.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Fetch,
    /// A program's store, which may have gone through or around the levels above.
    Store,
    /// A store to a write-through region, which dirties and allocates nothing.
    StoreThrough,
    /// A line that the level above has evicted or cleaned.
    WriteBack,
}

impl From<AccessKind> for Operation {
    #[inline(always)]
    fn from(kind: AccessKind) -> Self {
        if kind == AccessKind::Load { Self::Load } else { Self::Store }
    }
}

impl Operation {
    #[inline(always)]
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Load | Self::Prefetch | Self::Fetch => AccessKind::Load,
            Self::Store | Self::StoreThrough | Self::WriteBack => AccessKind::Store,
        }
    }
}

/// An operation on some bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub operation: Operation,
    pub address: u64,
    pub bytes: u32,
}

impl Request {
    /// Splits the request at multiples of `unit`, which is a power of two. Addresses wrap around at 2⁶⁴.
    #[inline(always)]
    pub fn parts(mut self, unit: u64) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let part = Self { bytes: u64::from(self.bytes).min(unit - (self.address & (unit - 1))) as u32, ..self };
            self.address = self.address.wrapping_add(part.bytes.into());
            self.bytes -= part.bytes;
            (part.bytes > 0).then_some(part)
        })
    }
}

/// A request in a batch. It lies within one line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub address: u64,
    pub bytes: u32,
    /// The position in its batch of the access that led to it.
    pub origin: u16,
    pub operation: Operation,
    /// This has a meaning only in the queue that a cache has written.
    pub fate: Fate,
}

/// Why a step is in a cache's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It missed, and its line was fetched. Only a `Prefetch` doesn't count as a miss.
    Fetched,
    /// It missed, but needed no fetch, because it wrote its whole line.
    Overwritten,
    /// It is a dirty line that was evicted.
    Evicted,
}

impl Step {
    pub const EMPTY: Self = Self { address: 0, bytes: 0, origin: 0, operation: Operation::Load, fate: Fate::Fetched };

    /// The write-back of a line that this step has evicted.
    #[inline(always)]
    pub(super) fn evicting(&self, address: u64, bytes: u32) -> Self {
        Self { address, bytes, origin: self.origin, operation: Operation::WriteBack, fate: Fate::Evicted }
    }
}

/// Why a core misses a line that another core's store took away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SharingKind {
    True,
    False,
}

/// Watches a simulator. What an observer doesn't implement costs nothing.
#[allow(unused_variables)]
pub(crate) trait Observer {
    /// A counted access within one line reached a cache. A prefetch is not counted.
    #[inline(always)]
    fn access(&mut self, place: Place, request: Request, lookup: Lookup) {}

    /// Whether `access` must be called for hits. If it needn't, the simulator may call `misses` in its place.
    fn watches_hits(&self) -> bool {
        true
    }

    /// Stands for the calls of `access` and `traffic` that a batch leads to at one cache. In order, `queue` has the
    /// steps that missed, the lines that were prefetched, and the dirty lines that were evicted.
    fn misses(&mut self, place: Place, line_bytes: u32, queue: &[Step]) {}

    /// Stands for the calls of `stall` that the queues of a batch lead to.
    fn batch_stall(&mut self, cycles: u64) {
        self.stall(cycles);
    }

    /// What follows, outside any queue, comes from this access of a batch.
    #[inline(always)]
    fn begin(&mut self, step: &Step) {}

    /// The access doesn't go through the first-level data cache.
    #[inline(always)]
    fn bypass(&mut self) {}

    /// A cache sent a request to whatever lies below it.
    #[inline(always)]
    fn traffic(&mut self, place: Place, request: Request) {}

    /// The core is estimated to stall for this long.
    #[inline(always)]
    fn stall(&mut self, cycles: u64) {}

    /// The program cleans or invalidates a cache.
    fn maintenance(&mut self, place: Place, operation: Maintenance, scope: Scope) {}

    /// Another core's store removed the line at `address` from a cache.
    fn invalidated(&mut self, place: Place, address: u64) {}

    /// The first-level miss that is reported next is a sharing miss.
    fn sharing(&mut self, kind: SharingKind) {}

    /// The first level has prefetched a line that another core's store took away.
    fn prefetched_lost_line(&mut self) {}

    /// An access missed the TLB at this depth.
    fn tlb_miss(&mut self, depth: usize, address: u64) {}

    /// This many accesses have been counted so far. It is called now and then during a long run.
    fn progress(&mut self, accesses: u64) {}

    /// The warm-up is over, so everything that was counted so far must be forgotten.
    fn reset_counts(&mut self) {}
}
