//! The transpose, into another matrix or in place.

use super::element::Element;
use crate::runtime::engine::Engine;
use crate::view::error::ShapeError;
use crate::view::{MatrixMut, MatrixRef};

/// Writes the transpose of `from` to `to`, with the default [`Engine`]. Every bit of every entry is kept.
///
/// # Errors
///
/// Fails unless `to` has as many rows as `from` has columns, and as many columns as `from` has rows.
///
/// ```
/// use tilewright_gemm::{MatrixMut, MatrixRef, transpose};
///
/// let mut result = [0; 6];
/// transpose(MatrixRef::row_major(&[1, 2, 3, 4, 5, 6], 2, 3)?, MatrixMut::row_major(&mut result, 3, 2)?)?;
/// assert_eq!(result, [1, 4, 2, 5, 3, 6]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn transpose<'a, T: Element + 'a>(
    from: impl Into<MatrixRef<'a, T>>,
    to: impl Into<MatrixMut<'a, T>>,
) -> Result<(), ShapeError> {
    Engine::new().transpose(from, to)
}

/// Transposes a matrix in place, with the default [`Engine`].
///
/// # Errors
///
/// Fails unless the matrix is square.
///
/// ```
/// let mut data = [1.0, 2.0, 3.0, 4.0];
/// tilewright_gemm::transpose_in_place(tilewright_gemm::MatrixMut::row_major(&mut data, 2, 2)?)?;
/// assert_eq!(data, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn transpose_in_place<'a, T: Element + 'a>(matrix: impl Into<MatrixMut<'a, T>>) -> Result<(), ShapeError> {
    Engine::new().transpose_in_place(matrix)
}

impl Engine {
    /// As [`transpose`], with this engine's back end.
    pub fn transpose<'a, T: Element + 'a>(
        &self,
        from: impl Into<MatrixRef<'a, T>>,
        to: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let (from, to) = (from.into().raw().transposed(), to.into().raw());
        ShapeError::check_output([from.rows, from.cols], [to.rows, to.cols])?;
        // SAFETY: the shapes agree, and the views lend their entries for this call, `to`'s exclusively.
        unsafe { T::copy_raw(self, from, to) };
        Ok(())
    }

    /// As [`transpose_in_place`], with this engine's back end.
    pub fn transpose_in_place<'a, T: Element + 'a>(
        &self,
        matrix: impl Into<MatrixMut<'a, T>>,
    ) -> Result<(), ShapeError> {
        let matrix = matrix.into().raw();
        if matrix.rows != matrix.cols {
            return Err(ShapeError::NotSquare { shape: [matrix.rows, matrix.cols] });
        }
        // SAFETY: the matrix is square, and the view lends its distinct entries exclusively.
        unsafe { T::transpose_raw_in_place(self, matrix) };
        Ok(())
    }
}
