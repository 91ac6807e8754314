//! Notices when all of Rust's global allocator has been inlined, so that no call shows its blocks.
//!
//! The standard library's functions that allocate write no static variable themselves. Where their code does, that is the
//! allocator's. If the function that holds this code never calls a watched one from it, its blocks go unseen.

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
        if !self.unproven_calls.is_empty() {
            self.callers.extend(self.unproven_calls.remove(&call));
        }
    }

    /// Notes that an inlined copy has mapped memory by itself.
    pub fn note_mapping(&mut self) {
        self.has_mapped_memory = true;
    }

    pub fn hides_blocks(&self) -> bool {
        self.has_mapped_memory || !self.writers.is_subset(&self.callers)
    }

    /// A sample leaves out most calls, so it shows that only if no writer has been seen to make one.
    pub fn hides_blocks_of_sample(&self) -> bool {
        !self.writers.is_empty() && self.writers.is_disjoint(&self.callers)
    }
}
