//! The choice of operands to conjugate.

use crate::api::element::Real;

/// Which operands of a complex product stand for their conjugates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Conjugate {
    Neither,
    A,
    B,
    Both,
}

impl Conjugate {
    /// The same for the product `Cᵀ = Bᵀ·Aᵀ`.
    pub(super) fn transposed(self) -> Self {
        match self {
            Self::A => Self::B,
            Self::B => Self::A,
            other => other,
        }
    }

    /// The factors of the imaginary parts of A and of B.
    pub(super) fn signs<T: Real>(self) -> [T; 2] {
        [Self::A, Self::B].map(|operand| if self == operand || self == Self::Both { -T::ONE } else { T::ONE })
    }
}
