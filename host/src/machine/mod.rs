//! Describes a whole machine: its caches and their prefetchers, its TLBs, its cores and its memory map.
//!
//! A [`Simulation`](crate::analysis::Simulation) runs accesses on a [`Machine`].
//!
//! ```
//! use tilewright::analysis::Simulation;
//! use tilewright::machine::Machine;
//! use tilewright::trace::{Kind, Record};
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

#[cfg(feature = "cli")]
#[cfg_attr(not(unix), allow(dead_code, reason = "firmware is profiled only on Unix"))]
pub(crate) mod chip;
mod counts;
mod description;
mod error;
mod host;
mod keys;
mod level;
mod named;
pub(crate) mod presets;
pub(crate) mod simulator;
mod tlb;

pub use counts::{MemoryCounts, Prefetches, SharingMisses, TlbCounts};
pub use description::Machine;
pub use error::Error;
#[cfg(feature = "cli")]
pub(crate) use keys::{parse_address_range, parse_region};
pub use level::{Inclusion, Level, Prefetcher, Sharing};
pub use tlb::Tlb;

/// The name of the level at `depth`, where the nearest has depth 0.
pub(crate) fn level_name(depth: usize) -> String {
    format!("L{}", depth + 1)
}
