//! The arithmetic of the kernels.

/// A number that the kernels can compute with.
///
/// Integers wrap. Floats round the product and then the sum, on every target; a type that fuses the two gets
/// fused kernels. `()` computes nothing, for runs in which only the addresses matter.
///
/// ```
/// use tilewright_core::Element;
///
/// assert_eq!(1.0.plus_product(2.0, 3.0), 7.0);
/// assert_eq!(i32::MAX.plus_product(1, 1), i32::MIN);
/// ```
pub trait Element: Copy {
    /// The value that a sum starts from.
    const ZERO: Self;

    /// `self · other`.
    fn times(self, other: Self) -> Self;

    /// `self + a · b`.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

macro_rules! element {
    ($($type:ty),+ => $zero:literal, $add:path, $mul:path) => {$(
        impl Element for $type {
            const ZERO: Self = $zero;

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $mul(self, other)
            }

            #[inline(always)]
            fn plus_product(self, a: Self, b: Self) -> Self {
                $add(self, $mul(a, b))
            }
        }
    )+};
}

element!(i32, i64 => 0, Self::wrapping_add, Self::wrapping_mul);
element!(f32, f64 => 0.0, core::ops::Add::add, core::ops::Mul::mul);

impl Element for () {
    const ZERO: Self = ();

    #[inline(always)]
    fn times(self, (): Self) {}

    #[inline(always)]
    fn plus_product(self, (): Self, (): Self) {}
}
