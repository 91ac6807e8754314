//! Register blocks for AVX-512, where a block of 8 columns is one vector wide and has too few sums to keep the core busy.
//!
//! A block that the edge of a tile cuts short has loops of unknown length, and runs several times slower. With blocks this
//! wide that would be much of the time, so the edges get narrower blocks of their own.

use tilewright_core::kernel::matmul::{Block, Body, Rows};
use tilewright_core::matrix::Size;
use tilewright_core::memory::{Memory, Source, Target};
use tilewright_core::schedule::{Order, Shape, Tiling};
use tilewright_core::{Element, ShapeError};

/// Wide blocks get larger tiles, which have less edge for their area. Any processor with AVX-512 has room for one in its L2.
pub const WIDE_TILING: Tiling = Tiling::new(Shape::new(usize::MAX, 256, 128), Order::Kji);
pub const WIDE_LEAF: usize = 256;
const HEIGHT: usize = 6;

/// The block that has 24 vectors of sums.
pub const fn wide_block(entry_bytes: usize) -> Size {
    Size::new(HEIGHT, 256 / entry_bytes)
}

/// Covers a tile with wide blocks, and then with ever narrower ones. The last few rows are taken one at a time.
pub struct WideBlocks;

impl Body for WideBlocks {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let (rows, inner, cols) = (c.rows(), a.cols(), c.cols());
        let (whole_rows, mut done) = (rows - rows % HEIGHT, 0);
        // A macro, because a closure would not take on its caller's target features.
        macro_rules! blocks {
            ($width:expr) => {
                let end = done + (cols - done) / $width * $width;
                let (a, b) = (a.sub_view(0..whole_rows, 0..inner)?, b.sub_view(0..inner, done..end)?);
                Block::<HEIGHT, { $width }>.run(memory, a, b, c.sub_view_mut(0..whole_rows, done..end)?)?;
                done = end;
            };
        }
        if const { size_of::<T>() == size_of::<f32>() } {
            blocks!(wide_block(size_of::<f32>()).cols);
        }
        blocks!(wide_block(size_of::<f64>()).cols);
        blocks!(16);
        blocks!(8);
        blocks!(4);
        blocks!(2);
        blocks!(1);
        Rows.run(memory, a.sub_view(whole_rows..rows, 0..inner)?, b, c.sub_view_mut(whole_rows..rows, 0..done)?)
    }
}
