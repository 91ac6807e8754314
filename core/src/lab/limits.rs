//! The laboratory's limits. They keep every result exact in 64-bit integers, and a product exact in 32-bit ones.

/// The largest dimension of a matrix.
pub const DIMENSION: usize = 64;
/// The longest vector.
pub const LENGTH: usize = 4096;
/// The largest extent of a tile or leaf.
pub const TILE: usize = 64;
/// The most words in a line.
pub const LINE_WORDS: usize = 64;
/// The most frames.
pub const FRAMES: usize = 128;
/// The most padding after a row or column.
pub const PAD: usize = 64;
/// The largest magnitude of an entry or weight that is multiplied.
pub const FACTOR: u32 = 1000;
/// The largest magnitude of an entry that is transposed.
pub const ENTRY: u32 = 1_000_000;
