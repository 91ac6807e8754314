//! The Q31 product whose sums can't overflow.

use super::arithmetic::Arithmetic;
use super::raw::{Product, keep_rolled, unrolled};

/// A sum of products in 96 bits, or more on a host. That holds as many of them as a `usize` can count.
#[derive(Clone, Copy)]
struct Sum {
    low: u64,
    high: isize,
}

impl Sum {
    const EMPTY: Self = Self { low: i32::EMPTY as u64, high: 0 };

    #[inline(always)]
    fn add_product(&mut self, a: i32, b: i32) {
        #[cfg(cortex_m_dsp)]
        {
            let (mut bottom, mut middle) = (self.low as u32, (self.low >> 32) as u32);
            // SAFETY: it is arithmetic on registers. The compiler doesn't chain the carries.
            unsafe {
                core::arch::asm!(
                    "smull {a}, {upper}, {a}, {b}",
                    "adds {bottom}, {a}",
                    "adcs {middle}, {upper}",
                    "adc {high}, {high}, {upper}, asr #31",
                    a = inout(reg) a => _,
                    b = in(reg) b,
                    upper = out(reg) _,
                    bottom = inout(reg) bottom,
                    middle = inout(reg) middle,
                    high = inout(reg) self.high,
                    options(pure, nomem, nostack),
                );
            }
            self.low = (u64::from(middle) << 32) | u64::from(bottom);
        }
        #[cfg(not(cortex_m_dsp))]
        {
            let product = i32::add_product(0, a, b);
            let (low, carry) = self.low.overflowing_add(product as u64);
            *self = Self { low, high: self.high + isize::from(carry) - isize::from(product < 0) };
        }
    }

    #[inline(always)]
    fn finish(self) -> i32 {
        match self.high {
            high if high == (self.low as i64 >> 63) as isize => i32::finish(self.low as i64),
            ..0 => i32::MIN,
            _ => i32::MAX,
        }
    }
}

/// # Safety
/// The product must be [valid](Product) for `rows` and `cols`.
#[inline(never)]
pub unsafe fn multiply(&product: &Product<i32>, rows: usize, cols: usize) {
    for row in 0..rows {
        for col in 0..cols {
            let (Product { mut a, mut b, c, inner }, mut sum) = (product.at(row, col), Sum::EMPTY);
            // SAFETY: there are `inner` steps in all, along a row of A and a column of B.
            unsafe {
                let mut step = || {
                    sum.add_product(a.read(0, 0), b.read(0, 0));
                    (a, b) = (a.at(0, 1), b.at(1, 0));
                };
                for _ in 0..inner % 4 {
                    keep_rolled();
                    step();
                }
                for _ in 0..inner / 4 {
                    keep_rolled();
                    unrolled!(4, |_index| step());
                }
                c.write(0, 0, sum.finish());
            }
        }
    }
}
