//! Takes a stream through the stages, and gathers their results.
//!
//! A [`Simulation`] describes what to find out. It starts a [`Pipeline`], to which a source writes its run through a
//! [`Stream`]. For a kernel or a trace, a [`Tracer`] is the simpler way to do the same.

mod blocks;
#[cfg_attr(not(all(target_arch = "x86_64", target_os = "linux")), path = "compiled/absent.rs")]
mod compiled;
mod conclusions;
mod display;
mod execute;
mod filter;
mod mapped;
mod misses;
mod recorded;
mod results;
mod scale;
mod simulation;
mod stages;
mod steps;
mod stream;
mod sums;
mod tracer;
mod witness;

pub use results::{Analysis, LevelAnalysis, RegionCounts, Site};
pub use simulation::Simulation;
pub use stream::{Pipeline, Stream};
pub use tracer::{HitShortcut, Tracer};
