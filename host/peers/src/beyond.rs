//! The routines that the BLAS lacks, each beside what a user of a peer would do in its place.

use std::any::type_name;
use std::ffi::c_int;
use std::time::Duration;

use tilewright_gemm::{Activation, BatchMut, BatchRef, MatrixMut, MatrixRef};

use crate::blas::{Gemm, PLAIN, ROW_MAJOR, TRANSPOSED};
use crate::number::Number;
use crate::race::{Contestant, Scores, check_agreement};
use crate::shape::Shape;
use crate::{Field, Result};

pub const LAYERS: &str = "1x3072x768 2x3072x768 4x3072x768 8x3072x768 16x3072x768 32x3072x768 \
    1x768x3072 2x768x3072 4x768x3072 8x768x3072 16x768x3072 32x768x3072";
pub const BATCHES: &str = "4 6 8 12 16 24 32";
pub const STRASSEN: &str = "2048 3000 4096 6000x1500x4001";

#[derive(Clone, Copy, Debug)]
pub enum Routine {
    /// `relu(x·Wᵀ + b)`, beside a GEMM, or a GEMV for one row, and a pass over the result.
    Layer,
    /// As many products as fit in 256 KiB, beside a loop.
    Batch,
    /// Beside our own classical GEMM.
    Strassen,
}

pub fn compare<T: Number>(field: &Field, routine: Routine, shapes: &[Shape]) -> Result {
    let (engine, one, zero) = (field.engine, T::from(1.0), T::from(0.0));
    let title =
        format!("{routine:?} in {}, {}, threads: {}, GFLOP/s", type_name::<T>(), engine.isa(), engine.threads());
    let mut scores = Scores::new(&title, "peak");
    for &shape @ Shape { m, n, k, .. } in shapes {
        let count = if matches!(routine, Routine::Batch) {
            ((256 << 10) / size_of::<T>() / (m * k + k * n + m * n)).max(1)
        } else {
            1
        };
        let (a, b, bias) =
            (&T::entries(count * m * k, 1)[..], &T::entries(count * k * n, 2)[..], &T::entries(n, 4)[..]);
        let mut c = T::entries(count * m * n, 3);
        let contestants = match routine {
            Routine::Layer => layer(field, shape, a, b, bias)?,
            Routine::Batch => batch(field, shape, count, a, b),
            Routine::Strassen => {
                let (a, b) = (MatrixRef::row_major(a, m, k)?, MatrixRef::row_major(b, k, n)?);
                vec![
                    Contestant::new("Strassen", move |c| {
                        engine.strassen(one, a, b, zero, MatrixMut::row_major(c, m, n).unwrap()).unwrap()
                    }),
                    Contestant::new("classical", move |c| {
                        engine.gemm(one, a, b, zero, MatrixMut::row_major(c, m, n).unwrap()).unwrap()
                    }),
                ]
            }
        };
        check_agreement(&contestants, &mut c)?;
        let mut peak = 0.0_f64;
        let times =
            field.rules.race_fairly(&contestants, &mut c, || peak = peak.max(engine.peak_gflops::<T>(Duration::ZERO)));
        scores.row(&shape.to_string(), &times, (2 * count * m * n * k) as f64 / 1e9, peak * engine.threads() as f64);
    }
    scores.finish();
    Ok(())
}

