//! Finds what could go wrong under any eviction, speculative fill and timing of DMA.
//!
//! A cacheable line may be present or absent at any moment, so presence is not tracked. What is tracked is the worst
//! that may be true of each byte, and only a store, a transfer or maintenance changes that.

use heapless::VecView;

use super::map::Piece;
use super::{Caching, Hazard, HazardKind, Operation, Report};
use crate::cache::Maintenance;
use crate::kit::declared::Declared;
use crate::kit::{Extent, KitError};

/// Where a byte's newest value is, in the worst case.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Newest {
    /// No buffer holds the byte.
    Undeclared,
    /// Memory has it, and so does any cached copy.
    Everywhere,
    /// Only a dirty line has it.
    InCache,
    /// Memory has it, but the cache may hold an older copy that was never invalidated.
    BehindOldCopy,
    /// Memory has it, but a speculative fill may have cached an older copy.
    BehindSpeculation,
    /// It is lost, because an invalidate dropped it.
    Discarded,
    /// It is lost, because a store dirtied a stale copy of its line, which was then written back.
    Overwritten,
}

impl Newest {
    fn is_behind_copy(self) -> bool {
        matches!(self, Self::BehindOldCopy | Self::BehindSpeculation)
    }

    /// A loss is harmless if the byte is written again, so it waits to be reported until it is read or the test ends.
    fn loss(self) -> Option<(HazardKind, Operation)> {
        match self {
            Self::Discarded => Some((HazardKind::DirtyDiscarded, Operation::Invalidate)),
            Self::Overwritten => Some((HazardKind::EvictionOverwrite, Operation::Store)),
            _ => None,
        }
    }
}

/// Which way a transfer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    FromMemory,
    ToMemory,
}

#[derive(Clone, Copy)]
pub(super) struct ByteState {
    newest: Newest,
    /// The transfers in flight that have yet to read it, and to write it.
    readers: u8,
    writers: u8,
}

impl ByteState {
    pub const UNDECLARED: Self = Self { newest: Newest::Undeclared, readers: 0, writers: 0 };

    fn transfers(&mut self, flow: Flow) -> &mut u8 {
        match flow {
            Flow::FromMemory => &mut self.readers,
            Flow::ToMemory => &mut self.writers,
        }
    }

    fn in_flight(self) -> bool {
        self.readers > 0 || self.writers > 0
    }
}

/// The last thing that the CPU did to a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineState {
    /// It may be cached, but is not dirty.
    Clean,
    /// It may be dirty.
    Dirty,
    /// It was invalidated and not accessed since.
    Invalidated,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Other,
    /// DMA has been set to write into the buffer, so invalidating it is meant to drop what the CPU left there.
    Receiver,
}

pub(super) struct Checker<'r> {
    pub buffers: &'r mut VecView<Declared<Role>>,
    pub found: Report,
    lines: &'r mut [LineState],
    bytes: &'r mut [ByteState],
}

impl<'r> Checker<'r> {
    pub fn new(
        buffers: &'r mut VecView<Declared<Role>>,
        lines: &'r mut [LineState],
        bytes: &'r mut [ByteState],
    ) -> Self {
        buffers.clear();
        lines.fill(LineState::Clean);
        bytes.fill(ByteState::UNDECLARED);
        Self { buffers, found: Report::new(), lines, bytes }
    }

    pub fn declare(&mut self, piece: &Piece) {
        self.bytes[piece.cells.clone()].iter_mut().for_each(|byte| byte.newest = Newest::Everywhere);
    }

    /// Refuses an extent with a byte that no buffer holds.
    pub fn require_declared(&self, extent: Extent, pieces: impl Iterator<Item = Piece>) -> Result<(), KitError> {
        let mut rest = extent;
        for piece in pieces {
            let declared = |cell: &usize| self.bytes[*cell].newest != Newest::Undeclared;
            if piece.address(piece.cells.start) == rest.address {
                rest = rest.skip(piece.cells.clone().take_while(declared).count());
            }
        }
        if rest.bytes == 0 { Ok(()) } else { Err(KitError::Undeclared(rest.address)) }
    }

    /// Refuses a transfer that would overflow the count of transfers in flight at a byte.
    pub fn require_room(&mut self, piece: &Piece, flow: Flow) -> Result<(), KitError> {
        let full = piece.cells.clone().find(|&cell| *self.bytes[cell].transfers(flow) == u8::MAX);
        full.map_or(Ok(()), |cell| Err(KitError::TooManyTransfers(piece.address(cell))))
    }

    pub fn load(&mut self, piece: &Piece) {
        for cell in piece.cells.clone() {
            let byte = self.bytes[cell];
            match byte.newest {
                _ if byte.writers > 0 => self.flag(piece, cell, HazardKind::Race, Operation::Load),
                Newest::BehindOldCopy => self.flag(piece, cell, HazardKind::StaleRead, Operation::Load),
                Newest::BehindSpeculation => self.flag(piece, cell, HazardKind::SpeculativeFill, Operation::Load),
                _ => self.flag_loss(piece, cell),
            }
        }
        self.replace_line_state(piece, LineState::Invalidated, LineState::Clean);
    }

