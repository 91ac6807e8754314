//! The back ends, and which of them this processor can run.

use core::fmt;

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
cpufeatures::new!(has_avx512, "avx512f", "avx512vl", "avx2", "fma");
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
cpufeatures::new!(has_avx2, "avx2", "fma");

/// An instruction set that the kernels are built for, also called a back end.
///
/// ```
/// use tilewright_gemm::Isa;
///
/// assert_eq!("AVX2".parse(), Ok(Isa::Avx2));
/// assert!(Isa::available().any(|isa| isa == Isa::Portable));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// AVX-512F and VL on x86-64.
    Avx512,
    /// AVX2 with FMA on x86-64.
    Avx2,
    /// NEON on AArch64.
    Neon,
    /// Plain Rust, for any processor.
    Portable,
}

impl Isa {
    const FASTEST_FIRST: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];

    /// The back ends that this processor can run, fastest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        Self::FASTEST_FIRST.into_iter().filter(|isa| isa.is_available())
    }

    #[inline]
    pub(crate) fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    #[inline]
    pub(crate) fn is_available(self) -> bool {
        match self {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx512 => has_avx512::get(),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Self::Avx2 => has_avx2::get(),
            Self::Neon => cfg!(all(target_arch = "aarch64", target_feature = "neon")),
            other => other == Self::Portable,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Portable => "portable",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[cfg(feature = "alloc")]
impl core::str::FromStr for Isa {
    type Err = IsaError;

    fn from_str(text: &str) -> Result<Self, IsaError> {
        let name = text.trim().replace(['-', '_'], "");
        let found = Self::FASTEST_FIRST.into_iter().find(|isa| isa.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| IsaError::Unknown(text.into()))
    }
}

/// Why a back end can't be used.
///
/// ```
/// let error = "sse".parse::<tilewright_gemm::Isa>().unwrap_err();
/// assert_eq!(error.to_string(), r#"unknown back end "sse"; the back ends are avx512, avx2, neon, portable"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IsaError {
    /// No back end has this name.
    #[cfg(feature = "alloc")]
    Unknown(alloc::string::String),
    /// This processor lacks the instructions.
    Unavailable(Isa),
}

impl fmt::Display for IsaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(feature = "alloc")]
            Self::Unknown(name) => {
                write!(f, "unknown back end {name:?}; the back ends are ")?;
                write_list(f, Isa::FASTEST_FIRST.into_iter())
            }
            Self::Unavailable(isa) => {
                write!(f, "this processor can't run {isa}; it can run ")?;
                write_list(f, Isa::available())
            }
        }
    }
}

impl core::error::Error for IsaError {}

fn write_list(f: &mut fmt::Formatter<'_>, isas: impl Iterator<Item = Isa>) -> fmt::Result {
    isas.enumerate().try_for_each(|(index, isa)| write!(f, "{}{isa}", if index == 0 { "" } else { ", " }))
}
