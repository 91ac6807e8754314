//! The values for each instruction set. Those for AVX2 were tuned on an AMD Zen 3, and the others give only what differs.

use super::*;

pub(crate) const AVX2: Tuning = Tuning {
    room: Room {
        l1: Bytes(20 << 10),
        l2: Bytes(128 << 10),
        conflicting_rows_in_l1: 16,
        share_of_l2: Ratio::new(1, 2),
        near_share_of_last: Ratio::new(1, 8),
        most_share_of_last: Ratio::new(2, 5),
        taken_as_hot: Bytes(160 << 10),
        shortcut: Bytes(32 << 10),
    },
    small: Small {
        tiny_rows: 4,
        tiny_rows_per_col: 2,
        tiny_most_steps: 24,
        most_rows_per_col: 128,
        most_work: Bytes(32 << 10),
        extra_steps: 4,
        narrow_row: Bytes(64),
        narrow_most_steps: 64,
        low_rows: 6,
    },
    lone_tile: LoneTile { most_steps: 8192, narrow_row: Bytes(8), narrow_most_rows: 4 },
    row: Row { longest_in_tile: Bytes(96), shortcut_most_side: 192, chunk: 8192 },
    rough_costs: RoughCosts {
        broadcast: 0,
        store: 10,
        dots: 220,
        dot_step: 6,
        reduction: 27,
        copy: 750,
        copied_entry: 5,
        turning: 200,
        turned_entry: 1,
        most: 72_000,
    },
    tiny_copies: TinyCopies {
        strip_entries: 16,
        interleaved_entries: 100,
        vector_entries: 32,
        fours_entries: 72,
        any_entries: usize::MAX,
    },
    costs: Costs {
        is_full_width: false,
        permutation: 0,
        multiply_add: 4,
        broadcast: 1,
        step: 32,
        tile: 100,
        store: 8,
        masked_store: 16,
        reduction: 22,
        dot_column: 120,
        copy: 240,
        scalar_copy: 8,
        vector_copy: 26,
        vector_pack: 12,
        fours_copy: 52,
        strided_a_surcharge: Ratio::new(1, 8),
        large_c_copy_factor: Ratio::new(3, 2),
        most_rows_without_packing: 12,
        dot_factor: Ratio::new(18, 16),
        waiting_dot_factor: Ratio::new(21, 16),
        waiting_sum: Bytes(6 << 10),
        waiting_cols: 8,
        waiting_a: Bytes(8 << 20),
        vector_most_steps: 12,
    },
    edge: Edge {
        least_a_entries: 1024,
        largest_a: Bytes(256 << 10),
        vectors_below: 12,
        least_rows: 8,
        least_steps: 16,
        steps_below: 2048,
    },
    one_pass: OnePass { most_rows: 4, most_steps: 256, largest_b: Bytes(192 << 10) },
    tiles: Tiles { least_vectors: 5, most_vectors: 16 },
    fetching: Fetching { before_planning: Bytes(3 << 10), first_block: Bytes(8 << 10), burst: Bytes(16 << 10) },
    sweeps: Sweeps {
        unswept: Bytes(32 << 10),
        thin_side: 4,
        thin_unswept: Bytes(128 << 10),
        conflicting_a_rows: 7,
        across_most_rows: 64,
        down_longest_row: Bytes(1024),
        short_sum_steps: 64,
        short_sum_across_rows: 16,
        resident_b: Bytes(128 << 10),
        conflicting_b_most_rows: 16,
        unpacked_b_most_rows: 128,
        unpacked_b: Bytes(20 << 10),
        packed_most_steps: 48,
        lead: Bytes(8 << 10),
        least_depth: 64,
        deep_block: Bytes(16 << 10),
        slab: Bytes(128 << 10),
        long_c_row: Bytes(3 << 10),
        c_lead: Bytes(512),
    },
    regimes: Regimes {
        few: 128,
        narrow_b_stride: Bytes(512),
        unpacked_near_rows: 24,
        unpacked_far_rows: 18,
        unpacked_memory_tiles: 2,
        long_stream_most_rows: 4,
        page: Bytes(4 << 10),
        conflicting_columns: 16,
    },
    blocks: Blocks {
        depth_share_of_l1: Ratio::new(1, 16),
        least_depth: 256,
        most_depth: 512,
        a_share_of_l2: Ratio::new(1, 4),
        b_share_of_l2: Ratio::new(1, 2),
        l3_depth: 512,
        l3_most_entries: 512 << 10,
        long_stream_depth: 8,
        streamed_share_of_l2: Ratio::new(1, 4),
        streamed_once_least_depth: 16,
        streamed_least_depth: 32,
        streamed_most_depth: 128,
        fetched_depth: 32,
        narrow_share_of_l1: Ratio::new(1, 2),
        narrow_least_depth: 64,
        very_narrow_row: Bytes(256),
        very_narrow_least_depth: 128,
        few_rows_share_of_depth: Ratio::new(1, 2),
        few_rows_share_of_l2: Ratio::new(1, 4),
        few_cols_share_of_l2: Ratio::new(1, 2),
        near_columns_depth: 128,
        shallowest: 16,
    },
    packing: Packing {
        roomy_share_of_ways: Ratio::new(1, 2),
        roomy_uses_below: 48,
        crowded_uses_below: 24,
        columns_from_l2_uses: 4,
        columns_in_l1_depth: 64,
        columns_in_l1_uses: 2,
        short_columns_of_b_below: 128,
    },
    prefetching: Prefetching {
        short_sum_steps: 16,
        few_uses: 2,
        c_short_sum_steps: 12,
        c_share_of_l2: Ratio::new(1, 2),
    },
    dots: Dots {
        wide_cols_per_row: 2,
        sum_share_of_l1: Ratio::new(1, 6),
        sum_unit_lines: 4,
        a_share_of_l1: Ratio::new(1, 2),
        b_share_of_l2: Ratio::new(1, 2),
        one_pass_b_share_of_l2: Ratio::new(1, 8),
        least_cols: 6,
        short_sum_vectors_below: 8,
        long_row: Bytes(2048),
        lines_ahead: 6,
        tiles_ahead: 4,
        unprefetched_a: Bytes(32 << 10),
        prefetching_passes: 2,
    },
    dense_c: DenseC { most_rows: 256, share_of_l2: Ratio::new(1, 8), least_cols: 256, col_unit: 48 },
    stack: Stack { most_side: 32, rows: 4, depth: 16, cols: 12, dense_c_cols: 16, dot_depth: 80, dot_cols: 6 },
    long_sums: LongSums {
        least_steps_per_side: 64,
        least_side: 32,
        most_pieces: 64,
        most_entries: 1 << 19,
        least_work: 1 << 19,
        least_steps: 1024,
        step_unit: 64,
    },
    threads: Threads {
        brief_work_below: 3 << 17,
        least_shared_work: 1 << 17,
        least_work_in_burst: 3 << 14,
        work_per_thread: 250_000,
        thin_side: 4,
        tail_share: Ratio::new(1, 6),
        least_work_with_tail: 1 << 24,
        packing_rows: 16,
        packing_cols: 8,
        shared_line_work: 0,
        batch_start_steps: 8,
        batch_products_per_thread: 4,
    },
    layers: Layers { tile_share_of_l1: Ratio::new(1, 2), a_share_of_l2: Ratio::new(1, 2), unprefetched_tiles: 2 },
    symmetric: Symmetric {
        whole_most_side: 22,
        banded_least_row: Bytes(72),
        banded_most_side: 96,
        banded_largest_a: Bytes(32 << 10),
        narrow_most_cols: 112,
        share_of_l1: Ratio::new(13, 16),
        least_depth: 48,
        whole_blocks: 2,
    },
    transposes: Transposes {
        share_of_last: Ratio::new(9, 16),
        most_cached: Bytes(usize::MAX),
        panel_rows: 1024,
        streamed_lines: 8,
        staged_lines: 16,
    },
    // These were fitted on a Zen 5, a quarter of them with AVX2 and the rest with AVX-512.
    bands: BandCosts {
        multiply_add: 106,
        dependent_multiply_add: 400,
        other: 125,
        load: 80,
        straddling_load: 10,
        store: 240,
        straddling_store: 260,
        load_surcharge_percent: 124,
        store_surcharge_percent: 23,
        arithmetic_surcharge_percent: 7,
        separate_load_surcharge: 36,
        other_surcharge: 9,
        tile: 220,
        copy: 4500,
        band: 140,
        copy_percent: 84,
        width_surcharge_percent: 0,
    },
    strassen_least_side: 1920,
};

