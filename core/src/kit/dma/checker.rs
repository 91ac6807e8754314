//! Finds what could go wrong under any eviction, speculative fill and timing of DMA.
//!
//! A cacheable line may be present or absent at any moment, so presence is not tracked. What is tracked is the worst
//! that may be true of each byte, and only a store, a transfer or maintenance changes that.
//!
//! These rules serve both the kit's tests and the emulator of firmware. Each brings its own storage, and its own [`Findings`].

use super::map::Piece;
use super::{Caching, HazardKind, Operation};
use crate::cache::Maintenance;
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
    #[inline]
    fn is_behind_copy(self) -> bool {
        matches!(self, Self::BehindOldCopy | Self::BehindSpeculation)
    }

    /// A loss is harmless if the byte is written again, so it waits to be reported until it is read or the test ends.
    #[inline]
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
pub enum Flow {
    FromMemory,
    ToMemory,
}

/// What starts a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// A write to a register. The model doesn't see that, so it takes it to come after all earlier stores.
    Register,
    /// A write to a register that earlier stores may overtake, such as one that announces new descriptors.
    Doorbell,
    /// The store of a word in this line, which hands a descriptor to a device.
    HandOver { line_index: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ByteState {
    newest: Newest,
    /// The transfers in flight that have yet to read it, and to write it.
    readers: u8,
    writers: u8,
    ordering: Ordering,
    /// Whether it says who owns a descriptor, so that the CPU may poll it while the device may write it.
    is_polled: bool,
}

/// What a byte's last access may still be overtaken by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ordering {
    /// Nothing has written it yet.
    Untouched,
    Settled,
    /// The CPU has stored it since the last barrier.
    Stored,
    /// A clean has begun to write it back, and no barrier has waited for that.
    Cleaned,
    /// A ring's device has written it, and the CPU has yet to read a status that says so.
    #[cfg_attr(not(feature = "model"), expect(dead_code))]
    Delivered,
    /// The CPU has read such a status, with no barrier since.
    Announced,
}

/// A hazard at one byte.
#[derive(Clone, Copy)]
pub struct Finding<S> {
    pub kind: HazardKind,
    pub operation: Operation,
    pub address: usize,
    /// Where that operation is, and where the earlier one is that set the hazard up.
    pub at: Option<S>,
    pub after: Option<S>,
}

/// Knows which buffer holds a byte, and takes what the checker finds.
pub trait Findings {
    /// The place of an operation.
    type Site: Copy + PartialEq;

    /// Whether a byte belongs to a buffer that an invalidate of `named` is meant for.
    fn is_meant(&self, address: usize, named: Extent) -> bool;

    fn add(&mut self, finding: Finding<Self::Site>);
}

/// Which accesses a barrier keeps in order.
#[derive(Clone, Copy)]
pub struct Barrier {
    pub after_stores: bool,
    pub after_loads: bool,
}

impl Barrier {
    pub const FULL: Self = Self { after_stores: true, after_loads: true };
}

impl ByteState {
    pub const UNDECLARED: Self =
        Self { newest: Newest::Undeclared, readers: 0, writers: 0, ordering: Ordering::Untouched, is_polled: false };

    #[inline]
    fn transfers(&mut self, flow: Flow) -> &mut u8 {
        match flow {
            Flow::FromMemory => &mut self.readers,
            Flow::ToMemory => &mut self.writers,
        }
    }

    #[inline]
    fn in_flight(self) -> bool {
        self.readers > 0 || self.writers > 0
    }
}

/// The last thing that the CPU did to a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LineState {
    /// It may be cached, but is not dirty.
    Clean,
    /// It may be dirty.
    Dirty,
    /// It was invalidated and not accessed since.
    Invalidated,
}

