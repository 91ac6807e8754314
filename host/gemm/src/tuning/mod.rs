//! Every threshold, cost and block size that the planner uses, as one table for each instruction set.
//!
//! This file says what each number means, and [`tables`] has the values. A *step* is one step of k, so the number of steps
//! is the length of the sums.

pub(crate) mod tables;
mod units;

use units::{Bytes, Ratio};

/// The size of the buffer that a shortcut keeps on the stack.
pub(crate) const TINY_BUFFER_BYTES: usize = 3840;

/// The table of one instruction set. The groups are in the order in which a product meets them.
#[derive(Debug)]
pub(crate) struct Tuning {
    pub(crate) room: Room,
    pub(crate) small: Small,
    pub(crate) lone_tile: LoneTile,
    pub(crate) row: Row,
    pub(crate) rough_costs: RoughCosts,
    pub(crate) tiny_copies: TinyCopies,
    pub(crate) costs: Costs,
    pub(crate) edge: Edge,
    pub(crate) one_pass: OnePass,
    pub(crate) tiles: Tiles,
    pub(crate) fetching: Fetching,
    pub(crate) sweeps: Sweeps,
    pub(crate) regimes: Regimes,
    pub(crate) blocks: Blocks,
    pub(crate) packing: Packing,
    pub(crate) prefetching: Prefetching,
    pub(crate) dots: Dots,
    pub(crate) dense_c: DenseC,
    pub(crate) stack: Stack,
    pub(crate) long_sums: LongSums,
    pub(crate) threads: Threads,
    pub(crate) layers: Layers,
    pub(crate) symmetric: Symmetric,
    pub(crate) transposes: Transposes,
    #[cfg_attr(not(feature = "std"), expect(dead_code, reason = "generating a kernel needs an operating system"))]
    pub(crate) bands: BandCosts,
    /// The side of the smallest cube that Strassen's algorithm halves.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "that algorithm needs a heap"))]
    pub(crate) strassen_least_side: usize,
}

/// What counts as staying in a cache.
#[derive(Debug)]
pub(crate) struct Room {
    /// This much of B stays in the smallest L1 while A and C pass through it.
    pub(crate) l1: Bytes,
    /// An operand of this size is in any L2 after its first use, and isn't worth prefetching.
    pub(crate) l2: Bytes,
    /// This many rows stay in L1 even if they all start in a few of its sets.
    pub(crate) conflicting_rows_in_l1: usize,
    /// An operand that takes at most this share of L2 stays there beside the others.
    pub(crate) share_of_l2: Ratio,
    /// An operand that takes at most this share of the last level stays there, even if other cores are busy.
    pub(crate) near_share_of_last: Ratio,
    /// An operand that takes more than this share of the last level comes from memory.
    pub(crate) most_share_of_last: Ratio,
    /// A blocked product prefetches any operand that is larger than this, in case it is cold.
    pub(crate) taken_as_hot: Bytes,
    /// A shortcut asks for its operands only once, at the start. Larger ones than this, together, are better swept.
    pub(crate) shortcut: Bytes,
}

/// The products that the kernel for small products computes, apart from a [`LoneTile`].
#[derive(Debug)]
pub(crate) struct Small {
    /// A product with little work is tiny, and needs no estimate, if its C has at most this many rows.
    pub(crate) tiny_rows: usize,
    /// It may have this many more for each column, if its sums are short.
    pub(crate) tiny_rows_per_col: usize,
    /// The most steps in such a sum.
    pub(crate) tiny_most_steps: usize,
    /// A C with more rows than this for each column gets a full plan, which may copy both A and C to fill the vectors.
    pub(crate) most_rows_per_col: usize,
    /// This kernel is preferred to that for large products if the size of C, times the steps, is at most this.
    pub(crate) most_work: Bytes,
    /// This many steps are added to that count, for storing C.
    pub(crate) extra_steps: usize,
    /// It is also preferred if the rows of C are no longer than this, so that the other kernel's tiles would be no wider.
    pub(crate) narrow_row: Bytes,
    /// The most steps for that rule. The other kernel unrolls longer sums.
    pub(crate) narrow_most_steps: usize,
    /// A C of at most this many rows may have any number of steps, because only this kernel hides their latency.
    pub(crate) low_rows: usize,
}

