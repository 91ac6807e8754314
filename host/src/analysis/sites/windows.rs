//! Keeps evenly spaced stretches of a run's accesses, so that a cure can be tried without running the program again.

use tilewright_core::memory::AccessKind;

use super::catalogue::SiteId;
use super::counter::Batch;
use crate::machine::simulator::{BATCH, Operation};

/// A window is long enough to fill a second-level cache, and all of them together take at most 48 MiB.
const LENGTH: usize = 1 << 17;
const MOST_WINDOWS: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub address: u64,
    pub site: SiteId,
    /// A hash of its block's start, which tells the arrays of one piece of data apart.
    pub block: u8,
    pub bytes: u8,
    pub core: u8,
    flags: u8,
}

impl Kept {
    const STORE: u8 = 1;
    const MISSED: u8 = 2;

    pub fn kind(self) -> AccessKind {
        if self.flags & Self::STORE == 0 { AccessKind::Load } else { AccessKind::Store }
    }

    pub fn missed(self) -> bool {
        self.flags & Self::MISSED != 0
    }
}

#[derive(Default)]
pub(super) struct Windows {
    full: Vec<Vec<Kept>>,
    open: Vec<Kept>,
    /// The memory of windows that were dropped, which is cheaper to use again than fresh pages.
    spare: Vec<Vec<Kept>>,
    /// The accesses to pass over before the next window, and between any two.
    to_skip: u64,
    gap: u64,
}

impl Windows {
    pub fn offer(&mut self, Batch { steps, sites, blocks, outcomes, .. }: &Batch<'_>, core: usize, is_counted: bool) {
        if self.to_skip > 0 {
            return self.to_skip = self.to_skip.saturating_sub(steps.len() as u64);
        }
        let accesses =
            steps.iter().zip(*sites).zip(*blocks).zip(&**outcomes).filter(|(_, outcome)| !outcome.has_bypassed);
        self.open.extend(accesses.map(|(((step, &site), block), outcome)| {
            let (is_store, missed) = (step.operation == Operation::Store, is_counted && outcome.levels_missed > 0);
            let flags = u8::from(is_store) * Kept::STORE + u8::from(missed) * Kept::MISSED;
            let block = (block.start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
            Kept { address: step.address, site, block, bytes: step.bytes as u8, core: core as u8, flags }
        }));
        if self.open.len() > LENGTH - BATCH {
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
    }

    /// The few windows in which the chosen accesses missed most.
    pub fn worst_for(&self, is_chosen: impl Fn(&Kept) -> bool) -> Vec<&[Kept]> {
        let misses = |window: &[Kept]| window.iter().filter(|kept| kept.missed() && is_chosen(kept)).count();
        let mut windows: Vec<_> =
            self.full.iter().chain([&self.open]).map(|window| (misses(window), &window[..])).collect();
        windows.sort_by_key(|&(misses, _)| std::cmp::Reverse(misses));
        windows.into_iter().take(2).filter(|&(misses, _)| misses > 0).map(|(_, window)| window).collect()
    }
}
