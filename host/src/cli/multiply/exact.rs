//! Exact products of integer matrices, at the speed of the `f64` GEMM.
//!
//! A sum of products of integers is exact in `f64`, in any order, if the magnitudes add up to at most 2^53. Most
//! matrices meet that bound as they are. The others are cut into digits of a base small enough to meet it, and the
//! products of the digit matrices are joined by Horner's rule.

use super::product::FileProduct;
use crate::cli::{Error, Result};
use crate::files::matrix::{self, MAX_EXACT_FLOAT};

/// The most digits that an entry can have. Even with the longest inner dimension, 2^30, a digit has 10 bits.
const MOST_DIGITS: u64 = 8;

/// The product of `a` and `b`, or an error if an entry of it does not fit.
pub fn multiply(product: &FileProduct, a: &[impl Copy + Into<i64>], b: &[impl Copy + Into<i64>]) -> Result<Vec<i64>> {
    let (a_largest, b_largest) = (largest_magnitude(a), largest_magnitude(b));
    let bits = digit_bits(a_largest, b_largest, product.inner as u64);
    let (a_top, b_top) = (a_largest.ilog2() / bits, b_largest.ilog2() / bits);

    let mut sums = matrix::zeros::<i64>(product.shape.len())?;
    let mut terms = matrix::zeros(sums.len())?;
    for place in (0..=a_top + b_top).rev() {
        for (index, a_place) in (place.saturating_sub(b_top)..=place.min(a_top)).enumerate() {
            let beta = if index == 0 { 0.0 } else { 1.0 };
            product.gemm(&digits(a, a_place, bits)?, &digits(b, place - a_place, bits)?, beta, &mut terms)?;
        }
        // A sum past 2^63 stays past it: each later step scales it by 2^10 or more, and adds at most 2^53.
        for (offset, (sum, &term)) in sums.iter_mut().zip(&terms).enumerate() {
            let next = (i128::from(*sum) << bits) + i128::from(term as i64);
            *sum = next.try_into().map_err(|_| overflow(product, offset, "int64; use floats for a rounded product"))?;
        }
    }
    Ok(sums)
}

/// The entries of a product as `i32`, or an error if one does not fit.
pub fn narrow(product: &FileProduct, values: &[i64]) -> Result<Vec<i32>> {
    match values.iter().position(|&value| i32::try_from(value).is_err()) {
        Some(offset) => {
            Err(overflow(product, offset, &format!("int32: it is {}; save A or B as int64", values[offset])))
        }
        None => Ok(matrix::convert(values, |value| value as i32)?),
    }
}

fn overflow(product: &FileProduct, offset: usize, limit: &str) -> Error {
    let (row, col) = (offset / product.cols + 1, offset % product.cols + 1);
    Error::new(format!("integer overflow: row {row}, column {col} of the product does not fit in {limit}"))
}

/// The largest magnitude among `values`, or 1 if that is more.
fn largest_magnitude(values: &[impl Copy + Into<i64>]) -> u64 {
    values.iter().map(|&value| value.into().unsigned_abs()).fold(1, u64::max)
}

/// The widest digits for which all the products that share a place add up exactly.
fn digit_bits(a_largest: u64, b_largest: u64, inner: u64) -> u32 {
    let room = MAX_EXACT_FLOAT / inner.max(1);
    if a_largest.saturating_mul(b_largest) <= room { u64::BITS } else { (room / MOST_DIGITS).ilog2() / 2 }
}

/// The digit of each value's magnitude at `place`, with the value's sign.
fn digits(values: &[impl Copy + Into<i64>], place: u32, bits: u32) -> Result<Vec<f64>> {
    let digit = |value: i64| (value.unsigned_abs() >> (place * bits) & u64::MAX >> (u64::BITS - bits)) as i64;
    Ok(matrix::convert(values, |value| (digit(value.into()) * value.into().signum()) as f64)?)
}
