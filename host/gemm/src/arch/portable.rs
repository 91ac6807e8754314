//! Arrays of 128 bits, which the compiler maps to whatever vectors the target has. Multiply-adds are not fused.

use core::array::from_fn;

use super::{Padding, Scalar, Vector, enabled_by, methods};

pub(crate) type F32 = [f32; 4];
pub(crate) type F64 = [f64; 2];

impl<T: Scalar + PartialOrd, const N: usize> Vector for [T; N] {
    type Element = T;
    type Mask = usize;
    type Square = [Self; N];
    type Narrow = Self;
    const LANES: usize = N;

    enabled_by!();

    methods! {
        fn splat(value: T) -> Self = [value; N];
        fn load(from: *const T) -> Self = from.cast::<Self>().read();
        fn store(self, to: *mut T) = to.cast::<Self>().write(self);
        fn mask(lanes: usize) -> usize = lanes;
        fn load_masked(from: *const T, lanes: usize, padding: Padding) -> Self =
            from_fn(|lane| if lane < lanes { *from.add(lane) } else { padding.value() });
        fn store_masked(self, to: *mut T, lanes: usize) = for (lane, value) in self.into_iter().enumerate() {
            if lane < lanes {
                to.add(lane).write(value);
            }
        };
        fn add(self, other: Self) -> Self = from_fn(|lane| self[lane] + other[lane]);
        fn mul(self, other: Self) -> Self = from_fn(|lane| self[lane] * other[lane]);
        fn mul_add(self, factor: Self, addend: Self) -> Self = self.mul(factor).add(addend);
        fn clamp(self, min: Self, max: Self) -> Self = from_fn(|lane| match self[lane] {
            value if value < min[lane] => min[lane],
            value if value > max[lane] => max[lane],
            value => value,
        });
        fn swap_pairs(self) -> Self = from_fn(|lane| self[lane ^ 1]);
        fn sums(four: [Self; 4]) -> [T; 4] = four.map(|vector| vector[1..].iter().fold(vector[0], |sum, &value| sum + value));
        fn load_columns(from: *const T, stride: isize) -> [Self; N] =
            from_fn(|j| from_fn(|i| *from.offset(i as isize * stride).add(j)));
    }
}
