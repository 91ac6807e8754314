//! `B = alpha·op(A)`, which is OpenBLAS's addition to the BLAS.

use std::ffi::c_int;

use tilewright_gemm::{Engine, MatrixRef, Real};

use crate::arguments::{BadArgument, Choice, Dense, Operation, Order, extent};
use crate::{report, settings};

macro_rules! export {
    ($float:ty, $name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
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
            let engine = settings::engine_for(stringify!($name), [("rows", rows), ("cols", cols)]);
            // SAFETY: the BLAS interface requires each pointer to hold a matrix of the given dimensions.
            report::to_c(stringify!($name), unsafe {
                omatcopy(&engine, layout, trans, [rows, cols], alpha, a, b, [lda, ldb])
            });
        }
    };
}

export!(f32, cblas_somatcopy);
export!(f64, cblas_domatcopy);

/// # Safety
///
/// If the arguments are valid, each pointer must hold a matrix of its dimensions, and B must not overlap A.
unsafe fn omatcopy<T: Real + Default>(
    engine: &Engine,
    layout: c_int,
    trans: c_int,
    [rows, cols]: [c_int; 2],
    alpha: T,
    a: *const T,
    b: *mut T,
    [lda, ldb]: [c_int; 2],
) -> Result<(), BadArgument> {
    let layout = Order::of_code(layout).ok_or(BadArgument(1))?;
    // If B is indexed by A's rows and columns, it is a copy of A in the same storage order or in the other one.
    let b_order = layout.after(Operation::of_code(trans).ok_or(BadArgument(2))?);
    let (rows, cols) = (extent(rows, 3)?, extent(cols, 4)?);
    let a_shape = Dense::new(rows, cols, layout, lda).ok_or(BadArgument(7))?;
    let b_shape = Dense::new(rows, cols, b_order, ldb).ok_or(BadArgument(9))?;
    // SAFETY: the arguments are valid.
    let (a, mut b) = unsafe { (a_shape.read(a), b_shape.write(b)) };
    engine.transpose(a.transposed(), b.reborrow()).expect("the shapes are the same");
    // A product with k = 0 only scales its output.
    let nothing = |rows, cols| MatrixRef::row_major(&[], rows, cols).expect("it has no entries");
    engine.gemm(T::default(), nothing(rows, 0), nothing(0, cols), alpha, b).expect("the shapes share their extents");
    Ok(())
}
