//! The shapes of a product of two files, and the call to the GEMM.

use crate::cli::{Error, Result};
use crate::files::matrix::{self, Matrix, Order, Shape};
use tilewright_gemm::{Engine, Float, MatrixMut, MatrixRef};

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

    /// C = AB + βC, with C row-major.
    pub fn gemm<T: Float>(&self, a: &[T], b: &[T], beta: T, c: &mut [T]) -> Result {
        let view = |values, order, rows, cols| match order {
            Order::RowMajor => MatrixRef::row_major(values, rows, cols),
            Order::ColumnMajor => MatrixRef::col_major(values, rows, cols),
        };
        let a = view(a, self.a_order, self.rows, self.inner)?;
        let b = view(b, self.b_order, self.inner, self.cols)?;
        Ok(self.engine.gemm(T::ONE, a, b, beta, MatrixMut::row_major(c, self.rows, self.cols)?)?)
    }
}