/// The shortcut for a C that is one register tile, and has long sums.
#[derive(Debug)]
pub(crate) struct LoneTile {
    /// Longer sums are planned, so that threads can share them.
    pub(crate) most_steps: usize,
    /// A row of C that is no longer than this leaves most lanes empty.
    pub(crate) narrow_row: Bytes,
    /// A narrow C with more rows than this is better served by dot products.
    pub(crate) narrow_most_rows: usize,
}

/// A row times a matrix.
#[derive(Debug)]
pub(crate) struct Row {
    /// A row of C up to this length is computed as a register tile, and a longer one as a sum of rows of B.
    pub(crate) longest_in_tile: Bytes,
    /// If no side of B is above this, B needs neither prefetching nor threads, so the product needs no plan.
    pub(crate) shortcut_most_side: usize,
    /// This many entries of C stay in L1 or L2 while B streams past them.
    pub(crate) chunk: usize,
}

/// What the choice among shortcuts counts. The values are those that choose best on random shapes, so they are only roughly times.
#[derive(Debug)]
pub(crate) struct RoughCosts {
    /// What is added to a multiply-add in a tile of one vector, where each needs a broadcast of its own.
    pub(crate) broadcast: usize,
    /// Starting and storing a vector of C in outer products.
    pub(crate) store: usize,
    /// Setting dot products up.
    pub(crate) dots: usize,
    /// One multiply-add of vectors in a dot product.
    pub(crate) dot_step: usize,
    /// Adding up the lanes of one dot product, and storing it.
    pub(crate) reduction: usize,
    /// Setting a copy up, and waiting for it.
    pub(crate) copy: usize,
    /// Copying one entry.
    pub(crate) copied_entry: usize,
    /// Setting the transposed product up, if its tiles are transposed in registers.
    pub(crate) turning: usize,
    /// Transposing one entry there.
    pub(crate) turned_entry: usize,
    /// Dot products or a transposed product that cost more than this pay for a full plan.
    pub(crate) most: usize,
}

impl RoughCosts {
    /// One multiply-add of vectors in outer products, which sets the scale.
    pub(crate) const MULTIPLY_ADD: usize = 8;
}

/// How a shortcut copies B or C. Without a rule that says otherwise, it copies one entry at a time.
#[derive(Debug)]
pub(crate) struct TinyCopies {
    /// If the vectors have permutations, it transposes in strips from this many entries.
    pub(crate) strip_entries: usize,
    /// From this many, it leaves a matrix with a very short side to the general copy, which interleaves it.
    pub(crate) interleaved_entries: usize,
    /// It calls the general copy from this many entries, if both sides fill a vector.
    pub(crate) vector_entries: usize,
    /// It does so from this many, if both sides fill a block of 4 × 4.
    pub(crate) fours_entries: usize,
    /// From this many, it does so for any matrix.
    pub(crate) any_entries: usize,
}

