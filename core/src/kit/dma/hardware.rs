//! Carries the data through a real cache, which an adversary may disturb.
//!
//! An eviction or a fill between two operations on a line only has an effect at the second. So the adversary acts just
//! before each operation.

use super::Caching;
use super::checker::Flow;
use super::map::Piece;
use crate::cache::{Cache, Maintenance};

/// When DMA moves a byte. A test says so only afterwards, but it may have been at any time since the transfer began.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Timing {
    Idle,
    /// It was read as the transfer began, with this value.
    ReadEarly(u8),
    /// It is yet to be written.
    Awaited,
    /// It was written early, and a write-back has already replaced it.
    Replaced,
    /// It was written behind a line that has stayed in the cache since.
    Written,
}

/// The chance that the adversary acts, in 64ths.
#[derive(Clone, Copy)]
enum Odds {
    /// For an action that corrupts data if there is a hazard.
    Aimed = 48,
    /// For an action at a random moment.
    Stray = 2,
}

/// A linear congruential generator, with the constants of Knuth's MMIX.
pub(super) struct Adversary(u64);

impl Adversary {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    fn strikes(&mut self, odds: Odds) -> bool {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 >> 58 < odds as u64
    }
}

/// The cache's addresses are cells, which the map keeps in range. It is write-back throughout: a write-through line
/// is one whose stores also go to memory, and which is never cleaned.
pub(super) struct Hardware<'r> {
    cache: Cache<'r, u8>,
    timings: &'r mut [Timing],
    adversary: Option<Adversary>,
}

impl<'r> Hardware<'r> {
    pub fn new(mut cache: Cache<'r, u8>, timings: &'r mut [Timing], adversary: Option<Adversary>) -> Self {
        cache.backing_mut().fill(0);
        timings.fill(Timing::Idle);
        Self { cache, timings, adversary }
    }

    pub fn load<'a>(&mut self, piece: &Piece, into: impl Iterator<Item = &'a mut u8>) {
        self.disturb(piece);
        self.fill(piece);
        for (cell, byte) in piece.cells.clone().zip(into) {
            *byte = self.peek(piece, cell);
        }
    }

    /// What a load would find, without any of a load's effects.
    pub fn peek(&self, piece: &Piece, cell: usize) -> u8 {
        if piece.caching.is_cached() { self.cache.peek(cell).unwrap_or_default() } else { self.cache.backing()[cell] }
    }

    /// Prepares the line for a change of its caching to `caching`. A copy stays in the cache, but stops being dirty.
    pub fn set_caching(&mut self, piece: &Piece, caching: Caching) {
        if self.strikes(Odds::Aimed) {
            self.fill(piece);
        }
        if piece.caching != Caching::WriteBack || caching != Caching::WriteBack {
            self.cache.forget_dirt(piece.line_cells.start);
        }
    }

    pub fn store(&mut self, piece: &Piece, bytes: impl Iterator<Item = u8>) {
        self.disturb(piece);
        for (cell, byte) in piece.cells.clone().zip(bytes) {
            if piece.caching != Caching::Uncached {
                self.cache.store(cell, byte).ok();
            }
            if piece.caching != Caching::WriteBack {
                self.cache.backing_mut()[cell] = byte;
            }
        }
    }

    pub fn maintain(&mut self, piece: &Piece, operation: Maintenance) {
        self.disturb(piece);
        if operation == Maintenance::Invalidate {
            self.evict_over_dma(piece);
        }
        self.apply(piece, operation);
    }

    pub fn begin(&mut self, piece: &Piece, flow: Flow) {
        self.disturb(piece);
        self.evict_over_dma(piece);
        let early = self.strikes(Odds::Aimed);
        for cell in piece.cells.clone() {
            self.timings[cell] = match flow {
                Flow::ToMemory => Timing::Awaited,
                Flow::FromMemory if early => Timing::ReadEarly(self.cache.backing()[cell]),
                Flow::FromMemory => Timing::Idle,
            };
        }
    }

    pub fn dma_read<'a>(&mut self, piece: &Piece, into: impl Iterator<Item = &'a mut u8>) {
        self.disturb(piece);
        for (cell, byte) in piece.cells.clone().zip(into) {
            *byte = match self.timings[cell] {
                Timing::ReadEarly(value) => value,
                _ => self.cache.backing()[cell],
            };
        }
    }

    pub fn dma_write(&mut self, piece: &Piece, bytes: impl Iterator<Item = u8>) {
        self.disturb(piece);
        if self.strikes(Odds::Aimed) {
            self.fill(piece);
        }
        for (cell, byte) in piece.cells.clone().zip(bytes) {
            if self.timings[cell] != Timing::Replaced {
                self.cache.backing_mut()[cell] = byte;
            }
            self.timings[cell] = Timing::Written;
        }
    }

    fn strikes(&mut self, odds: Odds) -> bool {
        self.adversary.as_mut().is_some_and(|adversary| adversary.strikes(odds))
    }

    fn disturb(&mut self, piece: &Piece) {
        if self.strikes(Odds::Stray) {
            self.apply(piece, Maintenance::CleanInvalidate);
        }
        if self.strikes(Odds::Stray) {
            self.fill(piece);
        }
    }

    /// Evicts a dirty line that DMA writes to. Evicting any other dirty line would do no harm.
    fn evict_over_dma(&mut self, piece: &Piece) {
        let exposed = |timing: &Timing| matches!(timing, Timing::Awaited | Timing::Written);
        if self.is_dirty(piece)
            && self.timings[piece.line_cells.clone()].iter().any(exposed)
            && self.strikes(Odds::Aimed)
        {
            self.apply(piece, Maintenance::CleanInvalidate);
        }
    }

    fn fill(&mut self, piece: &Piece) {
        if piece.caching != Caching::Uncached {
            self.cache.load(piece.line_cells.start).ok();
        }
    }

    fn is_dirty(&self, piece: &Piece) -> bool {
        piece.caching == Caching::WriteBack
            && self.cache.resident(piece.line_cells.start).is_some_and(|line| line.dirty)
    }

    fn apply(&mut self, piece: &Piece, operation: Maintenance) {
        if operation != Maintenance::Invalidate && self.is_dirty(piece) {
            if self.strikes(Odds::Aimed) {
                self.retime(piece, Timing::Awaited, Timing::Replaced);
            }
            self.cache.maintain(Maintenance::Clean, piece.line_cells.clone());
        }
        if operation != Maintenance::Clean {
            self.cache.maintain(Maintenance::Invalidate, piece.line_cells.clone());
            self.retime(piece, Timing::Written, Timing::Idle);
        }
    }

    fn retime(&mut self, piece: &Piece, old: Timing, new: Timing) {
        let timings = self.timings[piece.line_cells.clone()].iter_mut();
        timings.filter(|timing| **timing == old).for_each(|timing| *timing = new);
    }
}
