//! The element types that kernels are timed in.

use std::ops::{Add, Mul};

use bytemuck::{Pod, TransparentWrapper};
use serde::Serialize;
use tilewright_core::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    F32,
    F64,
}

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn of_bytes(bytes: u32) -> Option<Self> {
        [Self::F32, Self::F64].into_iter().find(|precision| precision.bytes() == bytes)
    }
}

/// `f32` or `f64`.
pub trait Real: tilewright_gemm::Real + Pod + Into<f64> + Add<Output = Self> + Mul<Output = Self> {
    const NOUGHT: Self;
    const EPSILON: f64;

    fn rounded(value: f64) -> Self;

    /// `self + a·b`, rounded once.
    fn fused(self, a: Self, b: Self) -> Self;

    /// Forces the value into a register of its own, which prevents vectorisation and costs no instruction.
    fn opaque(self) -> Self;
}

macro_rules! real {
    ($type:ty) => {
        impl Real for $type {
            const NOUGHT: Self = 0.0;
            const EPSILON: f64 = Self::EPSILON as f64;

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fused(self, a: Self, b: Self) -> Self {
                a.mul_add(b, self)
            }

            #[inline(always)]
            fn opaque(mut self) -> Self {
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the assembly is a comment.
                unsafe {
                    std::arch::asm!("/* {} */", inout(xmm_reg) self, options(pure, nomem, nostack, preserves_flags));
                }
                #[cfg(target_arch = "aarch64")]
                // SAFETY: the assembly is a comment.
                unsafe {
                    std::arch::asm!("/* {:d} */", inout(vreg) self, options(pure, nomem, nostack, preserves_flags));
                }
                #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
                std::hint::black_box(&mut self);
                self
            }
        }
    };
}
real!(f32);
real!(f64);

/// A number that rounds a multiply-add once if `FUSED`, and that the compiler can't vectorise if `SCALAR`.
#[derive(Clone, Copy, TransparentWrapper)]
#[repr(transparent)]
pub struct Number<T, const FUSED: bool, const SCALAR: bool>(pub T);

impl<T: Real, const FUSED: bool, const SCALAR: bool> Element for Number<T, FUSED, SCALAR> {
    const ZERO: Self = Self(T::NOUGHT);

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        let sum = if FUSED { self.0.fused(a.0, b.0) } else { self.0 + a.0 * b.0 };
        Self(if SCALAR { sum.opaque() } else { sum })
    }
}
