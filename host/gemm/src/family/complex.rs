//! Complex products, on the real kernel. [`crate::kernel::expand`] shows how.

use num_complex::Complex;

use crate::api::element::{Element, Float, Multiply, Real, Transpose};
use crate::api::gemm::checked_product;
use crate::arch::{Scalar, opaque};
use crate::driver::gemm::{look_ahead, multiply_tile_rows, scale};
use crate::kernel::copy::along_rows;
use crate::kernel::expand::Expansion;
use crate::kernel::pack::Panels;
use crate::kernel::product::{Product, Shape};
use crate::kernel::tile::TileRow;
use crate::plan::schedule::{Block, Schedule, Source, Tile};
use crate::plan::{Buffers, Planner};
use crate::runtime::engine::Engine;
use crate::runtime::scratch::with_scratch;
use crate::runtime::split;
use crate::view::error::ShapeError;
use crate::view::raw::{RawMatrix, pieces};
use crate::view::{MatrixMut, MatrixRef};

/// Which operands of a complex product stand for their conjugates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Conjugate {
    Neither,
    A,
    B,
    Both,
}

impl Conjugate {
    /// The same for the product `Cᵀ = Bᵀ·Aᵀ`.
    fn transposed(self) -> Self {
        match self {
            Self::A => Self::B,
            Self::B => Self::A,
            other => other,
        }
    }
}

/// Does as [`gemm`](crate::gemm), with the conjugate of A, of B or of both in their place. That costs nothing.
///
/// ```
/// use num_complex::Complex64;
/// use tilewright_gemm::{Conjugate, MatrixRef, gemm_conjugated};
///
/// // The squared length of a vector is its conjugate transpose times itself.
/// let (vector, mut squared) = ([Complex64::new(3.0, 4.0), Complex64::I], [Complex64::ZERO]);
/// let row = MatrixRef::from(&vector).transposed();
/// gemm_conjugated(Complex64::ONE, row, &vector, Complex64::ZERO, &mut squared, Conjugate::A)?;
/// assert_eq!(squared, [Complex64::new(26.0, 0.0)]);
/// # Ok::<(), tilewright_gemm::ShapeError>(())
/// ```
pub fn gemm_conjugated<'a, T: Real>(
    alpha: Complex<T>,
    a: impl Into<MatrixRef<'a, Complex<T>>>,
    b: impl Into<MatrixRef<'a, Complex<T>>>,
    beta: Complex<T>,
    c: impl Into<MatrixMut<'a, Complex<T>>>,
    conjugate: Conjugate,
) -> Result<(), ShapeError>
where
    Complex<T>: Float,
{
    Engine::new().gemm_conjugated(alpha, a, b, beta, c, conjugate)
}

impl Engine {
    /// As [`gemm_conjugated`], with this engine's settings.
    pub fn gemm_conjugated<'a, T: Real>(
        &self,
        alpha: Complex<T>,
        a: impl Into<MatrixRef<'a, Complex<T>>>,
        b: impl Into<MatrixRef<'a, Complex<T>>>,
        beta: Complex<T>,
        c: impl Into<MatrixMut<'a, Complex<T>>>,
        conjugate: Conjugate,
    ) -> Result<(), ShapeError>
    where
        Complex<T>: Float,
    {
        let product = checked_product(alpha, a.into(), b.into(), beta, c.into())?;
        // SAFETY: the product is valid.
        unsafe { multiply(self, product, conjugate) };
        Ok(())
    }
}

macro_rules! complex_type {
    ($($real:ty),*) => {$(
        impl Scalar for Complex<$real> {
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            const NAN: Self = Self::new(<$real>::NAN, <$real>::NAN);
        }

        impl Float for Complex<$real> {}
        impl Element for Complex<$real> {}

        impl Multiply for Complex<$real> {
            type Component = $real;

            unsafe fn multiply_raw(engine: &Engine, product: Product<Self>) {
                // SAFETY: the contracts are the same.
                unsafe { multiply(engine, product, Conjugate::Neither) }
            }
        }

        impl Transpose for Complex<$real> {
            unsafe fn copy_raw(_: &Engine, from: RawMatrix<Self>, to: RawMatrix<Self>) {
                // SAFETY: the contracts are the same.
                unsafe { copy(from, to) }
            }

            unsafe fn transpose_raw_in_place(_: &Engine, matrix: RawMatrix<Self>) {
                for rows in pieces(matrix.rows, 16) {
                    for cols in pieces(rows.end, 16) {
                        for (row, col) in rows.clone().flat_map(|row| (cols.start..cols.end.min(row)).map(move |col| (row, col))) {
                            // SAFETY: these are two distinct entries of the matrix.
                            unsafe { matrix.at(row, col).swap(matrix.at(col, row)) }
                        }
                    }
                }
            }
        }
    )*};
}