/// What the tables for AVX-512 have in common.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
const AVX512: Tuning = Tuning {
    room: Room { shortcut: Bytes(48 << 10), ..AVX2.room },
    small: Small { narrow_row: Bytes(128), ..AVX2.small },
    rough_costs: RoughCosts {
        store: 8,
        dots: 380,
        reduction: 25,
        copy: 550,
        copied_entry: 3,
        most: 38_000,
        ..AVX2.rough_costs
    },
    lone_tile: LoneTile { narrow_row: Bytes(16), ..AVX2.lone_tile },
    tiny_copies: TinyCopies { any_entries: 40, ..AVX2.tiny_copies },
    // Shuffles have one port, which they share with the multiply-adds.
    costs: Costs { is_full_width: true, permutation: 8, vector_copy: 40, reduction: 30, masked_store: 8, ..AVX2.costs },
    // A narrow vector would take as long as the full one that it replaces.
    edge: Edge { vectors_below: 0, ..AVX2.edge },
    dots: Dots { short_sum_vectors_below: 2, ..AVX2.dots },
    // A tile is up to 256 bytes wide.
    stack: Stack { depth: 8, ..AVX2.stack },
    // The sums of halves run at the speed of memory, so wider vectors need a larger product to pay for them.
    strassen_least_side: 3840,
    ..AVX2
};

