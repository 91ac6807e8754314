//! The kernels of each instruction set, as a table of function pointers.

use super::dot::{self, DotColumn};
use super::expand::{self, Expansion};
use super::lookahead::Lookahead;
use super::pack::{self, Panels};
use super::product::Product;
use super::solve::{self, Divisor, Strip};
use super::stream::{self, Band};
use super::tile::{self, Layer, TileRow};
use super::trapezoid::{self, Trapezoid};
use super::{axpy, copy, interleave, peak, small};
use crate::arch::core_family::CoreFamily;
use crate::arch::isa::Isa;
use crate::arch::{self, Scalar, Vector};
use crate::tuning::{Tuning, tables};
use crate::view::raw::RawMatrix;

/// A real type, for which every back end has kernels. Each type and each method has tables of its own, so a program
/// links only those that it uses.
pub trait HasKernels: Divisor + PartialOrd {
    /// Positive infinity.
    const INFINITY: Self;

    /// The kernels for products and copies.
    fn kernels(isa: Isa, core: CoreFamily) -> &'static Kernels<Self>;
    /// The same kernels, compiled to report their accesses instead of making them.
    #[cfg(feature = "trace")]
    fn traced_kernels(isa: Isa, core: CoreFamily) -> &'static Kernels<Self>;
    /// The widest tiles of 1, 2, ... rows, for a packed matrix.
    fn layer_kernels(isa: Isa) -> &'static [TileKernel<Self, Layer<Self>>];
    /// The kernels that solve for strips of 1, 2, ... rows.
    fn solve_kernels(isa: Isa) -> &'static [SolveKernel<Self>];
    /// The kernel that packs a complex B.
    fn expand_kernel(isa: Isa) -> &'static ExpandKernel<Self>;
}

/// The kernels of one instruction set for one element type. Only a processor with that set may call them.
#[derive(Debug)]
pub struct Kernels<T: 'static> {
    /// The numbers that plan for these kernels.
    pub(crate) tuning: Tuning,
    /// Elements per vector, a power of two.
    pub(crate) lanes: usize,
    /// Elements per [narrow vector](Vector::Narrow).
    pub(crate) narrow_lanes: usize,
    /// The kernels for register tiles that are 1, 2, ... vectors wide.
    pub(crate) widths: &'static [TileWidth<T>],
    /// The width, in vectors, of the tile that suits large products.
    pub(crate) main_vectors: usize,
    pub(crate) small: SmallKernels<T>,
    /// The same for a C with dense columns and a `beta` of zero. They exist only if the vectors have permutations.
    pub(crate) small_by_columns: Option<SmallKernels<T>>,
    /// The kernels for a column of tiles that is at most a narrow vector wide, and for one that is less than a full vector
    /// wide, each for 1, 2, ... rows. Those of `widths` would pass such a column on to them.
    pub(crate) masked_tiles: [&'static [TileKernel<T>]; 2],
    pub(crate) axpys: unsafe fn(&Product<T>, bool),
    /// The dot-product kernels for tiles of 1, 2, ... columns, each for 1, 2, ... rows.
    pub(crate) dots: &'static [&'static [DotKernel<T>]],
    /// The same in narrow vectors, for short sums, which are mostly the adding up of lanes.
    pub(crate) short_dots: &'static [&'static [DotKernel<T>]],
    pub(crate) copy_block: unsafe fn(RawMatrix<T>, RawMatrix<T>),
    /// This exists only if the vectors have permutations.
    pub(crate) gather_rows: Option<GatherKernel<T>>,
    /// A transpose with less to set up than `copy_block`. It too exists only if the vectors have permutations.
    pub(crate) transpose_small: Option<TransposeKernel<T>>,
    pub(crate) pack_columns: unsafe fn(RawMatrix<T>, Panels<T>),
    pub(crate) add_block: unsafe fn(RawMatrix<T>, RawMatrix<T>),
    pub(crate) merge_trapezoid: unsafe fn(&Trapezoid<T>),
    pub(crate) stage_and_stream: StreamKernel<T>,
    pub(crate) stream_squares: unsafe fn(RawMatrix<T>, RawMatrix<T>, usize),
    #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "measuring the peak needs a clock"))]
    pub(crate) peak_loop: unsafe fn(usize, T) -> usize,
}

impl<T: Scalar> Kernels<T> {
    /// The kernels that can write a small C with dense columns straight from their registers, if this `beta` allows that.
    #[inline(always)]
    pub(crate) fn transposing(&self, beta: T) -> Option<&SmallKernels<T>> {
        self.small_by_columns.as_ref().filter(|_| beta == T::ZERO)
    }
}

/// The kernels for small products, each for tiles of 1, 2, ... rows.
#[derive(Debug)]
pub(crate) struct SmallKernels<T: 'static> {
    /// For the tiles that are two vectors wide.
    pub(crate) pairs: &'static [SmallKernel<T>],
    /// For the columns that those leave, if a narrow vector holds them, and if only a full one does.
    pub(crate) rest: [&'static [SmallKernel<T>]; 2],
}

