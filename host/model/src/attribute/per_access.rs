//! Gathers everything that one access has led to, for the study of causes.

use super::stall::{Charge, Costs};
use crate::simulate::{Operation, Outcomes, Reason, SharingKind};
use crate::stream::BATCH_CAPACITY;

/// What one access did to the caches. It is all zeros for a hit in the first level.
#[derive(Clone, Copy, Default)]
pub(crate) struct AccessOutcome {
    /// The line that the first level has prefetched because of it, if `has_prefetched`.
    pub prefetched_line: u64,
    /// Its stall for the caches and memory, without that for the TLBs.
    pub stall: u32,
    pub has_prefetched: bool,
    /// The number of levels that the prefetched line had to be brought into.
    pub levels_prefetched: u8,
    /// The number of levels that the access itself missed.
    pub levels_missed: u8,
    pub sharing: Option<SharingKind>,
}

/// An outcome for each access of a batch.
pub(crate) struct AccessOutcomes(Box<[AccessOutcome; BATCH_CAPACITY]>);

impl AccessOutcomes {
    pub fn new() -> Self {
        Self(Box::new([AccessOutcome::default(); BATCH_CAPACITY]))
    }

    /// Works out the outcomes of the accesses in [`Outcomes::noted`]. Those of the others mean nothing.
    #[inline(never)]
    pub fn gather(&mut self, outcomes: &Outcomes, costs: &Costs) {
        let all = &mut *self.0;
        outcomes
            .noted
            .iter()
            .for_each(|&position| all[usize::from(position) % BATCH_CAPACITY] = AccessOutcome::default());
        costs.charge(outcomes, |charge, cycles| {
            let outcome = &mut all[charge.origin() % BATCH_CAPACITY];
            let Charge::Transfer(transfer) = charge else { return };
            outcome.stall = outcome.stall.wrapping_add(cycles as u32);
            // The victim's write-back may miss too, but that is no miss of the access.
            let is_own = (outcome.levels_missed == transfer.sender) & (transfer.operation != Operation::WriteBack);
            outcome.levels_missed += u8::from(is_own & transfer.reason.is_miss());
            if transfer.reason == Reason::Prefetch && transfer.sender == 0 {
                (outcome.prefetched_line, outcome.has_prefetched) = (transfer.address >> transfer.line_shift, true);
                outcome.levels_prefetched = 1;
            } else if transfer.reason == Reason::Prefetch {
                outcome.levels_prefetched += u8::from(outcome.levels_prefetched == transfer.sender);
            }
        });
        for event in &outcomes.sharing {
            // An access's own sharing miss comes before that of the line that it prefetches, and matters more.
            all[usize::from(event.origin) % BATCH_CAPACITY].sharing.get_or_insert(event.kind);
        }
    }

    #[inline(always)]
    pub fn at(&self, position: usize) -> &AccessOutcome {
        &self.0[position % BATCH_CAPACITY]
    }
}
