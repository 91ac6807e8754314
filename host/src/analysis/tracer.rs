//! A simulation as a kernel's memory.

use tilewright_core::cache::{CacheConfig, Hierarchy, LevelCounts, Maintenance, Replacement, Scope, Slot, WritePolicy};
use tilewright_core::memory::{AccessKind, Memory, Watcher};

use super::regions::Regions;
use super::studies::Studies;
use super::{Analysis, Error, Study};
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
    caches: Hierarchy<'s, Studies<'s>>,
    first_level: CacheConfig,
    /// Whether the first level's replacement policy never evicts the line that was used last.
    spares_newest_line: bool,
    classifies: bool,
    skipped_hits: u64,
}

impl<'s> Tracer<'s> {
    /// `slots` has an entry for each line and, to classify, as many again.
    pub(super) fn new(
        configs: &[CacheConfig],
        regions: &'s Regions,
        studies: &[Study],
        slots: &'s mut [Slot],
    ) -> Result<Self, Error> {
        let (slots, spare) = slots.split_at_mut(configs.iter().map(CacheConfig::lines).sum());
        let caches = Hierarchy::new(configs, slots, Studies::new(configs, regions, studies, spare)?)?;
        let first_level = configs[0];
        let follows_recency = matches!(first_level.policies().replacement, Replacement::Lru | Replacement::Plru);
        let spares_newest_line = follows_recency && first_level.ways() >= 2;
        let classifies = studies.contains(&Study::Classes);
        Ok(Self { caches, first_level, spares_newest_line, classifies, skipped_hits: 0 })
    }

    /// Applies records of a trace. An instruction fetch counts as a load, so leave them out for a data cache.
    /// An access counts for at most `u32::MAX` bytes.
    pub fn replay(&mut self, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
        for Record { kind, address, size } in records {
            let bytes = size.try_into().unwrap_or(u32::MAX);
            let scope = || if size == 0 { Scope::Whole } else { Scope::Range { address, bytes: size } };
            match kind {
                Kind::Load | Kind::Fetch => self.watch(AccessKind::Load, address, bytes),
                Kind::Store => self.watch(AccessKind::Store, address, bytes),
                Kind::Clean => self.maintain(Maintenance::Clean, scope()),
                Kind::Invalidate => self.maintain(Maintenance::Invalidate, scope()),
            }
        }
        self.caches.probe().check()
    }

    /// Cleans or invalidates each level, from the first down.
    pub fn maintain(&mut self, operation: Maintenance, scope: Scope) {
        self.caches.maintain(operation, scope);
    }

    /// Flushes the caches, and completes the studies.
    pub fn finish(mut self) -> Result<Analysis, Error> {
        self.caches.flush();
        let mut counts: Vec<LevelCounts> = self.caches.counts().collect();
        counts[0].accesses += self.skipped_hits;
        counts[0].hits += self.skipped_hits;
        self.caches.into_probe().finish(counts)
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
        let disturbs_classes = self.classifies && !self.spares_newest_line;
        let stores_stay = config.policies().write == WritePolicy::Back;
        (stores_stay && !disturbs_classes && !self.caches.probe().need_every_access()).then(|| config.line_bytes())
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

    /// Counts first-level hits that a kernel has skipped.
    pub(crate) fn count_skipped_hits(&mut self, hits: u64) {
        self.skipped_hits += hits;
    }
}

impl std::fmt::Debug for Tracer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tracer").field("caches", &self.caches).finish_non_exhaustive()
    }
}

impl Memory for Tracer<'_> {}

impl Watcher for Tracer<'_> {
    #[inline(always)]
    fn watch(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        self.caches.access(kind, address, bytes);
    }
}