fn layer<'a, T: Number>(
    field: &'a Field,
    Shape { m, n, k, .. }: Shape,
    x: &'a [T],
    weights: &'a [T],
    bias: &'a [T],
) -> Result<Vec<Contestant<'a, T>>> {
    let (one, zero, engine) = (T::from(1.0), T::from(0.0), field.engine);
    let packed = engine.pack(MatrixRef::col_major(weights, k, n)?)?.with_bias(bias)?.with_activation(Activation::Relu);
    let inputs = MatrixRef::row_major(x, m, k)?;
    let mut all = vec![Contestant::new("Tilewright", move |y| {
        packed.multiply(inputs, MatrixMut::row_major(y, m, n).unwrap()).unwrap()
    })];
    let finish = move |y: &mut [T]| {
        for row in y.chunks_exact_mut(n) {
            row.iter_mut().zip(bias).for_each(|(y, &bias)| *y = if *y + bias < zero { zero } else { *y + bias });
        }
    };
    let [rows, cols, inner] = [m, n, k].map(|extent| extent as c_int);
    // SAFETY: the types are those of cblas.h, and the buffers have the shapes that the calls state.
    let libraries = unsafe {
        match m {
            1 => field.each_blas(T::LETTER, "gemv", T::GEMV, move |gemv, y| {
                gemv(
                    ROW_MAJOR,
                    PLAIN,
                    cols,
                    inner,
                    one,
                    weights.as_ptr(),
                    inner,
                    x.as_ptr(),
                    1,
                    zero,
                    y.as_mut_ptr(),
                    1,
                );
                finish(y);
            }),
            _ => field.each_blas(T::LETTER, "gemm", T::GEMM, move |gemm, y| {
                gemm(
                    ROW_MAJOR,
                    PLAIN,
                    TRANSPOSED,
                    rows,
                    cols,
                    inner,
                    one,
                    x.as_ptr(),
                    inner,
                    weights.as_ptr(),
                    inner,
                    zero,
                    y.as_mut_ptr(),
                    cols,
                );
                finish(y);
            }),
        }
    };
    all.extend(libraries.into_iter().skip(1));
    #[cfg(feature = "faer")]
    all.push(Contestant::new("faer", move |y| {
        let (x, weights) =
            (faer::MatRef::from_row_major_slice(x, m, k), faer::MatRef::from_column_major_slice(weights, k, n));
        let target = faer::MatMut::from_row_major_slice_mut(y, m, n);
        faer::linalg::matmul::matmul(target, faer::Accum::Replace, x, weights, one, field.parallelism());
        finish(y);
    }));
    Ok(all)
}

fn batch<'a, T: Number>(
    field: &'a Field,
    Shape { m, n, k, .. }: Shape,
    count: usize,
    a: &'a [T],
    b: &'a [T],
) -> Vec<Contestant<'a, T>> {
    let (one, zero) = (T::from(1.0), T::from(0.0));
    let mut all = vec![Contestant::new("Tilewright", move |c| {
        let (a, b) = (BatchRef::row_major(a, count, m, k).unwrap(), BatchRef::row_major(b, count, k, n).unwrap());
        field.engine.gemm_batch(one, a, b, zero, BatchMut::row_major(c, count, m, n).unwrap()).unwrap();
    })];
    let (operands, [rows, cols, inner]) =
        (move || a.chunks(m * k).zip(b.chunks(k * n)), [m, n, k].map(|extent| extent as c_int));
    // SAFETY: the type is that of cblas.h, and the buffers have the shapes that the calls state.
    let libraries = unsafe {
        field.each_blas(T::LETTER, "gemm", T::GEMM, move |gemm: Gemm<T>, c| {
            for ((a, b), c) in operands().zip(c.chunks_mut(m * n)) {
                gemm(
                    ROW_MAJOR,
                    PLAIN,
                    PLAIN,
                    rows,
                    cols,
                    inner,
                    one,
                    a.as_ptr(),
                    inner,
                    b.as_ptr(),
                    cols,
                    zero,
                    c.as_mut_ptr(),
                    cols,
                );
            }
        })
    };
    all.extend(libraries.into_iter().skip(1));
    #[cfg(feature = "faer")]
    all.push(Contestant::new("faer", move |c| {
        for ((a, b), c) in operands().zip(c.chunks_mut(m * n)) {
            let (a, b) = (faer::MatRef::from_row_major_slice(a, m, k), faer::MatRef::from_row_major_slice(b, k, n));
            faer::linalg::matmul::matmul(
                faer::MatMut::from_row_major_slice_mut(c, m, n),
                faer::Accum::Replace,
                a,
                b,
                one,
                faer::Par::Seq,
            );
        }
    }));
    all
}
