//! GEMV, SYRK, TRSM and the complex GEMM, on row-major squares in each of their orientations.

use std::any::type_name;
use std::ffi::c_int;
use std::time::Duration;

use num_complex::Complex;

use crate::blas::{CONJUGATE_TRANSPOSED, LEFT, LOWER, NON_UNIT, PLAIN, RIGHT, ROW_MAJOR, TRANSPOSED, UPPER};
use crate::blas::{ComplexGemm, Gemv, Syrk, Trsm};
use crate::number::Number;
use crate::race::{Contestant, Scores, check_agreement};
use crate::shape::Shape;
use crate::{Field, Result};

pub const SUITE: &str = "16 32 64 100 256 500 1000 2000";

#[derive(Clone, Copy, Debug)]
pub enum Routine {
    Gemv,
    Syrk,
    Trsm,
    Complex,
}

/// One orientation of a routine. Each routine looks only at the choices that it has.
#[derive(Clone, Copy)]
struct Variant {
    is_transposed: bool,
    is_lower: bool,
    is_left: bool,
}

/// GEMV's matrix is M×N, SYRK's is M×K, and TRSM's B is M×N.
pub fn compare<T: Number>(field: &Field, routine: Routine, shapes: &[Shape]) -> Result {
    let (isa, threads) = (field.engine.isa(), field.engine.threads());
    let mut scores =
        Scores::new(&format!("{routine:?} in {}, {isa}, threads: {threads}, GFLOP/s", type_name::<T>()), "peak");
    for (index, &shape @ Shape { m, n, k, .. }) in shapes.iter().enumerate() {
        for choices in 0..if matches!(routine, Routine::Trsm) { 4 } else { 2 } {
            let variant =
                Variant { is_transposed: choices & 1 == 1, is_left: choices < 2, is_lower: (index + choices) % 2 == 0 };
            let order = if variant.is_left { m } else { n };
            let ([a_length, b_length, c_length], operations) = match routine {
                Routine::Gemv => ([m * n, m.max(n), if variant.is_transposed { n } else { m }], 2 * m * n),
                Routine::Syrk => ([m * k, 0, m * m], m * m * k),
                Routine::Trsm => ([order * order, m * n, m * n], order * m * n),
                Routine::Complex => ([2 * m * k, 2 * k * n, 2 * m * n], 8 * m * n * k),
            };
            let (mut a, b, mut c) = (T::entries(a_length, 1), T::entries(b_length, 2), T::entries(c_length, 3));
            if matches!(routine, Routine::Trsm) {
                // A heavy diagonal keeps the solution from growing.
                a.iter_mut().step_by(order + 1).for_each(|entry| *entry = T::from(4.0 * order as f32));
            }
            let contestants = contestants(field, routine, variant, shape, &a, &b);
            check_agreement(&contestants, &mut c)?;
            let mut peak = 0.0_f64;
            let times = field
                .rules
                .race_fairly(&contestants, &mut c, || peak = peak.max(field.engine.peak_gflops::<T>(Duration::ZERO)));
            let letter = |is_so: bool, letters: [&'static str; 2]| letters[usize::from(is_so)];
            let [side, triangle] = [letter(variant.is_left, ["right ", "left "]), letter(variant.is_lower, ["U", "L"])];
            let choices = match routine {
                Routine::Trsm => format!("{side}{triangle}"),
                Routine::Syrk => triangle.to_owned(),
                Routine::Gemv | Routine::Complex => String::new(),
            };
            let label = format!("{shape} {choices}{}", letter(variant.is_transposed, ["N", "T"]));
            scores.row(&label, &times, operations as f64 / 1e9, peak * threads as f64);
        }
    }
    scores.finish();
    Ok(())
}

/// TRSM overwrites B, so each of its contestants copies B first. Adding zero keeps the compiler from calling `memcpy`, which
/// on some processors is many times slower at some alignments.
fn restore<T: Number>(x: &mut [T], b: &[T]) {
    x.iter_mut().zip(b).for_each(|(x, &b)| *x = b + T::from(0.0));
}

fn contestants<'a, T: Number>(
    field: &'a Field,
    routine: Routine,
    variant: Variant,
    shape: Shape,
    a: &'a [T],
    b: &'a [T],
) -> Vec<Contestant<'a, T>> {
    let ([m, n, k], one, zero) =
        ([shape.m, shape.n, shape.k].map(|extent| extent as c_int), T::from(1.0), T::from(0.0));
    let (trans, uplo) =
        (if variant.is_transposed { TRANSPOSED } else { PLAIN }, if variant.is_lower { LOWER } else { UPPER });
    // SAFETY: the types are those of cblas.h, and the buffers have the shapes that the calls state.
    #[allow(unused_mut)]
    let mut all: Vec<_> = unsafe {
        match routine {
            Routine::Gemv => field.each_blas(T::LETTER, "gemv", T::GEMV, move |gemv: Gemv<T>, y| {
                gemv(ROW_MAJOR, trans, m, n, one, a.as_ptr(), n, b.as_ptr(), 1, zero, y.as_mut_ptr(), 1)
            }),
            Routine::Syrk => field.each_blas(T::LETTER, "syrk", T::SYRK, move |syrk: Syrk<T>, c| {
                syrk(
                    ROW_MAJOR,
                    uplo,
                    trans,
                    m,
                    k,
                    one,
                    a.as_ptr(),
                    if variant.is_transposed { m } else { k },
                    zero,
                    c.as_mut_ptr(),
                    m,
                )
            }),
            Routine::Trsm => field.each_blas(T::LETTER, "trsm", T::TRSM, move |trsm: Trsm<T>, x| {
                let (side, order) = if variant.is_left { (LEFT, m) } else { (RIGHT, n) };
                restore(x, b);
                trsm(ROW_MAJOR, side, uplo, trans, NON_UNIT, m, n, one, a.as_ptr(), order, x.as_mut_ptr(), n)
            }),
            Routine::Complex => {
                field.each_blas(T::COMPLEX_LETTER, "gemm", T::COMPLEX_GEMM, move |gemm: ComplexGemm<T>, c: &mut [T]| {
                    let (trans, ldb) = if variant.is_transposed { (CONJUGATE_TRANSPOSED, k) } else { (PLAIN, n) };
                    let (alpha, beta) = (Complex::new(one, zero), Complex::new(zero, zero));
                    gemm(
                        ROW_MAJOR,
                        PLAIN,
                        trans,
                        m,
                        n,
                        k,
                        &alpha,
                        a.as_ptr().cast(),
                        k,
                        b.as_ptr().cast(),
                        ldb,
                        &beta,
                        c.as_mut_ptr().cast(),
                        n,
                    )
                })
            }
        }
    };
    #[cfg(feature = "faer")]
    all.push(Contestant::new("faer", move |c| with_faer(field.parallelism(), routine, variant, shape, a, b, c)));
    all
}

