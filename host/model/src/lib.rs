#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]
#![cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    allow(dead_code, unused_imports, reason = "only the compiler of hot blocks needs some of this")
)]

// Each module imports only those that come before it in this list:
//
//   table        text tables, and the formats of numbers
//   free_memory  whether there is room for a large allocation
//   machine      describes caches, prefetchers, TLBs, cores and memory
//   stream       the one format of a run
//   simulate     a batch goes in, and the outcome of each access comes out
//   attribute    sums the outcomes by site, call, time, region and line, and estimates the stall
//   study        causes, cures, findings and reuse distances
//   pipeline     takes a stream through those three stages

mod attribute;
#[doc(hidden)]
pub mod free_memory;
pub mod machine;
mod pipeline;
mod simulate;
pub mod stream;
mod study;
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "a table may hold a closure that makes its rows")]
pub mod table;

pub use attribute::{
    Call, Callers, Context, ContextId, Contexts, Inclusive, Interval, Line, LineMisses, Region, SiteCounts,
    ThreadCounts,
};
pub use pipeline::{Analysis, HitShortcut, LevelAnalysis, Pipeline, RegionCounts, Simulation, Site, Stream, Tracer};
pub use study::{
    Cure, Error, FieldUse, Finding, FindingKind, FindingLine, LineUser, MissClasses, MissCurve, Optimal, Picture,
    ReuseDistances, StructureUse, Study,
};