complex_type!(f32, f64);

/// Copies whole complex entries, in strips that stay in L1.
///
/// # Safety
///
/// The matrices must have the same shape and share no entry. `from` must be readable and `to` writable.
unsafe fn copy<T: Copy>(from: RawMatrix<T>, to: RawMatrix<T>) {
    let (from, to) = along_rows(from, to);
    // A strip's columns are a constant, so its loop is unrolled.
    let copy_strip = |first: usize, cols: usize| {
        let (mut source, mut target) = (from.at(0, first), to.at(0, first));
        for _ in 0..to.rows {
            for col in 0..cols as isize {
                // SAFETY: this entry exists in both matrices.
                unsafe { target.offset(col * to.col_stride).write(source.offset(col * from.col_stride).read()) }
            }
            (source, target) =
                (opaque(source.wrapping_offset(from.row_stride)), opaque(target.wrapping_offset(to.row_stride)));
        }
    };
    let cols = if to.is_empty() { 0 } else { to.cols };
    (0..cols - cols % 4).step_by(4).for_each(|first| copy_strip(first, 4));
    (cols - cols % 4..cols).for_each(|first| copy_strip(first, 1));
}

/// The real matrix that has the two parts of each entry side by side. It is the same memory only if the rows are dense.
fn parts<T: Copy>(matrix: RawMatrix<Complex<T>>) -> RawMatrix<T> {
    let col_stride = if matrix.has_dense_rows() { 1 } else { 2 };
    RawMatrix {
        origin: matrix.origin.cast(),
        rows: matrix.rows,
        cols: matrix.cols.saturating_mul(2),
        row_stride: matrix.row_stride.wrapping_mul(2),
        col_stride,
    }
}

/// The complex matrix whose [`parts`] these are. They must have dense rows, an even number of elements apart.
fn entries<T: Copy>(parts: RawMatrix<T>) -> RawMatrix<Complex<T>> {
    RawMatrix::row_major(parts.origin.cast(), parts.rows, parts.cols / 2, parts.row_stride as usize / 2)
}

/// # Safety
///
/// The product must be valid.
unsafe fn multiply<T: Real>(engine: &Engine, product: Product<Complex<T>>, conjugate: Conjugate)
where
    Complex<T>: Scalar,
{
    // B grows when it is packed, so of a row and a matrix, the row had better be B.
    let is_row = product.c.rows == 1 && product.c.cols > 1;
    let (mut product, conjugate) = if product.c.is_by_columns() || is_row {
        (product.transposed(), conjugate.transposed())
    } else {
        (product, conjugate)
    };
    // The kernel can apply only a real `beta`.
    if product.only_scales_c() || product.beta.im != T::ZERO {
        // SAFETY: C is writable in a valid product.
        unsafe { scale(product.beta, product.c) };
        product.beta = Scalar::ONE;
    }
    if product.only_scales_c() {
        return;
    }
    let planner = engine.planner::<T>();
    let job = Job { engine: *engine, conjugate, schedule: schedule(planner, &product) };
    let (shape, tile) = (product.shape(), job.schedule.tile);
    let threads = split::threads_for(engine, Shape { inner: shape.inner.saturating_mul(4), ..shape }, planner.kernels);
    split::for_each_rectangle(threads, shape, Tile { lanes: tile.lanes / 2, ..tile }, move |rows, cols| {
        // SAFETY: the parts of a valid product are valid, and the rectangles cover C once.
        unsafe { job.multiply_any_c(&product.part(rows, cols)) }
    });
}

/// The schedule of the real product that stands for a complex one.
fn schedule<T: Real>(planner: Planner<'_, T>, product: &Product<Complex<T>>) -> Schedule {
    let (a, b) = (parts(product.a), parts(product.b));
    // B is always packed, which the planner concludes from rows that aren't dense.
    let b = RawMatrix { rows: a.cols, col_stride: 2, ..b };
    let schedule = planner.schedule(&Product { alpha: T::ONE, a, b, beta: T::ZERO, c: parts(product.c) });
    Schedule { a: if a.has_dense_rows() { schedule.a } else { Source::Packed }, ..schedule }
}

/// How one complex product is computed. Its unsafe methods need a valid part of that product, with a real `beta`.
#[derive(Clone, Copy)]
struct Job {
    engine: Engine,
    conjugate: Conjugate,
    schedule: Schedule,
}

