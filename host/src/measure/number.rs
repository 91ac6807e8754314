//! The element type of the ladder.

use tilewright_core::Element;

/// An `f64` that rounds a multiply-add once if `FUSED`, and that the compiler can't vectorise if `SCALAR`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Number<const FUSED: bool, const SCALAR: bool>(pub f64);

impl<const FUSED: bool, const SCALAR: bool> Number<FUSED, SCALAR> {
    #[inline(always)]
    pub fn slice(values: &[f64]) -> &[Self] {
        // SAFETY: `Self` is a transparent `f64`.
        unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
    }

    #[inline(always)]
    pub fn slice_mut(values: &mut [f64]) -> &mut [Self] {
        // SAFETY: `Self` is a transparent `f64`, and takes over the exclusive borrow.
        unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
    }
}

impl<const FUSED: bool, const SCALAR: bool> Element for Number<FUSED, SCALAR> {
    const ZERO: Self = Self(0.0);

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        let sum = if FUSED { a.0.mul_add(b.0, self.0) } else { self.0 + a.0 * b.0 };
        Self(if SCALAR { opaque(sum) } else { sum })
    }
}

/// Forces `value` into a register of its own, which prevents vectorisation and costs no instruction.
#[inline(always)]
fn opaque(mut value: f64) -> f64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the assembly is a comment.
    unsafe {
        std::arch::asm!("/* {} */", inout(xmm_reg) value, options(pure, nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the assembly is a comment.
    unsafe {
        std::arch::asm!("/* {:d} */", inout(vreg) value, options(pure, nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    std::hint::black_box(&mut value);
    value
}
