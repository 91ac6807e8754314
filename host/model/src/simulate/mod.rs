//! Runs a batch of accesses on a [`Machine`](crate::machine::Machine), by the rules of `docs/model.md`.
//!
//! ```text
//! batch ─► memory map ─► recent lines ─► L1 ─► queue ─► L2 ─► queue ─► … ─► memory
//!    └───► TLBs
//! ```
//!
//! Each level takes requests, and appends to its queue what it asks of the level below. Usually no level depends on what
//! lies below it, so it works through the whole batch before the next one starts, and keeps its state in registers.
//! Where it does depend on an answer, the same queues are delivered after each request instead. That is called
//! *lockstep*. An inclusive or exclusive level needs it for every miss, and several cores need it for a line that they
//! compete for.
//!
//! The queues remain as the [`Outcomes`] of the batch, which is all that the later stages see of the caches.

mod at_once;
mod by_time;
mod cache;
mod coherence;
mod counts;
mod directory;
mod first_level;
mod holders;
mod lanes;
mod losses;
mod lower_levels;
mod maintenance;
mod memory_map;
mod outcomes;
mod prefetch;
mod recent;
mod sets;
mod simulator;
mod tlb;
mod usual;

pub(crate) use at_once::{FirstLevel, Frame, MOST_FRAMES, SPARE_FRAME, Served, UseTimes, UsuallyServed};
pub(crate) use counts::Totals;
pub(crate) use directory::{Directory, Footprint};
pub(crate) use memory_map::RegionFinder;
pub(crate) use outcomes::{LogEntry, Operation, Outcomes, Reason, Request, SharingKind, TlbMiss, Transfer};
pub(crate) use prefetch::Stride;
pub(crate) use recent::LineSample;
pub(crate) use simulator::{CacheId, Detail, Simulator, cache_ids, memory_needed};