/// What the estimates of a method count. A cost is in eighths of a cycle, on a core that does two multiply-adds and two
/// loads of narrow vectors in each cycle.
#[derive(Debug)]
pub(crate) struct Costs {
    /// Whether a full vector takes no longer than a narrow one. The costs are then those of full vectors.
    pub(crate) is_full_width: bool,
    /// One permutation in a transposing copy to or from very short rows, or zero if there is no such instruction.
    pub(crate) permutation: u64,
    /// One multiply-add of narrow vectors.
    pub(crate) multiply_add: u64,
    /// What is added to that in a tile of one vector, where each multiply-add needs a broadcast of its own.
    pub(crate) broadcast: u64,
    /// The least that a step of k costs, which is the latency of a multiply-add.
    pub(crate) step: u64,
    /// Starting a tile of outer products, and merging it into C.
    pub(crate) tile: u64,
    /// Storing a vector of C.
    pub(crate) store: u64,
    /// Storing part of a vector.
    pub(crate) masked_store: u64,
    /// Adding up the lanes of one dot product, and storing it.
    pub(crate) reduction: u64,
    /// Starting a column of tiles of dot products.
    pub(crate) dot_column: u64,
    /// Setting a copy up.
    pub(crate) copy: u64,
    /// Moving one entry in a copy that is too narrow for vectors.
    pub(crate) scalar_copy: u64,
    /// Moving one vector's worth of entries in a transposing copy.
    pub(crate) vector_copy: u64,
    /// The same in a copy that keeps the order.
    pub(crate) vector_pack: u64,
    /// Transposing a block of 4 × 4, where that is less than a vector.
    pub(crate) fours_copy: u64,
    /// What an A without dense rows adds to a step, if it is read where it is.
    pub(crate) strided_a_surcharge: Ratio,
    /// The factor on the copy of a C that outgrows L1. Each piece of such a C packs its operands again.
    pub(crate) large_c_copy_factor: Ratio,
    /// With more rows than this, a B that outgrows L1 is charged for being packed.
    pub(crate) most_rows_without_packing: u64,
    /// The factor on a dot product's multiply-adds, whose loads take a little longer than they do.
    pub(crate) dot_factor: Ratio,
    /// The same if several columns of tiles have to wait for A.
    pub(crate) waiting_dot_factor: Ratio,
    /// They wait if a row of A is longer than this, and A outgrows L2 or C is wide.
    pub(crate) waiting_sum: Bytes,
    /// A C with more columns than this counts as wide.
    pub(crate) waiting_cols: u64,
    /// They always wait for an A that is larger than this.
    pub(crate) waiting_a: Bytes,
    /// A matrix times a vector with more steps than this needs no estimate. It is read in the order that it is stored.
    pub(crate) vector_most_steps: usize,
}

/// When the few columns past the last whole vector become a product of their own.
#[derive(Debug)]
pub(crate) struct Edge {
    /// A smaller A doesn't pay for a second plan.
    pub(crate) least_a_entries: usize,
    /// A is read a second time, so it must stay in L2.
    pub(crate) largest_a: Bytes,
    /// A row of C must have fewer whole vectors than this. In a longer row, the last vector hardly counts.
    pub(crate) vectors_below: usize,
    /// The fewest rows of C.
    pub(crate) least_rows: usize,
    /// The fewest steps.
    pub(crate) least_steps: usize,
    /// Sums of this many steps may be cut into pieces instead.
    pub(crate) steps_below: usize,
}

/// A C of so few rows that each entry of B is used once, so that B needs no blocks even if it outgrows L1.
#[derive(Debug)]
pub(crate) struct OnePass {
    /// The most rows of C.
    pub(crate) most_rows: usize,
    /// The most steps.
    pub(crate) most_steps: usize,
    /// The largest B.
    pub(crate) largest_b: Bytes,
}

/// When the widest register tile replaces the main one.
#[derive(Debug)]
pub(crate) struct Tiles {
    /// A row of C with this many vectors takes it if C has few rows, or if the main tile would leave one vector over.
    pub(crate) least_vectors: usize,
    /// In a row with more vectors than this, one that is left over doesn't matter. It must be below 256.
    pub(crate) most_vectors: usize,
}

/// How much of a matrix a driver asks for at once. The processor drops the prefetches that it has no room for.
#[derive(Debug)]
pub(crate) struct Fetching {
    /// This is for each operand before a product is planned. More would cost a hot product more than it would save a cold one,
    /// because the processor's own prefetcher has taken over by then.
    pub(crate) before_planning: Bytes,
    /// This is for each operand of a first block, which no earlier block has prefetched.
    pub(crate) first_block: Bytes,
    /// This is for an operand of the next block that the kernel doesn't prefetch.
    pub(crate) burst: Bytes,
}

