//! What each access of a batch did to the machine, and the sums of that by site.

use tilewright_core::cache::Lookup;

use super::catalogue::SiteId;
use crate::machine::Machine;
use crate::machine::simulator::{BATCH, Fate, Observer, Operation, Place, Request, SharingKind, Step};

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
    /// These two are counted only for firmware. A fetch that misses in a data cache counts in `misses` as well.
    pub instructions: u64,
    pub instruction_misses: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.accesses += other.accesses;
        self.instructions += other.instructions;
        self.instruction_misses += other.instruction_misses;
        self.misses.iter_mut().zip(other.misses).for_each(|(sum, misses)| *sum += misses);
        self.estimated_stall_cycles += other.estimated_stall_cycles;
    }
}

/// What one access did. It is all zeros for a hit in the first level.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    /// The stall for the caches and memory.
    pub stall: u32,
    pub tlb_stall: u32,
    /// The address of a line that the first level has prefetched, if `has_prefetched`.
    pub prefetched: u64,
    pub has_prefetched: bool,
    /// Whether another core's store had taken that line away.
    pub prefetched_lost_line: bool,
    /// The number of levels that the access itself missed.
    pub levels_missed: u8,
    pub missed_every_tlb: bool,
    pub sharing: Option<SharingKind>,
    pub is_eventful: bool,
    /// Whether the access has passed the first-level data cache by.
    pub has_bypassed: bool,
}

/// Adds what the simulator reports to the sites of the accesses in the current batch.
pub(super) struct Watcher {
    /// An entry for each site.
    pub counts: Vec<Counts>,
    /// These two have an entry for each access of the batch. An outcome means something only if it is reset after each batch.
    pub sites: [SiteId; BATCH],
    pub outcomes: [Outcome; BATCH],
    /// Whether queues must be turned into outcomes, as well as into counts.
    pub needs_outcomes: bool,
    current: usize,
    is_fetching: bool,
    data_levels: usize,
    /// The wait for a load that reaches each level, and then memory.
    latencies: [u32; LEVELS + 1],
    tlb_penalties: Vec<u32>,
}

impl Watcher {
    pub fn new(machine: &Machine, needs_outcomes: bool) -> Self {
        let latency = |level: usize| machine.levels.get(level).map_or(machine.memory_latency, |level| level.latency);
        Self {
            counts: Vec::new(),
            sites: [SiteId::default(); BATCH],
            outcomes: [Outcome::default(); BATCH],
            needs_outcomes,
            current: 0,
            is_fetching: false,
            data_levels: machine.levels.len(),
            latencies: std::array::from_fn(|level| if level == 0 { 0 } else { latency(level) }),
            tlb_penalties: machine.tlbs.iter().map(|tlb| tlb.penalty()).collect(),
        }
    }

    #[inline(always)]
    fn current(&mut self) -> (&mut Counts, &mut Outcome) {
        let current = self.current % BATCH;
        self.outcomes[current].is_eventful = true;
        (&mut self.counts[self.sites[current].index()], &mut self.outcomes[current])
    }

    /// Forgets the outcome of something that was no access.
    pub fn forget_current(&mut self) {
        self.outcomes[self.current % BATCH] = Outcome::default();
    }

    fn prefetch_cost(&self, level: usize) -> u32 {
        self.latencies.get(level + 1).map_or(0, |below| below / PREFETCH_COST_DIVISOR)
    }

