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
#[repr(u32)]
pub(crate) enum Operation {
    /// A program's load or instruction fetch, or the fetch of a line that a miss waits for.
    Load,
    /// A program's store, which may have gone through or around the levels above.
    Store,
    /// A store to a write-through region, which dirties and allocates nothing.
    StoreThrough,
    /// The fetch of a line that nothing waits for yet.
    Prefetch,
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

    /// Stands for the calls of `access` and `traffic` that a batch leads to at one cache. In order, `queue` has:
    ///
    /// - each access that missed, as a `Load` if its line was then fetched, and as a `Store` if it wasn't;
    /// - each dirty line that was evicted, as a `WriteBack`.
    fn misses(&mut self, place: Place, line_bytes: u32, queue: &[Request]) {}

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

    /// An access missed the TLB at this depth.
    fn tlb_miss(&mut self, depth: usize, address: u64) {}

    /// The warm-up is over, so everything that was counted so far must be forgotten.
    fn reset_counts(&mut self) {}
}
