//! A matrix that is packed once and multiplied many times, such as the weights of a network's layer.

use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use super::gemv::column;
use crate::api::element::Real;
use crate::arch::{LINE_BYTES, line_length};
use crate::driver::gemm::{multiply_tile_rows, pack_b, run_tiles, via_buffer};
use crate::kernel::lookahead::Lookahead;
use crate::kernel::pack::Panels;
use crate::kernel::product::Shape;
use crate::kernel::tile::{BiasAndClamp, K_UNROLL, TileRow};
use crate::plan::even_step;
use crate::plan::schedule::Tile;
use crate::runtime::engine::Engine;
use crate::runtime::scratch::{Line, with_scratch};
use crate::runtime::split;
use crate::view::error::ShapeError;
use crate::view::raw::{RawMatrix, pieces};
use crate::view::{MatrixMut, MatrixRef};

/// The function that a [`Packed`] matrix applies to each entry of a result. A NaN stays one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation<T> {
    /// Leaves the entry as it is.
    Identity,
    /// Replaces a negative entry by zero.
    Relu,
    /// Limits the entry to a range. ReLU6 is the range from 0 to 6.
    #[allow(missing_docs, reason = "they are the ends of the range")]
    Clamp { min: T, max: T },
}

/// A copy of B in the order that the kernel reads it, which computes `C = activation(A·B + bias)`.
///
/// It saves the packing that [`gemm`](crate::gemm) does in every call, and it applies the bias and the activation while
/// each tile of C is still in registers. It keeps the engine that packed it, and may be shared among threads.
///
/// ```
/// use tilewright_gemm::{Activation, MatrixMut, MatrixRef, Packed};
///
/// // A layer with three inputs and two outputs. Its weights have a row for each output, so B is their transpose.
/// let weights = MatrixRef::row_major(&[1.0, 2.0, 3.0, -1.0, -2.0, -3.0], 2, 3)?;
/// let layer = Packed::new(weights.transposed())?.with_bias(&[0.5, 0.5])?.with_activation(Activation::Relu);
///
/// let mut outputs = [0.0; 2];
/// layer.multiply(MatrixRef::row_major(&[1.0, 1.0, 1.0], 1, 3)?, MatrixMut::row_major(&mut outputs, 1, 2)?)?;
/// assert_eq!(outputs, [6.5, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Packed<T> {
    engine: Engine,
    rows: usize,
    cols: usize,
    /// The panels of B, each with all of its rows and then one more for the bias.
    lines: Vec<Line>,
    activation: Activation<T>,
}

impl<T: fmt::Debug> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, cols, activation, .. } = self;
        f.debug_struct("Packed")
            .field("rows", rows)
            .field("cols", cols)
            .field("activation", activation)
            .finish_non_exhaustive()
    }
}

impl Engine {
    /// As [`Packed::new`], for this engine's back end and threads.
    pub fn pack<'a, T: Real>(&self, b: impl Into<MatrixRef<'a, T>>) -> Result<Packed<T>, ShapeError> {
        let (b @ RawMatrix { rows, cols, .. }, tile) = (b.into().raw(), widest_tile::<T>(self));
        let bytes = cols
            .div_ceil(tile.cols())
            .saturating_mul(rows.saturating_add(1))
            .saturating_mul(tile.cols() * size_of::<T>());
        let mut lines = Vec::new();
        lines
            .try_reserve_exact(bytes.div_ceil(LINE_BYTES))
            .map_err(|_| ShapeError::TooLarge { shape: [rows, cols] })?;
        lines.resize(bytes.div_ceil(LINE_BYTES), Line::ZERO);
        if !b.is_empty() {
            // SAFETY: an engine's kernels are supported, the view lends B, and the lines have room for whole panels.
            unsafe {
                pack_b(self.kernels(), tile, b, Panels::packed(lines.as_mut_ptr().cast(), rows + 1, tile.cols()))
            };
        }
        Ok(Packed { engine: *self, rows, cols, lines, activation: Activation::Identity })
    }
}

/// The widest tile reads B fastest when A has few rows, and is as good as any when it has many.
fn widest_tile<T: Real>(engine: &Engine) -> Tile {
    Tile::fitting(engine.kernels::<T>(), 1, usize::MAX)
}

