//! A product that allocates its result.

use alloc::vec::Vec;

use crate::api::element::Float;
use crate::kernel::product::Product;
use crate::runtime::engine::Engine;
use crate::view::error::ShapeError;
use crate::view::raw::RawMatrix;
use crate::view::{MatrixMut, MatrixRef};

/// The row-major matrix that [`matmul`] returns. A reference to it can be passed wherever a view is expected.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<T> {
    rows: usize,
    cols: usize,
    entries: Vec<T>,
}

impl<T: Copy> Matrix<T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The entries, one row after another.
    pub fn as_slice(&self) -> &[T] {
        &self.entries
    }

    /// The entries, one row after another.
    pub fn into_vec(self) -> Vec<T> {
        self.entries
    }
}

impl<'a, T: Copy> From<&'a Matrix<T>> for MatrixRef<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        Self::row_major(&matrix.entries, matrix.rows, matrix.cols).expect("it has that many entries")
    }
}

impl<'a, T: Copy> From<&'a mut Matrix<T>> for MatrixMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        Self::row_major(&mut matrix.entries, matrix.rows, matrix.cols).expect("it has that many entries")
    }
}

#[cfg(feature = "ndarray")]
impl<T> From<Matrix<T>> for ndarray::Array2<T> {
    fn from(Matrix { rows, cols, entries }: Matrix<T>) -> Self {
        Self::from_shape_vec((rows, cols), entries).expect("it has that many entries")
    }
}

#[cfg(feature = "nalgebra")]
impl<T: nalgebra::Scalar> From<Matrix<T>> for nalgebra::DMatrix<T> {
    fn from(Matrix { rows, cols, entries }: Matrix<T>) -> Self {
        Self::from_row_slice(rows, cols, &entries)
    }
}

/// Returns `A·B`, computed with the default [`Engine`].
///
/// # Errors
///
/// Fails unless A has as many columns as B has rows, or if there is no memory for the result.
///
/// ```
/// use tilewright_gemm::{MatrixRef, matmul};
///
/// let a = MatrixRef::row_major(&[1.0, 1.0, 1.0, 0.0], 2, 2)?;
/// let square = matmul(a, a)?;
/// assert_eq!(matmul(&square, &square)?.as_slice(), [5.0, 3.0, 3.0, 2.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn matmul<'a, T: Float>(
    a: impl Into<MatrixRef<'a, T>>,
    b: impl Into<MatrixRef<'a, T>>,
) -> Result<Matrix<T>, ShapeError> {
    Engine::new().matmul(a, b)
}

impl Engine {
    /// As [`matmul`], with this engine's settings.
    pub fn matmul<'a, T: Float>(
        &self,
        a: impl Into<MatrixRef<'a, T>>,
        b: impl Into<MatrixRef<'a, T>>,
    ) -> Result<Matrix<T>, ShapeError> {
        let (a, b, mut entries) = (a.into().raw(), b.into().raw(), Vec::new());
        let shape @ [rows, cols] = [a.rows, b.cols];
        ShapeError::check_product([a.rows, a.cols], [b.rows, b.cols], shape)?;
        // An empty matrix may be no longer than any other, because other libraries can't hold it if it is.
        let has_room =
            rows.max(cols) <= isize::MAX as usize && entries.try_reserve_exact(rows.saturating_mul(cols)).is_ok();
        has_room.then_some(()).ok_or(ShapeError::TooLarge { shape })?;
        let c = RawMatrix::row_major(entries.as_mut_ptr(), rows, cols, cols);
        // SAFETY: the shapes agree, and with `beta` zero every entry of C is written and none is read before that.
        unsafe {
            T::multiply_raw(self, Product { alpha: T::ONE, a, b, beta: T::ZERO, c });
            entries.set_len(rows * cols);
        }
        Ok(Matrix { rows, cols, entries })
    }
}
