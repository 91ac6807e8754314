//! SIMD GEMM and transpose, and cache analysis.
//!
//! [`gemm`] and [`transpose`] work on views of slices with any strides, and pick the processor's best instruction set
//! at run time. An [`Engine`] changes how they run.
//!
//! ```
//! use tilewright::{MatrixMut, MatrixRef, gemm};
//!
//! let (a, b, mut c) = ([1.0, 2.0, 3.0, 4.0], [0.0, 1.0, 1.0, 0.0], [0.0; 4]);
//! let (a, b) = (MatrixRef::row_major(&a, 2, 2)?, MatrixRef::row_major(&b, 2, 2)?);
//! gemm(1.0, a, b, 0.0, MatrixMut::row_major(&mut c, 2, 2)?)?;
//! assert_eq!(c, [2.0, 1.0, 4.0, 3.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod analysis;
mod backend;
mod caches;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod element;
mod engine;
mod files;
mod gemm;
mod isa;
mod lookahead;
#[cfg(feature = "cli")]
mod measure;
#[cfg(feature = "cli")]
mod report;
mod scratch;
mod simd;
mod threads;
mod transpose;
mod view;
#[cfg(feature = "cli")]
mod workload;

pub use element::{Element, Float};
pub use engine::{Engine, VariableError};
pub use files::trace;
pub use gemm::{BlockSizes, gemm};
pub use isa::{Isa, IsaError};
/// The kernels, views and caches that [`analysis`] works with.
pub use tilewright_core;
pub use transpose::{transpose, transpose_in_place};
pub use view::{MatrixMut, MatrixRef, ShapeError, Strides, ViewError};