/// These were tuned on an Ice Lake Xeon with 48 KiB of L1 and 1.25 MiB of L2. They also serve any core that is unknown.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
pub(crate) const INTEL: Tuning = Tuning {
    // A load that straddles two lines is slow from L2, so an operand there is worth packing.
    room: Room { l1: Bytes(40 << 10), share_of_l2: Ratio::new(1, 16), ..AVX512.room },
    small: Small {
        tiny_rows: 8,
        tiny_most_steps: 12,
        most_rows_per_col: 512,
        extra_steps: 2,
        narrow_most_steps: 256,
        ..AVX512.small
    },
    // Broadcasts have only two ports, which they share with the other loads.
    rough_costs: RoughCosts { broadcast: 2, copied_entry: 4, most: 45_000, ..AVX512.rough_costs },
    costs: Costs {
        broadcast: 2,
        reduction: 24,
        vector_pack: 16,
        strided_a_surcharge: Ratio::new(1, 16),
        waiting_dot_factor: Ratio::new(30, 16),
        waiting_sum: Bytes(3 << 10),
        ..AVX512.costs
    },
    one_pass: OnePass { most_rows: 8, most_steps: 512, ..AVX512.one_pass },
    // L1 has few buffers for misses, and a prefetch that finds none free holds the loads up. So prefetches come in short bursts.
    fetching: Fetching { before_planning: Bytes(1 << 10), first_block: Bytes(4 << 10), burst: Bytes(4 << 10) },
    sweeps: Sweeps {
        unswept: Bytes(48 << 10),
        thin_side: 1,
        down_longest_row: Bytes(512),
        short_sum_across_rows: 32,
        resident_b: Bytes(256 << 10),
        unpacked_b_most_rows: 32,
        unpacked_b: Bytes(512),
        slab: Bytes(512 << 10),
        long_c_row: Bytes(2 << 10),
        c_lead: Bytes(128),
        ..AVX512.sweeps
    },
    packing: Packing { columns_in_l1_depth: 16, ..AVX512.packing },
    prefetching: Prefetching { c_share_of_l2: Ratio::new(1, 16), ..AVX512.prefetching },
    dots: Dots {
        a_share_of_l1: Ratio::new(1, 4),
        long_row: Bytes(1 << 10),
        tiles_ahead: 2,
        unprefetched_a: Bytes(64 << 10),
        prefetching_passes: 1,
        ..AVX512.dots
    },
    dense_c: DenseC { most_rows: 512, ..AVX512.dense_c },
    threads: Threads { least_work_in_burst: 1 << 15, shared_line_work: 300, ..AVX512.threads },
    // L3 is spread over a mesh, and is hardly faster than memory.
    transposes: Transposes {
        most_cached: Bytes(4 << 20),
        panel_rows: 2048,
        streamed_lines: 3,
        staged_lines: 6,
        ..AVX512.transposes
    },
    bands: BandCosts {
        multiply_add: 106,
        dependent_multiply_add: 121,
        other: 106,
        load: 160,
        straddling_load: 191,
        store: 150,
        straddling_store: 391,
        load_surcharge_percent: 105,
        store_surcharge_percent: 95,
        arithmetic_surcharge_percent: 3,
        separate_load_surcharge: 3,
        other_surcharge: 23,
        tile: 2797,
        copy: 7133,
        band: 3263,
        copy_percent: 140,
        width_surcharge_percent: 131,
    },
    ..AVX512
};

