//! AVX2 with FMA: sixteen registers of 256 bits.

use core::arch::x86_64::*;

use super::{Vector, enabled_by, methods};

pub(crate) type F32 = __m256;
pub(crate) type F64 = __m256d;

/// A mask that selects the first `count` 32-bit words of a register. Loads use `bits`. Stores are done in pieces,
/// because a masked store takes dozens of micro-operations on AMD's cores before Zen 4.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    bits: __m256i,
    count: usize,
}

impl Words {
    methods! {
        fn first(count: usize) -> Self = {
            let bits = _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            Self { bits, count }
        };
        fn store(self, vector: __m256, mut to: *mut f32) = {
            if self.count == 8 {
                return _mm256_storeu_ps(to, vector);
            }
            let mut rest = _mm256_castps256_ps128(vector);
            if self.count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(vector), to.add(4));
            }
            if self.count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if self.count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        };
    }
}

/// Implements [`Vector::accumulate`]. Assembly can name a 256-bit register only in a function that enables AVX.
macro_rules! accumulate_by {
    ($instruction:literal) => {
        #[inline]
        #[target_feature(enable = "avx,fma")]
        unsafe fn accumulate(mut self, a: Self::Element, b: Self) -> Self {
            // SAFETY: it is one multiply-add in registers.
            unsafe {
                core::arch::asm!(
                    concat!($instruction, " {}, {}, {}"),
                    inout(ymm_reg) self,
                    in(ymm_reg) Self::splat(a),
                    in(ymm_reg) b,
                    options(nostack),
                );
            }
            self
        }
    };
}

impl Vector for F32 {
    type Element = f32;
    type Mask = Words;
    type Square = [Self; 8];
    const LANES: usize = 8;

    enabled_by!("avx2,fma");
    accumulate_by!("vfmadd231ps");

    methods! {
        fn splat(value: f32) -> Self = _mm256_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm256_loadu_ps(from);
        fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self);
        fn stream(self, to: *mut f32) = _mm256_stream_ps(to, self);
        fn mask(lanes: usize) -> Words = Words::first(lanes);
        fn load_masked(from: *const f32, mask: Words) -> Self = _mm256_maskload_ps(from, mask.bits);
        fn store_masked(self, to: *mut f32, mask: Words) = mask.store(self, to);
        fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = _mm256_fmadd_ps(self, factor, addend);
        fn sum(self) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps::<1>(self));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        // Loading half rows lets the load ports do the shuffles that would cross a register's halves.
        fn load_columns(from: *const f32, stride: isize) -> [Self; 8] = {
            let mut columns = [Self::zero(); 8];
            for first in [0, 4] {
                let mut rows = [Self::zero(); 4];
                for (i, row) in rows.iter_mut().enumerate() {
                    let upper = from.offset(i as isize * stride).add(first);
                    *row = _mm256_loadu2_m128(upper.offset(4 * stride), upper);
                }
                let (left01, right01) = (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[0], rows[1]));
                let (left23, right23) = (_mm256_unpacklo_ps(rows[2], rows[3]), _mm256_unpackhi_ps(rows[2], rows[3]));
                columns[first] = _mm256_shuffle_ps::<0x44>(left01, left23);
                columns[first + 1] = _mm256_shuffle_ps::<0xee>(left01, left23);
                columns[first + 2] = _mm256_shuffle_ps::<0x44>(right01, right23);
                columns[first + 3] = _mm256_shuffle_ps::<0xee>(right01, right23);
            }
            columns
        };
    }
}

impl Vector for F64 {
    type Element = f64;
    type Mask = Words;
    type Square = [Self; 4];
    const LANES: usize = 4;

    enabled_by!("avx2,fma");
    accumulate_by!("vfmadd231pd");

    methods! {
        fn splat(value: f64) -> Self = _mm256_set1_pd(value);
        fn load(from: *const f64) -> Self = _mm256_loadu_pd(from);
        fn store(self, to: *mut f64) = _mm256_storeu_pd(to, self);
        fn stream(self, to: *mut f64) = _mm256_stream_pd(to, self);
        fn mask(lanes: usize) -> Words = Words::first(2 * lanes);
        fn load_masked(from: *const f64, mask: Words) -> Self = _mm256_maskload_pd(from, mask.bits);
        fn store_masked(self, to: *mut f64, mask: Words) = mask.store(_mm256_castpd_ps(self), to.cast());
        fn add(self, other: Self) -> Self = _mm256_add_pd(self, other);
        fn mul(self, other: Self) -> Self = _mm256_mul_pd(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = _mm256_fmadd_pd(self, factor, addend);
        fn sum(self) -> f64 = {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self), _mm256_extractf128_pd::<1>(self));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        };
        fn load_columns(from: *const f64, stride: isize) -> [Self; 4] = {
            let mut columns = [Self::zero(); 4];
            for first in [0, 2] {
                let top = from.add(first);
                let even_rows = _mm256_loadu2_m128d(top.offset(2 * stride), top);
                let odd_rows = _mm256_loadu2_m128d(top.offset(3 * stride), top.offset(stride));
                columns[first] = _mm256_unpacklo_pd(even_rows, odd_rows);
                columns[first + 1] = _mm256_unpackhi_pd(even_rows, odd_rows);
            }
            columns
        };
    }
}
