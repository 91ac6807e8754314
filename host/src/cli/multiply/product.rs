//! The shapes of a product of two files, and the call to the GEMM.

use std::time::Duration;

use crate::cli::{Error, Result};
use crate::files::matrix::{self, Matrix, Order, Shape};
use crate::system::progress::{self, Length};
use tilewright_gemm::{Engine, Float, MatrixMut, MatrixRef};

/// A smaller product takes well under a second.
const LONG_FLOPS: f64 = 1e10;

/// The shapes and storage orders of a product of two files. It can multiply any entries that are stored in the same
/// way.
pub struct FileProduct {
    engine: Engine,
    a_order: Order,
    b_order: Order,
    rows: usize,
    pub inner: usize,
    pub cols: usize,
    /// The result's shape.
    pub shape: Shape,
}

impl FileProduct {
    /// As in NumPy, a vector is a row on the left and a column on the right, and the result lacks that axis.
    pub fn new(engine: Engine, a: &Matrix, b: &Matrix) -> Result<Self> {
        let (a_axes, b_axes) = (a.shape.axes(), b.shape.axes());
        let (rows, inner) = if let Shape::Vector(len) = a.shape { (1, len) } else { (a.rows(), a.cols()) };
        if inner != b.rows() {
            return Err(Error::new(format!(
                "mismatched shapes: A is {} and B is {}, but A's columns ({inner}) must equal B's rows ({})",
                a.shape,
                b.shape,
                b.rows()
            )));
        }
        let outer_axes = a_axes.iter().rev().skip(1).chain(b_axes.iter().skip(1));
        let shape = Shape::new(&outer_axes.copied().collect::<Vec<_>>())
            .map_err(|error| Error::new(format!("the product is too large: {error}")))?;
        Ok(Self { engine, a_order: a.order, b_order: b.order, rows, inner, cols: b.cols(), shape })
    }

    pub fn compute<T: Float + Default>(&self, a: &[T], b: &[T]) -> Result<Vec<T>> {
        let mut c = matrix::zeros(self.shape.len())?;
        self.gemm(a, b, T::default(), &mut c)?;
        Ok(c)
    }

    /// The GEMM reports no progress, but a large one runs near the peak, so its time can be foreseen.
    fn announce<T>(&self) {
        let flops = 2.0 * self.rows as f64 * self.inner as f64 * self.cols as f64;
        if flops < LONG_FLOPS {
            return progress::end();
        }
        // `f64` and `complex64` have the same size, but a complex multiply-add is four real ones.
        let cost = match (size_of::<T>(), align_of::<T>()) {
            (4, _) => 0.5,
            (size, alignment) if size == alignment => 1.0,
            (size, _) => size as f64 / 4.0,
        };
        let threads = self.engine.threads().min(std::thread::available_parallelism().map_or(1, usize::from));
        let rate = 0.8e9 * self.engine.peak_gflops::<f64>(Duration::from_millis(2)) * threads as f64;
        progress::begin("multiplying", Length::About(Duration::from_secs_f64(cost * flops / rate)));
    }

    /// C = AB + βC, with C row-major.
    pub fn gemm<T: Float>(&self, a: &[T], b: &[T], beta: T, c: &mut [T]) -> Result {
        let view = |values, order, rows, cols| match order {
            Order::RowMajor => MatrixRef::row_major(values, rows, cols),
            Order::ColumnMajor => MatrixRef::col_major(values, rows, cols),
        };
        let a = view(a, self.a_order, self.rows, self.inner)?;
        let b = view(b, self.b_order, self.inner, self.cols)?;
        self.announce::<T>();
        Ok(self.engine.gemm(T::ONE, a, b, beta, MatrixMut::row_major(c, self.rows, self.cols)?)?)
    }
}