impl Job {
    unsafe fn multiply_any_c<T: Real>(self, product: &Product<Complex<T>>)
    where
        Complex<T>: Scalar,
    {
        const SIDE: usize = 16;
        // SAFETY: the parts of a valid product are valid, and each fits the buffer.
        unsafe {
            if product.c.has_dense_rows() {
                return self.multiply(product);
            }
            let mut buffer = [Scalar::ZERO; SIDE * SIDE];
            for rows in pieces(product.c.rows, SIDE) {
                for part in pieces(product.c.cols, SIDE).map(|cols| product.part(rows.clone(), cols)) {
                    let c = RawMatrix::row_major(buffer.as_mut_ptr(), part.c.rows, part.c.cols, SIDE);
                    if part.beta != Scalar::ZERO {
                        copy(part.c, c);
                    }
                    self.multiply(&Product { c, ..part });
                    copy(c, part.c);
                }
            }
        }
    }

    /// C must have dense rows.
    unsafe fn multiply<T: Real>(self, product: &Product<Complex<T>>)
    where
        Complex<T>: Scalar,
    {
        let along = |schedule: Schedule| {
            let lengths = Buffers { a: schedule.packed_a_length::<T>(), b: schedule.packed_b_length(), c: 0 };
            // SAFETY: the buffers have the lengths that the schedule needs.
            with_scratch(lengths.total(), &mut |start| unsafe {
                Self { schedule, ..self }.multiply_blocks(product, lengths.at(start))
            })
        };
        along(self.schedule)
            .or_else(|| along(schedule(self.engine.planner::<T>().for_stack(), product)))
            .expect("the plan fits the stack");
    }

    unsafe fn multiply_blocks<T: Real>(self, product: &Product<Complex<T>>, buffers: Buffers<*mut T>)
    where
        Complex<T>: Scalar,
    {
        let Self { engine, schedule: schedule @ Schedule { tile, prefetch_c, .. }, .. } = self;
        let (expansion, expand) = (self.expansion(product.alpha), T::expand_kernel(engine.isa()));
        let alpha = if expansion.crossed.is_some() { T::ONE } else { product.alpha.re };
        // The blocks count real steps and columns, of which each has an even number.
        let half = |range: &core::ops::Range<usize>| range.start / 2..range.end / 2;
        let part = |block: &Block| {
            Block { rows: block.rows.clone(), inner: half(&block.inner), cols: half(&block.cols) }.of(product)
        };
        let shape = Shape { rows: product.c.rows, inner: parts(product.a).cols & !1, cols: parts(product.c).cols };
        let mut blocks = schedule.blocks(shape).peekable();
        while let Some(block) = blocks.next() {
            let Product { a, b, beta, c, .. } = part(&block);
            let ahead = blocks.peek().and_then(|next| look_ahead(schedule, &block, part(next)));
            let panels = Panels::packed(buffers.b, block.inner.len(), tile.cols());
            // SAFETY: an engine's kernels are supported. A block lies within the operands and fits the buffers, which are
            // filled before they are read.
            unsafe {
                if block.rows.start == 0 {
                    expand(&expansion, b.cast(), panels);
                }
                let packed = RawMatrix::row_major(buffers.a, a.rows, 2 * a.cols, schedule.packed_a_stride::<T>());
                let a = match schedule.a {
                    Source::InPlace => parts(a),
                    Source::Packed if a.has_dense_rows() => {
                        (engine.kernels::<T>().copy_block)(parts(a), packed);
                        packed
                    }
                    Source::Packed => {
                        copy(a, entries(packed));
                        packed
                    }
                };
                let tiles = TileRow { alpha, a, b: panels, beta: beta.re, c: parts(c), prefetch_c, ahead, variant: () };
                multiply_tile_rows(engine.kernels(), tile, tiles);
            }
        }
    }

    /// A real `alpha` is left to the kernel, and any other is multiplied into B.
    fn expansion<T: Real>(self, alpha: Complex<T>) -> Expansion<T> {
        let sign =
            |operand| if self.conjugate == operand || self.conjugate == Conjugate::Both { -T::ONE } else { T::ONE };
        let (a_sign, b_sign) = (sign(Conjugate::A), sign(Conjugate::B));
        let (scale, crossed) =
            if alpha.im == T::ZERO { (T::ONE, None) } else { (alpha.re, Some([-alpha.im * b_sign, alpha.im])) };
        Expansion {
            direct: [scale, scale * b_sign],
            crossed,
            second: [-a_sign, a_sign],
            width: self.schedule.tile.cols(),
        }
    }
}