/// Which products are swept, and in what blocks.
#[derive(Debug)]
pub(crate) struct Sweeps {
    /// Operands that together take no more than this are not swept. A sweep would cost more when they are hot than it saves
    /// when they are cold.
    pub(crate) unswept: Bytes,
    /// If M, N or K is at most this, there is so little arithmetic for each line that its prefetch slows a hot product down.
    pub(crate) thin_side: usize,
    /// Such a product is not swept up to this size.
    pub(crate) thin_unswept: Bytes,
    /// This many rows of A can be read side by side even if they start in the same set of L1.
    pub(crate) conflicting_a_rows: usize,
    /// A sweep goes across a C with at most this many rows, if it has as many columns.
    pub(crate) across_most_rows: usize,
    /// It goes down a C whose rows are at most this long.
    pub(crate) down_longest_row: Bytes,
    /// It also goes down a wider C if the sums have at most this many steps.
    pub(crate) short_sum_steps: usize,
    /// With such sums, it goes across only this many rows, or as many as there are steps.
    pub(crate) short_sum_across_rows: usize,
    /// The size of the part of B that stays in L2 while a sweep goes down.
    pub(crate) resident_b: Bytes,
    /// A B with conflicting rows is packed for more rows of C than this.
    pub(crate) conflicting_b_most_rows: usize,
    /// Any B with dense rows is packed for more rows than this, if it is large.
    pub(crate) unpacked_b_most_rows: usize,
    /// A B counts as large for that purpose if it is above this size.
    pub(crate) unpacked_b: Bytes,
    /// A sweep goes across a B that needs packing only if the sums have at most this many steps.
    pub(crate) packed_most_steps: usize,
    /// How far the prefetches run ahead. It must cover memory's latency, and fit in L1 twice.
    pub(crate) lead: Bytes,
    /// The fewest steps that a range of k is limited to. Each range reads and writes C once more.
    pub(crate) least_depth: usize,
    /// A range of k is deeper than that if its parts of A and B then take no more than this.
    pub(crate) deep_block: Bytes,
    /// The size of a slab.
    pub(crate) slab: Bytes,
    /// In rows of C that are longer than this, the prefetches run along the rows instead of down.
    pub(crate) long_c_row: Bytes,
    /// They then run this far ahead.
    pub(crate) c_lead: Bytes,
}

/// The borders between the regimes of a blocked product.
#[derive(Debug)]
pub(crate) struct Regimes {
    /// This many rows or columns of C are too few to hide the fetching of an operand.
    pub(crate) few: usize,
    /// A B whose rows are at most this far apart is nearly a packed panel as it is.
    pub(crate) narrow_b_stride: Bytes,
    /// B is read unpacked for this many rows of C, if it is sure to stay in the last level.
    pub(crate) unpacked_near_rows: usize,
    /// The same for a larger B that still fits the caches.
    pub(crate) unpacked_far_rows: usize,
    /// The same, in rows of tiles, for a B that comes from memory or has conflicting rows.
    pub(crate) unpacked_memory_tiles: usize,
    /// With this few rows of C, long rows of B are left to the hardware's prefetcher.
    pub(crate) long_stream_most_rows: usize,
    /// That prefetcher stops at the end of a page of this size, so a long row fills one.
    pub(crate) page: Bytes,
    /// This many conflicting columns of A can be read in place.
    pub(crate) conflicting_columns: usize,
}

