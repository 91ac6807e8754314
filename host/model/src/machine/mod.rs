//! Describes a whole machine: its caches and their prefetchers, its TLBs, its cores and its memory map.
//!
//! A [`Simulation`](crate::Simulation) runs accesses on a [`Machine`].
//!
//! ```
//! use tilewright_model::Simulation;
//! use tilewright_model::machine::Machine;
//! use tilewright_model::stream::{Kind, Record};
//!
//! let mut machine = Machine::new(["size=32K,ways=8,line=64,prefetch=tagged".parse()?]);
//! machine.tlbs.push("entries=64,ways=4,page=4K".parse()?);
//!
//! let mut simulation = Simulation::on(machine)?;
//! let mut tracer = simulation.start()?;
//! tracer.replay((0..1000).map(|line| Record { kind: Kind::Load, address: 64 * line, size: 8 }))?;
//! let analysis = tracer.finish()?;
//!
//! // The prefetcher hides every cache miss of this stream but the first. It doesn't hide the TLB's.
//! assert_eq!((analysis.levels[0].counts.misses, analysis.tlbs[0].misses), (1, 16));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod costs;
mod counts;
mod description;
mod error;
mod host;
mod keys;
mod level;
mod named;
mod presets;
mod timing;
mod tlb;

pub use counts::{MemoryCounts, Prefetches, SharingMisses, TlbCounts};
pub use description::Machine;
pub use error::Error;
pub use keys::{parse_address_range, parse_region};
pub use level::{Inclusion, Level, Prefetcher, Sharing};
pub use presets::Preset;
pub use timing::{Collisions, Supply, Timing};
pub use tlb::Tlb;

/// The name of the level at `depth`, where the nearest has depth 0.
pub fn level_name(depth: usize) -> String {
    format!("L{}", depth + 1)
}