/// What is known of one line.
#[derive(Clone, Copy)]
pub struct LineRecord<S> {
    state: LineState,
    /// Whether a copy may remain from a time when the line was cacheable.
    lingers: bool,
    /// Whether any of its bytes awaits a barrier.
    is_unsettled: bool,
    /// The last two stores, the start of the last transfer, and the last operation that lost some of its data.
    stored_at: Option<S>,
    earlier_store_at: Option<S>,
    begun_at: Option<S>,
    lost_at: Option<S>,
}

impl<S> LineRecord<S> {
    pub const UNUSED: Self = Self {
        state: LineState::Clean,
        lingers: false,
        is_unsettled: false,
        stored_at: None,
        earlier_store_at: None,
        begun_at: None,
        lost_at: None,
    };
}

pub struct Checker<'r, F: Findings> {
    pub findings: F,
    /// The operation that is being checked, and the last load of a status that a device had written.
    pub at: Option<F::Site>,
    announced_at: Option<F::Site>,
    lines: &'r mut [LineRecord<F::Site>],
    bytes: &'r mut [ByteState],
}

impl<'r, F: Findings> Checker<'r, F> {
    /// Goes on from the state that the storage holds.
    pub fn new(findings: F, lines: &'r mut [LineRecord<F::Site>], bytes: &'r mut [ByteState]) -> Self {
        Self { findings, at: None, announced_at: None, lines, bytes }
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
                _ if byte.writers > 0 && !byte.is_polled => self.flag(piece, cell, HazardKind::Race, Operation::Load),
                _ if byte.newest.is_behind_copy() && piece.caching == Caching::Uncached => {
                    self.flag_early_load(piece, cell)
                }
                Newest::BehindOldCopy => self.flag(piece, cell, HazardKind::StaleRead, Operation::Load),
                Newest::BehindSpeculation => self.flag(piece, cell, HazardKind::SpeculativeFill, Operation::Load),
                Newest::Discarded | Newest::Overwritten => self.flag_loss(piece, cell),
                _ => self.flag_early_load(piece, cell),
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
            self.bytes[cell].ordering = Ordering::Stored;
            self.bytes[cell].newest = match piece.caching {
                Caching::WriteBack => Newest::InCache,
                Caching::Uncached if self.lines[piece.line_index].lingers => Newest::BehindOldCopy,
                _ => Newest::Everywhere,
            };
        }
        let line = &mut self.lines[piece.line_index];
        (line.earlier_store_at, line.stored_at) = (line.stored_at, self.at);
        (line.state, line.is_unsettled) = (if write_back { LineState::Dirty } else { LineState::Clean }, true);
        if !write_back {
            return;
        }
        // The whole line may now be written back, with whatever else in it is out of date.
        for cell in piece.line_cells.clone() {
            let byte = self.bytes[cell];
            if byte.writers > 0 {
                self.flag(piece, cell, HazardKind::EvictionOverwrite, Operation::Store);
            } else if byte.newest.is_behind_copy() {
                (self.bytes[cell].newest, self.lines[piece.line_index].lost_at) = (Newest::Overwritten, self.at);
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
            _ => {
                let line = &mut self.lines[piece.line_index];
                (line.state, line.lingers) = (LineState::Invalidated, false);
            }
        }
    }

    /// Call this before a clean that has no barrier of its own. Its write-back is complete only at the next barrier.
    pub fn start_write_back(&mut self, piece: &Piece) {
        let dirty = self.bytes[piece.line_cells.clone()].iter_mut().filter(|byte| byte.newest == Newest::InCache);
        dirty.for_each(|byte| byte.ordering = Ordering::Cleaned);
        self.lines[piece.line_index].is_unsettled = true;
    }

    /// Whether the CPU's loads and stores of this line can have no hazard, so that a caller may skip the loads and
    /// check the stores later.
    pub fn is_quiet(&self, piece: &Piece) -> bool {
        let is_quiet = |byte: &ByteState| {
            matches!(byte.newest, Newest::Everywhere | Newest::InCache)
                && !byte.in_flight()
                && byte.ordering != Ordering::Announced
        };
        self.lines[piece.line_index].state != LineState::Invalidated
            && self.bytes[piece.line_cells.clone()].iter().all(is_quiet)
    }