/// The sizes of the cache blocks in each regime. A depth is KC, the steps of k in a block.
#[derive(Debug)]
pub(crate) struct Blocks {
    /// The usual depth, as a share of the entries in L1. A tile's rows of A and a panel of B then fit there together.
    pub(crate) depth_share_of_l1: Ratio,
    /// The lower limit on the usual depth.
    pub(crate) least_depth: usize,
    /// The upper limit on the usual depth.
    pub(crate) most_depth: usize,
    /// The size of a block of A, where the rows are blocked at all.
    pub(crate) a_share_of_l2: Ratio,
    /// The size of a block of B for a large product, or of a narrow B.
    pub(crate) b_share_of_l2: Ratio,
    /// The depth of a large product whose block of B stays in L3.
    pub(crate) l3_depth: usize,
    /// The most entries in that block.
    pub(crate) l3_most_entries: usize,
    /// The number of long rows of B that the hardware can follow at once.
    pub(crate) long_stream_depth: usize,
    /// The size of a block of a streamed B.
    pub(crate) streamed_share_of_l2: Ratio,
    /// Its least depth, if one row of tiles reads it.
    pub(crate) streamed_once_least_depth: usize,
    /// Its least depth, if several do.
    pub(crate) streamed_least_depth: usize,
    /// Its greatest depth.
    pub(crate) streamed_most_depth: usize,
    /// The depth of a block of an unpacked B that comes from memory. The block is a page wide.
    pub(crate) fetched_depth: usize,
    /// The size of the part of a narrow B that every row of tiles reads again.
    pub(crate) narrow_share_of_l1: Ratio,
    /// Its least depth.
    pub(crate) narrow_least_depth: usize,
    /// A B whose rows are no longer than this is very narrow.
    pub(crate) very_narrow_row: Bytes,
    /// The least depth for a very narrow B.
    pub(crate) very_narrow_least_depth: usize,
    /// The depth for a C of few rows, as a share of the usual depth.
    pub(crate) few_rows_share_of_depth: Ratio,
    /// The size of its block of B, which leaves room for the next.
    pub(crate) few_rows_share_of_l2: Ratio,
    /// The size of the block of B for a C of few columns.
    pub(crate) few_cols_share_of_l2: Ratio,
    /// The depth for an A with dense columns that is read in place. Each step takes another line of it.
    pub(crate) near_columns_depth: usize,
    /// Short sums leave room for more rows and columns. Shorter sums than this leave no more.
    pub(crate) shallowest: usize,
}

/// When A is read in place rather than packed. Its uses are the tiles in a row of the block.
#[derive(Debug)]
pub(crate) struct Packing {
    /// Rows of A that take at most this share of the ways of a set leave room there for B.
    pub(crate) roomy_share_of_ways: Ratio,
    /// Conflicting rows that leave such room are packed from this many uses.
    pub(crate) roomy_uses_below: usize,
    /// Other conflicting rows are packed from this many.
    pub(crate) crowded_uses_below: usize,
    /// Reading dense columns from L2 this often costs less than transposing them.
    pub(crate) columns_from_l2_uses: usize,
    /// A block of dense columns that is no deeper than this stays in L1 beside B.
    pub(crate) columns_in_l1_depth: usize,
    /// A deeper one stays there for this many uses.
    pub(crate) columns_in_l1_uses: usize,
    /// Columns of B that are shorter than this are packed for all panels in one call.
    pub(crate) short_columns_of_b_below: usize,
}

/// When prefetching doesn't pay.
#[derive(Debug)]
pub(crate) struct Prefetching {
    /// With sums this short, operands that are in a cache are not prefetched.
    pub(crate) short_sum_steps: usize,
    /// A large A that is in a cache is not prefetched if a row of a block has this few tiles.
    pub(crate) few_uses: usize,
    /// A tile with this few steps is finished before a prefetch of C could help it.
    pub(crate) c_short_sum_steps: usize,
    /// C is not prefetched if its columns of one block take at most this share of L2.
    pub(crate) c_share_of_l2: Ratio,
}

/// The blocks and prefetches of dot products.
#[derive(Debug)]
pub(crate) struct Dots {
    /// The shortcut transposes a product whose C has more than this many columns for each row.
    pub(crate) wide_cols_per_row: usize,
    /// The length of a block of a row of A.
    pub(crate) sum_share_of_l1: Ratio,
    /// That length is a multiple of this many cache lines.
    pub(crate) sum_unit_lines: usize,
    /// The size of a block of A.
    pub(crate) a_share_of_l1: Ratio,
    /// The size of a block of B.
    pub(crate) b_share_of_l2: Ratio,
    /// The same if C is one tile wide, so that each entry of A is used once.
    pub(crate) one_pass_b_share_of_l2: Ratio,
    /// The fewest columns that a block of B is limited to.
    pub(crate) least_cols: usize,
    /// Sums of fewer vectors than this use narrow vectors, because they are mostly the adding up of lanes.
    pub(crate) short_sum_vectors_below: usize,
    /// In a single pass over rows of A that are this long, prefetches go along the rows.
    pub(crate) long_row: Bytes,
    /// They then run this many cache lines ahead.
    pub(crate) lines_ahead: usize,
    /// In a single pass over shorter rows, they run this many tiles further down.
    pub(crate) tiles_ahead: usize,
    /// An A of up to this size is not prefetched by the kernel.
    pub(crate) unprefetched_a: Bytes,
    /// This many columns of tiles prefetch the next block of A. The later ones make up for prefetches that were dropped.
    pub(crate) prefetching_passes: usize,
}

