//! Computes `z = αx + βy` and then `z · z`, to show how much traffic fusing two loops saves.
//!
//! ```
//! use tilewright_core::kernel::axpy_dot::{AxpyDot, Weights};
//! use tilewright_core::memory::Direct;
//!
//! let (weights, mut z) = (Weights { alpha: 2, beta: -1 }, [0; 2]);
//! let dot = AxpyDot::TwoPass.run(&mut Direct, weights, &[3, 4][..], &[3, 4][..], &mut z[..])?;
//! assert_eq!((z, dot), ([3, 4], 25));
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```

use crate::matrix::Size;
use crate::memory::{Memory, Source, Target};
use crate::schedule::Tile;
use crate::{Element, ShapeError};

/// The α and β of `αx + βy`.
///
/// ```
/// use tilewright_core::kernel::axpy_dot::{AxpyDot, Weights};
/// use tilewright_core::memory::Direct;
///
/// let difference = Weights { alpha: 1, beta: -1 };
/// assert_eq!(AxpyDot::Fused.run(&mut Direct, difference, &[5][..], &[2][..], &mut [0][..])?, 9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Weights<T> {
    /// Multiplies `x`.
    pub alpha: T,
    /// Multiplies `y`.
    pub beta: T,
}

/// The two kernels for axpy and dot. They give the same sum, bit for bit.
///
/// ```
/// use tilewright_core::kernel::axpy_dot::{AxpyDot, Weights};
/// use tilewright_core::lab::{Lab, Setup};
///
/// let (mut lab, weights) = (Lab::<i64>::new(), Weights { alpha: 1, beta: 1 });
/// let report = lab.axpy_dot(Setup::new(2, 4), AxpyDot::Fused, weights, &[1; 64], &[1; 64], ())?;
/// assert_eq!((report.dot, report.counters.transfers()), (256, 64));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum AxpyDot {
    /// Each step loads `x`, loads `y` and stores `z`. A second pass loads each `z`.
    TwoPass,
    /// Each step loads `x` and `y`. `z` is never touched.
    Fused,
}

impl AxpyDot {
    /// Returns `z · z`, for operands that are single rows of one length. Each pass is a tile.
    #[inline(always)]
    pub fn run<M: Memory, T: Element>(
        self,
        memory: &mut M,
        weights: Weights<T>,
        x: impl Source<M, T>,
        y: impl Source<M, T>,
        mut z: impl Target<M, T>,
    ) -> Result<T, ShapeError> {
        let size = Size::new(1, x.cols());
        x.size().must_be(size)?;
        y.size().must_be(size)?;
        z.size().must_be(size)?;
        let (pass, mut dot) = (Tile::whole(size), T::ZERO);
        if size.is_empty() {
            return Ok(dot);
        }
        if self == Self::TwoPass {
            memory.begin_tile(pass);
            for i in 0..size.cols {
                let z_i = axpy(memory, weights, &x, &y, i);
                memory.store(&mut z, i, z_i);
            }
            memory.end_tile(pass);
        }
        memory.begin_tile(pass);
        for i in 0..size.cols {
            let z_i = match self {
                Self::TwoPass => memory.load(&z, i),
                Self::Fused => axpy(memory, weights, &x, &y, i),
            };
            dot = dot.plus_product(z_i, z_i);
        }
        memory.end_tile(pass);
        Ok(dot)
    }
}

#[inline(always)]
fn axpy<M: Memory, T: Element>(
    memory: &mut M,
    Weights { alpha, beta }: Weights<T>,
    x: &impl Source<M, T>,
    y: &impl Source<M, T>,
    i: usize,
) -> T {
    alpha.times(memory.load(x, i)).plus_product(beta, memory.load(y, i))
}
