//! The entries of a matrix, in the type that its file gave them.

use std::io::{self, Write};

use num_complex::{Complex, Complex32, Complex64};

#[derive(Debug, PartialEq)]
pub enum Entries {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    C32(Vec<Complex32>),
    C64(Vec<Complex64>),
}

/// Evaluates `$body` with `$values` bound to the vector in `$entries`, whatever its type.
macro_rules! with_entries {
    ($entries:expr, $values:ident => $body:expr) => {
        match $entries {
            $crate::files::matrix::Entries::F32($values) => $body,
            $crate::files::matrix::Entries::F64($values) => $body,
            $crate::files::matrix::Entries::I32($values) => $body,
            $crate::files::matrix::Entries::I64($values) => $body,
            $crate::files::matrix::Entries::C32($values) => $body,
            $crate::files::matrix::Entries::C64($values) => $body,
        }
    };
}
pub(crate) use with_entries;

impl Entries {
    /// NumPy's name for the type.
    pub fn dtype(&self) -> &'static str {
        match self {
            Self::F32(_) => "float32",
            Self::F64(_) => "float64",
            Self::I32(_) => "int32",
            Self::I64(_) => "int64",
            Self::C32(_) => "complex64",
            Self::C64(_) => "complex128",
        }
    }
}

macro_rules! entries_from {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<Vec<$type>> for Entries {
            fn from(values: Vec<$type>) -> Self {
                Self::$variant(values)
            }
        }
    )*};
}
entries_from!(F32(f32), F64(f64), I32(i32), I64(i64), C32(Complex32), C64(Complex64));

/// A number that can be written as the shortest text that NumPy reads back as the same value.
pub trait AsText: std::fmt::Debug {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{self:?}")
    }
}

impl AsText for f32 {}
impl AsText for f64 {}
impl AsText for i32 {}
impl AsText for i64 {}

impl<T: AsText> AsText for Complex<T> {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        // Rust gives a NaN no sign, even if it is asked to.
        let imaginary = format!("{:?}", self.im);
        write!(out, "({:?}{}{imaginary}j)", self.re, if imaginary.starts_with('-') { "" } else { "+" })
    }
}