/// The buffer in which a C without dense rows is computed.
#[derive(Debug)]
pub(crate) struct DenseC {
    /// Its most rows.
    pub(crate) most_rows: usize,
    /// Its size.
    pub(crate) share_of_l2: Ratio,
    /// The fewest columns that it is limited to.
    pub(crate) least_cols: usize,
    /// Its width is a multiple of this, and so of the main tile's.
    pub(crate) col_unit: usize,
}

/// Buffers that must fit in the stack's scratch memory, with any register tile. Block sizes are rounded up to whole tiles.
#[derive(Debug)]
pub(crate) struct Stack {
    /// A product with no dimension above this is narrowed until it needs no heap.
    pub(crate) most_side: usize,
    /// The rows of a block, and of the buffer for C, when no heap can be had.
    pub(crate) rows: usize,
    /// The steps of k in that block.
    pub(crate) depth: usize,
    /// The columns of that block.
    pub(crate) cols: usize,
    /// The columns of the buffer for C.
    pub(crate) dense_c_cols: usize,
    /// The steps of k in a block of dot products.
    pub(crate) dot_depth: usize,
    /// The columns of that block.
    pub(crate) dot_cols: usize,
}

/// How the long sums of a small C are cut into pieces. These values decide the bits of the result.
#[derive(Debug)]
pub(crate) struct LongSums {
    /// Sums are cut if they have this many steps for each unit of C's longer side.
    pub(crate) least_steps_per_side: usize,
    /// A shorter side counts as this long.
    pub(crate) least_side: usize,
    /// The most pieces.
    pub(crate) most_pieces: usize,
    /// The most entries in the partial sums of all pieces together.
    pub(crate) most_entries: usize,
    /// The fewest multiply-adds in a piece, which are some tens of microseconds' work.
    pub(crate) least_work: usize,
    /// The fewest steps in a piece.
    pub(crate) least_steps: usize,
    /// The steps in a piece are a multiple of this.
    pub(crate) step_unit: usize,
}

/// When work is shared among threads, and how.
#[derive(Debug)]
pub(crate) struct Threads {
    /// A product with fewer multiply-adds than this is brief. If it needs no blocks, no thread is asked to help.
    pub(crate) brief_work_below: usize,
    /// The least work that is shared, in vector multiply-adds. It takes about 20 µs. A worker that is still awake then
    /// saves a third of the time, and one that is asleep costs about as much as it saves.
    pub(crate) least_shared_work: usize,
    /// The same in a burst of calls, between which a worker lingers. It takes about 7 µs.
    pub(crate) least_work_in_burst: usize,
    /// The work that pays for each further thread. It is more, because the caller wakes them one after another.
    pub(crate) work_per_thread: usize,
    /// A thinner C is limited by memory, so its sides count as this long.
    pub(crate) thin_side: usize,
    /// This share of C's longer side is cut into smaller rectangles, which even out the finish.
    pub(crate) tail_share: Ratio,
    /// A product with fewer multiply-adds than this has no such tail. Each core then finds its part of a repeated product in its
    /// own cache.
    pub(crate) least_work_with_tail: usize,
    /// Fetching and packing a rectangle's B costs about as much as this many more rows.
    pub(crate) packing_rows: usize,
    /// The same for its A, in columns.
    pub(crate) packing_cols: usize,
    /// Two rectangles side by side share a cache line in each row. Passing it between cores takes as long as this many vector
    /// multiply-adds.
    pub(crate) shared_line_work: usize,
    /// Starting a product of a batch takes about as long as this many steps of k.
    pub(crate) batch_start_steps: usize,
    /// A batch with fewer large products than this for each thread shares each product out instead.
    pub(crate) batch_products_per_thread: usize,
}

