#![doc = include_str!("../README.md")]
#![allow(
    clippy::too_many_arguments,
    clippy::missing_safety_doc,
    reason = "the interface is given, and described above"
)]

mod arguments;
mod report;
mod settings;

use std::ffi::{c_char, c_int};

use tilewright_gemm::{Float, MatrixRef};

use arguments::{BadArgument, Dense, Order, extent};

macro_rules! export {
    ($float:ty, $fortran_gemm:ident as $fortran_name:literal, $gemm:ident, $omatcopy:ident) => {
        /// `C = alpha·op(A)·op(B) + beta·C`, for Fortran.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $fortran_gemm(
            trans_a: &c_char,
            trans_b: &c_char,
            m: &c_int,
            n: &c_int,
            k: &c_int,
            alpha: &$float,
            a: *const $float,
            lda: &c_int,
            b: *const $float,
            ldb: &c_int,
            beta: &$float,
            c: *mut $float,
            ldc: &c_int,
        ) {
            let orders = [Order::of_letter(*trans_a), Order::of_letter(*trans_b), Some(Order::Columns)];
            // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
            let outcome = unsafe { gemm(orders, [*m, *n, *k], *alpha, a, b, *beta, c, [*lda, *ldb, *ldc]) };
            if let Err(BadArgument(position)) = outcome {
                // Fortran has no layout argument.
                report::to_fortran($fortran_name, position - 1);
            }
        }

        /// `C = alpha·op(A)·op(B) + beta·C`.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $gemm(
            layout: c_int,
            trans_a: c_int,
            trans_b: c_int,
            m: c_int,
            n: c_int,
            k: c_int,
            alpha: $float,
            a: *const $float,
            lda: c_int,
            b: *const $float,
            ldb: c_int,
            beta: $float,
            c: *mut $float,
            ldc: c_int,
        ) {
            let outcome = Order::of_layout(layout).and_then(|layout| {
                let orders = [layout.after(trans_a), layout.after(trans_b), Some(layout)];
                // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
                unsafe { gemm(orders, [m, n, k], alpha, a, b, beta, c, [lda, ldb, ldc]) }
            });
            if let Err(BadArgument(position)) = outcome {
                report::to_c(stringify!($gemm), position);
            }
        }

        /// `B = alpha·op(A)`, where A is `rows` × `cols`, as in OpenBLAS.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $omatcopy(
            layout: c_int,
            trans: c_int,
            rows: c_int,
            cols: c_int,
            alpha: $float,
            a: *const $float,
            lda: c_int,
            b: *mut $float,
            ldb: c_int,
        ) {
            // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
            let outcome = unsafe { omatcopy(layout, trans, [rows, cols], alpha, a, b, [lda, ldb]) };
            if let Err(BadArgument(position)) = outcome {
                report::to_c(stringify!($omatcopy), position);
            }
        }
    };
}

export!(f32, sgemm_ as "SGEMM ", cblas_sgemm, cblas_somatcopy);
export!(f64, dgemm_ as "DGEMM ", cblas_dgemm, cblas_domatcopy);

/// `orders` says how op(A), op(B) and C lie in memory. Positions are those of `cblas_dgemm`.
///
/// # Safety
///
/// If the arguments are valid, each pointer must hold a matrix of its dimensions, and C must not overlap A or B.
#[inline]
unsafe fn gemm<T: Float>(
    orders: [Option<Order>; 3],
    [m, n, k]: [c_int; 3],
    alpha: T,
    a: *const T,
    b: *const T,
    beta: T,
    c: *mut T,
    [lda, ldb, ldc]: [c_int; 3],
) -> Result<(), BadArgument> {
    let c_order = orders[2].ok_or(BadArgument(1))?;
    let (a_order, b_order) = (orders[0].ok_or(BadArgument(2))?, orders[1].ok_or(BadArgument(3))?);
    let (m, n, k) = (extent(m, 4)?, extent(n, 5)?, extent(k, 6)?);
    let a_shape = Dense::new(m, k, a_order, lda).ok_or(BadArgument(9))?;
    let b_shape = Dense::new(k, n, b_order, ldb).ok_or(BadArgument(11))?;
    let c_shape = Dense::new(m, n, c_order, ldc).ok_or(BadArgument(14))?;
    // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
    let outcome = unsafe { settings::engine().gemm(alpha, a_shape.read(a), b_shape.read(b), beta, c_shape.write(c)) };
    outcome.expect("the shapes share their extents");
    Ok(())
}

/// # Safety
///
/// If the arguments are valid, each pointer must hold a matrix of its dimensions, and B must not overlap A.
unsafe fn omatcopy<T: Float + Default>(
    layout: c_int,
    trans: c_int,
    [rows, cols]: [c_int; 2],
    alpha: T,
    a: *const T,
    b: *mut T,
    [lda, ldb]: [c_int; 2],
) -> Result<(), BadArgument> {
    let layout = Order::of_layout(layout)?;
    // If B is indexed by A's rows and columns, it is a copy of A in the same storage order or in the other one.
    let b_order = layout.after(trans).ok_or(BadArgument(2))?;
    let (rows, cols) = (extent(rows, 3)?, extent(cols, 4)?);
    let a_shape = Dense::new(rows, cols, layout, lda).ok_or(BadArgument(7))?;
    let b_shape = Dense::new(rows, cols, b_order, ldb).ok_or(BadArgument(9))?;
    // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
    let (a, mut b) = unsafe { (a_shape.read(a), b_shape.write(b)) };
    settings::engine().transpose(a.transposed(), b.reborrow()).expect("the shapes are the same");
    // A product with k = 0 only scales its output.
    let nothing = |rows, cols| MatrixRef::row_major(&[], rows, cols).expect("it has no entries");
    settings::engine()
        .gemm(T::default(), nothing(rows, 0), nothing(0, cols), alpha, b)
        .expect("the shapes share their extents");
    Ok(())
}
