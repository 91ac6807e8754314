//! The two lines that were used last, in front of the first level.
//!
//! Most accesses go to one of these two lines. A run of such hits changes nothing except which of the two is the newer.
//! So a hit only records that here, and the directory is updated before its next operation.

use crate::memory::AccessKind;

/// Shorter lines are never remembered, so an access within this many aligned bytes is within a line.
const SHORTEST_LINE: u64 = 8;
/// This is never the address of a line's last byte.
const NO_LINE: u64 = 0;

// `repr(C)` keeps `first` and `second` apart. If they were adjacent, the compiler would copy them as one vector, which
// stalls on the stores before it.
#[repr(C)]
pub(super) struct Recent {
    /// A line is identified by the address of its last byte. In the directory, `first` is the newer line.
    first: u64,
    offset_mask: u64,
    second: u64,
    /// All ones, or `NO_LINE` if lines are too short to remember.
    remembered: u64,
    /// The same lines if they are dirty already, so that a store has nothing to change; otherwise `NO_LINE`.
    first_dirty: u64,
    pub hits: u64,
    second_dirty: u64,
    second_is_newer: bool,
}

impl Recent {
    pub fn new(line_bytes: u64) -> Self {
        Self {
            first: NO_LINE,
            second: NO_LINE,
            first_dirty: NO_LINE,
            second_dirty: NO_LINE,
            offset_mask: line_bytes.max(SHORTEST_LINE) - 1,
            remembered: if line_bytes >= SHORTEST_LINE { u64::MAX } else { NO_LINE },
            second_is_newer: false,
            hits: 0,
        }
    }

    /// Whether an access lies within one line, or within 8 aligned bytes where lines are shorter.
    #[inline(always)]
    pub fn is_narrow(&self, address: u64, bytes: u32) -> bool {
        let more_bytes = u64::from(bytes).wrapping_sub(1);
        // The first test is settled at compile time for aligned words.
        more_bytes <= !address % SHORTEST_LINE || more_bytes <= !address & self.offset_mask
    }

    /// Counts a hit and returns true, if the access is to one of the two lines. The access must be narrow.
    #[inline(always)]
    pub fn hit(&mut self, kind: AccessKind, address: u64) -> bool {
        let line = address | self.offset_mask;
        let (first, second) = match kind {
            AccessKind::Load => (self.first, self.second),
            AccessKind::Store => (self.first_dirty, self.second_dirty),
        };
        let hit = line == first || line == second;
        if hit {
            self.second_is_newer = line != first;
            self.hits += 1;
        }
        hit
    }

    /// If hits have made the second line the newer, returns an address in it. The caller must then refresh that line in
    /// the directory.
    #[inline(always)]
    pub fn take_overdue(&mut self) -> Option<u64> {
        if !self.second_is_newer {
            return None;
        }
        (self.first, self.second) = (self.second, self.first);
        (self.first_dirty, self.second_dirty) = (self.second_dirty, self.first_dirty);
        self.second_is_newer = false;
        Some(self.first)
    }

    /// Records that the directory has just used the line of `address`. Call `take_overdue` first.
    #[inline(always)]
    pub fn remember(&mut self, address: u64, dirty: bool) {
        (self.second, self.second_dirty) = (self.first, self.first_dirty);
        self.first = (address | self.offset_mask) & self.remembered;
        self.first_dirty = if dirty { self.first } else { NO_LINE };
    }

    /// Records that the line of `address` was evicted. Call it right after `remember`.
    #[inline(always)]
    pub fn evicted(&mut self, address: u64) {
        if self.second == address | self.offset_mask {
            (self.second, self.second_dirty) = (NO_LINE, NO_LINE);
        }
    }

    /// Forgets both lines, because they may be cleaned or invalidated. Call `take_overdue` first.
    pub fn forget(&mut self) {
        [self.first, self.second, self.first_dirty, self.second_dirty] = [NO_LINE; 4];
    }
}
