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
#[cfg(feature = "cli")]
mod repeats;
mod sets;
mod sharing;
mod state;
mod translation;

pub(crate) use observer::{Fate, Observer, Operation, Place, Request, Step};
pub(crate) use state::{CacheCounts, Counts, Simulator, bytes_reserved, places, slots_needed};
#[cfg(feature = "cli")]
pub(crate) use {batch::BATCH, observer::SharingKind, repeats::Repeats};
