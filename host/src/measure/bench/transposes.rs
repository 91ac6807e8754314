//! The transposes that are timed, and the `memcpy` that they are compared with.

use tilewright_core::kernel::transpose::{self, Transpose};
use tilewright_core::matrix::{MatMut, MatRef, RowMajor};
use tilewright_core::memory::Direct;
use tilewright_core::schedule::{Schedule, Tiling};

use crate::measure::error::Result;
use crate::measure::number::Real;
use crate::measure::operands::Operands;
use tilewright_gemm::Engine;

/// The side of a tile or leaf: a line of 64 bytes.
const SIDE: usize = 8;

/// A way to move a square A to C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mover {
    Memcpy,
    RowMajor,
    Tiled,
    Recursive,
    Tuned,
}

impl Mover {
    pub const ALL: [Self; 5] = [Self::Memcpy, Self::RowMajor, Self::Tiled, Self::Recursive, Self::Tuned];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Memcpy => "memcpy",
            Self::RowMajor => "row_major",
            Self::Tiled => "tiled",
            Self::Recursive => "recursive",
            Self::Tuned => "tuned",
        }
    }

    pub fn run(self, engine: Engine, operands: &mut Operands<impl Real>) -> Result {
        match self {
            Self::Memcpy => {
                let entries = operands.shape.rows * operands.shape.cols;
                operands.c[..entries].copy_from_slice(&operands.a[..entries]);
                Ok(())
            }
            Self::RowMajor => run_core(transpose::row_major(), operands),
            Self::Tiled => run_core(transpose::tiled(Tiling::cubes(SIDE)), operands),
            Self::Recursive => run_core(transpose::recursive(SIDE), operands),
            Self::Tuned => operands.transpose(engine),
        }
    }

    pub fn check(self, operands: &Operands<impl Real>) -> Result {
        let Operands { shape, pad, a, ref c, .. } = *operands;
        let (n, stride) = (shape.rows, shape.rows + pad);
        let moved = match self {
            Self::Memcpy => c[..n * n] == a[..n * n],
            // The check goes in bands of columns, because it would otherwise take longer than the transposes.
            _ => (0..n)
                .step_by(SIDE)
                .all(|band| (0..n).all(|i| (band..n.min(band + SIDE)).all(|j| c[j * stride + i] == a[i * stride + j]))),
        };
        operands.require(moved, self.name(), "an entry is out of place")
    }
}

/// Runs one of the core's transposes. They move one word at a time, so the back end makes no difference.
#[inline(always)]
fn run_core(kernel: Transpose<impl Schedule>, operands: &mut Operands<impl Real>) -> Result {
    let n = operands.shape.rows;
    let layout = RowMajor::with_stride(n + operands.pad);
    let (from, to) = (MatRef::with_layout(operands.a, n, n, layout)?, MatMut::with_layout(operands.c, n, n, layout)?);
    Ok(kernel.run(&mut Direct, from, to)?)
}