    /// Dropping dirty data of the buffer that is being invalidated may be intended. Dropping a neighbour's never is.
    fn discard(&mut self, piece: &Piece, cell: usize, named: Option<Extent>) -> Newest {
        self.lines[piece.line_index].lost_at = self.at;
        let operation = match named {
            Some(named) if self.findings.is_meant(piece.address(cell), named) => return Newest::Discarded,
            Some(_) => Operation::Invalidate,
            None => Operation::InvalidateAll,
        };
        self.flag(piece, cell, HazardKind::DirtyDiscarded, operation);
        Newest::Everywhere
    }

    /// Starts a transfer, which from now on may move any of these bytes at any moment.
    pub fn begin(&mut self, piece: &Piece, flow: Flow, start: Start) {
        // What lies in the line of the word that hands a descriptor over reaches memory when that word does.
        let goes_along = start == Start::HandOver { line_index: piece.line_index };
        let dirty = self.lines[piece.line_index].state == LineState::Dirty && !goes_along;
        let operation = if flow == Flow::FromMemory { Operation::DmaRead } else { Operation::DmaWrite };
        for cell in piece.cells.clone() {
            let byte = self.bytes[cell];
            match flow {
                _ if piece.is_beyond_dma => self.flag(piece, cell, HazardKind::Unreachable, operation),
                Flow::FromMemory if byte.writers > 0 => self.flag(piece, cell, HazardKind::Race, Operation::DmaRead),
                Flow::FromMemory if byte.newest == Newest::InCache && !goes_along => {
                    self.flag(piece, cell, HazardKind::MissingClean, Operation::DmaRead);
                }
                Flow::FromMemory => self.flag_loss(piece, cell),
                Flow::ToMemory if byte.in_flight() => self.flag(piece, cell, HazardKind::Race, Operation::DmaWrite),
                Flow::ToMemory if dirty => self.flag(piece, cell, HazardKind::EvictionOverwrite, Operation::DmaWrite),
                Flow::ToMemory => {}
            }
            let may_be_overtaken = start != Start::Register && byte.ordering == Ordering::Stored && !dirty;
            if may_be_overtaken || byte.ordering == Ordering::Cleaned {
                self.flag(piece, cell, HazardKind::MissingBarrier, operation);
            }
            self.bytes[cell].is_polled = false;
            *self.bytes[cell].transfers(flow) += 1;
        }
        self.lines[piece.line_index].begun_at = self.at;
    }

    /// Records that DMA has written these bytes, now or at any time since the transfer began.
    pub fn written(&mut self, piece: &Piece) {
        let newest = self.after_dma(piece);
        self.bytes[piece.cells.clone()]
            .iter_mut()
            .for_each(|byte| (byte.newest, byte.ordering) = (newest, Ordering::Settled));
    }

    /// Where the newest value of a byte of this line is, once DMA has written it.
    fn after_dma(&self, piece: &Piece) -> Newest {
        match self.lines[piece.line_index] {
            LineRecord { lingers: false, .. } if piece.caching == Caching::Uncached => Newest::Everywhere,
            LineRecord { state: LineState::Invalidated, .. } => Newest::BehindSpeculation,
            _ => Newest::BehindOldCopy,
        }
    }

    /// Lets the CPU load these bytes while DMA may write them.
    pub fn allow_polling(&mut self, piece: &Piece) {
        self.bytes[piece.cells.clone()].iter_mut().for_each(|byte| byte.is_polled = true);
    }

    pub fn settle(&mut self, piece: &Piece, barrier: Barrier) {
        if !self.lines[piece.line_index].is_unsettled {
            return;
        }
        for byte in &mut self.bytes[piece.line_cells.clone()] {
            if (matches!(byte.ordering, Ordering::Stored | Ordering::Cleaned) && barrier.after_stores)
                || (byte.ordering == Ordering::Announced && barrier.after_loads)
            {
                byte.ordering = Ordering::Settled;
            }
        }
        self.lines[piece.line_index].is_unsettled = !(barrier.after_stores && barrier.after_loads);
    }

