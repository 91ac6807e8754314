//! The view itself, and the invariant that lets its entries be reached unchecked.

use core::ops::Range;

use super::{ColMajor, Layout, RowMajor, Size, Strided};
use crate::ShapeError;
use crate::buffer::{Buffer, Handle, Readable, Writable};

/// A shape and a layout over a borrowed buffer `B`: a slice, a [`Span`](crate::memory::Span) or a
/// [`Placed`](crate::memory::Placed) slice. [`Operand`](super::Operand) gives its size and sub-views.
///
/// ```
/// use tilewright_core::matrix::MatRef;
///
/// let matrix = MatRef::col_major(&[1, 4, 2, 5, 3, 6], 2, 3)?;
/// assert_eq!((matrix.get(0, 2), matrix.transposed().get(0, 1)), (Some(&3), Some(&4)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
//
// Invariant: for every entry within `size`, `layout.offset(top + row, left + col)` is below the buffer's length.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Matrix<B, L = RowMajor> {
    buffer: B,
    layout: L,
    top: usize,
    left: usize,
    size: Size,
}

/// A matrix over a slice.
pub type MatRef<'a, T, L = RowMajor> = Matrix<&'a [T], L>;

/// A matrix over a mutable slice.
pub type MatMut<'a, T, L = RowMajor> = Matrix<&'a mut [T], L>;

impl<B: Handle> Matrix<B, RowMajor> {
    /// Row after row, with no padding.
    #[inline]
    pub fn row_major(buffer: B, rows: usize, cols: usize) -> Result<Self, ShapeError> {
        Self::with_layout(buffer, rows, cols, RowMajor::with_stride(cols))
    }

    /// The whole buffer as one row.
    #[inline(always)]
    pub(super) fn single_row(buffer: B) -> Self {
        let len = buffer.buffer().elements();
        Self { buffer, layout: RowMajor::with_stride(len), top: 0, left: 0, size: Size::new(1, len) }
    }

    /// The distance between the starts of two rows.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.layout.stride
    }

    /// The offsets from the first entry to the last.
    #[inline(always)]
    fn offsets(&self) -> Range<usize> {
        if self.size.is_empty() {
            return 0..0;
        }
        self.offset(0, 0)..self.offset(self.size.rows - 1, self.size.cols - 1) + 1
    }
}

impl<B: Handle> Matrix<B, ColMajor> {
    /// Column after column, with no padding.
    #[inline]
    pub fn col_major(buffer: B, rows: usize, cols: usize) -> Result<Self, ShapeError> {
        Self::with_layout(buffer, rows, cols, ColMajor::with_stride(rows))
    }
}

impl<B: Handle, L: Layout> Matrix<B, L> {
    /// A matrix in any layout. The buffer may be longer than it needs.
    #[inline]
    pub fn with_layout(buffer: B, rows: usize, cols: usize, layout: L) -> Result<Self, ShapeError> {
        let size = Size::new(rows, cols);
        let needed = layout.span(size).ok_or(ShapeError::Layout(size))?;
        let len = buffer.buffer().elements();
        if len < needed {
            return Err(ShapeError::ShortBuffer { needed, len });
        }
        Ok(Self { buffer, layout, top: 0, left: 0, size })
    }

    /// The same entries with rows and columns exchanged. Nothing is copied.
    #[inline(always)]
    pub fn transposed(self) -> Matrix<B, L::Transposed> {
        let layout = self.layout.transposed();
        Matrix { buffer: self.buffer, layout, top: self.left, left: self.top, size: self.size.transposed() }
    }

    #[inline(always)]
    pub(super) fn dimensions(&self) -> Size {
        self.size
    }

    #[inline(always)]
    pub(super) fn shared(&self) -> Matrix<&B::Buffer, L> {
        Matrix { buffer: self.buffer.buffer(), layout: self.layout, top: self.top, left: self.left, size: self.size }
    }

