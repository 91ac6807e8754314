//! What a multiply-add means for each kind of entry. Every target's loops compute exactly this.

/// An entry of a product.
pub trait Arithmetic: Copy {
    /// The accumulator.
    type Sum: Copy;
    /// The accumulator's initial value. In fixed point it is half a unit of the result, so that [`Self::finish`]
    /// rounds.
    const EMPTY: Self::Sum;

    fn add_product(sum: Self::Sum, a: Self, b: Self) -> Self::Sum;
    fn finish(sum: Self::Sum) -> Self;
}

impl Arithmetic for f32 {
    type Sum = f32;
    const EMPTY: f32 = 0.0;

    #[inline(always)]
    fn add_product(sum: f32, a: f32, b: f32) -> f32 {
        sum + a * b
    }

    #[inline(always)]
    fn finish(sum: f32) -> f32 {
        sum
    }
}

/// Q15.
impl Arithmetic for i16 {
    type Sum = i64;
    const EMPTY: i64 = 1 << 14;

    #[inline(always)]
    fn add_product(sum: i64, a: i16, b: i16) -> i64 {
        sum.wrapping_add(i64::from(i32::from(a) * i32::from(b)))
    }

    /// Saturates `sum >> 15` in 32-bit steps. A high word that has to be clamped still saturates the result.
    #[inline(always)]
    fn finish(sum: i64) -> i16 {
        let high = ((sum >> 32) as i32).clamp(-(1 << 14), (1 << 14) - 1);
        let scaled = (high << 17) | (sum as u32 >> 15) as i32;
        scaled.clamp(i16::MIN.into(), i16::MAX.into()) as i16
    }
}

/// Q31.
impl Arithmetic for i32 {
    type Sum = i64;
    const EMPTY: i64 = 1 << 30;

    #[inline(always)]
    fn add_product(sum: i64, a: i32, b: i32) -> i64 {
        sum.wrapping_add(if cfg!(narrow_multiply) { product_by_halves(a, b) } else { i64::from(a) * i64::from(b) })
    }

    /// Saturates `sum >> 31`, which is twice the high word plus the top bit of the low one.
    #[inline(always)]
    fn finish(sum: i64) -> i32 {
        let high = (sum >> 32) as i32;
        high.saturating_add(high.saturating_add((sum as u32 >> 31) as i32))
    }
}

/// A Cortex-M0 multiplies only to 32 bits, and the compiler would call a general 64-bit routine instead of this.
#[inline(always)]
fn product_by_halves(a: i32, b: i32) -> i64 {
    let (a_high, a_low, b_high, b_low) = (a >> 16, a & 0xffff, b >> 16, b & 0xffff);
    let low = a_low as u32 * b_low as u32;
    // Each cross product leaves room for a carry of 16 bits.
    let first = a_high * b_low + (low >> 16) as i32;
    let second = a_low * b_high + (first & 0xffff);
    let high = a_high * b_high + (first >> 16) + (second >> 16);
    (i64::from(high) << 32) | i64::from((second << 16) as u32 | (low & 0xffff))
}
