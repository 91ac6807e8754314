//! A simulation as a kernel's memory.

use tilewright_core::cache::{CacheConfig, Maintenance, Replacement, Scope, Slot, WritePolicy};
use tilewright_core::memory::{AccessKind, Memory, Watcher};

use super::studies::Studies;
use super::{Analysis, Error};
use crate::machine::Machine;
use crate::machine::simulator::Simulator;
use crate::trace::{Kind, Record};

/// A [`Simulation`](super::Simulation) in progress. Pass it to a kernel as its memory, or replay a trace on it.
///
/// ```
/// use tilewright::analysis::Simulation;
/// use tilewright_core::memory::Memory;
///
/// let mut simulation = Simulation::new(&["cortex-m7".parse()?])?;
/// let table = simulation.place("table", &[1_u32; 64])?;
/// let mut tracer = simulation.start()?;
/// assert_eq!((0..64).map(|i| tracer.load(&table, i)).sum::<u32>(), 64);
/// assert_eq!(tracer.finish()?.levels[0].counts.misses, 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Tracer<'s> {
    simulator: Simulator<'s, Studies<'s>>,
    machine: &'s Machine,
    first_level: CacheConfig,
    /// Whether the first level's replacement policy never evicts the line that was used last.
    spares_newest_line: bool,
}

impl<'s> Tracer<'s> {
    pub(super) fn new(machine: &'s Machine, slots: &'s mut [Slot], studies: Studies<'s>) -> Result<Self, Error> {
        let first_level = machine.levels[0].config;
        let follows_recency = matches!(first_level.policies().replacement, Replacement::Lru | Replacement::Plru);
        let spares_newest_line = follows_recency && first_level.ways() >= 2;
        Ok(Self { simulator: Simulator::new(machine, slots, studies)?, machine, first_level, spares_newest_line })
    }

    /// Makes the accesses that follow come from this core of the machine. The first core is 0.
    pub fn switch_to_core(&mut self, core: usize) -> Result<(), Error> {
        Ok(self.simulator.switch_to_core(core)?)
    }

    /// Applies records of a trace. If the machine has no instruction cache, an instruction fetch counts as a load,
    /// so leave them out for a data cache. An access counts for at most `u32::MAX` bytes.
    pub fn replay(&mut self, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
        for Record { kind, address, size } in records {
            let bytes = size.try_into().unwrap_or(u32::MAX);
            let scope = || if size == 0 { Scope::Whole } else { Scope::Range { address, bytes: size } };
            match kind {
                Kind::Load => self.watch(AccessKind::Load, address, bytes),
                Kind::Fetch => self.simulator.fetch(address, bytes),
                Kind::Store => self.watch(AccessKind::Store, address, bytes),
                Kind::Clean => self.maintain(Maintenance::Clean, scope()),
                Kind::Invalidate => self.maintain(Maintenance::Invalidate, scope()),
            }
        }
        self.simulator.observer.check()
    }

    /// Cleans or invalidates each level, from the first down.
    pub fn maintain(&mut self, operation: Maintenance, scope: Scope) {
        self.simulator.maintain(operation, scope);
    }

    /// Flushes the caches, and completes the studies.
    pub fn finish(mut self) -> Result<Analysis, Error> {
        self.simulator.maintain(Maintenance::Clean, Scope::Whole);
        let counts = self.simulator.final_counts();
        self.simulator.observer.finish(self.machine, counts)
    }
}

#[cfg_attr(not(feature = "cli"), allow(dead_code))]
impl Tracer<'_> {
    /// Returns the first level's line size if a kernel may count repeated hits instead of making them.
    ///
    /// The accesses in question are a load of one line, then a load and a store of a second line. Unless the second
    /// line [could evict](Self::could_evict) the first, repeating these three accesses gives three hits and changes
    /// nothing in any cache or study.
    pub(crate) fn line_bytes_if_hits_can_be_skipped(&self) -> Option<u64> {
        let config = self.first_level;
        // The fully associative cache that classifies misses has only one set, so any line could evict any other.
        let studies = &self.simulator.observer;
        let disturbs_classes = studies.classify() && !self.spares_newest_line;
        let stores_stay = config.policies().write == WritePolicy::Back && self.machine.is_plain_chain();
        (stores_stay && !disturbs_classes && !studies.need_every_access()).then(|| config.line_bytes())
    }

    /// Whether a miss at `address` could evict the line of `previous`, which was accessed just before it.
    #[inline(always)]
    pub(crate) fn could_evict(&self, address: u64, previous: u64) -> bool {
        let lines_apart = || {
            let shift = self.first_level.line_bytes().ilog2();
            (address >> shift).abs_diff(previous >> shift)
        };
        !self.spares_newest_line && lines_apart().is_multiple_of(self.first_level.sets() as u64)
    }

    /// Makes the run advance the command's progress by its accesses, up to `expected` in all.
    pub(crate) fn report_progress(&mut self, expected: u64) {
        self.simulator.observer.expected_accesses = expected;
    }

    /// Counts first-level hits that a kernel has skipped.
    pub(crate) fn count_skipped_hits(&mut self, hits: u64) {
        self.simulator.count_hits(hits);
    }
}

impl std::fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracer").field("machine", &self.machine).finish_non_exhaustive()
    }
}

impl Memory for Tracer<'_> {}

impl Watcher for Tracer<'_> {
    #[inline(always)]
    fn watch(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        self.simulator.access(kind, address, bytes);
    }
}
