//! What a simulation can be asked to find out, and what it finds.

use tilewright_core::cache::{CacheConfig, LevelCounts};

use super::classes::MissClasses;
use super::lines::LineMisses;
use super::regions::{Region, RegionCounts};
use super::reuse::MissCurve;
use crate::machine::simulator::{CacheCounts, Counts};
use crate::machine::{Level, Machine, MemoryCounts, Prefetches, SharingMisses, TlbCounts};

/// An optional analysis. Each takes extra time, and memory in proportion to the number of distinct lines.
///
/// ```
/// use tilewright::analysis::{Simulation, Study};
/// use tilewright::trace::{Kind, Record};
///
/// let mut simulation = Simulation::new(&["size=128,ways=1,line=64".parse()?])?.with(Study::Optimal);
/// let mut tracer = simulation.start()?;
/// // Two lines that share a set take turns.
/// tracer.replay([0, 128, 0, 128].map(|address| Record { kind: Kind::Load, address, size: 8 }))?;
/// let analysis = tracer.finish()?;
/// assert_eq!(analysis.optimal_misses, Some(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Study {
    /// Fills [`LevelAnalysis::classes`].
    Classes,
    /// Fills [`LevelAnalysis::line_misses`].
    LineMisses,
    /// Fills [`Analysis::miss_curve`].
    MissCurve,
    /// Fills [`Analysis::optimal_misses`]. It holds the whole trace, at 4 bytes an access, up to 2²⁹ accesses.
    Optimal,
}

impl Study {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Classes => "classifying the misses",
            Self::LineMisses => "counting the misses of each line",
            Self::MissCurve => "measuring reuse distances",
            Self::Optimal => "optimal replacement",
        }
    }
}

/// The outcome of a run, closing flush included.
///
/// ```
/// use tilewright::analysis::Simulation;
/// use tilewright::trace::{Kind, Record};
///
/// let mut simulation = Simulation::new(&["size=128,ways=1,line=64".parse()?])?;
/// let mut tracer = simulation.start()?;
/// // Two lines that share a set take turns.
/// tracer.replay([0, 128, 0, 128].map(|address| Record { kind: Kind::Load, address, size: 8 }))?;
/// let analysis = tracer.finish()?;
/// assert!(analysis.to_string().contains("100.00%"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Analysis {
    /// The regions, in the order in which they were named or placed.
    pub regions: Vec<Region>,
    /// The levels, nearest first. The counts of a private level are summed over the cores.
    pub levels: Vec<LevelAnalysis>,
    /// The instruction cache, if the machine has one.
    pub instruction_cache: Option<LevelAnalysis>,
    /// The levels of TLB, nearest first.
    pub tlbs: Vec<TlbCounts>,
    /// The first-level misses that other cores' stores caused.
    pub sharing: SharingMisses,
    /// An entry for each region of the memory map, and a last one for all other addresses. It is empty without a map.
    pub memory: Vec<MemoryCounts>,
    /// The stall that the machine's costs put on the run, if it has any. This is an estimate, and not a timing.
    pub estimated_stall_cycles: Option<u64>,
    /// The misses of LRU at every capacity, in lines of the first level.
    pub miss_curve: Option<MissCurve>,
    /// The misses of a fully associative cache with the first level's size and line, and optimal replacement.
    pub optimal_misses: Option<u64>,
}

impl Analysis {
    /// The plain counts of a run, with no regions and no studies.
    pub(super) fn of_counts(machine: &Machine, Counts { caches, tlbs, sharing, memory }: Counts) -> Self {
        let level = |(&Level { config, .. }, CacheCounts { counts, prefetches }): (&Level, _)| {
            let (regions, elsewhere, classes, line_misses) = Default::default();
            LevelAnalysis { config, counts, prefetches, regions, elsewhere, classes, line_misses }
        };
        let mut levels: Vec<_> = machine.caches().zip(caches).map(level).collect();
        let instruction_cache = levels.split_off(machine.levels.len()).pop();
        let (regions, estimated_stall_cycles, miss_curve, optimal_misses) = Default::default();
        Self {
            regions,
            levels,
            instruction_cache,
            tlbs,
            sharing,
            memory,
            estimated_stall_cycles,
            miss_curve,
            optimal_misses,
        }
    }
}

/// The outcome at one level.
///
/// ```
/// use tilewright::analysis::Simulation;
///
/// let analysis = Simulation::new(&["cortex-m7".parse()?])?.start()?.finish()?;
/// assert_eq!((analysis.levels[0].config.ways(), analysis.levels[0].counts.accesses), (4, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LevelAnalysis {
    /// The cache.
    pub config: CacheConfig,
    /// Its totals.
    pub counts: LevelCounts,
    /// What its prefetcher did, if it has one.
    pub prefetches: Option<Prefetches>,
    /// The share of each of [`Analysis::regions`].
    pub regions: Vec<RegionCounts>,
    /// The share of all other addresses.
    pub elsewhere: RegionCounts,
    /// The misses by cause.
    pub classes: Option<MissClasses>,
    /// Each line that missed, in rising order.
    pub line_misses: Option<Vec<LineMisses>>,
}
