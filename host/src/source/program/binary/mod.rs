//! Profiles a program as it was built, through the binary recorder.
//!
//! ```text
//! recording ─► writer ─┬─► code         names a block's instructions, and defines it for the model
//!                      ├─► memory       knows what is mapped where in each process
//!                      ├─► allocations  follows the calls of the allocators
//!                      └─► sampling     says which part of a burst is counted
//! ```

mod allocations;
mod code;
mod heap;
mod inlined_allocator;
mod memory;
pub mod runner;
mod sampling;
mod session;
mod writer;

pub use session::{Counts, Coverage, run};
