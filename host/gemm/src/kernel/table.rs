//! The kernels of each instruction set, as a table of function pointers.

use super::copy::{self, Band};
use super::dot::{self, DotColumn};
use super::lookahead::Lookahead;
use super::pack::{self, Panels};
use super::product::Product;
use super::tile::{self, TileRow};
use super::{axpy, peak};
use crate::arch::{self, Scalar, Vector};
use crate::view::raw::RawMatrix;

/// The kernels of one instruction set.
#[derive(Debug)]
pub struct Backend {
    single: Kernels<f32>,
    double: Kernels<f64>,
}

/// A real type, for which every back end has kernels.
pub trait HasKernels: Scalar {
    /// This type's part of the table.
    fn kernels(backend: &Backend) -> &Kernels<Self>;
}

impl HasKernels for f32 {
    #[inline]
    fn kernels(backend: &Backend) -> &Kernels<Self> {
        &backend.single
    }
}

impl HasKernels for f64 {
    #[inline]
    fn kernels(backend: &Backend) -> &Kernels<Self> {
        &backend.double
    }
}

/// The kernels of one instruction set for one element type. Only a processor with that set may call them.
#[derive(Debug)]
pub struct Kernels<T: 'static> {
    /// Elements per vector, a power of two.
    pub(crate) lanes: usize,
    /// The kernels for register tiles that are 1, 2, ... vectors wide.
    pub(crate) widths: &'static [TileWidth<T>],
    /// The width, in vectors, of the tile that suits large products.
    pub(crate) main_vectors: usize,
    pub(crate) axpys: unsafe fn(&Product<T>),
    /// The dot-product kernels for tiles of 1, 2, ... columns, each for 1, 2, ... rows.
    pub(crate) dots: &'static [&'static [DotKernel<T>]],
    pub(crate) copy_block: unsafe fn(RawMatrix<T>, RawMatrix<T>),
    pub(crate) add_block: unsafe fn(RawMatrix<T>, RawMatrix<T>),
    pub(crate) stream_band: unsafe fn(Band<T>, &mut Option<Lookahead>),
    #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "measuring the peak needs a clock"))]
    pub(crate) peak_loop: unsafe fn(usize, T) -> usize,
}

type DotKernel<T> = unsafe fn(&mut DotColumn<T>);

/// The kernels for register tiles of one width.
#[derive(Debug)]
pub(crate) struct TileWidth<T: 'static> {
    /// The kernels for tiles of 1, 2, ... rows.
    pub(crate) by_height: &'static [unsafe fn(&mut TileRow<T>)],
    pub(crate) pack_rows: unsafe fn(RawMatrix<T>, Panels<T>),
}

/// Builds a back end from its two vector types, and from the heights of its register tiles for each width in vectors.
macro_rules! backend {
    ($single:ty, $double:ty, main: $main:literal, chains: $chains:literal, tiles: $tiles:tt) => {
        Backend {
            single: backend!(@kernels $single, $main, $chains, $tiles),
            double: backend!(@kernels $double, $main, $chains, $tiles),
        }
    };
    // These tiles fit in sixteen registers.
    (@dots $vector:ty, $($cols:literal: [$($rows:literal)*]),*) => {
        &[$(&[$(dot::multiply_column::<$vector, $rows, $cols>),*]),*]
    };
    (@kernels $vector:ty, $main:literal, $chains:literal, { $($vectors:literal: [$($rows:literal)*]),* }) => {
        Kernels {
            lanes: <$vector>::LANES,
            widths: &[$(TileWidth {
                by_height: &[$(tile::multiply_rows::<$vector, $rows, $vectors>),*],
                pack_rows: pack::pack_rows::<$vector, $vectors>,
            }),*],
            main_vectors: $main,
            dots: backend!(@dots $vector, 1: [1 2 3 4 5 6], 2: [1 2 3 4 5 6], 3: [1 2 3 4]),
            axpys: axpy::axpys::<$vector>,
            copy_block: copy::copy_block::<$vector>,
            add_block: copy::add_block::<$vector>,
            stream_band: copy::stream_band::<$vector>,
            peak_loop: peak::peak_loop::<$vector, $chains>,
        }
    };
}

/// An instruction set's kernels, and the same kernels compiled to report their accesses instead of making them.
pub(crate) struct Backends {
    pub(crate) real: &'static Backend,
    #[cfg(feature = "trace")]
    pub(crate) traced: &'static Backend,
}

macro_rules! backends {
    ($isa:ident, $($settings:tt)*) => {
        Backends {
            real: &backend!(arch::$isa::F32, arch::$isa::F64, $($settings)*),
            #[cfg(feature = "trace")]
            traced: &backend!(
                arch::traced::Traced<f32, { arch::$isa::F32::LANES }, { arch::$isa::F32::MULTIPLIES_BY_LANE }>,
                arch::traced::Traced<f64, { arch::$isa::F64::LANES }, { arch::$isa::F64::MULTIPLIES_BY_LANE }>,
                $($settings)*
            ),
        }
    };
}

// A tile of MR rows by v vectors needs MR·v registers for its sums, v for a row of B, and at least one for A. One
// that multiplies by lane needs MR for A and two for B.

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) static AVX512: Backends = backends!(avx512, main: 3, chains: 24, tiles: {
    1: [1 2 3 4 5 6 7 8],
    2: [1 2 3 4 5 6 7 8],
    3: [1 2 3 4 5 6 7 8],
    4: [1 2 3 4 5 6]
});

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) static AVX2: Backends = backends!(avx2, main: 2, chains: 12, tiles: {
    1: [1 2 3 4 5 6 7 8],
    2: [1 2 3 4 5 6],
    3: [1 2 3 4]
});

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) static NEON: Backends = backends!(neon, main: 4, chains: 24, tiles: {
    1: [1 2 3 4 5 6 7 8],
    2: [1 2 3 4 5 6 7 8],
    3: [1 2 3 4 5 6 7],
    4: [1 2 3 4 5 6]
});

pub(crate) static PORTABLE: Backends = backends!(portable, main: 2, chains: 12, tiles: {
    1: [1 2 3 4],
    2: [1 2 3 4]
});
