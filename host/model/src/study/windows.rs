//! Keeps evenly spaced stretches of a run's accesses, so that a cure can be tried without running the program again.

use crate::attribute::{AccessOutcomes, SiteId, Sites};
use crate::stream::{Access, BATCH_CAPACITY, Counting, Reference};

/// A window is long enough to fill a second-level cache, and all of them together take at most 48 MiB.
const LENGTH: usize = 1 << 17;
const MOST_WINDOWS: usize = 24;

/// One access of a window. Accesses that only repeat a recent line are left out.
#[derive(Clone, Copy)]
pub(crate) struct KeptAccess {
    pub address: u64,
    pub site: SiteId,
    /// A hash of its array's start, which tells the arrays of one piece of data apart.
    pub array: u8,
    /// Its length less one, up to 256 bytes.
    pub last_offset: u8,
    pub core: u8,
    /// The bits below, in the one byte that is left.
    marks: u8,
}

const STORES: u8 = 1;
const MISSED: u8 = 2;
const PREFETCHED: u8 = 4;

impl KeptAccess {
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    pub fn reference(self) -> Reference {
        if self.marks & STORES == 0 { Reference::Load } else { Reference::Store }
    }

    /// Whether it missed in the first level while counting was on.
    pub fn missed(self) -> bool {
        self.marks & MISSED != 0
    }

    /// Whether it missed, or made the prefetcher fetch a line.
    pub fn filled(self) -> bool {
        self.marks & (MISSED | PREFETCHED) != 0
    }
}

/// The hash by which a [`KeptAccess`] knows its array.
pub(crate) fn array_hash(start: Option<u64>) -> u8 {
    (start.unwrap_or(0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

#[derive(Default)]
pub(crate) struct Windows {
    full: Vec<Vec<KeptAccess>>,
    open: Vec<KeptAccess>,
    /// The memory of windows that were dropped, which is cheaper to use again than fresh pages.
    spare: Vec<Vec<KeptAccess>>,
    /// The accesses to pass over before the next window, and between any two.
    to_skip: u64,
    gap: u64,
}

impl Windows {
    /// Keeps the accesses at these positions of a batch, if a window is open.
    pub fn offer(
        &mut self,
        positions: &[u16],
        accesses: &[Access],
        sites: &Sites,
        outcomes: &AccessOutcomes,
        core: usize,
        counting: Counting,
    ) {
        if self.to_skip > 0 {
            return self.pass(positions.len());
        }
        self.open.extend(positions.iter().copied().map(usize::from).map(|position| {
            let (access, attribution) = (&accesses[position], &sites.attributions[position]);
            let (outcome, is_store) = (outcomes.at(position), access.reference() == Reference::Store);
            let fills = u8::from(outcome.levels_missed > 0) * MISSED + u8::from(outcome.has_prefetched) * PREFETCHED;
            KeptAccess {
                address: access.address,
                site: attribution.site,
                array: array_hash(attribution.array_start()),
                last_offset: access.accessor.last_offset.min(u8::MAX.into()) as u8,
                core: core as u8,
                marks: u8::from(is_store) * STORES + if counting == Counting::On { fills } else { 0 },
            }
        }));
        if self.open.len() > LENGTH - BATCH_CAPACITY {
            self.close_window();
        }
    }

    /// Passes over some accesses between two windows.
    pub fn pass(&mut self, accesses: usize) {
        self.to_skip = self.to_skip.saturating_sub(accesses as u64);
    }

    /// Whether the run is between two windows that are several times their length apart.
    pub fn is_in_long_gap(&self) -> bool {
        !self.is_open() && self.gap > LENGTH as u64
    }

    pub fn is_open(&self) -> bool {
        self.to_skip == 0
    }

    fn close_window(&mut self) {
        let mut next = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(LENGTH));
        next.clear();
        self.full.push(std::mem::replace(&mut self.open, next));
        if self.full.len() == MOST_WINDOWS {
            // Dropping every other window doubles their spacing, so they cover a run of any length.
            let mut is_dropped = [true, false].into_iter().cycle();
            self.spare.extend(self.full.extract_if(.., |_| is_dropped.next() == Some(true)));
            self.gap = 2 * self.gap + LENGTH as u64;
        }
        self.to_skip = self.gap;
    }

    pub fn all(&self) -> impl Iterator<Item = &[KeptAccess]> {
        self.full.iter().chain([&self.open]).map(Vec::as_slice)
    }
}
