//! The two tuners: tiles for a simulated cache, and the GEMM's block sizes for this machine.

pub mod blocks;
mod footprint;
pub mod problem;
mod search;
pub mod shortlist;
pub mod tiles;
