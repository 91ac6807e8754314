//! Fits 50 coefficients to 200,000 noisy observations: `cargo run --release --example least_squares`.
//!
//! It solves the normal equations `XᵀX·w = Xᵀy` by Cholesky's factorisation. That squares the condition number of X, so
//! it suits features that are far from being combinations of one another.

use std::error::Error;

use tilewright_gemm::{Diagonal, MatrixMut, MatrixRef, Side, Triangle, Triangular, gemv, syrk, trsm};

const OBSERVATIONS: usize = 200_000;
const FEATURES: usize = 50;

/// Replaces the lower triangle of a positive definite matrix by the L for which it is `L·Lᵀ`.
fn cholesky(mut matrix: MatrixMut<f64>) -> Result<(), Box<dyn Error>> {
    if matrix.rows() == 1 {
        let pivot = matrix.get_mut(0, 0).filter(|pivot| **pivot > 0.0).ok_or("the features are not independent")?;
        *pivot = pivot.sqrt();
        return Ok(());
    }
    let half = matrix.rows() / 2;
    let [[mut first, _], [mut below, mut rest]] = matrix.split_at(half, half).expect("half is inside");
    cholesky(first.reborrow())?;
    let first = Triangular::new(first.as_ref(), Triangle::Lower, Diagonal::Stored)?;
    trsm(Side::Right, 1.0, first.transposed(), below.reborrow())?;
    syrk(-1.0, below.as_ref(), 1.0, rest.reborrow(), Triangle::Lower)?;
    cholesky(rest)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut state = 1_u64;
    let mut random = |count: usize| -> Vec<f64> {
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            state as f64 / u64::MAX as f64 - 0.5
        };
        (0..count).map(|_| next()).collect()
    };
    let (features, truth, mut y) = (random(OBSERVATIONS * FEATURES), random(FEATURES), random(OBSERVATIONS));
    let x = MatrixRef::row_major(&features, OBSERVATIONS, FEATURES)?;
    // `y` starts out as noise.
    gemv(1.0, x, &truth, 0.1, &mut y)?;

    let (mut gram, mut fitted) = ([0.0; FEATURES * FEATURES], [0.0; FEATURES]);
    let mut gram = MatrixMut::row_major(&mut gram, FEATURES, FEATURES)?;
    syrk(1.0, x.transposed(), 0.0, gram.reborrow(), Triangle::Lower)?;
    gemv(1.0, x.transposed(), &y, 0.0, &mut fitted)?;
    cholesky(gram.reborrow())?;
    let factor = Triangular::new(gram.as_ref(), Triangle::Lower, Diagonal::Stored)?;
    trsm(Side::Left, 1.0, factor, &mut fitted)?;
    trsm(Side::Left, 1.0, factor.transposed(), &mut fitted)?;

    let worst = fitted.iter().zip(&truth).map(|(fitted, truth)| (fitted - truth).abs()).fold(0.0, f64::max);
    println!("No coefficient is further than {worst:.5} from the true one.");
    // Each has a standard error of 0.1 / √200,000, or 0.0002.
    if worst < 0.001 && fitted.iter().all(|it| it.is_finite()) { Ok(()) } else { Err("that is too far".into()) }
}

#[test]
fn it_finds_the_coefficients() {
    main().unwrap();
}
