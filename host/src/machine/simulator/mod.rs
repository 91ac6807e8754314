//! Runs accesses on a [`Machine`](super::Machine), by the rules of `docs/model.md`.
//!
//! The policies of each level are the core's, so a plain chain of levels gives the same counts as its `Hierarchy`.

mod access;
mod batch;
mod cache;
mod coherence;
mod directory;
mod memory;
mod newest;
mod observer;
mod prefetch;
mod sets;
mod sharing;
mod state;
mod translation;

#[cfg(feature = "cli")]
pub(crate) use observer::SharingKind;
pub(crate) use observer::{Observer, Operation, Place, Request};
pub(crate) use state::{CacheCounts, Counts, Simulator, places, slots_needed};
