//! Views of `ndarray`'s two-dimensional arrays.

use ndarray::{ArrayBase, ArrayRef2, ArrayView2, ArrayViewMut2, Data, DataMut, Ix2};

use super::raw::Strides;
use super::{MatrixMut, MatrixRef};

fn strides_of(strides: &[isize]) -> Strides {
    Strides { row: strides[0], col: strides[1] }
}

impl<'a, T: Copy> From<ArrayView2<'a, T>> for MatrixRef<'a, T> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        // SAFETY: the view lends exactly these entries for `'a`.
        unsafe { Self::from_raw_parts(view.as_ptr(), view.nrows(), view.ncols(), strides_of(view.strides())) }
    }
}

impl<'a, T: Copy> From<ArrayViewMut2<'a, T>> for MatrixMut<'a, T> {
    fn from(mut view: ArrayViewMut2<'a, T>) -> Self {
        // SAFETY: the view lends exactly these entries for `'a`, exclusively, and they are distinct.
        unsafe { Self::from_raw_parts(view.as_mut_ptr(), view.nrows(), view.ncols(), strides_of(view.strides())) }
    }
}

impl<'a, T: Copy> From<&'a ArrayRef2<T>> for MatrixRef<'a, T> {
    fn from(array: &'a ArrayRef2<T>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Copy> From<&'a mut ArrayRef2<T>> for MatrixMut<'a, T> {
    fn from(array: &'a mut ArrayRef2<T>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, T: Copy, S: Data<Elem = T>> From<&'a ArrayBase<S, Ix2>> for MatrixRef<'a, T> {
    fn from(array: &'a ArrayBase<S, Ix2>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Copy, S: DataMut<Elem = T>> From<&'a mut ArrayBase<S, Ix2>> for MatrixMut<'a, T> {
    fn from(array: &'a mut ArrayBase<S, Ix2>) -> Self {
        array.view_mut().into()
    }
}