pub(crate) type SmallKernel<T> = unsafe fn(&Product<T>, usize) -> usize;
type DotKernel<T> = unsafe fn(&mut DotColumn<T>);
type TransposeKernel<T> = unsafe fn(*const T, isize, *mut T, isize, usize, usize);
type GatherKernel<T> = unsafe fn(*const T, usize, usize, *mut T);
type StreamKernel<T> = unsafe fn(RawMatrix<T>, RawMatrix<T>, Band<T>, &mut Option<Lookahead>);
pub type TileKernel<T, F = ()> = unsafe fn(&mut TileRow<T, F>);
pub type SolveKernel<T> = unsafe fn(&Strip<T>);
pub type ExpandKernel<T> = unsafe fn(&Expansion<T>, RawMatrix<[T; 2]>, Panels<T>);

/// The kernels for register tiles of one width.
#[derive(Debug)]
pub(crate) struct TileWidth<T: 'static> {
    /// The kernels for tiles of 1, 2, ... rows.
    pub(crate) by_height: &'static [TileKernel<T>],
    pub(crate) pack_rows: unsafe fn(RawMatrix<T>, Panels<T>),
}

/// Chooses among the tables that the macro `$table` makes from each back end's vectors and tiles.
///
/// `tuning` names a table for each [`CoreFamily`]. `tiles` gives the heights for each width in vectors. A tile of MR rows by v vectors needs MR·v registers for its sums,
/// v for a row of B, and at least one for A. One that multiplies by lane needs MR for A and two for B.
///
/// The unit tests run only portable kernels, so they leave the SIMD tables out. Compiling those a second time would take a minute.
macro_rules! by_isa {
    ($isa:expr, $vector:ident, $table:ident: $type:ty) => {
        match $isa {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
            Isa::Avx512 => by_isa!(@table $type, $table!(arch::avx512::$vector, tuning: [INTEL ZEN4 ZEN5], main: 3, chains: 24, dots: wide, tiles: {
                1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6 7 8], 3: [1 2 3 4 5 6 7 8], 4: [1 2 3 4 5 6]
            })),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
            Isa::Avx2 => by_isa!(@table $type, $table!(arch::avx2::$vector, tuning: [AVX2 AVX2 AVX2], main: 2, chains: 12, dots: medium, tiles: {
                1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6], 3: [1 2 3 4]
            })),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", not(test)))]
            Isa::Neon => by_isa!(@table $type, $table!(arch::neon::$vector, tuning: [NEON NEON NEON], main: 4, chains: 24, dots: small, tiles: {
                1: [1 2 3 4 5 6 7 8], 2: [1 2 3 4 5 6 7 8], 3: [1 2 3 4 5 6 7], 4: [1 2 3 4 5 6]
            })),
            _ => by_isa!(@table $type, $table!(arch::portable::$vector, tuning: [PORTABLE PORTABLE PORTABLE], main: 2, chains: 12, dots: small, tiles: {
                1: [1 2 3 4], 2: [1 2 3 4]
            })),
        }
    };
    // A static is compiled in this crate, even if the function that names it is inlined into another.
    (@table $type:ty, $value:expr) => {{
        static TABLE: &$type = &$value;
        TABLE
    }};
}

macro_rules! kernels {
    // The small and medium tiles fit in sixteen registers, and the wide ones in thirty-two.
    (@dots $vector:ty, small) => { kernels!(@dots $vector, 1: [1 2 3 4 5 6], 2: [1 2 3 4 5 6], 3: [1 2 3 4]) };
    (@dots $vector:ty, medium) => {
        kernels!(@dots $vector, 1: [1 2 3 4 5 6], 2: [1 2 3 4 5 6], 3: [1 2 3 4], 4: [1 2 3])
    };
    (@dots $vector:ty, wide) => {
        kernels!(@dots $vector, 1: [1 2 3 4 5 6], 2: [1 2 3 4 5 6], 3: [1 2 3 4 5 6], 4: [1 2 3 4 5 6], 5: [1 2 3 4], 6: [1 2 3 4])
    };
    (@dots $vector:ty, $($cols:literal: [$($rows:literal)*]),*) => {
        &[$(&[$(dot::multiply_column::<$vector, $rows, $cols>),*]),*]
    };
    (@masked $vector:ty, 1: [$($rows:literal)*], $($wider:tt)*) => {
        [&[$(tile::masked_tiles::<<$vector as Vector>::Narrow, $rows, ()>),*], &[$(tile::masked_tiles::<$vector, $rows, ()>),*]]
    };
    (@small $vector:ty, $narrow:ty, $by_columns:literal, 1: [$($rest:literal)*], 2: [$($pairs:literal)*] $($wider:tt)*) => {{
        const PAIR: usize = 2 * <$vector>::LANES;
        SmallKernels {
            pairs: &[$(small::multiply::<$vector, $pairs, 2, PAIR, $by_columns>),*],
            rest: [
                &[$(small::multiply::<$narrow, $rest, 1, PAIR, $by_columns>),*],
                &[$(small::multiply::<$vector, $rest, 1, PAIR, $by_columns>),*],
            ],
        }
    }};
    (
        $vector:ty, tuning: [$($tuning:ident)*], main: $main:literal, chains: $chains:literal, dots: $dots:tt,
        tiles: { $($vectors:tt: [$($rows:literal)*]),* }
    ) => {{
        const KERNELS: Kernels<<$vector as Vector>::Element> = Kernels {
            tuning: tables::PORTABLE,
            lanes: <$vector>::LANES,
            narrow_lanes: <$vector as Vector>::Narrow::LANES,
            widths: &[$(TileWidth {
                by_height: &[$(tile::multiply_rows::<$vector, $rows, $vectors, ()>),*],
                pack_rows: pack::pack_rows::<$vector, $vectors>,
            }),*],
            main_vectors: $main,
            small: kernels!(@small $vector, <$vector as Vector>::Narrow, false, $($vectors: [$($rows)*]),*),
            small_by_columns: if <$vector>::PERMUTES {
                Some(kernels!(@small $vector, $vector, true, $($vectors: [$($rows)*]),*))
            } else {
                None
            },
            masked_tiles: kernels!(@masked $vector, $($vectors: [$($rows)*]),*),
            dots: kernels!(@dots $vector, $dots),
            short_dots: kernels!(@dots <$vector as Vector>::Narrow, small),
            axpys: axpy::axpys::<$vector>,
            copy_block: copy::copy_block::<$vector>,
            gather_rows: if <$vector>::PERMUTES { Some(interleave::gather_rows::<$vector>) } else { None },
            transpose_small: if <$vector>::PERMUTES { Some(copy::transpose_in_strips::<$vector>) } else { None },
            pack_columns: pack::pack_columns::<$vector>,
            add_block: copy::add_block::<$vector>,
            merge_trapezoid: trapezoid::merge::<$vector>,
            stage_and_stream: stream::stage_and_stream::<$vector>,
            stream_squares: stream::stream_squares::<$vector>,
            peak_loop: peak::peak_loop::<$vector, $chains>,
        };
        [$(Kernels { tuning: tables::$tuning, ..KERNELS }),*]
    }};
}