/// A Zen 4 takes two cycles for an operation on 512 bits, so its costs are those of narrow vectors.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
pub(crate) const ZEN4: Tuning =
    Tuning { costs: Costs { permutation: 8, ..AVX2.costs }, edge: AVX2.edge, dots: AVX2.dots, ..AVX512 };

/// These were tuned on an EPYC with 48 KiB of L1 and 1 MiB of L2.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(test)))]
pub(crate) const ZEN5: Tuning = Tuning {
    room: Room { l1: Bytes(40 << 10), ..AVX512.room },
    small: Small { narrow_most_steps: 1024, ..AVX512.small },
    costs: Costs {
        permutation: 6,
        tile: 60,
        masked_store: 6,
        reduction: 14,
        dot_column: 200,
        vector_copy: 33,
        vector_pack: 7,
        fours_copy: 44,
        dot_factor: Ratio::new(19, 16),
        waiting_dot_factor: Ratio::new(30, 16),
        strided_a_surcharge: Ratio::new(1, 16),
        waiting_sum: Bytes(2304),
        ..AVX512.costs
    },
    one_pass: OnePass { most_steps: 512, ..AVX512.one_pass },
    tiles: Tiles { least_vectors: 10, ..AVX512.tiles },
    sweeps: Sweeps {
        unswept: Bytes(48 << 10),
        thin_side: 6,
        thin_unswept: Bytes(192 << 10),
        conflicting_a_rows: 8,
        across_most_rows: 128,
        conflicting_b_most_rows: 32,
        resident_b: Bytes(256 << 10),
        packed_most_steps: 96,
        deep_block: Bytes(32 << 10),
        slab: Bytes(256 << 10),
        ..AVX512.sweeps
    },
    symmetric: Symmetric { banded_largest_a: Bytes(40 << 10), ..AVX512.symmetric },
    // A block of B that fits L2 beats a larger one in L3.
    blocks: Blocks { l3_depth: 384, l3_most_entries: 96 << 10, ..AVX512.blocks },
    dots: Dots {
        unprefetched_a: Bytes(64 << 10),
        sum_share_of_l1: Ratio::new(1, 3),
        a_share_of_l1: Ratio::new(1, 4),
        ..AVX512.dots
    },
    ..AVX512
};

#[cfg(all(target_arch = "aarch64", target_feature = "neon", not(test)))]
pub(crate) const NEON: Tuning = PORTABLE;

pub(crate) const PORTABLE: Tuning = Tuning {
    // The kernel for small products neither unrolls nor multiplies by lane, so it gets only the smallest.
    small: Small { most_work: Bytes(8 << 10), narrow_row: Bytes(32), narrow_most_steps: 16, ..AVX2.small },
    // Cores with vectors of 16 bytes often have twice as many units for them.
    threads: Threads { least_shared_work: 1 << 18, least_work_in_burst: 3 << 15, ..AVX2.threads },
    // Sweeps and the other plans for cold operands have been timed only on x86-64.
    sweeps: Sweeps { unswept: Bytes(usize::MAX), thin_unswept: Bytes(usize::MAX), ..AVX2.sweeps },
    room: Room { taken_as_hot: Bytes(usize::MAX), ..AVX2.room },
    ..AVX2
};
