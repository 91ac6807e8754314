//! Sorts products by what limits their speed, and gives the block sizes that suit each kind.

use super::caches::CacheSizes;
use super::schedule::{BlockSizes, Tile};
use crate::arch::Scalar;
use crate::kernel::product::Product;

/// The hardware's prefetcher stops at the end of a page of this size.
const PAGE_BYTES: usize = 4 << 10;

/// What limits a product's speed, which decides how it is blocked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Regime {
    /// C has so few rows that packing B would cost more than it saves. B streams through, a few rows at a time.
    StreamedB,
    /// The same for a B that comes from memory and is used once. The hardware can follow eight long rows at a time.
    LongStreams,
    /// The same for any other B that comes from memory, in blocks that are a page wide, with the next one prefetched.
    FetchedB,
    /// B's rows are so short that it is nearly a packed panel as it is.
    NarrowB,
    /// There is too little arithmetic to hide the fetching of B. Blocks are small, so the next fits in L2 as well.
    FewRows,
    /// There is too little arithmetic to hide the fetching of A. KC is as large as L2 allows, so A is read in long runs.
    FewCols,
    /// The same for an A with dense columns that is in a cache. It is read in place, as a copy would take longer.
    NearColumns,
    /// Arithmetic is the limit.
    Large,
}

impl Regime {
    pub(super) fn of<T: Scalar>(
        tile: Tile,
        caches: CacheSizes,
        Product { a, b, c, .. }: &Product<T>,
        b_is_in_memory: bool,
    ) -> Self {
        const FEW: usize = 128;
        // The further away B is, the fewer times it can be read for the price of packing it.
        let most_unpacked_rows = if caches.stays_in_l2(*b) {
            FEW
        } else if b_is_in_memory || b.has_conflicting_rows() {
            2 * tile.rows
        } else if caches.is_near(*b) {
            24
        } else {
            18
        };
        let has_near_columns =
            a.is_by_columns() && caches.is_near(*a) && (a.cols <= 16 || !a.transposed().has_conflicting_rows());
        if b.has_dense_rows() && b.row_stride.unsigned_abs() <= 512 / size_of::<T>() && c.rows <= FEW {
            Self::NarrowB
        } else if b.has_dense_rows() && c.rows <= most_unpacked_rows {
            let has_long_streams = c.rows <= 4 && c.cols >= PAGE_BYTES / size_of::<T>();
            match (b_is_in_memory, has_long_streams) {
                (false, _) => Self::StreamedB,
                (true, true) => Self::LongStreams,
                (true, false) => Self::FetchedB,
            }
        } else if c.rows <= FEW.min(c.cols) {
            Self::FewRows
        } else if c.cols <= FEW && a.has_dense_rows() {
            Self::FewCols
        } else if c.cols <= FEW && has_near_columns {
            Self::NearColumns
        } else {
            Self::Large
        }
    }

    /// The largest blocks that suit the caches, when C is `rows` × `cols`.
    pub(super) fn limits<T>(self, tile: Tile, caches: CacheSizes, rows: usize, cols: usize) -> BlockSizes {
        let [l1, l2, l3] = [caches.l1, caches.l2, caches.l3].map(|bytes| bytes / size_of::<T>());
        // With this KC, MR rows of A and a panel of B fit in L1 together.
        let depth = (l1 / 16).clamp(256, 512);
        // Large blocks pass over A and C less often.
        let feeds_from_l3 = l3 > l2;
        let (inner, b_room) = match self {
            Self::LongStreams => (8, l2),
            Self::StreamedB if rows <= tile.rows => ((l2 / 4 / cols.max(1)).clamp(16, 128), l2),
            // The second row of tiles must find the block still in L2.
            Self::StreamedB => ((l2 / 4 / cols.max(1)).clamp(32, 128), l2 / 4),
            Self::FetchedB => (32, 32 * PAGE_BYTES / size_of::<T>()),
            // Every row of tiles reads the block again, so it should stay in L1.
            Self::NarrowB if cols > 256 / size_of::<T>() => ((l1 / 2 / cols).max(64), l2 / 2),
            Self::NarrowB => ((l1 / 2 / cols.max(1)).max(128), l2 / 2),
            Self::FewRows => (depth / 2, l2 / 4),
            Self::FewCols => ((l2 / 2 / cols.max(tile.cols())).max(depth), l2),
            // Each step of k takes another line of A, and often another page.
            Self::NearColumns => (128, l2),
            Self::Large if feeds_from_l3 => (512, l3.min(512 * 1024)),
            Self::Large => (depth, l2 / 2),
        };
        let rows = match self {
            Self::StreamedB | Self::LongStreams | Self::FetchedB | Self::NarrowB | Self::FewRows => usize::MAX,
            Self::NearColumns => usize::MAX,
            Self::FewCols | Self::Large => l2 / 4 / inner,
        };
        BlockSizes { rows: rows.max(tile.rows) / tile.rows * tile.rows, inner, cols: b_room / inner }
    }
}
