//! Keeps out of a batch the accesses that are certain to hit and to change nothing.
//!
//! `newest.rs` knows what the first level holds, but this filter runs ahead of the caches, so it has to infer that. After
//! an access, its line is the newest of its set, and its page the newest of its set in the TLB. Only a prefetch can
//! change that unseen. So on a machine that prefetches, each access that might cause one starts a new *epoch*, and a line
//! is trusted only within the epoch in which it was last used.

use tilewright_core::cache::Replacement;

use super::observer::Operation;
use crate::machine::description::Machine;
use crate::machine::level::Prefetcher;

const ENTRIES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Entry {
    line: u64,
    /// The epochs in which a load, and a store, of the line would change nothing. An index has no branch to mispredict.
    epochs: [u32; 2],
}

pub(crate) struct Repeats {
    lines: [Entry; ENTRIES],
    pages: [u64; ENTRIES],
    line_shift: u32,
    page_shift: u32,
    /// The number of entries in use divides the number of sets, so all the lines or pages of a set have the same entry.
    line_mask: u8,
    page_mask: u8,
    /// No entry has an epoch of zero but one that was never used.
    epoch: u32,
    /// This is 1 if the first level prefetches, and otherwise 0.
    epoch_step: u32,
    /// A line is still resident if fewer epochs than this have passed, as each has prefetched at most one line.
    lifetime: u32,
}

impl Repeats {
    pub fn new(machine: &Machine) -> Self {
        let (first, tlb) = (&machine.levels[0], machine.tlbs.first());
        let mask = |sets: usize| ((1_usize << sets.trailing_zeros()).min(ENTRIES) - 1) as u8;
        let is_lru = first.config.policies().replacement == Replacement::Lru;
        Self {
            lines: [Entry::default(); ENTRIES],
            pages: [u64::MAX; ENTRIES],
            line_shift: first.config.line_bytes().ilog2(),
            page_shift: tlb.map_or(u64::BITS - 1, |tlb| tlb.page_shift),
            line_mask: mask(first.config.sets()),
            page_mask: mask(tlb.map_or(1, |tlb| tlb.geometry.sets())),
            epoch: 1 << 16,
            epoch_step: (first.prefetcher != Prefetcher::None).into(),
            lifetime: if is_lru { first.config.ways().min(1 << 8) as u32 } else { 1 },
        }
    }

    /// Whether an access within one line must be simulated. Unless `may_drop_next` is true of its line, so must the next.
    ///
    /// `TLB` may be false only if the machine has none.
    #[inline(always)]
    pub fn admits<const TLB: bool>(
        &mut self,
        operation: Operation,
        address: u64,
        may_drop_next: impl Fn(u64) -> bool,
    ) -> bool {
        let (line, page, is_store) =
            (address >> self.line_shift, address >> self.page_shift, operation != Operation::Load);
        let entry = &mut self.lines[usize::from(line as u8 & self.line_mask)];
        let newest_page = &mut self.pages[usize::from(page as u8 & self.page_mask)];
        if entry.line == line && entry.epochs[usize::from(is_store)] == self.epoch && (!TLB || *newest_page == page) {
            return false;
        }
        let [load_epoch, store_epoch] = entry.epochs;
        let may_prefetch = entry.line != line || self.epoch.wrapping_sub(load_epoch) >= self.lifetime;
        let is_dirty = is_store || (!may_prefetch && store_epoch == load_epoch);
        let epoch = if may_drop_next(line) { self.epoch } else { 0 };
        *entry = Entry { line, epochs: [epoch, if is_dirty { epoch } else { 0 }] };
        if TLB {
            *newest_page = page;
        }
        self.epoch += if may_prefetch { self.epoch_step } else { 0 };
        true
    }

    /// Makes the next access to each line be simulated. Call it at least once for each 2¹⁶ accesses that are admitted.
    pub fn forget(&mut self) {
        self.epoch += self.lifetime;
        if self.epoch > u32::MAX / 2 {
            (self.lines, self.epoch) = ([Entry::default(); ENTRIES], 1 << 16);
        }
    }
}