impl<T: Real> Packed<T> {
    /// Packs B for the default [`Engine`], with no bias and no activation. It fails if there is no memory for the copy.
    pub fn new<'a>(b: impl Into<MatrixRef<'a, T>>) -> Result<Self, ShapeError> {
        Engine::new().pack(b)
    }

    /// Sets the vector that is added to every row of a result. It must have an entry for each column of B.
    pub fn with_bias<'a>(mut self, bias: impl Into<MatrixRef<'a, T>>) -> Result<Self, ShapeError> {
        let (bias, tile) = (column(bias.into())?.raw().transposed(), widest_tile::<T>(&self.engine));
        if bias.cols != self.cols {
            return Err(ShapeError::Bias { length: bias.cols, cols: self.cols });
        }
        if self.cols > 0 {
            let panels = Panels::packed(self.lines.as_mut_ptr().cast(), self.rows + 1, tile.cols());
            // SAFETY: an engine's kernels are supported, the view lends the bias, and each panel has a last row for it.
            unsafe { pack_b(self.engine.kernels(), tile, bias, panels.skip(0, self.rows)) };
        }
        Ok(self)
    }

    /// Sets the function that is applied to each entry of a result, after the bias.
    #[must_use]
    pub fn with_activation(self, activation: Activation<T>) -> Self {
        Self { activation, ..self }
    }

    /// The number of rows of B, which for a layer is that of its inputs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns of B, which for a layer is that of its outputs.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Computes `C = activation(A·B + bias)`. It fails as [`gemm`](Self::gemm) does.
    pub fn multiply<'a>(
        &self,
        a: impl Into<MatrixRef<'a, T>>,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        self.gemm(T::ONE, a, T::ZERO, c)
    }

    /// Computes `C = activation(alpha·A·B + beta·C + bias)`, with the promises of [`gemm`](crate::gemm). If B has several
    /// rows, A and C may both be vectors that lie as columns, as slices do.
    ///
    /// # Errors
    ///
    /// Fails, and leaves C as it was, unless A is M×K, B is K×N and C is M×N.
    pub fn gemm<'a>(
        &self,
        alpha: T,
        a: impl Into<MatrixRef<'a, T>>,
        beta: T,
        c: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let (a, c) = (a.into().raw(), c.into().raw());
        let are_columns = a.cols == 1 && c.cols == 1 && self.rows != 1;
        let (a, c) = if are_columns { (a.transposed(), c.transposed()) } else { (a, c) };
        ShapeError::check_product([a.rows, a.cols], [self.rows, self.cols], [c.rows, c.cols])?;
        if c.is_empty() {
            return Ok(());
        }
        let finish = match self.activation {
            Activation::Identity => BiasAndClamp { min: -T::INFINITY, max: T::INFINITY },
            Activation::Relu => BiasAndClamp { min: T::ZERO, max: T::INFINITY },
            Activation::Clamp { min, max } => BiasAndClamp { min, max },
        };
        let (engine, tile) = (self.engine, widest_tile::<T>(&self.engine));
        let b = Panels::packed(self.lines.as_ptr().cast::<T>().cast_mut(), self.rows + 1, tile.cols());
        // With `alpha` zero, all the steps of k are skipped, which leads straight to the bias.
        let skipped = if alpha == T::ZERO { self.rows } else { 0 };
        let (a, b, caches) = (a.block(0..a.rows, skipped..a.cols), b.skip(0, skipped), engine.planner::<T>().caches);
        // The rows of A in one tile must stay in L1.
        let inner = even_step(a.cols, caches.l1 / 2 / size_of::<T>() / c.rows.min(tile.rows), K_UNROLL);
        let layer = Layer { engine, tile, inner, rows: (caches.l2 / 2 / size_of::<T>() / inner).max(tile.rows) };
        let whole = Shared(TileRow { alpha, a, b, beta, c, prefetch_c: false, ahead: None, finish });
        let shape = Shape { rows: c.rows, inner: a.cols, cols: c.cols };
        let threads = split::threads_for(&engine, shape, engine.kernels::<T>());
        // SAFETY: the shapes agree, the views lend their entries for this call, and the rectangles cover C once.
        split::for_each_rectangle(threads, shape, tile, move |rows, cols| unsafe {
            layer.multiply(&whole, rows, cols)
        });
        Ok(())
    }
}

