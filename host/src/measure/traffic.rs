//! Products through simulated caches, with addresses and no data.

use tilewright_core::cache::{CacheConfig, Direction, Hierarchy, Probe, Slot};
use tilewright_core::kernel::matmul::{Body, Matmul};
use tilewright_core::matrix::{Matrix, Operand, OperandMut, RowMajor};
use tilewright_core::memory::{AccessKind, Addressed, Memory, Source, Span, Target};
use tilewright_core::schedule::{Shape, Tile};
use tilewright_core::{Element, ShapeError};

use super::Result;
use super::operands::PAGE;
use super::results::PredictedTraffic;
use crate::Engine;
use crate::gemm::product;
use crate::gemm::schedule::Schedule;
use crate::gemm::trace::{self, PackedTrace, RowStrides};

/// How words map to the bytes that a cache sees.
#[derive(Clone, Copy, Debug)]
pub enum Word {
    /// A word has so many.
    Bytes(u32),
    /// So many words share the place of one `f64`. As a line of the cache, that gives lines of any length.
    InLinesOf(usize),
}

impl Word {
    #[inline(always)]
    fn address(self, index: usize) -> u64 {
        match self {
            Self::Bytes(each) => index as u64 * u64::from(each),
            Self::InLinesOf(words) => (index / words) as u64 * 8,
        }
    }

    #[inline(always)]
    fn bytes(self) -> u32 {
        match self {
            Self::Bytes(each) => each,
            Self::InLinesOf(_) => 8,
        }
    }

    pub fn words(self, bytes: u64) -> u64 {
        match self {
            Self::Bytes(each) => bytes / u64::from(each),
            Self::InLinesOf(words) => bytes / 8 * words as u64,
        }
    }
}

/// Where row-major A, B and C lie: one after another from address 0.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub shape: Shape,
    /// Unused words after each row.
    pub pad: usize,
    /// Each operand starts at a multiple of this many words.
    pub alignment: usize,
    pub word: Word,
}

impl Placement {
    /// As the operands that are timed lie.
    pub fn native(shape: Shape, pad: usize) -> Self {
        Self { shape, pad, alignment: PAGE, word: Word::Bytes(size_of::<f64>() as u32) }
    }

    /// The words at which A, B and C start, and the first that is free.
    pub fn starts(&self) -> [usize; 4] {
        let [a, b, c] =
            self.shape.operands().map(|size| (size.rows * (size.cols + self.pad)).next_multiple_of(self.alignment));
        [0, a, a + b, a + b + c]
    }

    /// How the tuned GEMM cuts this product.
    pub fn packed_schedule(&self, engine: Engine) -> Schedule {
        self.packed_trace(engine, self.shape).schedule
    }

    fn packed_trace(&self, engine: Engine, Shape { rows, inner, cols }: Shape) -> PackedTrace {
        let [a, b, c] = self.shape.operands().map(|size| size.cols + self.pad);
        PackedTrace::new::<f64>(&engine, product::Shape { rows, inner, cols }, RowStrides { a, b, c })
    }
}

/// Cold caches, with placed operands below them.
pub struct Model<'s> {
    caches: Hierarchy<'s, Streams>,
    placement: Placement,
}

impl<'s> Model<'s> {
    /// `slots` is storage, which can serve one model after another.
    pub fn new(levels: &[CacheConfig], placement: Placement, slots: &'s mut Vec<Slot>) -> Result<Self> {
        slots.resize(levels.iter().map(CacheConfig::lines).sum(), Slot::EMPTY);
        let [.., after_c] = placement.starts();
        let streams = Streams { start: placement.word.address(after_c), bytes: vec![0; levels.len()] };
        Ok(Self { caches: Hierarchy::new(levels, slots, streams)?, placement })
    }

