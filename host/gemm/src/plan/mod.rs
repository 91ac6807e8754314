//! Chooses how to compute a product, from its shape, its strides and the sizes of the caches.
//!
//! The plan never depends on the number of threads, which is one reason why the result doesn't either.

pub(crate) mod schedule;

use crate::arch::Scalar;
use crate::kernel::product::{Product, Shape};
use crate::kernel::table::Kernels;
use crate::kernel::tile::K_UNROLL;
use crate::view::raw::RawMatrix;
use schedule::{BlockSizes, Prefetch, Schedule, Source, Tile};

/// If no dimension is above this, A is read where it is, whatever its strides.
const SMALL: usize = 64;

/// The cache sizes that products are planned for, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CacheSizes {
    pub(crate) l1: usize,
    /// One core's share of L2.
    pub(crate) l2: usize,
    /// One core's share of L3, or zero if there is none.
    pub(crate) l3: usize,
    /// The whole of the last level.
    pub(crate) last: usize,
}

impl CacheSizes {
    /// What is assumed where the real sizes are unknown.
    pub(crate) const COMMON: Self = Self { l1: 32 << 10, l2: 512 << 10, l3: 0, last: 8 << 20 };
}

/// Where a product's buffers will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scratch {
    /// They may have any size.
    Heap,
    /// Together they must fit in [`Scratch::STACK_BYTES`].
    Stack,
}

impl Scratch {
    /// This is enough that no product or transpose up to 32 on a side needs the heap.
    pub(crate) const STACK_BYTES: usize = 20 << 10;
}

/// A length or a pointer for each of a product's buffers: packed A, packed B, and a dense copy of C.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Buffers<T> {
    pub(crate) a: T,
    pub(crate) b: T,
    pub(crate) c: T,
}

/// How a product is computed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Path {
    /// The kernel runs on the operands where they are.
    Small,
    /// A matrix times a column, as a dot product for each row, `chunk` steps of k at a time.
    Dots { chunk: usize },
    /// A row times a matrix, as a sum of multiples of the matrix's rows, `chunk` columns at a time.
    Axpys { chunk: usize },
    /// Cache blocks around the kernel.
    Blocked(Schedule),
    /// The same for a C without dense rows, which is computed in a buffer of `side` × `side`.
    BlockedViaDenseC { schedule: Schedule, side: usize },
}

impl Path {
    /// The number of elements that each buffer needs.
    pub(crate) fn buffer_lengths<T: Scalar>(self, Product { b, c, .. }: &Product<T>) -> Buffers<usize> {
        let packed =
            |schedule: Schedule, c| Buffers { a: schedule.packed_a_length::<T>(), b: schedule.packed_b_length(), c };
        match self {
            Self::Dots { chunk } if !b.has_dense_cols() => Buffers { b: b.rows.min(chunk), ..Buffers::default() },
            Self::Small | Self::Dots { .. } | Self::Axpys { .. } => Buffers::default(),
            Self::Blocked(schedule) => packed(schedule, 0),
            Self::BlockedViaDenseC { schedule, side } => packed(schedule, c.rows.min(side) * c.cols.min(side)),
        }
    }
}

/// What a plan depends on, apart from the product itself.
#[derive(Clone, Copy)]
pub(crate) struct Planner<'a, T: 'static> {
    pub(crate) kernels: &'a Kernels<T>,
    pub(crate) caches: CacheSizes,
    /// Block sizes that the user chose, in place of those that follow from the caches.
    pub(crate) blocks: Option<BlockSizes>,
}

impl<T: Scalar> Planner<'_, T> {
    /// Plans a product that isn't empty and that has been through [`oriented`].
    pub(crate) fn path(self, product: &Product<T>, scratch: Scratch) -> Path {
        // A chunk of the vector stays in L1 or L2 while the matrix streams past it.
        let (planner, chunk, side) = match scratch {
            Scratch::Heap => (self, 8192, 256),
            Scratch::Stack => (Self { blocks: Some(BlockSizes { rows: 8, inner: 32, cols: 32 }), ..self }, 2048, 24),
        };
        if is_small(product) {
            Path::Small
        } else if is_dots(product) {
            Path::Dots { chunk }
        } else if is_axpys(product) {
            Path::Axpys { chunk }
        } else if product.c.has_dense_rows() {
            Path::Blocked(planner.schedule(product))
        } else {
            Path::BlockedViaDenseC { schedule: planner.schedule(product), side }
        }
    }

    /// The block sizes for large products.
    pub(crate) fn large_blocks(self) -> BlockSizes {
        let tile = Tile::fitting(self.kernels, usize::MAX, usize::MAX);
        self.blocks.unwrap_or_else(|| Regime::Large.limits::<T>(tile, self.caches, usize::MAX))
    }

    /// Decides how the blocked path would block and pack `product`.
    pub(crate) fn schedule(self, product: &Product<T>) -> Schedule {
        let Shape { rows, inner, cols } = product.shape();
        let tile = Tile::fitting(self.kernels, rows, cols);
        let regime = Regime::of(tile, product);
        let limits = self.blocks.unwrap_or_else(|| {
            let limits = regime.limits::<T>(tile, self.caches, cols);
            // A short k leaves room in the caches for more rows and columns.
            let slack = (limits.inner / inner.max(16).next_multiple_of(K_UNROLL)).max(1);
            BlockSizes { rows: limits.rows.saturating_mul(slack), cols: limits.cols * slack, ..limits }
        });
        let blocks = BlockSizes {
            rows: even_step(rows, limits.rows, tile.rows),
            inner: even_step(inner, limits.inner, K_UNROLL),
            cols: even_step(cols, limits.cols, tile.cols()),
        };

        // Rows of A that conflict in L1 are worth copying only if each is used by many tiles.
        let a_conflicts = product.a.has_conflicting_rows() && blocks.cols >= 48 * tile.cols();
        let a_is_usable = (product.a.has_dense_rows() && !a_conflicts) || rows.max(inner).max(cols) <= SMALL;
        let b_is_usable = regime == Regime::OneTileRow || stays_in_l1(product.b);
        let source = |usable| if usable { Source::InPlace } else { Source::Packed };
        let prefetch = match regime {
            Regime::OneTileRow => Prefetch::Nothing,
            Regime::FewRows => Prefetch::NextB,
            Regime::FewCols | Regime::Large => Prefetch::NextA,
        };
        let prefetch_c = rows.saturating_mul(blocks.cols) > self.caches.l2 / 2 / size_of::<T>();
        Schedule { tile, blocks, a: source(a_is_usable), b: source(b_is_usable), prefetch, prefetch_c }
    }
}