    /// Checks the line before its caching changes to `caching`.
    pub fn set_caching(&mut self, piece: &Piece, caching: Caching) {
        for cell in piece.line_cells.clone() {
            if self.bytes[cell].newest == Newest::InCache && caching != Caching::WriteBack {
                self.flag(piece, cell, HazardKind::MissingClean, Operation::SetCaching);
                self.bytes[cell].newest = Newest::Everywhere;
            }
        }
        if caching != Caching::WriteBack {
            self.replace_line_state(piece, LineState::Dirty, LineState::Clean);
        }
        self.lines[piece.line_index].lingers |= piece.caching.is_cached();
    }

    /// Whether an invalidate of this line could drop data that no buffer holds.
    pub fn has_undeclared_neighbour(&self, piece: &Piece) -> bool {
        piece.caching == Caching::WriteBack
            && self.bytes[piece.line_cells.clone()].iter().any(|byte| byte.newest == Newest::Undeclared)
    }

    /// Blames the bytes of `piece` for what an invalidate does to their neighbours.
    pub fn flag_neighbour(&mut self, piece: &Piece) {
        let declared =
            |cells: &core::ops::Range<usize>| cells.clone().any(|cell| self.bytes[cell].newest != Newest::Undeclared);
        for cell in if declared(&piece.cells) { piece.cells.clone() } else { piece.line_cells.clone() } {
            self.flag(piece, cell, HazardKind::UndeclaredNeighbour, Operation::Invalidate);
        }
    }

    /// A transfer is done with these bytes.
    pub fn release(&mut self, piece: &Piece, flow: Flow) {
        self.bytes[piece.cells.clone()]
            .iter_mut()
            .for_each(|byte| *byte.transfers(flow) = byte.transfers(flow).saturating_sub(1));
    }

    /// The losses that nothing has read yet.
    pub fn unread_losses(&self, piece: Piece) -> impl Iterator<Item = Finding<F::Site>> {
        piece.cells.clone().filter_map(move |cell| {
            let (kind, operation) = self.bytes[cell].newest.loss().filter(|_| self.bytes[cell].writers == 0)?;
            Some(self.finding(&piece, cell, kind, operation, self.lines[piece.line_index].lost_at))
        })
    }

    fn replace_line_state(&mut self, piece: &Piece, old: LineState, new: LineState) {
        if self.lines[piece.line_index].state == old {
            self.lines[piece.line_index].state = new;
        }
    }

    fn flag_loss(&mut self, piece: &Piece, cell: usize) {
        if let Some((kind, operation)) = self.bytes[cell].newest.loss() {
            self.flag_at(piece, cell, kind, operation, self.lines[piece.line_index].lost_at);
        }
    }

    fn flag_early_load(&mut self, piece: &Piece, cell: usize) {
        if self.bytes[cell].ordering == Ordering::Announced {
            self.flag(piece, cell, HazardKind::MissingBarrier, Operation::Load);
        }
    }

    fn flag(&mut self, piece: &Piece, cell: usize, kind: HazardKind, operation: Operation) {
        self.flag_at(piece, cell, kind, operation, self.at);
    }

    #[cold]
    fn flag_at(&mut self, piece: &Piece, cell: usize, kind: HazardKind, operation: Operation, at: Option<F::Site>) {
        self.findings.add(self.finding(piece, cell, kind, operation, at));
    }