/// The operands of one call.
struct Shared<T>(TileRow<T, BiasAndClamp<T>>);

// SAFETY: it holds only addresses and numbers, and every access through it is an unsafe operation of its own.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Shared<T> {}

/// How one call is blocked. A block of A stays in L2 while the panels of B pass it, one after another.
#[derive(Clone, Copy)]
struct Layer {
    engine: Engine,
    tile: Tile,
    rows: usize,
    inner: usize,
}

impl Layer {
    /// Computes a rectangle of C, which starts where a panel does.
    ///
    /// # Safety
    ///
    /// The operands must be those of a valid product with the packed matrix, and no other thread may use the rectangle.
    unsafe fn multiply<T: Real>(self, Shared(whole): &Shared<T>, rows: Range<usize>, cols: Range<usize>) {
        let (a, c) = (whole.a.block(rows.clone(), 0..whole.a.cols), whole.c.block(rows, cols.clone()));
        for rows in pieces(c.rows, even_step(c.rows, self.rows, self.tile.rows)) {
            // Even an empty sum has a block, which applies the bias.
            for inner in pieces(a.cols, self.inner).chain((a.cols == 0).then_some(0..0)) {
                let block = TileRow {
                    a: a.block(rows.clone(), inner.clone()),
                    b: whole.b.skip(cols.start / self.tile.cols(), inner.start),
                    beta: if inner.start == 0 { whole.beta } else { T::ONE },
                    c: c.block(rows.clone(), 0..c.cols),
                    ..*whole
                };
                let stride = (inner.len().div_ceil(line_length::<T>()) | 1) * line_length::<T>();
                let is_last = inner.end == a.cols;
                // SAFETY: the block lies within the operands, and the copy of its A fits the scratch memory.
                unsafe {
                    let mut on_copy = |scratch| {
                        let a = RawMatrix::row_major(scratch, rows.len(), inner.len(), stride);
                        (self.engine.kernels::<T>().copy_block)(block.a, a);
                        self.multiply_block(TileRow { a, ..block }, is_last);
                    };
                    let is_awkward = !a.has_dense_rows() || (a.has_conflicting_rows() && rows.len() > self.tile.rows);
                    if !is_awkward || inner.is_empty() || with_scratch(rows.len() * stride, &mut on_copy).is_none() {
                        self.multiply_block(block, is_last);
                    }
                }
            }
        }
    }

    /// # Safety
    ///
    /// The block must be a valid product, and if it `is_last` along k, its panels must go on to the bias.
    unsafe fn multiply_block<T: Real>(self, block: TileRow<T, BiasAndClamp<T>>, is_last: bool) {
        let (tile, TileRow { alpha, a, beta, c, .. }) = (self.tile, block);
        // SAFETY: an engine's kernels are supported, and each call gets some rows and panels of the block.
        let multiply = |a, b, c, ahead| unsafe {
            if is_last {
                run_tiles(T::layer_kernels(self.engine.isa()), tile, &mut TileRow { a, b, c, ahead, ..block });
            } else {
                multiply_tile_rows(
                    self.engine.kernels(),
                    tile,
                    TileRow { alpha, a, b, beta, c, prefetch_c: false, ahead, finish: () },
                );
            }
        };
        if c.rows <= tile.rows && c.has_dense_rows() {
            return multiply(a, block.b, c, None);
        }
        for (index, cols) in pieces(c.cols, tile.cols()).enumerate() {
            let b = block.b.skip(index, 0);
            if c.has_dense_rows() {
                // With very few rows, B is read steadily enough for the hardware to follow.
                let next = Lookahead::new(b.panel(1, a.cols, tile.cols())).filter(|_| c.rows > 2 * tile.rows);
                multiply(
                    a,
                    b,
                    c.block(0..c.rows, cols),
                    next.map(|it| it.spread_over(c.rows.div_ceil(tile.rows) * (a.cols / K_UNROLL))),
                );
                continue;
            }
            for rows in pieces(c.rows, tile.rows) {
                let (a, c) = (a.block(rows.clone(), 0..a.cols), c.block(rows, cols.clone()));
                // SAFETY: it is one tile, of which the kernel fills every entry.
                unsafe { via_buffer(c, beta, |_| 0..c.cols, |dense| multiply(a, b, dense, None)) };
            }
        }
    }
}
