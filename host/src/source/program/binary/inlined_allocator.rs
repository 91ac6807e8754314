//! Notices when all of Rust's global allocator has been inlined, so that no call shows its blocks.
//!
//! *Allocating code* is the part of the standard library that asks for a block. It has no static or thread-local variable of
//! its own, so the use of one comes from an inlined copy of the allocator. If that copy never calls a watched function, its
//! blocks go unseen. Without debug information, only the functions that do nothing but grow a vector are known to allocate.

use rustc_hash::{FxHashMap, FxHashSet};
use tilewright_model::stream::LocationId;

use crate::source::symbols::names;

/// A watched function is looked for this many calls below allocating code. An unoptimised build has about half as many.
const MOST_CALLS: usize = 16;

/// Whether Rust's standard library asks for a block at a place, which may then be part of an inlined allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocates {
    Never,
    Sometimes,
    /// The place is in an inlined `__rust_alloc`. Only a call there proves an allocation, because the compiler may move
    /// other instructions to where they run without one.
    AtCall,
    /// Its function gets a block whenever it runs.
    Always,
}

impl Allocates {
    /// Takes the functions that a place is part of, innermost first.
    pub fn of(functions: &[String]) -> Self {
        if functions.last().is_some_and(|function| names::grows_rusts_vector(function)) {
            Self::Always
        } else if !functions.iter().any(|function| names::asks_rusts_allocator(function)) {
            Self::Never
        } else if functions.iter().any(|function| names::gives_rusts_new_block(function)) {
            Self::AtCall
        } else {
            Self::Sometimes
        }
    }
}

#[derive(Default)]
pub struct InlinedAllocator {
    /// The functions that have got a block in one way or another.
    allocating: FxHashSet<LocationId>,
    /// Those of them that haven't yet called a watched function.
    suspects: FxHashSet<LocationId>,
    /// The functions whose allocating code has called a watched one.
    callers: FxHashSet<LocationId>,
    /// The calls in allocating code that haven't yet led to a watched function, and the function that holds each.
    unproven_calls: FxHashMap<LocationId, LocationId>,
    has_mapped_memory: bool,
}

impl InlinedAllocator {
    pub fn note_allocating(&mut self, function: LocationId) {
        self.allocating.insert(function);
        self.suspects.extend((!self.callers.contains(&function)).then_some(function));
    }

    pub fn note_call(&mut self, call: LocationId, function: LocationId) {
        self.unproven_calls.insert(call, function);
    }

    /// Notes that these calls, innermost first, have asked a watched function for a block.
    pub fn note_allocation(&mut self, calls: impl Iterator<Item = LocationId>) {
        // This runs for every allocation, and usually nothing is in doubt.
        let depth = if self.suspects.is_empty() { 1 } else { MOST_CALLS };
        for function in calls.take(depth).filter_map(|call| self.unproven_calls.remove(&call)) {
            self.suspects.remove(&function);
            self.callers.insert(function);
        }
    }

    /// Notes that an inlined copy has mapped memory by itself.
    pub fn note_mapping(&mut self) {
        self.has_mapped_memory = true;
    }

    pub fn hides_blocks(&self) -> bool {
        self.has_mapped_memory || !self.suspects.is_empty()
    }

    /// A sample leaves out most calls. So blocks count as hidden only if no function that allocates has called a watched one.
    pub fn hides_blocks_of_sample(&self) -> bool {
        !self.suspects.is_empty() && self.suspects == self.allocating
    }
}
