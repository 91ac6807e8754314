//! NEON on AArch64: thirty-two registers of 128 bits. It has no masks, so a mask is a count of lanes.

use core::arch::aarch64::*;
use core::arch::asm;

use super::{Padding, Vector, enabled_by, methods};

pub(crate) type F32 = float32x4_t;
pub(crate) type F64 = float64x2_t;

/// Computes `sum + a[lane] * b`, where the lane is one of those listed.
macro_rules! fmla {
    ($sum:ident, $a:ident, $lane:expr, $b:ident, $vector:literal, $element:literal, [$($index:literal)*]) => {{
        match $lane {
            $($index => asm!(
                concat!("fmla {:v}.", $vector, ", {:v}.", $vector, ", {:v}.", $element, "[", $index, "]"),
                inout(vreg) $sum,
                in(vreg) $b,
                in(vreg) $a,
                options(nostack),
            ),)*
            _ => unreachable!(),
        }
        $sum
    }};
}

impl Vector for F32 {
    type Element = f32;
    type Mask = usize;
    type Square = [Self; 4];
    type Narrow = Self;
    const LANES: usize = 4;
    const MULTIPLIES_BY_LANE: bool = true;

    enabled_by!("neon");

    methods! {
        fn splat(value: f32) -> Self = vdupq_n_f32(value);
        fn load(from: *const f32) -> Self = vld1q_f32(from);
        fn store(self, to: *mut f32) = vst1q_f32(to, self);
        fn mask(lanes: usize) -> usize = lanes;
        fn load_masked(from: *const f32, lanes: usize, padding: Padding) -> Self = match lanes {
            1 => vld1q_lane_f32::<0>(from, Self::splat(padding.value())),
            2 => vcombine_f32(vld1_f32(from), vdup_n_f32(padding.value())),
            3 => vld1q_lane_f32::<2>(from.add(2), vcombine_f32(vld1_f32(from), vdup_n_f32(padding.value()))),
            _ => vld1q_f32(from),
        };
        fn store_masked(self, to: *mut f32, lanes: usize) = match lanes {
            1 => vst1q_lane_f32::<0>(to, self),
            2 => vst1_f32(to, vget_low_f32(self)),
            3 => {
                vst1_f32(to, vget_low_f32(self));
                vst1q_lane_f32::<2>(to.add(2), self);
            }
            _ => vst1q_f32(to, self),
        };
        fn add(self, other: Self) -> Self = vaddq_f32(self, other);
        fn mul(self, other: Self) -> Self = vmulq_f32(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f32(addend, self, factor);
                fn accumulate(mut self, a: Self, b: Self) -> Self = {
                    asm!("fmla {:v}.4s, {:v}.4s, {:v}.4s", inout(vreg) self, in(vreg) b, in(vreg) a, options(nostack));
                    self
                };
                fn accumulate_scaled(mut self, a: f32, b: Self) -> Self = fmla!(self, a, 0, b, "4s", "s", [0]);
                fn accumulate_by_lane(mut self, a: Self, lane: usize, b: Self) -> Self = fmla!(self, a, lane, b, "4s", "s", [0 1 2 3]);
        fn clamp(self, min: Self, max: Self) -> Self = vminq_f32(max, vmaxq_f32(min, self));
        fn swap_pairs(self) -> Self = vrev64q_f32(self);
        fn sums([a, b, c, d]: [Self; 4]) -> [f32; 4] =
            core::mem::transmute::<Self, [f32; 4]>(vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)));
        fn load_columns(from: *const f32, stride: isize) -> [Self; 4] = {
            let even_rows = vzipq_f32(vld1q_f32(from), vld1q_f32(from.offset(2 * stride)));
            let odd_rows = vzipq_f32(vld1q_f32(from.offset(stride)), vld1q_f32(from.offset(3 * stride)));
            let (left, right) = (vzipq_f32(even_rows.0, odd_rows.0), vzipq_f32(even_rows.1, odd_rows.1));
            [left.0, left.1, right.0, right.1]
        };
    }
}

impl Vector for F64 {
    type Element = f64;
    type Mask = usize;
    type Square = [Self; 2];
    type Narrow = Self;
    const LANES: usize = 2;
    const MULTIPLIES_BY_LANE: bool = true;

    enabled_by!("neon");

    methods! {
        fn splat(value: f64) -> Self = vdupq_n_f64(value);
        fn load(from: *const f64) -> Self = vld1q_f64(from);
        fn store(self, to: *mut f64) = vst1q_f64(to, self);
        fn mask(lanes: usize) -> usize = lanes;
        fn load_masked(from: *const f64, lanes: usize, padding: Padding) -> Self =
            if lanes == 1 { vld1q_lane_f64::<0>(from, Self::splat(padding.value())) } else { vld1q_f64(from) };
        fn store_masked(self, to: *mut f64, lanes: usize) =
            if lanes == 1 { vst1q_lane_f64::<0>(to, self) } else { vst1q_f64(to, self) };
        fn add(self, other: Self) -> Self = vaddq_f64(self, other);
        fn mul(self, other: Self) -> Self = vmulq_f64(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f64(addend, self, factor);
                fn accumulate(mut self, a: Self, b: Self) -> Self = {
                    asm!("fmla {:v}.2d, {:v}.2d, {:v}.2d", inout(vreg) self, in(vreg) b, in(vreg) a, options(nostack));
                    self
                };
                fn accumulate_scaled(mut self, a: f64, b: Self) -> Self = fmla!(self, a, 0, b, "2d", "d", [0]);
                fn accumulate_by_lane(mut self, a: Self, lane: usize, b: Self) -> Self = fmla!(self, a, lane, b, "2d", "d", [0 1]);
        fn clamp(self, min: Self, max: Self) -> Self = vminq_f64(max, vmaxq_f64(min, self));
        fn swap_pairs(self) -> Self = vextq_f64::<1>(self, self);
        fn sums([a, b, c, d]: [Self; 4]) -> [f64; 4] =
            core::mem::transmute::<[Self; 2], [f64; 4]>([vpaddq_f64(a, b), vpaddq_f64(c, d)]);
        fn load_columns(from: *const f64, stride: isize) -> [Self; 2] = {
            let (upper, lower) = (vld1q_f64(from), vld1q_f64(from.offset(stride)));
            [vzip1q_f64(upper, lower), vzip2q_f64(upper, lower)]
        };
    }
}
