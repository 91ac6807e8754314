//! Keeps evenly spaced stretches of a run's accesses, so that a cure can be tried without running the program again.

use tilewright_core::memory::AccessKind;

use super::catalogue::{Access, SiteId};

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
    /// The accesses to pass over before the next window, and between any two.
    to_skip: u64,
    gap: u64,
    pub core: u8,
}

impl Windows {
    #[inline(always)]
    pub fn offer(&mut self, access: Access, missed: bool) {
        if self.to_skip > 0 { self.to_skip -= 1 } else { self.keep(access, missed) }
    }

    #[inline(never)]
    fn keep(&mut self, Access { site, block, kind, address, bytes }: Access, missed: bool) {
        let flags = u8::from(kind == AccessKind::Store) * Kept::STORE + u8::from(missed) * Kept::MISSED;
        let block = (block.start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        self.open.push(Kept { address, site, block, bytes: bytes as u8, core: self.core, flags });
        if self.open.len() == LENGTH {
            self.full.push(std::mem::replace(&mut self.open, Vec::with_capacity(LENGTH)));
            if self.full.len() == MOST_WINDOWS {
                // Dropping every other window doubles their spacing, so they cover a run of any length.
                self.full = std::mem::take(&mut self.full).into_iter().skip(1).step_by(2).collect();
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
