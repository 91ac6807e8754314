//! The settings of an experiment, and the checks on its inputs.

use core::ops::RangeInclusive;

use super::{LabError, Parameter};
use crate::Element;
use crate::matrix::Storage;

/// A type that the laboratory's memory can hold: `i32`, `i64`, `f32` or `f64`.
///
/// ```
/// use tilewright_core::lab::Word;
///
/// assert!(3.0_f32.is_integer_within(1000) && !3.5_f32.is_integer_within(1000));
/// ```
pub trait Word: Element {
    /// Whether it is an integer within `±limit`.
    fn is_integer_within(self, limit: u32) -> bool;
}

impl Word for i32 {
    fn is_integer_within(self, limit: u32) -> bool {
        self.unsigned_abs() <= limit
    }
}

impl Word for i64 {
    fn is_integer_within(self, limit: u32) -> bool {
        self.unsigned_abs() <= u64::from(limit)
    }
}

impl Word for f32 {
    fn is_integer_within(self, limit: u32) -> bool {
        self.abs() <= limit as f32 && self as i64 as f32 == self
    }
}

impl Word for f64 {
    fn is_integer_within(self, limit: u32) -> bool {
        self.abs() <= f64::from(limit) && self as i64 as f64 == self
    }
}

/// The cache of an experiment, and how its matrices are stored.
///
/// ```
/// use tilewright_core::lab::Setup;
/// use tilewright_core::matrix::Storage;
///
/// let padded = Setup::new(4, 16).with_storage(Storage::RowMajor { pad: 4 });
/// assert_eq!(padded.line_words * padded.frames, 64);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Setup {
    /// Words in a line. Neither this nor `frames` need be a power of two.
    pub line_words: usize,
    /// Lines in the cache.
    pub frames: usize,
    /// How matrices lie in the image. Inputs and results are row-major whatever this is.
    pub storage: Storage,
}

impl Setup {
    /// `frames` lines of `line_words` words, with flat row-major matrices.
    pub const fn new(line_words: usize, frames: usize) -> Self {
        Self { line_words, frames, storage: Storage::FLAT }
    }

    /// The same cache, with the matrices stored in another layout. Padding needs a larger image than the default.
    pub const fn with_storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    pub(super) fn check(&self, tile: Option<RangeInclusive<usize>>) -> Result<(), LabError> {
        if let Some(extents) = tile {
            Parameter::Tile.check(*extents.start())?;
            Parameter::Tile.check(*extents.end())?;
        }
        Parameter::LineWords.check(self.line_words)?;
        Parameter::Frames.check(self.frames)?;
        match self.storage {
            Storage::RowMajor { pad } | Storage::ColMajor { pad } => Parameter::Pad.check(pad),
            Storage::TileMajor { side } => Parameter::Tile.check(side),
        }
    }
}

pub(super) fn check_dimensions(dimensions: &[usize], limit: usize) -> Result<(), LabError> {
    match dimensions.iter().find(|&&value| value > limit) {
        Some(&value) => Err(LabError::Dimension { value, limit }),
        None => Ok(()),
    }
}

/// An operand as the caller gave it.
pub(super) struct Input<'a, W> {
    pub name: char,
    pub entries: &'a [W],
    pub expected: usize,
}

/// Checks every length before any entry.
pub(super) fn check_inputs<W: Word>(inputs: &[Input<'_, W>], limit: u32) -> Result<(), LabError> {
    if let Some(input) = inputs.iter().find(|input| input.entries.len() != input.expected) {
        return Err(LabError::Shape { operand: input.name, len: input.entries.len(), expected: input.expected });
    }
    inputs.iter().try_for_each(|input| match input.entries.iter().position(|entry| !entry.is_integer_within(limit)) {
        Some(index) => Err(LabError::Value { operand: input.name, index, limit }),
        None => Ok(()),
    })
}