#[cfg(feature = "faer")]
fn with_faer<T: Number>(
    threads: faer::Par,
    routine: Routine,
    variant: Variant,
    Shape { m, n, k, .. }: Shape,
    a: &[T],
    b: &[T],
    c: &mut [T],
) {
    use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower, TriangularUpper};
    use faer::linalg::{matmul, triangular_solve};
    use faer::{Accum::Replace, MatMut, MatRef};

    let Variant { is_transposed, is_lower, is_left } = variant;
    let view = |data, rows, cols, is_transposed| match is_transposed {
        true => MatRef::from_column_major_slice(data, rows, cols),
        false => MatRef::from_row_major_slice(data, rows, cols),
    };
    match routine {
        Routine::Gemv => {
            let (m, n) = if is_transposed { (n, m) } else { (m, n) };
            let (a, x) = (view(a, m, n, is_transposed), view(&b[..n], n, 1, true));
            matmul::matmul(MatMut::from_column_major_slice_mut(c, m, 1), Replace, a, x, T::from(1.0), threads);
        }
        Routine::Syrk => {
            let (a, c) = (view(a, m, k, is_transposed), MatMut::from_row_major_slice_mut(c, m, m));
            let triangle = if is_lower { TriangularLower } else { TriangularUpper };
            matmul::triangular::matmul(
                c,
                triangle,
                Replace,
                a,
                Rectangular,
                a.transpose(),
                Rectangular,
                T::from(1.0),
                threads,
            );
        }
        Routine::Trsm => {
            restore(c, b);
            // It solves only from the left, so a system on the right is transposed.
            let (order, is_turned, x) =
                (if is_left { m } else { n }, is_transposed == is_left, MatMut::from_row_major_slice_mut(c, m, n));
            let (a, x) = (view(a, order, order, is_turned), if is_left { x } else { x.transpose_mut() });
            match is_lower != is_turned {
                true => triangular_solve::solve_lower_triangular_in_place(a, x, threads),
                false => triangular_solve::solve_upper_triangular_in_place(a, x, threads),
            }
        }
        Routine::Complex => T::faer_complex_product([m, n, k], a, b, is_transposed, c, threads),
    }
}
