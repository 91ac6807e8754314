//! What a kernel can ask of an operand without touching memory.

use core::ops::Range;

use super::{Layout, Matrix, RowMajor, Size};
use crate::ShapeError;
use crate::buffer::{Buffer, Handle, Placed, Span};

/// A [`Matrix`], or a buffer, which counts as a single row.
///
/// ```
/// use tilewright_core::matrix::{MatRef, Operand};
///
/// let matrix = MatRef::row_major(&[1, 2, 3, 4, 5, 6], 2, 3)?;
/// assert!(matrix.sub_view(1..2, 0..matrix.cols())?.iter().eq(&[4, 5, 6]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Operand {
    /// What holds the entries.
    type Buffer: Buffer + ?Sized;
    /// Where the entries lie in it.
    type Layout: Layout;

    /// The whole operand, borrowed.
    fn view(&self) -> Matrix<&Self::Buffer, Self::Layout>;

    /// Its rows and columns.
    #[inline(always)]
    fn size(&self) -> Size {
        self.view().dimensions()
    }

    /// The number of rows.
    #[inline(always)]
    fn rows(&self) -> usize {
        self.size().rows
    }

    /// The number of columns, which is the length of a plain buffer.
    #[inline(always)]
    fn cols(&self) -> usize {
        self.size().cols
    }

    /// A rectangle of the operand. Loops that stay within its size compile without bounds checks.
    #[inline(always)]
    fn sub_view(
        &self,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<Matrix<&Self::Buffer, Self::Layout>, ShapeError> {
        self.view().narrow(rows, cols)
    }
}

/// An operand that can be written.
///
/// ```
/// use tilewright_core::matrix::{MatMut, OperandMut};
///
/// let mut data = [0; 4];
/// MatMut::row_major(&mut data, 2, 2)?.sub_view_mut(1..2, 0..2)?.as_mut_slice().fill(7);
/// assert_eq!(data, [0, 0, 7, 7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait OperandMut: Operand {
    /// Borrows the whole operand. Pass this to a kernel if you need the operand again afterwards.
    fn view_mut(&mut self) -> Matrix<&mut Self::Buffer, Self::Layout>;

    /// A rectangle of the operand.
    #[inline(always)]
    fn sub_view_mut(
        &mut self,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<Matrix<&mut Self::Buffer, Self::Layout>, ShapeError> {
        self.view_mut().narrow(rows, cols)
    }
}

impl<B: Handle, L: Layout> Operand for Matrix<B, L> {
    type Buffer = B::Buffer;
    type Layout = L;

    #[inline(always)]
    fn view(&self) -> Matrix<&B::Buffer, L> {
        self.shared()
    }
}

impl<B: Buffer + ?Sized, L: Layout> OperandMut for Matrix<&mut B, L> {
    #[inline(always)]
    fn view_mut(&mut self) -> Matrix<&mut B, L> {
        self.exclusive()
    }
}

impl<B: Handle> Operand for B {
    type Buffer = B::Buffer;
    type Layout = RowMajor;

    #[inline(always)]
    fn view(&self) -> Matrix<&B::Buffer> {
        Matrix::single_row(self.buffer())
    }
}

impl<B: Buffer + ?Sized> OperandMut for &mut B {
    #[inline(always)]
    fn view_mut(&mut self) -> Matrix<&mut B> {
        Matrix::single_row(&mut **self)
    }
}

/// Lets a buffer that is a value be an operand without a second `&`.
macro_rules! single_row_operand {
    ($buffer:ty, $($generics:tt)+) => {
        impl<$($generics)+> Operand for $buffer {
            type Buffer = Self;
            type Layout = RowMajor;

            #[inline(always)]
            fn view(&self) -> Matrix<&Self> {
                Matrix::single_row(self)
            }
        }

        impl<$($generics)+> OperandMut for $buffer {
            #[inline(always)]
            fn view_mut(&mut self) -> Matrix<&mut Self> {
                Matrix::single_row(self)
            }
        }
    };
}

single_row_operand!(Span<T>, T);
single_row_operand!(Placed<S>, S: Handle);