    #[inline(never)]
    fn count_queue<const OUTCOMES: bool>(&mut self, level: usize, queue: &[Step]) {
        let (level, counts, prefetch_cost) =
            (level % LEVELS, &mut self.counts[..], self.latencies[level % LEVELS + 1] / PREFETCH_COST_DIVISOR);
        // A load that has come this far was charged this level's latency, which the next level's now replaces.
        let below = i64::from(self.latencies[level + 1]);
        let further = below - i64::from(self.latencies[level]);
        for &Step { address, origin, operation, fate, .. } in queue {
            let origin = usize::from(origin) % BATCH;
            let (is_miss, stall) = match (operation, fate) {
                (Operation::Load, _) => (true, further),
                (_, Fate::Evicted) => continue,
                (Operation::Prefetch, _) => (false, prefetch_cost.into()),
                (_, Fate::Fetched) => (true, below),
                (_, Fate::Overwritten) => (true, 0),
            };
            let counts = &mut counts[self.sites[origin].index()];
            counts.misses[level] += u64::from(is_miss);
            counts.estimated_stall_cycles = counts.estimated_stall_cycles.wrapping_add_signed(stall);
            if OUTCOMES {
                let outcome = &mut self.outcomes[origin];
                outcome.is_eventful = true;
                outcome.stall = outcome.stall.wrapping_add(stall as u32);
                if is_miss {
                    outcome.note_miss(level, operation);
                } else if level == 0 {
                    (outcome.prefetched, outcome.has_prefetched) = (address, true);
                }
            }
        }
    }
}

impl Outcome {
    #[inline(always)]
    fn note_miss(&mut self, level: usize, operation: Operation) {
        self.levels_missed += u8::from(usize::from(self.levels_missed) == level && operation != Operation::WriteBack);
    }
}

impl Observer for Watcher {
    fn watches_hits(&self) -> bool {
        false
    }

    fn misses(&mut self, Place { level, .. }: Place, _: u32, queue: &[Step]) {
        if self.needs_outcomes {
            self.count_queue::<true>(level, queue)
        } else {
            self.count_queue::<false>(level, queue)
        }
    }

    /// `misses` has already shared this stall out among the sites.
    fn batch_stall(&mut self, _: u64) {}

    #[inline(always)]
    fn begin(&mut self, step: &Step) {
        (self.current, self.is_fetching) = (step.origin.into(), step.operation == Operation::Fetch);
    }

    #[inline(always)]
    fn bypass(&mut self) {
        self.outcomes[self.current % BATCH].has_bypassed = true;
    }

    #[inline(always)]
    fn access(&mut self, Place { level, .. }: Place, request: Request, lookup: Lookup) {
        if lookup == Lookup::Miss {
            let (is_data_level, is_fetching) = (level < self.data_levels, self.is_fetching);
            let (counts, outcome) = self.current();
            counts.instruction_misses += u64::from(is_fetching && (level == 0 || !is_data_level));
            counts.misses[level % LEVELS] += u64::from(is_data_level);
            outcome.note_miss(level, request.operation);
        }
    }

    #[inline(always)]
    fn traffic(&mut self, Place { level, .. }: Place, request: Request) {
        if request.operation == Operation::Prefetch {
            self.stall(self.prefetch_cost(level).into());
            if level == 0 {
                let (_, outcome) = self.current();
                (outcome.prefetched, outcome.has_prefetched) = (request.address, true);
            }
        }
    }

    #[inline(always)]
    fn stall(&mut self, cycles: u64) {
        let (counts, outcome) = self.current();
        counts.estimated_stall_cycles += cycles;
        outcome.stall = outcome.stall.wrapping_add(cycles as u32);
    }

    fn sharing(&mut self, kind: SharingKind) {
        self.current().1.sharing = Some(kind);
    }

    fn prefetched_lost_line(&mut self) {
        self.current().1.prefetched_lost_line = true;
    }

    /// The call of `stall` that follows is for this miss, so its penalty is moved from one sum to the other.
    fn tlb_miss(&mut self, depth: usize, _: u64) {
        let (penalty, is_last) = (self.tlb_penalties[depth], depth + 1 == self.tlb_penalties.len());
        let (_, outcome) = self.current();
        outcome.tlb_stall = outcome.tlb_stall.wrapping_add(penalty);
        outcome.stall = outcome.stall.wrapping_sub(penalty);
        outcome.missed_every_tlb |= is_last;
    }
}
