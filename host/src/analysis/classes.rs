//! Compulsory, capacity and conflict misses.

use rustc_hash::FxHashSet;
use tilewright_core::cache::{
    CacheConfig, ConfigError, Hierarchy, Lookup, Maintenance, Replacement, Scope, Slot, Ways,
};
use tilewright_core::memory::AccessKind;

/// A level's misses by cause.
///
/// ```
/// use tilewright::analysis::{Simulation, Study};
/// use tilewright::trace::{Kind, Record};
///
/// let mut simulation = Simulation::new(&["size=128,ways=1,line=64".parse()?])?.with(Study::Classes);
/// let mut tracer = simulation.start()?;
/// // Two lines that share a set take turns.
/// tracer.replay([0, 128, 0, 128].map(|address| Record { kind: Kind::Load, address, size: 8 }))?;
/// let analysis = tracer.finish()?;
/// assert!(analysis.levels[0].classes.is_some_and(|misses| misses.compulsory == 2 && misses.conflict == 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissClasses {
    /// The line had never been accessed.
    pub compulsory: u64,
    /// A fully associative cache of the same size and policies would have missed too.
    pub capacity: u64,
    /// The fully associative cache would have hit.
    pub conflict: u64,
}

/// Classifies one level's misses by running a fully associative cache of the same size, its twin, beside it.
pub(super) struct Classifier<'s> {
    twin: Hierarchy<'s>,
    line_shift: u32,
    seen: FxHashSet<u64>,
    pub classes: MissClasses,
}

impl<'s> Classifier<'s> {
    pub fn new(config: CacheConfig, slots: &'s mut [Slot]) -> Result<Self, ConfigError> {
        let mut policies = config.policies();
        // A PLRU tree needs a power of two of ways. Otherwise the twin uses LRU, which PLRU approximates.
        if policies.replacement == Replacement::Plru && !config.lines().is_power_of_two() {
            policies.replacement = Replacement::Lru;
        }
        let twin = CacheConfig::new(config.size(), Ways::Full, config.line_bytes())?.with_policies(policies)?;
        Ok(Self {
            twin: Hierarchy::new(&[twin], slots, ())?,
            line_shift: config.line_bytes().ilog2(),
            seen: FxHashSet::default(),
            classes: MissClasses::default(),
        })
    }

    #[inline]
    pub fn access(&mut self, kind: AccessKind, address: u64, bytes: u32, lookup: Lookup) {
        let in_twin = self.twin.access(kind, address, bytes);
        if lookup == Lookup::Hit {
            return;
        }
        // A line's first access misses in both caches, so only such misses need remembering.
        if in_twin == Lookup::Hit {
            self.classes.conflict += 1;
        } else if self.seen.insert(address >> self.line_shift) {
            self.classes.compulsory += 1;
        } else {
            self.classes.capacity += 1;
        }
    }

    pub fn maintain(&mut self, operation: Maintenance, scope: Scope) {
        self.twin.maintain(operation, scope);
    }
}
