//! Checked matrix views.
//!
//! A [`Matrix`] lays a shape over a borrowed buffer. It is checked once, when it is made, so that a kernel's loops
//! carry no checks. Its [`Layout`] is a type, so that a unit stride is known at compile time.
//!
//! ```
//! use tilewright_core::matrix::{MatRef, Operand, RowMajor};
//!
//! let padded = [1, 2, 3, 0, 4, 5, 6, 0];
//! let matrix = MatRef::with_layout(&padded, 2, 3, RowMajor::with_stride(4))?;
//! assert!(matrix.sub_view(0..2, 1..3)?.iter().eq(&[2, 3, 5, 6]));
//! assert_eq!(matrix.transposed().get(2, 0), Some(&3));
//! # Ok::<(), tilewright_core::ShapeError>(())
//! ```

mod layout;
mod operand;
mod view;

pub use layout::{AnyLayout, ColMajor, Layout, RowMajor, Storage, Strided, TileMajor, Transposed};
pub use operand::{Operand, OperandMut};
pub use view::{MatMut, MatRef, Matrix};

pub use crate::size::Size;