#[cfg(feature = "trace")]
macro_rules! traced_kernels {
    ($vector:ty, $($settings:tt)*) => {
        kernels!(
            arch::traced::Traced<
                <$vector as Vector>::Element,
                { <$vector>::LANES },
                { <$vector as Vector>::Narrow::LANES },
                { <$vector>::MULTIPLIES_BY_LANE },
            >,
            $($settings)*
        )
    };
}

macro_rules! layer_kernels {
    ($vector:ty, tuning: $tuning:tt, main: $main:tt, chains: $chains:tt, dots: $dots:tt, tiles: { $($tiles:tt)* }) => { layer_kernels!(@last $vector, $($tiles)*) };
    (@last $vector:ty, $vectors:literal: [$($rows:literal)*]) => { [$(tile::multiply_rows::<$vector, $rows, $vectors, _>),*] };
    (@last $vector:ty, $vectors:tt: $heights:tt, $($wider:tt)*) => { layer_kernels!(@last $vector, $($wider)*) };
}

macro_rules! solve_kernels {
    ($vector:ty, tuning: $tuning:tt, main: $main:tt, chains: $chains:tt, dots: $dots:tt, tiles: { 1: [$($rows:literal)*], $($vectors:literal: [$($heights:literal)*]),* }) => {{
        // Only the first strip of a triangle is lower than the main tile, and it isn't worth wide tiles of its own.
        const MAIN_ROWS: usize = [$([$($heights),*].len()),*][$main - 2];
        [$(solve::solve_strip::<$vector, $rows, { if $rows == MAIN_ROWS { $main } else { 1 } }>),*]
    }};
}

macro_rules! expand_kernel {
    ($vector:ty, $($settings:tt)*) => {
        (expand::expand::<$vector> as ExpandKernel<_>)
    };
}

macro_rules! has_kernels {
    ($float:ty, $vector:ident) => {
        impl HasKernels for $float {
            const INFINITY: Self = <$float>::INFINITY;

            #[inline]
            fn kernels(isa: Isa, core: CoreFamily) -> &'static Kernels<Self> {
                &by_isa!(isa, $vector, kernels: [Kernels<$float>; CoreFamily::COUNT])[core as usize]
            }

            #[cfg(feature = "trace")]
            fn traced_kernels(isa: Isa, core: CoreFamily) -> &'static Kernels<Self> {
                &by_isa!(isa, $vector, traced_kernels: [Kernels<$float>; CoreFamily::COUNT])[core as usize]
            }

            fn layer_kernels(isa: Isa) -> &'static [TileKernel<Self, Layer<Self>>] {
                by_isa!(isa, $vector, layer_kernels: [TileKernel<$float, Layer<$float>>])
            }

            fn solve_kernels(isa: Isa) -> &'static [SolveKernel<Self>] {
                by_isa!(isa, $vector, solve_kernels: [SolveKernel<$float>])
            }

            fn expand_kernel(isa: Isa) -> &'static ExpandKernel<Self> {
                by_isa!(isa, $vector, expand_kernel: ExpandKernel<$float>)
            }
        }
    };
}

has_kernels!(f32, F32);
has_kernels!(f64, F64);
