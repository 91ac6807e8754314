#![doc = include_str!("../README.md")]

// Each module imports only those that come before it in this list:
//
//   system     memory, signals and progress
//   files      matrix and trace formats
//   machine    describes and simulates caches, prefetchers, TLBs, cores and memory
//   analysis   consumes accesses: counts by region, causes of misses, reuse distances
//   workload   produces accesses from the built-in kernels
//   profile    produces accesses from users' programs
//   measure    timing, the roofline and the tuners
//   report     one model of each result, which text, JSON and HTML render
//   cli        the only code that knows clap, prints or exits

pub mod analysis;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod files;
pub mod machine;
#[cfg(feature = "cli")]
mod measure;
#[cfg(all(feature = "cli", unix))]
mod profile;
#[cfg(feature = "cli")]
mod report;
mod system;
mod table;
#[cfg(feature = "cli")]
mod workload;

pub use files::trace;
/// The kernels, views and caches that [`analysis`] works with.
pub use tilewright_core;
pub use tilewright_gemm::{
    Activation, BatchMut, BatchRef, BlockSizes, Diagonal, Element, Engine, Float, Isa, IsaError, Matrix, MatrixMut,
    MatrixRef, Packed, Real, ShapeError, Side, Strides, Triangle, Triangular, VariableError, ViewError, gemm,
    gemm_batch, gemv, matmul, strassen, syrk, transpose, transpose_in_place, trsm,
};
#[cfg(feature = "num-complex")]
pub use tilewright_gemm::{Conjugate, gemm_conjugated};
