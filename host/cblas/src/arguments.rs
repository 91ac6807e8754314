//! Turns the integer arguments of a BLAS call into views.

use std::ffi::{c_char, c_int};

use tilewright_gemm::{MatrixMut, MatrixRef, Strides};

/// The position of the first argument that is wrong, from 1.
pub struct BadArgument(pub c_int);

pub fn extent(value: c_int, position: c_int) -> Result<usize, BadArgument> {
    usize::try_from(value).map_err(|_| BadArgument(position))
}

/// Which entries of a matrix are adjacent.
#[derive(Clone, Copy)]
pub enum Order {
    Rows,
    Columns,
}

impl Order {
    /// Reads a `CBLAS_LAYOUT`, which is always the first argument.
    pub fn of_layout(layout: c_int) -> Result<Self, BadArgument> {
        match layout {
            101 => Ok(Self::Rows),
            102 => Ok(Self::Columns),
            _ => Err(BadArgument(1)),
        }
    }

    /// The order of op(X) in a Fortran call, given the letter for op.
    pub fn of_letter(letter: c_char) -> Option<Self> {
        match letter.to_ne_bytes()[0].to_ascii_uppercase() {
            // OpenBLAS has `R` for the conjugate, which for real numbers is the matrix itself.
            b'N' | b'R' => Some(Self::Columns),
            b'T' | b'C' => Some(Self::Rows),
            _ => None,
        }
    }

    /// The order of op(X), given the order of X and a `CBLAS_TRANSPOSE`.
    pub fn after(self, transpose: c_int) -> Option<Self> {
        match (transpose, self) {
            (111 | 114, _) => Some(self),
            (112 | 113, Self::Rows) => Some(Self::Columns),
            (112 | 113, Self::Columns) => Some(Self::Rows),
            _ => None,
        }
    }
}

/// The shape of a matrix whose leading dimension is large enough, so that no two entries share an element.
pub struct Dense {
    rows: usize,
    cols: usize,
    strides: Strides,
}

impl Dense {
    pub fn new(rows: usize, cols: usize, order: Order, leading: c_int) -> Option<Self> {
        let leading = leading as isize;
        let (least, strides) = match order {
            Order::Rows => (cols, Strides { row: leading, col: 1 }),
            Order::Columns => (rows, Strides { row: 1, col: leading }),
        };
        // The reference BLAS wants at least 1 even for an empty matrix, but OpenBLAS doesn't.
        (leading >= least as isize).then_some(Self { rows, cols, strides })
    }

    /// # Safety
    ///
    /// `origin` must point to a matrix of this shape, which nothing writes to during `'a`.
    pub unsafe fn read<'a, T: Copy>(&self, origin: *const T) -> MatrixRef<'a, T> {
        // SAFETY: that is the contract of `from_raw_parts`.
        unsafe { MatrixRef::from_raw_parts(origin, self.rows, self.cols, self.strides) }
    }

    /// # Safety
    ///
    /// `origin` must point to a writable matrix of this shape, which nothing else uses during `'a`.
    pub unsafe fn write<'a, T: Copy>(&self, origin: *mut T) -> MatrixMut<'a, T> {
        // SAFETY: that is the contract of `from_raw_parts`, and the leading dimension keeps the entries distinct.
        unsafe { MatrixMut::from_raw_parts(origin, self.rows, self.cols, self.strides) }
    }
}
