//! The ladder: a series of kernels, or rungs, from the textbook loops to the tuned GEMM.

use std::hint::black_box;

use tilewright_core::kernel::matmul::{self, Block, Body, Matmul, Rows, Scheduled};
use tilewright_core::matrix::Size;
use tilewright_core::memory::{Memory, Source, Target};
use tilewright_core::schedule::{Halving, Order, Shape, Tiling};
use tilewright_core::{Element, ShapeError};

use super::wide_blocks::{WIDE_LEAF, WIDE_TILING, WideBlocks};
use crate::measure::error::Result;
use crate::measure::native::Native;
use crate::measure::number::Real;
use crate::measure::operands::Operands;
use crate::measure::results::Variant;
use crate::source::kernel::job::{COL_PANEL, PANEL};
use tilewright_gemm::Engine;

/// A kernel of the ladder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rung {
    Ijk,
    Untiled,
    Tiled,
    Panel,
    Register,
    ColPanel,
    Recursive,
    Packed,
}

pub const TILED: Tiling = Tiling::new(Shape::cube(64), Order::Ikj);
/// A tile of B stays in L2 while all the rows pass it, and is deep enough to hide the loads and stores of C.
pub const REGISTER: Tiling = Tiling::new(Shape::new(usize::MAX, 128, 64), Order::Kji);
pub const LEAF: usize = 128;

impl Rung {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ijk => "ijk",
            Self::Untiled => "untiled",
            Self::Tiled => "tiled",
            Self::Panel => "panel",
            Self::Register => "register",
            Self::ColPanel => "col_panel",
            Self::Recursive => "recursive",
            Self::Packed => "packed",
        }
    }

    /// What it does that the rungs before it don't.
    pub const fn idea(self) -> &'static str {
        match self {
            Self::Ijk => "the textbook loops",
            Self::Untiled => "a better loop order",
            Self::Tiled | Self::Panel => "tiling",
            Self::Register | Self::ColPanel | Self::Recursive => "register blocks",
            Self::Packed => "packing and SIMD kernels",
        }
    }

    pub fn has(self, variant: Variant) -> bool {
        match variant {
            Variant::Plain | Variant::Padded => true,
            Variant::Scalar => self != Self::Packed,
            Variant::RuntimeTile => matches!(self, Self::Tiled | Self::Panel | Self::Register | Self::ColPanel),
        }
    }

    /// Multiplies into a zero C.
    pub fn run(self, variant: Variant, engine: Engine, operands: &mut Operands<impl Real>) -> Result {
        let native = Native { engine, operands };
        match (variant, self) {
            (Variant::Scalar, _) => self.run_with_variable_tile::<true>(None, native),
            (Variant::RuntimeTile, _) => self.run_with_variable_tile::<false>(None, native),
            (_, Self::Tiled) => native.run::<false, _>(|| with_constant_tile(TILED, Rows)),
            (_, Self::Panel) => native.run::<false, _>(|| with_constant_tile(PANEL, Rows)),
            (_, Self::Register) => native.run_either::<false, _, _>(
                || with_constant_tile(REGISTER, Block::<6, 8>),
                || Scheduled::new(WIDE_TILING, WideBlocks),
            ),
            (_, Self::ColPanel) => native.run::<false, _>(|| with_constant_tile(COL_PANEL, Block::<4, 4>)),
            _ => self.run_with_variable_tile::<false>(None, native),
        }
    }

    /// As [`run`](Self::run), with cubes of `side` for its tiles.
    pub fn run_on_cubes(self, side: usize, engine: Engine, operands: &mut Operands<impl Real>) -> Result {
        self.run_with_variable_tile::<false>(Some(Shape::cube(side)), Native { engine, operands })
    }

    fn run_with_variable_tile<const SCALAR: bool>(self, tile: Option<Shape>, native: Native<impl Real>) -> Result {
        let variable = |own: Tiling| black_box(Tiling::new(tile.unwrap_or(own.tile), own.order));
        match self {
            // A single chain of sums can't be vectorised anyway. The scalar type also stops it from being unrolled,
            // which would make each load's stride too long for the prefetchers.
            Self::Ijk => native.run::<true, _>(matmul::ijk),
            Self::Untiled => native.run::<SCALAR, _>(matmul::untiled),
            Self::Tiled | Self::Panel => {
                native.run::<SCALAR, _>(|| matmul::tiled(variable(if self == Self::Tiled { TILED } else { PANEL })))
            }
            Self::Register => native.run_either::<SCALAR, _, _>(
                || matmul::register::<6, 8, _>(variable(REGISTER)),
                || Scheduled::new(variable(WIDE_TILING), WideBlocks),
            ),
            Self::ColPanel => native.run::<SCALAR, _>(|| matmul::register::<4, 4, _>(variable(COL_PANEL))),
            Self::Recursive => native.run_either::<SCALAR, _, _>(
                || matmul::register::<4, 8, _>(Halving::new(LEAF)),
                || Scheduled::new(Halving::new(WIDE_LEAF), WideBlocks),
            ),
            Self::Packed => native.operands.gemm(native.engine),
        }
    }
}

#[inline(always)]
fn with_constant_tile(tiling: Tiling, body: impl Body) -> impl Matmul {
    Scheduled::new(tiling, FullTiles { tile: tiling.tile, body })
}

/// Gives tiles of full depth and width their own copy of the body, whose inner loops have constant lengths.
struct FullTiles<B> {
    tile: Shape,
    body: B,
}

impl<B: Body> Body for FullTiles<B> {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let Shape { rows, inner, cols } = Shape { rows: c.rows(), ..self.tile };
        if b.size() != Size::new(inner, cols) {
            return self.body.run(memory, a, b, c);
        }
        let (a, b) = (a.sub_view(0..rows, 0..inner)?, b.sub_view(0..inner, 0..cols)?);
        self.body.run(memory, a, b, c.sub_view_mut(0..rows, 0..cols)?)
    }
}