    /// Runs `kernel` on a part of the product.
    pub fn run(&mut self, kernel: &impl Matmul, part: Tile) -> Result {
        let Placement { shape: Shape { rows, inner, cols }, pad, .. } = self.placement;
        let [a, b, c, end] = self.placement.starts();
        let (a, b, mut c) = (Span::<()>::new(a, b - a), Span::new(b, c - b), Span::new(c, end - c));
        let a = Matrix::with_layout(&a, rows, inner, RowMajor::with_stride(inner + pad))?;
        let b = Matrix::with_layout(&b, inner, cols, RowMajor::with_stride(cols + pad))?;
        let mut c = Matrix::with_layout(&mut c, rows, cols, RowMajor::with_stride(cols + pad))?;
        let (a, b) = (a.sub_view(part.rows(), part.inner())?, b.sub_view(part.inner(), part.cols())?);
        Ok(kernel.run(self, a, b, c.sub_view_mut(part.rows(), part.cols())?)?)
    }

    pub fn fill_packing_buffers(&mut self, engine: Engine) {
        let (trace, [.., start]) = (self.placement.packed_trace(engine, self.placement.shape), self.placement.starts());
        let words = trace.length(trace::Operand::PackedA) + trace.length(trace::Operand::PackedB);
        (start..start + words).for_each(|word| self.store_at(word, ()));
    }

    /// Runs the tuned GEMM on the leading `part` of the product, with its buffers after C.
    pub fn run_packed(&mut self, engine: Engine, part: Shape) {
        if part.is_empty() {
            return;
        }
        let mut trace = self.placement.packed_trace(engine, part);
        trace.schedule = self.placement.packed_schedule(engine);
        let [a, b, c, packed_a] = self.placement.starts();
        let packed_b = packed_a + trace.length(trace::Operand::PackedA);
        trace.run([a, b, c, packed_a, packed_b], self);
    }

    /// Writes every dirty line back, and tells each level's traffic.
    pub fn finish(&mut self) -> Vec<PredictedTraffic> {
        self.caches.flush();
        let traffic = self.caches.counts().zip(&self.caches.probe().bytes).map(|(level, &streamed_bytes)| {
            PredictedTraffic { misses: level.misses, bytes: level.bytes_in + level.bytes_out, streamed_bytes }
        });
        traffic.collect()
    }

    #[inline(always)]
    fn access(&mut self, kind: AccessKind, index: usize) {
        let word = self.placement.word;
        self.caches.access(kind, word.address(index), word.bytes());
    }
}

/// Each level's traffic from the address `start` on.
struct Streams {
    start: u64,
    bytes: Vec<u64>,
}

impl Probe for Streams {
    #[inline(always)]
    fn traffic(&mut self, level: usize, _: Direction, address: u64, bytes: u32) {
        if address >= self.start {
            self.bytes[level] += u64::from(bytes);
        }
    }
}

impl Memory for Model<'_> {}

impl Addressed<()> for Model<'_> {
    #[inline(always)]
    fn load_at(&mut self, word: usize) {
        self.access(AccessKind::Load, word);
    }

    #[inline(always)]
    fn store_at(&mut self, word: usize, (): ()) {
        self.access(AccessKind::Store, word);
    }

    fn outside(&mut self) {
        unreachable!("the built-in kernels keep within their operands")
    }
}

/// The `Rows` body, less the accesses that only touch again the lines of B and C that were just touched.
pub struct RowsByLine {
    pub line_words: usize,
}

impl Body for RowsByLine {
    #[inline(always)]
    fn run<M: Memory, T: Element>(
        &self,
        memory: &mut M,
        a: impl Source<M, T>,
        b: impl Source<M, T>,
        mut c: impl Target<M, T>,
    ) -> Result<(), ShapeError> {
        let cols = c.cols();
        for i in 0..a.rows() {
            for k in 0..a.cols() {
                memory.load(&a, (i, k));
                // The last step stops at the last column, which may lie in one more line.
                for j in (0..cols + self.line_words - 1).step_by(self.line_words).map(|j| j.min(cols - 1)) {
                    memory.load(&b, (k, j));
                    let sum = memory.load(&c, (i, j));
                    memory.store(&mut c, (i, j), sum);
                }
            }
        }
        Ok(())
    }
}
