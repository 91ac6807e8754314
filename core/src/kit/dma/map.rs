//! Maps the cache lines that the buffers touch, at any addresses, to consecutive places in the rig's storage.

use core::ops::Range;

use heapless::VecView;

use crate::cache::Caching;
use crate::kit::{Extent, KitError};

pub(super) struct Line {
    address: usize,
    /// The line's index in the storage. It doesn't change when lines with lower addresses are added.
    index: usize,
    caching: Caching,
}

/// The part of an extent that lies in one line. A cell is a byte's place in the storage.
pub(super) struct Piece {
    pub line_index: usize,
    pub caching: Caching,
    pub cells: Range<usize>,
    pub line_cells: Range<usize>,
    line_address: usize,
}

impl Piece {
    /// The declared address of a cell in this line.
    pub fn address(&self, cell: usize) -> usize {
        self.line_address + (cell - self.line_cells.start)
    }
}

pub(super) struct Map<'r> {
    /// In order of address.
    lines: &'r mut VecView<Line>,
    line_bytes: usize,
}

impl<'r> Map<'r> {
    pub fn new(lines: &'r mut VecView<Line>, line_bytes: usize) -> Self {
        lines.clear();
        Self { lines, line_bytes }
    }

    /// Adds all the lines of a buffer. On an error it adds none.
    pub fn add(&mut self, buffer: &'static str, extent: Extent, caching: Caching) -> Result<(), KitError> {
        if self.pieces(extent).any(|piece| piece.caching != caching) {
            return Err(KitError::MixedCaching(buffer));
        }
        let whole = extent.whole_lines(self.line_bytes);
        let new = whole.bytes.div_ceil(self.line_bytes) - self.pieces(extent).count();
        let (needed, capacity) = (self.lines.len().saturating_add(new), self.lines.capacity());
        let too_few = KitError::TooFewLines { needed, capacity };
        if needed > capacity {
            return Err(too_few);
        }
        for address in whole.addresses().step_by(self.line_bytes) {
            if let Err(position) = self.lines.binary_search_by_key(&address, |line| line.address) {
                let line = Line { address, index: self.lines.len(), caching };
                self.lines.insert(position, line).map_err(|_| too_few)?;
            }
        }
        Ok(())
    }

    /// The pieces of `extent` in rising order, without those in lines that no buffer touches.
    pub fn pieces(&self, extent: Extent) -> impl Iterator<Item = Piece> {
        let (wanted, line_bytes) = (extent.addresses(), self.line_bytes);
        let first = self.lines.partition_point(|line| line.address + (line_bytes - 1) < wanted.start);
        self.lines[first..].iter().map_while(move |line| {
            let start = wanted.start.saturating_sub(line.address);
            let end = wanted.end.saturating_sub(line.address).min(line_bytes);
            let base = line.index * line_bytes;
            (start < end).then(|| Piece {
                line_index: line.index,
                caching: line.caching,
                cells: base + start..base + end,
                line_cells: base..base + line_bytes,
                line_address: line.address,
            })
        })
    }
}
