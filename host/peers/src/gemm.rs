//! `C = A·B`, with C row-major.

use std::any::type_name;
use std::ffi::c_int;
use std::time::Duration;

use crate::blas::{PLAIN, ROW_MAJOR, TRANSPOSED};
use crate::number::Number;
use crate::race::{Contestant, Scores};
use crate::shape::{Shape, Transposed};
use crate::{Field, Result};

pub const SUITE: &str = "4 8 13 16 24 32 48 64 100 128 256 384 512 768 1000 1024 2048 1024:at 1024:bt \
    2000x2000x32 2000x16x2000 16x2000x2000 64x64x8192 2000x1x2000 1x2000x2000";

pub fn compare<T: Number>(field: &Field, shapes: &[Shape]) -> Result {
    let (isa, threads) = (field.engine.isa(), field.engine.threads());
    let mut scores = Scores::new(&format!("GEMM in {}, {isa}, threads: {threads}, GFLOP/s", type_name::<T>()), "peak");
    for &shape in shapes {
        let a =
            Operand::<T>::new(shape.m, shape.k, matches!(shape.transposed, Some(Transposed::A | Transposed::Both)), 1);
        let b =
            Operand::<T>::new(shape.k, shape.n, matches!(shape.transposed, Some(Transposed::B | Transposed::Both)), 2);
        let mut c = T::entries(shape.m * shape.n, 3);
        let contestants = contestants(field, &a, &b);
        contestants.iter().try_for_each(|contestant| contestant.check(&mut c, |c| is_product(&a, &b, c)))?;

        let mut peak = 0.0_f64;
        let times = &field
            .rules
            .race_fairly(&contestants, &mut c, || peak = peak.max(field.engine.peak_gflops::<T>(Duration::ZERO)));
        let operations = (2 * shape.m * shape.n * shape.k) as f64;
        scores.row(&shape.to_string(), times, operations / 1e9, peak * threads as f64);
    }
    scores.finish();
    Ok(())
}

struct Operand<T> {
    data: Vec<T>,
    rows: usize,
    cols: usize,
    by_columns: bool,
}

impl<T: Number> Operand<T> {
    fn new(rows: usize, cols: usize, by_columns: bool, seed: u64) -> Self {
        Self { data: T::entries(rows * cols, seed), rows, cols, by_columns }
    }

    fn strides(&self) -> [usize; 2] {
        if self.by_columns { [1, self.rows] } else { [self.cols, 1] }
    }

    fn times(&self, vector: &[f64]) -> Vec<f64> {
        let [down, across] = self.strides();
        let dot = |i: usize| vector.iter().enumerate().map(|(j, x)| self.data[i * down + j * across].into() * x).sum();
        (0..self.rows).map(dot).collect()
    }

    /// The transposition flag and the leading dimension.
    fn for_blas(&self) -> (c_int, c_int) {
        if self.by_columns { (TRANSPOSED, self.rows as c_int) } else { (PLAIN, self.cols as c_int) }
    }

    #[cfg(feature = "faer")]
    fn for_faer(&self) -> faer::MatRef<'_, T> {
        match self.by_columns {
            true => faer::MatRef::from_column_major_slice(&self.data, self.rows, self.cols),
            false => faer::MatRef::from_row_major_slice(&self.data, self.rows, self.cols),
        }
    }
}

/// Freivalds's check, `C·x = A·(B·x)`. It is exact on whole numbers, and no weight is zero, so no entry escapes it.
fn is_product<T: Number>(a: &Operand<T>, b: &Operand<T>, c: &[T]) -> bool {
    let x: Vec<f64> = (0..b.cols).map(|j| (1 + j % 251) as f64).collect();
    let c = Operand { data: c.to_vec(), rows: a.rows, cols: b.cols, by_columns: false };
    c.times(&x) == a.times(&b.times(&x))
}

/// Tilewright is called through its C interface, like the other BLAS libraries. faer makes its views in the timed call.
fn contestants<'a, T: Number>(field: &'a Field, a: &'a Operand<T>, b: &'a Operand<T>) -> Vec<Contestant<'a, T>> {
    let (m, n, k, one, zero) = (a.rows, b.cols, a.cols, T::from(1.0), T::from(0.0));
    let ([rows, cols, inner], (a_order, lda), (b_order, ldb)) =
        ([m, n, k].map(|extent| extent as c_int), a.for_blas(), b.for_blas());
    let (a_start, b_start) = (a.data.as_ptr(), b.data.as_ptr());
    // SAFETY: the type is that of cblas.h, and the buffers have these shapes.
    let mut all = unsafe {
        field.each_blas(T::LETTER, "gemm", T::GEMM, move |gemm, c| {
            gemm(
                ROW_MAJOR,
                a_order,
                b_order,
                rows,
                cols,
                inner,
                one,
                a_start,
                lda,
                b_start,
                ldb,
                zero,
                c.as_mut_ptr(),
                cols,
            );
        })
    };
    #[cfg(feature = "faer")]
    {
        let parallelism = field.parallelism();
        all.push(Contestant::new("faer", move |c| {
            let c = faer::MatMut::from_row_major_slice_mut(c, m, n);
            faer::linalg::matmul::matmul(c, faer::Accum::Replace, a.for_faer(), b.for_faer(), one, parallelism);
        }));
    }
    let [[a_row, a_col], [b_row, b_col]] = [a, b].map(|operand| operand.strides().map(|stride| stride as isize));
    let (a, b) = (a.data.as_ptr(), b.data.as_ptr());
    // SAFETY: the buffers have these shapes.
    all.push(Contestant::new("matrixmultiply", move |c| unsafe {
        T::MATRIXMULTIPLY(m, k, n, one, a, a_row, a_col, b, b_row, b_col, zero, c.as_mut_ptr(), n as isize, 1);
    }));
    all
}