    pub fn store(&mut self, piece: &Piece) {
        let write_back = piece.caching == Caching::WriteBack;
        for cell in piece.cells.clone() {
            if self.bytes[cell].in_flight() {
                self.flag(piece, cell, HazardKind::Race, Operation::Store);
            }
            self.bytes[cell].newest = if write_back { Newest::InCache } else { Newest::Everywhere };
        }
        self.lines[piece.line_index] = if write_back { LineState::Dirty } else { LineState::Clean };
        if !write_back {
            return;
        }
        // The whole line may now be written back, with whatever else in it is out of date.
        for cell in piece.line_cells.clone() {
            let byte = self.bytes[cell];
            if byte.writers > 0 {
                self.flag(piece, cell, HazardKind::EvictionOverwrite, Operation::Store);
            } else if byte.newest.is_behind_copy() {
                self.bytes[cell].newest = Newest::Overwritten;
                if byte.readers > 0 {
                    self.flag_loss(piece, cell);
                }
            }
        }
    }

    /// `named` is the extent that was asked for, or `None` for the whole cache.
    pub fn maintain(&mut self, piece: &Piece, operation: Maintenance, named: Option<Extent>) {
        for cell in piece.line_cells.clone() {
            self.bytes[cell].newest = match (self.bytes[cell].newest, operation) {
                (Newest::InCache, Maintenance::Invalidate) => self.discard(piece, cell, named),
                (Newest::InCache, _) => Newest::Everywhere,
                (newest, _) if newest.is_behind_copy() && operation != Maintenance::Clean => Newest::Everywhere,
                (newest, _) => newest,
            };
        }
        match operation {
            Maintenance::Clean => self.replace_line_state(piece, LineState::Dirty, LineState::Clean),
            _ => self.lines[piece.line_index] = LineState::Invalidated,
        }
    }

    /// Dropping dirty data of the buffer that is being invalidated may be intended. Dropping a neighbour's never is.
    fn discard(&mut self, piece: &Piece, cell: usize, named: Option<Extent>) -> Newest {
        let owner = self.owner(piece.address(cell));
        let operation = match named {
            Some(named) if owner.is_some_and(|owner| owner.extent.overlaps(named)) => return Newest::Discarded,
            Some(_) => Operation::Invalidate,
            None => Operation::InvalidateAll,
        };
        self.flag(piece, cell, HazardKind::DirtyDiscarded, operation);
        Newest::Everywhere
    }

    /// Starts a transfer, which from now on may move any of these bytes at any moment.
    pub fn begin(&mut self, piece: &Piece, flow: Flow) {
        let dirty = self.lines[piece.line_index] == LineState::Dirty;
        for cell in piece.cells.clone() {
            let byte = self.bytes[cell];
            match flow {
                Flow::FromMemory if byte.writers > 0 => self.flag(piece, cell, HazardKind::Race, Operation::DmaRead),
                Flow::FromMemory if byte.newest == Newest::InCache => {
                    self.flag(piece, cell, HazardKind::MissingClean, Operation::DmaRead);
                }
                Flow::FromMemory => self.flag_loss(piece, cell),
                Flow::ToMemory if byte.in_flight() => self.flag(piece, cell, HazardKind::Race, Operation::DmaWrite),
                Flow::ToMemory if dirty => self.flag(piece, cell, HazardKind::EvictionOverwrite, Operation::DmaWrite),
                Flow::ToMemory => {}
            }
            *self.bytes[cell].transfers(flow) += 1;
        }
    }

    pub fn mark_receivers(&mut self, extent: Extent) {
        let receivers = self.buffers.iter_mut().filter(|buffer| buffer.extent.overlaps(extent));
        receivers.for_each(|buffer| buffer.state = Role::Receiver);
    }

    /// Records that DMA has written these bytes, now or at any time since the transfer began.
    pub fn written(&mut self, piece: &Piece) {
        let newest = match (piece.caching, self.lines[piece.line_index]) {
            (Caching::Uncached, _) => Newest::Everywhere,
            (_, LineState::Invalidated) => Newest::BehindSpeculation,
            _ => Newest::BehindOldCopy,
        };
        self.bytes[piece.cells.clone()].iter_mut().for_each(|byte| byte.newest = newest);
    }

    /// A transfer is done with these bytes.
    pub fn release(&mut self, piece: &Piece, flow: Flow) {
        self.bytes[piece.cells.clone()].iter_mut().for_each(|byte| *byte.transfers(flow) -= 1);
    }

    /// Adds the losses that nothing has read yet.
    pub fn add_unread_losses(&self, piece: &Piece, report: &mut Report) {
        for cell in piece.cells.clone() {
            let (byte, address) = (self.bytes[cell], piece.address(cell));
            let Some((kind, operation)) = byte.newest.loss().filter(|_| byte.writers == 0) else { continue };
            let Some(owner) = self.owner(address) else { continue };
            if !(byte.newest == Newest::Discarded && owner.state == Role::Receiver) {
                report.add(owner.hazard(address, kind, operation));
            }
        }
    }

    fn replace_line_state(&mut self, piece: &Piece, old: LineState, new: LineState) {
        if self.lines[piece.line_index] == old {
            self.lines[piece.line_index] = new;
        }
    }

    fn owner(&self, address: usize) -> Option<&Declared<Role>> {
        self.buffers.iter().find(|buffer| buffer.holds(address))
    }

    fn flag_loss(&mut self, piece: &Piece, cell: usize) {
        if let Some((kind, operation)) = self.bytes[cell].newest.loss() {
            self.flag(piece, cell, kind, operation);
        }
    }

    fn flag(&mut self, piece: &Piece, cell: usize, kind: HazardKind, operation: Operation) {
        let address = piece.address(cell);
        if let Some(hazard) = self.owner(address).map(|owner| owner.hazard(address, kind, operation)) {
            self.found.add(hazard);
        }
    }
}

impl Declared<Role> {
    fn hazard(&self, address: usize, kind: HazardKind, operation: Operation) -> Hazard {
        let offset = address - self.extent.address;
        Hazard { kind, buffer: self.name, offset, end: offset + 1, operation }
    }
}