    fn finding(
        &self,
        piece: &Piece,
        cell: usize,
        kind: HazardKind,
        operation: Operation,
        at: Option<F::Site>,
    ) -> Finding<F::Site> {
        let line = &self.lines[piece.line_index];
        let after = match (kind, operation) {
            (HazardKind::UndeclaredNeighbour | HazardKind::Unreachable, _) => None,
            (HazardKind::MissingBarrier, Operation::Load) => self.announced_at,
            (HazardKind::Race | HazardKind::StaleRead | HazardKind::SpeculativeFill, _) => line.begun_at,
            (HazardKind::EvictionOverwrite, Operation::Store) => line.begun_at,
            _ if line.stored_at == at => line.earlier_store_at,
            _ => line.stored_at,
        };
        Finding { kind, operation, address: piece.address(cell), at, after }
    }
}

/// The rules for descriptors, which change hands through a word in memory.
#[cfg(feature = "model")]
impl<F: Findings> Checker<'_, F> {
    pub fn is_untouched(&self, piece: &Piece) -> bool {
        self.bytes[piece.cells.clone()].iter().all(|byte| byte.ordering == Ordering::Untouched)
    }

    /// Whether a device may write the first of these bytes.
    pub fn is_awaited(&self, piece: &Piece) -> bool {
        self.bytes[piece.cells.start].writers > 0
    }

    /// Starts the transfer that will write an ownership word, which the CPU has just stored.
    pub fn hand_over(&mut self, word: &Piece) {
        // A store that is still on its way would dirty the line again, after the device has seen the word.
        let others =
            word.line_cells.clone().filter(|cell| word.caching == Caching::WriteBack && !word.cells.contains(cell));
        for cell in others {
            if self.bytes[cell].ordering == Ordering::Stored {
                self.flag(word, cell, HazardKind::MissingBarrier, Operation::DmaRead);
            }
        }
        for cell in word.cells.clone() {
            if word.is_beyond_dma {
                self.flag(word, cell, HazardKind::Unreachable, Operation::DmaRead);
            }
            self.bytes[cell].is_polled = true;
            self.bytes[cell].writers = self.bytes[cell].writers.max(1);
        }
        self.lines[word.line_index].begun_at = self.at;
    }

    /// Checks that a device which looks at an ownership word now finds what the CPU stored.
    pub fn require_visible(&mut self, word: &Piece, operation: Operation) {
        for cell in word.cells.clone() {
            match self.bytes[cell] {
                ByteState { newest: Newest::InCache, .. } => self.flag(word, cell, HazardKind::MissingClean, operation),
                ByteState { ordering: Ordering::Stored, .. } if operation == Operation::Doorbell => {
                    self.flag(word, cell, HazardKind::MissingBarrier, operation);
                }
                _ => self.flag_loss(word, cell),
            }
        }
    }

    /// Records that the CPU can learn only from a status that these bytes have been written.
    pub fn deliver(&mut self, piece: &Piece) {
        self.bytes[piece.cells.clone()].iter_mut().for_each(|byte| byte.ordering = Ordering::Delivered);
    }

    /// Whether the CPU, by loading these bytes, reads a status that is new to it.
    pub fn takes_status(&mut self, piece: &Piece) -> bool {
        let statuses = self.bytes[piece.cells.clone()]
            .iter_mut()
            .filter(|byte| byte.is_polled && byte.ordering == Ordering::Delivered);
        let is_new = statuses.map(|byte| byte.ordering = Ordering::Settled).count() > 0;
        if is_new {
            self.announced_at = self.at;
        }
        is_new
    }

    /// The device may have delivered its data just before the status was read, so earlier invalidates don't count. But
    /// a status brings the rest of its own line along.
    pub fn announce(&mut self, piece: &Piece) {
        let (newest, has_status) =
            (self.after_dma(piece), self.bytes[piece.line_cells.clone()].iter().any(|byte| byte.is_polled));
        for byte in self.bytes[piece.cells.clone()]
            .iter_mut()
            .filter(|byte| byte.ordering == Ordering::Delivered && !byte.is_polled)
        {
            byte.ordering = Ordering::Announced;
            if byte.newest == Newest::Everywhere && !has_status {
                byte.newest = newest;
            }
            self.lines[piece.line_index].is_unsettled = true;
        }
    }
}
