//! AVX-512F and VL: thirty-two registers of 512 bits, and mask registers. Without VL, only sixteen of them could be halved.

use core::arch::x86_64::*;

use super::{Padding, Vector, avx2, enabled_by, methods};

pub(crate) type F32 = __m512;
pub(crate) type F64 = __m512d;

/// A register made of two halves.
trait Join: Vector {
    type Half: Vector<Element = Self::Element>;

    unsafe fn join(low: Self::Half, high: Self::Half) -> Self;
    unsafe fn halves(self) -> [Self::Half; 2];

    methods! {
        fn sum_of_halves(self) -> Self::Half = self.halves()[0].add(self.halves()[1]);
        fn sums_by_halves(four: [Self; 4]) -> [Self::Element; 4] = {
            let [a, b, c, d] = four;
            Self::Half::sums([a.sum_of_halves(), b.sum_of_halves(), c.sum_of_halves(), d.sum_of_halves()])
        };
        // Transposes each quarter of the block with the AVX2 code, and joins the halves.
        fn fill_columns(columns: &mut [Self], from: *const Self::Element, stride: isize) = {
            let half = Self::Half::LANES;
            for first in [0, half] {
                let upper = Self::Half::load_columns(from.add(first), stride);
                let lower = Self::Half::load_columns(from.add(first).offset(half as isize * stride), stride);
                for j in 0..half {
                    columns[first + j] = Self::join(upper[j], lower[j]);
                }
            }
        };
    }
}

impl Join for F32 {
    type Half = avx2::F32;

    methods! {
        fn join(low: __m256, high: __m256) -> Self =
            _mm512_castpd_ps(F64::join(_mm256_castps_pd(low), _mm256_castps_pd(high)));
        fn halves(self) -> [__m256; 2] = [_mm512_castps512_ps256(self), _mm256_castpd_ps(_mm512_castps_pd(self).halves()[1])];
    }
}

impl Join for F64 {
    type Half = avx2::F64;

    methods! {
        fn join(low: __m256d, high: __m256d) -> Self = _mm512_insertf64x4::<1>(_mm512_castpd256_pd512(low), high);
        fn halves(self) -> [__m256d; 2] = [_mm512_castpd512_pd256(self), _mm512_extractf64x4_pd::<1>(self)];
    }
}

impl Vector for F32 {
    type Element = f32;
    type Mask = __mmask16;
    type Square = [Self; 16];
    type Narrow = Narrow<avx2::F32>;
    const LANES: usize = 16;

    enabled_by!("avx512f,avx512vl,avx2,fma");

    methods! {
        fn splat(value: f32) -> Self = _mm512_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm512_loadu_ps(from);
        fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self);
        fn stream(self, to: *mut f32) = _mm512_stream_ps(to, self);
        fn mask(lanes: usize) -> __mmask16 = __mmask16::MAX >> (16 - lanes);
        fn load_masked(from: *const f32, mask: __mmask16, padding: Padding) -> Self =
            _mm512_mask_loadu_ps(Self::splat(padding.value()), mask, from);
        fn store_masked(self, to: *mut f32, mask: __mmask16) = _mm512_mask_storeu_ps(to, mask, self);
        fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = _mm512_fmadd_ps(self, factor, addend);
        fn clamp(self, min: Self, max: Self) -> Self = _mm512_min_ps(max, _mm512_max_ps(min, self));
        fn swap_pairs(self) -> Self = _mm512_permute_ps::<0xb1>(self);
        fn sums(four: [Self; 4]) -> [f32; 4] = Self::sums_by_halves(four);
        fn load_columns(from: *const f32, stride: isize) -> [Self; 16] = {
            let mut columns = [Self::zero(); 16];
            Self::fill_columns(&mut columns, from, stride);
            columns
        };
    }
}

impl Vector for F64 {
    type Element = f64;
    type Mask = __mmask8;
    type Square = [Self; 8];
    type Narrow = Narrow<avx2::F64>;
    const LANES: usize = 8;

    enabled_by!("avx512f,avx512vl,avx2,fma");

