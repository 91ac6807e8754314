//! The built-in kernels with their sizes and tiles chosen at run time, in the laboratory or on hardware caches.

mod addresses;
pub mod experiment;
pub mod hardware;
pub mod job;
pub mod laboratory;
pub mod levels;

pub mod sweep;

use tilewright_core::ShapeError;
use tilewright_core::lab::LabError;

use crate::analysis;

/// An experiment that can't run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Lab(#[from] LabError),
    #[error("{0} (--cache simulates larger problems)")]
    BeyondLab(LabError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error(transparent)]
    Analysis(#[from] analysis::Error),
    #[error(transparent)]
    Levels(#[from] levels::Error),
    #[error("{kernel} is not a kernel of {problem}; choose from {choices}")]
    WrongKernel { kernel: &'static str, problem: &'static str, choices: String },
    #[error("{0}")]
    Sweep(&'static str),
    #[error("the sweep has more than {} points", sweep::MAX_POINTS)]
    TooManyPoints,
    #[error("packed needs --cache, the row_major layout, and --word-bytes 4 or 8")]
    Packed,
    #[error("SHAPE: in_place needs a square matrix, not {0}")]
    NotSquare(tilewright_core::matrix::Size),
    #[error("a leaf is one number, but the tile is {0}; give --leaf")]
    OblongLeaf(tilewright_core::schedule::Shape),
    #[error("{problem} takes about {accesses:.1e} accesses; the limit is {limit:.1e}")]
    TooLong { problem: job::Problem, accesses: f64, limit: f64 },
    #[error("an operand of {0} with its padding is above the limit of {limit} bytes", limit = hardware::MAX_OPERAND_BYTES)]
    TooLarge(job::Problem),
}