    #[inline(always)]
    pub(super) fn narrow(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self, ShapeError> {
        let inside = |range: &Range<usize>, len: usize| range.start <= range.end && range.end <= len;
        if !inside(&rows, self.size.rows) || !inside(&cols, self.size.cols) {
            return Err(ShapeError::Outside(self.size));
        }
        let size = Size::new(rows.end - rows.start, cols.end - cols.start);
        Ok(Self { top: self.top + rows.start, left: self.left + cols.start, size, ..self })
    }

    #[inline(always)]
    fn offset(&self, row: usize, col: usize) -> usize {
        self.layout.offset(self.top + row, self.left + col)
    }

    /// The offset of an entry, or `None` outside the matrix. By the invariant, the offset is inside the buffer.
    #[inline(always)]
    fn locate(&self, row: usize, col: usize) -> Option<usize> {
        if row < self.size.rows && col < self.size.cols { Some(self.offset(row, col)) } else { None }
    }
}

impl<B: Buffer + ?Sized, L: Layout> Matrix<&B, L> {
    #[inline(always)]
    pub(crate) fn read<M, T>(&self, memory: &mut M, row: usize, col: usize) -> T
    where
        B: Readable<M, T>,
    {
        match self.locate(row, col) {
            // SAFETY: by the invariant, a located entry is inside the buffer.
            Some(offset) => unsafe { self.buffer.read(memory, offset) },
            None => B::outside(memory),
        }
    }
}

impl<B: Buffer + ?Sized, L: Layout> Matrix<&mut B, L> {
    #[inline(always)]
    pub(super) fn exclusive(&mut self) -> Matrix<&mut B, L> {
        Matrix { buffer: self.buffer, layout: self.layout, top: self.top, left: self.left, size: self.size }
    }

    #[inline(always)]
    pub(crate) fn write<M, T>(&mut self, memory: &mut M, row: usize, col: usize, value: T)
    where
        B: Writable<M, T>,
    {
        match self.locate(row, col) {
            // SAFETY: by the invariant, a located entry is inside the buffer.
            Some(offset) => unsafe { self.buffer.write(memory, offset, value) },
            None => drop(B::outside(memory)),
        }
    }
}

impl<'a, T, L: Layout> MatRef<'a, T, L> {
    /// An entry, or `None` outside the matrix.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Option<&'a T> {
        self.buffer.get(self.locate(row, col)?)
    }

    /// The entries, row by row.
    pub fn iter(&self) -> impl Iterator<Item = &'a T> + use<'a, T, L> {
        let matrix = *self;
        let rows = if self.size.is_empty() { 0 } else { self.size.rows };
        (0..rows).flat_map(move |row| (0..matrix.size.cols).filter_map(move |col| matrix.get(row, col)))
    }
}

impl<T, L: Layout> MatMut<'_, T, L> {
    /// An entry, or `None` outside the matrix.
    #[inline]
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        self.buffer.get_mut(self.locate(row, col)?)
    }
}

impl<'a, T, L: Layout + Into<Strided>> MatRef<'a, T, L> {
    /// The buffer from the first entry on, and the strides. This is the form that other matrix libraries take.
    pub fn into_strided(self) -> (&'a [T], Strided) {
        (self.buffer.get(self.offset(0, 0)..).unwrap_or_default(), self.layout.into())
    }
}

impl<'a, T, L: Layout + Into<Strided>> MatMut<'a, T, L> {
    /// The buffer from the first entry on, and the strides. This is the form that other matrix libraries take.
    pub fn into_strided(self) -> (&'a mut [T], Strided) {
        let first = self.offset(0, 0);
        (self.buffer.get_mut(first..).unwrap_or_default(), self.layout.into())
    }
}

impl<'a, T> MatRef<'a, T> {
    /// Where the first entry is, if there is one.
    #[inline(always)]
    pub(crate) fn as_ptr(&self) -> *const T {
        self.buffer.as_ptr().wrapping_add(self.offset(0, 0))
    }

    /// The buffer from the first entry to the last, with whatever lies between the rows.
    #[inline(always)]
    pub fn as_slice(&self) -> &'a [T] {
        self.buffer.get(self.offsets()).unwrap_or_default()
    }
}

impl<T> MatMut<'_, T> {
    /// Where the first entry is, if there is one.
    #[inline(always)]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut T {
        self.buffer.as_mut_ptr().wrapping_add(self.offset(0, 0))
    }

    /// The buffer from the first entry to the last, with whatever lies between the rows.
    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        let offsets = self.offsets();
        self.buffer.get_mut(offsets).unwrap_or_default()
    }
}