/// Rewrites the product as `Cᵀ = Bᵀ·Aᵀ` if that suits the kernels better. Their vectors run along the rows of C or,
/// when C is a single column, along the rows of A.
#[inline(always)]
pub(crate) fn oriented<T: Scalar>(product: Product<T>) -> Product<T> {
    let Product { a, b, c, .. } = &product;
    let prefers_transposed = match (c.rows, c.cols) {
        (_, 1) => !a.has_dense_rows() && a.has_dense_cols(),
        (1, _) => !b.has_dense_rows() && b.has_dense_cols(),
        _ => !c.has_dense_rows() && c.has_dense_cols(),
    };
    if prefers_transposed { product.transposed() } else { product }
}

#[inline]
fn is_dots<T: Scalar>(Product { a, c, .. }: &Product<T>) -> bool {
    c.cols == 1 && a.cols >= 8 && a.has_dense_rows()
}

fn is_axpys<T: Scalar>(Product { b, c, .. }: &Product<T>) -> bool {
    c.rows == 1 && c.cols >= 64 && b.has_dense_rows() && c.has_dense_rows()
}

/// Whether the product takes [`Path::Small`], because any planning would cost more time than it could save.
#[inline]
pub(crate) fn is_small<T: Scalar>(product @ Product { a, b, c, .. }: &Product<T>) -> bool {
    c.rows.max(a.cols).max(c.cols) <= SMALL
        && !product.only_scales_c()
        && c.has_dense_rows()
        && stays_in_l1(*b)
        && !is_dots(product)
}

/// Whether the kernel can read B again and again from L1 without packing it.
#[inline]
fn stays_in_l1<T: Copy>(b: RawMatrix<T>) -> bool {
    const ROOM_BYTES: usize = 20 << 10;
    let fits = b.rows.saturating_mul(b.cols) <= ROOM_BYTES / size_of::<T>();
    b.has_dense_rows() && fits && (b.rows <= 16 || !b.has_conflicting_rows())
}

/// What limits a product's speed, which decides how it is blocked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Regime {
    /// C has at most MR rows, so each entry of B is used once. B streams through unpacked, a few rows at a time.
    OneTileRow,
    /// There is too little arithmetic to hide the fetching of B. Blocks are small, so the next fits in L2 as well.
    FewRows,
    /// There is too little arithmetic to hide the fetching of A. KC is as large as L2 allows, so A is read in long runs.
    FewCols,
    /// Arithmetic is the limit.
    Large,
}

impl Regime {
    fn of<T: Scalar>(tile: Tile, Product { a, b, c, .. }: &Product<T>) -> Self {
        const FEW: usize = 128;
        if c.rows <= tile.rows && b.has_dense_rows() {
            Self::OneTileRow
        } else if c.rows <= FEW.min(c.cols) {
            Self::FewRows
        } else if c.cols <= FEW && a.has_dense_rows() {
            Self::FewCols
        } else {
            Self::Large
        }
    }

    /// The largest blocks that suit the caches, when B has `cols` columns.
    fn limits<T>(self, tile: Tile, caches: CacheSizes, cols: usize) -> BlockSizes {
        let [l1, l2, l3] = [caches.l1, caches.l2, caches.l3].map(|bytes| bytes / size_of::<T>());
        // With this KC, MR rows of A and a panel of B fit in L1 together.
        let depth = (l1 / 16).clamp(256, 512);
        // A small L2 comes with an L3 that is fast enough to feed the kernel. Large blocks pass over A and C less often.
        let feeds_from_l3 = caches.l2 < 1 << 20 && l3 > l2;
        let (inner, b_room) = match self {
            Self::OneTileRow => ((l1 / 2 / cols.max(1)).max(8), l2 / 2),
            Self::FewRows => (depth / 2, l2 / 4),
            Self::FewCols => ((l2 / 2 / cols.max(tile.cols())).max(depth), l2),
            Self::Large if feeds_from_l3 => (512, l3.min(512 * 1024)),
            Self::Large => (depth, l2 / 2),
        };
        let rows = match self {
            Self::OneTileRow | Self::FewRows => usize::MAX,
            Self::FewCols | Self::Large => l2 / 4 / inner,
        };
        BlockSizes { rows: rows.max(tile.rows) / tile.rows * tile.rows, inner, cols: b_room / inner }
    }
}

/// The step, in whole `unit`s, that cuts `length` most evenly into as few pieces as `limit` allows.
fn even_step(length: usize, limit: usize, unit: usize) -> usize {
    if length <= limit {
        return length.max(1).next_multiple_of(unit);
    }
    let units = length.div_ceil(unit);
    units.div_ceil(units.div_ceil(limit.div_ceil(unit).max(1))) * unit
}
