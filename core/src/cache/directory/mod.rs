//! The directory records which line is in which frame, and chooses the line to evict.
//!
//! [`Rings`] serves any geometry and policy in constant time. [`Stacks`] makes the same choices in fewer instructions
//! for the commonest hardware caches.

mod rings;
mod stacks;
mod table;

use core::ops::RangeInclusive;

pub use rings::Rings;
pub(super) use stacks::{Stacks, Tag};
pub use table::Slot;
use table::Table;

use super::{CacheConfig, Resident};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnMiss {
    /// Give the line a frame: the lowest free way, or else a victim's.
    Fill,
    Leave,
}

/// What an access asks of the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intent {
    pub dirty: bool,
    pub on_miss: OnMiss,
}

impl Intent {
    pub const LOAD: Self = Self { dirty: false, on_miss: OnMiss::Fill };
}

#[derive(Clone, Copy, Debug)]
pub enum Found {
    /// The line as the access has left it.
    Hit(Resident),
    Filled {
        frame: u32,
        victim: Option<Resident>,
    },
    Absent,
}

pub trait Directory {
    /// Looks a line up, and updates the replacement state.
    fn access(&mut self, line: u64, intent: Intent) -> Found;

    /// Marks the dirty lines in a range clean, and passes each to `each`. The order is by rising line or, if the range
    /// is longer than the cache, highest set first and oldest line first.
    fn clean(&mut self, lines: RangeInclusive<u64>, each: impl FnMut(Resident));

    /// Removes the resident lines of a range, and returns how many there were.
    fn invalidate(&mut self, lines: RangeInclusive<u64>) -> u64;
}

/// Whichever directory is the faster for a cache without data.
pub(super) enum Fastest<'s> {
    Stacks(Stacks<'s>),
    Rings(Rings<'s>),
}

impl<'s> Fastest<'s> {
    /// `None` if there are too few slots.
    pub fn new(config: &CacheConfig, slots: &'s mut [Slot]) -> Option<Self> {
        let CacheConfig { sets, ways, policies, .. } = *config;
        if Stacks::serves(config) {
            Some(Self::Stacks(Stacks::new(Table::new(slots, sets, ways)?, policies.replacement)))
        } else {
            Rings::new(slots, sets, ways, policies.replacement).map(Self::Rings)
        }
    }
}

impl Directory for Fastest<'_> {
    #[inline(always)]
    fn access(&mut self, line: u64, intent: Intent) -> Found {
        match self {
            Self::Stacks(stacks) => stacks.access(line, intent),
            Self::Rings(rings) => rings.access(line, intent),
        }
    }

    fn clean(&mut self, lines: RangeInclusive<u64>, each: impl FnMut(Resident)) {
        match self {
            Self::Stacks(stacks) => stacks.clean(lines, each),
            Self::Rings(rings) => rings.clean(lines, each),
        }
    }

    fn invalidate(&mut self, lines: RangeInclusive<u64>) -> u64 {
        match self {
            Self::Stacks(stacks) => stacks.invalidate(lines),
            Self::Rings(rings) => rings.invalidate(lines),
        }
    }
}
