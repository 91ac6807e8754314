//! A filter in front of the first level, which holds the line that was used last in each set.
//!
//! Most accesses go to such a line. Under every policy they hit and change nothing, so one comparison settles them.

use tilewright_core::cache::CacheConfig;
use tilewright_core::memory::AccessKind;

const MAX_ENTRIES: usize = 256;
/// Shorter lines are neither remembered nor batched, so an access within this many aligned bytes is within a line.
pub(super) const SHORTEST_LINE: u64 = 8;
/// A line is identified by the address of its last byte, which is never this.
const NO_LINE: u64 = 0;

/// Whether an access isn't empty and lies within one line, where `offset_mask` is the line's length less one.
#[inline(always)]
pub(super) fn is_within_line(address: u64, bytes: u32, offset_mask: u64) -> bool {
    let more_bytes = u64::from(bytes).wrapping_sub(1);
    // For aligned words, the first test is settled at compile time.
    more_bytes <= !address % SHORTEST_LINE || more_bytes <= !address & offset_mask
}

pub(super) struct NewestLines {
    line_shift: u32,
    offset_mask: u64,
    /// The number of entries in use divides the number of sets, so all the lines of a set have the same entry.
    index_mask: u8,
    /// All ones, or `NO_LINE` if lines are too short to remember.
    remembered: u64,
    for_loads: [u64; MAX_ENTRIES],
    /// The same lines where a store would change nothing either, and otherwise `NO_LINE`.
    for_stores: [u64; MAX_ENTRIES],
}

impl NewestLines {
    pub fn new(config: &CacheConfig) -> Self {
        let line_bytes = config.line_bytes();
        Self {
            line_shift: line_bytes.ilog2(),
            offset_mask: line_bytes.max(SHORTEST_LINE) - 1,
            index_mask: ((1_usize << config.sets().trailing_zeros()).min(MAX_ENTRIES) - 1) as u8,
            remembered: if line_bytes >= SHORTEST_LINE { u64::MAX } else { NO_LINE },
            for_loads: [NO_LINE; MAX_ENTRIES],
            for_stores: [NO_LINE; MAX_ENTRIES],
        }
    }

    #[inline(always)]
    fn index(&self, address: u64) -> usize {
        usize::from((address >> self.line_shift) as u8 & self.index_mask)
    }

    /// Whether the access is a hit that changes nothing.
    #[inline(always)]
    pub fn settles(&self, kind: AccessKind, address: u64, bytes: u32) -> bool {
        let lines = if kind == AccessKind::Load { &self.for_loads } else { &self.for_stores };
        lines[self.index(address)] == address | self.offset_mask && is_within_line(address, bytes, self.offset_mask)
    }

    /// Records that the line of `address` is resident and has just been used.
    #[inline(always)]
    pub fn remember(&mut self, address: u64, settles_stores: bool) {
        let (index, line) = (self.index(address), (address | self.offset_mask) & self.remembered);
        self.for_loads[index] = line;
        self.for_stores[index] = if settles_stores { line } else { NO_LINE };
    }

    /// Records that the set of `address` has changed in some other way.
    #[inline]
    pub fn forget(&mut self, address: u64) {
        let index = self.index(address);
        (self.for_loads[index], self.for_stores[index]) = (NO_LINE, NO_LINE);
    }

    pub fn forget_all(&mut self) {
        self.for_loads[..=self.index_mask.into()].fill(NO_LINE);
        self.for_stores[..=self.index_mask.into()].fill(NO_LINE);
    }
}