    methods! {
        fn splat(value: f64) -> Self = _mm512_set1_pd(value);
        fn load(from: *const f64) -> Self = _mm512_loadu_pd(from);
        fn store(self, to: *mut f64) = _mm512_storeu_pd(to, self);
        fn stream(self, to: *mut f64) = _mm512_stream_pd(to, self);
        fn mask(lanes: usize) -> __mmask8 = __mmask8::MAX >> (8 - lanes);
        fn load_masked(from: *const f64, mask: __mmask8, padding: Padding) -> Self =
            _mm512_mask_loadu_pd(Self::splat(padding.value()), mask, from);
        fn store_masked(self, to: *mut f64, mask: __mmask8) = _mm512_mask_storeu_pd(to, mask, self);
        fn add(self, other: Self) -> Self = _mm512_add_pd(self, other);
        fn mul(self, other: Self) -> Self = _mm512_mul_pd(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = _mm512_fmadd_pd(self, factor, addend);
        fn clamp(self, min: Self, max: Self) -> Self = _mm512_min_pd(max, _mm512_max_pd(min, self));
        fn swap_pairs(self) -> Self = _mm512_permute_pd::<0x55>(self);
        fn sums(four: [Self; 4]) -> [f64; 4] = Self::sums_by_halves(four);
        fn load_columns(from: *const f64, stride: isize) -> [Self; 8] = {
            let mut columns = [Self::zero(); 8];
            Self::fill_columns(&mut columns, from, stride);
            columns
        };
    }
}

/// A register of 256 bits. Unlike AVX2's, it has cheap masks, and its multiply-add can broadcast from memory.
#[derive(Clone, Copy)]
pub(crate) struct Narrow<V>(V);

macro_rules! narrow_vector {
    ($inner:ty, [$element:ty; $lanes:literal], $load_masked:ident, $store_masked:ident) => {
        impl Vector for Narrow<$inner> {
            type Element = $element;
            type Mask = __mmask8;
            type Square = [Self; $lanes];
            type Narrow = Self;
            const LANES: usize = $lanes;

            enabled_by!("avx512f,avx512vl,avx2,fma");

            methods! {
                fn splat(value: $element) -> Self = Self(Vector::splat(value));
                fn load(from: *const $element) -> Self = Self(Vector::load(from));
                fn store(self, to: *mut $element) = self.0.store(to);
                fn mask(lanes: usize) -> __mmask8 = __mmask8::MAX >> (8 - lanes);
                fn load_masked(from: *const $element, mask: __mmask8, padding: Padding) -> Self =
                    Self($load_masked(Vector::splat(padding.value::<$element>()), mask, from));
                fn store_masked(self, to: *mut $element, mask: __mmask8) = $store_masked(to, mask, self.0);
                fn add(self, other: Self) -> Self = Self(self.0.add(other.0));
                fn mul(self, other: Self) -> Self = Self(self.0.mul(other.0));
                fn mul_add(self, factor: Self, addend: Self) -> Self = Self(self.0.mul_add(factor.0, addend.0));
                fn clamp(self, min: Self, max: Self) -> Self = Self(self.0.clamp(min.0, max.0));
                fn swap_pairs(self) -> Self = Self(self.0.swap_pairs());
                fn sums([a, b, c, d]: [Self; 4]) -> [$element; 4] = Vector::sums([a.0, b.0, c.0, d.0]);
                fn load_columns(from: *const $element, stride: isize) -> [Self; $lanes] =
                    <$inner>::load_columns(from, stride).map(Self);
                fn transpose_four(from: *const $element, from_stride: isize, to: *mut $element, to_stride: isize) =
                    <$inner>::transpose_four(from, from_stride, to, to_stride);
            }
        }
    };
}

narrow_vector!(avx2::F32, [f32; 8], _mm256_mask_loadu_ps, _mm256_mask_storeu_ps);
narrow_vector!(avx2::F64, [f64; 4], _mm256_mask_loadu_pd, _mm256_mask_storeu_pd);