/// The blocks of a product with a packed B.
#[derive(Debug)]
pub(crate) struct Layers {
    /// The size of one tile's rows of A, which must stay in L1.
    pub(crate) tile_share_of_l1: Ratio,
    /// The size of a block of A, which stays in L2 while the panels of B pass it.
    pub(crate) a_share_of_l2: Ratio,
    /// With this few rows of tiles, B is read steadily enough for the hardware to follow.
    pub(crate) unprefetched_tiles: usize,
}

/// The symmetric rank-k update.
#[derive(Debug)]
pub(crate) struct Symmetric {
    /// The diagonal crosses nearly every tile of a C this small, so all of C is computed and half is kept.
    pub(crate) whole_most_side: usize,
    /// A small C whose rows are at least this long is computed in bands instead, with no cache blocks.
    pub(crate) banded_least_row: Bytes,
    /// The largest side of such a C.
    pub(crate) banded_most_side: usize,
    /// The largest A for it.
    pub(crate) banded_largest_a: Bytes,
    /// In XᵀX with at most this many columns, a block of X serves as both operands with no copy.
    pub(crate) narrow_most_cols: usize,
    /// The size of that block.
    pub(crate) share_of_l1: Ratio,
    /// If fewer rows of X than this fit in it, the usual depth is kept.
    pub(crate) least_depth: usize,
    /// The usual depth is also kept if X is no longer than this many such blocks.
    pub(crate) whole_blocks: usize,
}

/// The transposes that bypass the caches.
#[derive(Debug)]
pub(crate) struct Transposes {
    /// They do so if the two matrices take this share of the last level, which other cores use too.
    pub(crate) share_of_last: Ratio,
    /// They also do so from this size, where that level is hardly faster than memory.
    pub(crate) most_cached: Bytes,
    /// About this many rows of the target are finished before the next are started, so that the TLB covers them.
    pub(crate) panel_rows: usize,
    /// Each row of the target gets runs of this many lines straight from the registers. Short runs slow the memory down, and
    /// long ones read more rows of the source side by side than the processor can follow.
    pub(crate) streamed_lines: usize,
    /// The same for runs that go through a buffer.
    pub(crate) staged_lines: usize,
}

/// What the parts of a generated kernel cost. Only their ratios matter. They are fitted to the times of every possible band, for
/// thousands of products of both types.
#[derive(Debug)]
#[cfg_attr(not(feature = "std"), expect(dead_code, reason = "generating a kernel needs an operating system"))]
pub(crate) struct BandCosts {
    pub(crate) multiply_add: usize,
    /// A multiply-add that waits for the one before it. This is less than its latency, as tiles and calls overlap.
    pub(crate) dependent_multiply_add: usize,
    /// A shuffle or an addition, which competes with the multiply-adds.
    pub(crate) other: usize,
    pub(crate) load: usize,
    pub(crate) straddling_load: usize,
    pub(crate) store: usize,
    pub(crate) straddling_store: usize,
    /// What each instruction adds even if its units aren't the busiest.
    pub(crate) load_surcharge_percent: usize,
    pub(crate) store_surcharge_percent: usize,
    pub(crate) arithmetic_surcharge_percent: usize,
    pub(crate) separate_load_surcharge: usize,
    pub(crate) other_surcharge: usize,
    /// What it takes to start a tile, a copy and a band. A copy's stores must be done before its loads can be.
    pub(crate) tile: usize,
    pub(crate) copy: usize,
    pub(crate) band: usize,
    /// The share of a copy's time that doesn't overlap with the tiles around it.
    pub(crate) copy_percent: usize,
    /// What AVX-512's widest registers add to everything, as fewer ports serve them. Narrower ones add their share of that.
    pub(crate) width_surcharge_percent: usize,
}
