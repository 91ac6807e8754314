//! What one access did to the machine, and the sums of that.

use tilewright_core::cache::Lookup;

use crate::machine::Machine;
use crate::machine::simulator::{Observer, Operation, Place, Request, SharingKind};

pub(super) const LEVELS: usize = Machine::MAX_LEVELS;

/// A prefetched line costs no wait, but it still takes its turn on the bus. It is charged this fraction of the latency of
/// each level that it comes through, which for 200 cycles of memory at 3 GHz is about 10 GB/s.
const PREFETCH_COST_DIVISOR: u32 = 10;

/// What was counted for a site, or for several.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The accesses to the first level, after they were split at its lines.
    pub accesses: u64,
    /// At each level. A write-back that misses counts for the access that evicted its line.
    pub misses: [u64; LEVELS],
    pub estimated_stall_cycles: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.accesses += other.accesses;
        self.misses.iter_mut().zip(other.misses).for_each(|(sum, misses)| *sum += misses);
        self.estimated_stall_cycles += other.estimated_stall_cycles;
    }
}

/// What has happened since it was last taken.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    /// Whether there is more to it than a hit in the first level.
    pub is_eventful: bool,
    pub misses: [u32; LEVELS],
    /// The number of levels that the access itself missed.
    pub levels_missed: usize,
    pub stall: u32,
    /// The part of `stall` that is for the TLB.
    pub tlb_stall: u32,
    pub missed_every_tlb: bool,
    pub sharing: Option<SharingKind>,
    /// The address of a line that the first level has prefetched.
    pub prefetched: Option<u64>,
    pub ended_warm_up: bool,
}

pub(super) struct Watcher {
    pub outcome: Outcome,
    /// The cost of a line that each level prefetches, or passes a prefetch on for.
    prefetch_costs: [u32; LEVELS + 1],
    tlb_penalties: Vec<u32>,
}

impl Watcher {
    pub fn new(machine: &Machine) -> Self {
        let below = |level: usize| machine.levels.get(level + 1).map_or(machine.memory_latency, |next| next.latency);
        Self {
            outcome: Outcome::default(),
            prefetch_costs: std::array::from_fn(|level| below(level) / PREFETCH_COST_DIVISOR),
            tlb_penalties: machine.tlbs.iter().map(|tlb| tlb.penalty()).collect(),
        }
    }
}

impl Observer for Watcher {
    #[inline(always)]
    fn access(&mut self, Place { level, .. }: Place, request: Request, lookup: Lookup) {
        if lookup == Lookup::Miss {
            self.outcome.is_eventful = true;
            self.outcome.misses[level % LEVELS] += 1;
            if self.outcome.levels_missed == level && request.operation != Operation::WriteBack {
                self.outcome.levels_missed += 1;
            }
        }
    }

    #[inline(always)]
    fn traffic(&mut self, Place { level, .. }: Place, request: Request) {
        if request.operation == Operation::Prefetch {
            self.stall(self.prefetch_costs[level].into());
            self.outcome.prefetched = self.outcome.prefetched.or((level == 0).then_some(request.address));
        }
    }

    #[inline(always)]
    fn stall(&mut self, cycles: u64) {
        self.outcome.is_eventful = true;
        self.outcome.stall += cycles as u32;
    }

    fn sharing(&mut self, kind: SharingKind) {
        self.outcome.sharing = Some(kind);
    }

    fn tlb_miss(&mut self, depth: usize, _: u64) {
        self.outcome.tlb_stall += self.tlb_penalties[depth];
        self.outcome.missed_every_tlb |= depth + 1 == self.tlb_penalties.len();
    }

    fn reset_counts(&mut self) {
        self.outcome = Outcome { is_eventful: true, ended_warm_up: true, ..Outcome::default() };
    }
}

impl Outcome {
    #[inline(always)]
    pub fn add_to(&self, counts: &mut Counts) {
        counts.misses.iter_mut().zip(self.misses).for_each(|(sum, misses)| *sum += u64::from(misses));
        counts.estimated_stall_cycles += u64::from(self.stall);
    }
}
