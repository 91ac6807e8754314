//! Notices when all of Rust's global allocator has been inlined, so that no call shows its blocks.
//!
//! *Allocating code* is the part of the standard library that asks for a block. It writes no static variable itself, so such a
//! write comes from an inlined copy of the allocator. If that copy never calls a watched function, its blocks go unseen.

use rustc_hash::{FxHashMap, FxHashSet};
use tilewright_model::stream::LocationId;

#[derive(Default)]
pub struct InlinedAllocator {
    /// The functions whose allocating code has written a static variable.
    writers: FxHashSet<LocationId>,
    /// The calls in allocating code that haven't yet led to a watched function, and the function that holds each.
    unproven_calls: FxHashMap<LocationId, LocationId>,
    /// The functions whose allocating code has called a watched one.
    callers: FxHashSet<LocationId>,
    has_mapped_memory: bool,
}

impl InlinedAllocator {
    pub fn note_static_write(&mut self, function: LocationId) {
        self.writers.insert(function);
    }

    pub fn note_call(&mut self, call: LocationId, function: LocationId) {
        self.unproven_calls.insert(call, function);
    }

    /// Notes that a watched function has been asked for a block by this call.
    pub fn note_allocation(&mut self, call: LocationId) {
        self.callers.extend(self.unproven_calls.remove(&call));
    }

    /// Notes that an inlined copy has mapped memory by itself.
    pub fn note_mapping(&mut self) {
        self.has_mapped_memory = true;
    }

    pub fn hides_blocks(&self) -> bool {
        self.has_mapped_memory || !self.writers.is_subset(&self.callers)
    }

    /// A sample leaves out most calls. So blocks count as hidden only if no writer at all has called a watched function.
    pub fn hides_blocks_of_sample(&self) -> bool {
        !self.writers.is_empty() && self.writers.is_disjoint(&self.callers)
    }
}
