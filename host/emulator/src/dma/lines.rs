//! Keeps the state of the cache lines that matter, and shows the kit's checker what happens to them.
//!
//! A buffer is known only once a transfer starts on it, and its stores come before that. So every line that the CPU may
//! have made dirty has a cheap [`Line`]. It gets the checker's state for each byte when DMA or maintenance first meets it.
//! Whenever the checker finds such a line quiet, the cheap state is enough again.
//!
//! Most operations cover a whole line whose bytes are all alike. The checker is then shown a line of a single byte.

use std::ops::Range;

use tilewright_core::cache::Caching;
use tilewright_core::kit::internals::{Barrier, ByteState, Checker, Finding, Findings, Flow, LineRecord, Piece};
use tilewright_core::kit::{Extent, HazardKind};

use super::stacks::Place;
use super::summary::AccessRole;
use crate::dma_event::{Buffer, ChannelId};

/// The Cortex-M7 has lines of this length. Without a cache, the length doesn't matter.
pub(super) const LINE_BYTES: u32 = 32;
const BYTES: usize = LINE_BYTES as usize;
const PAGE_SHIFT: u32 = 12;
const LINES_IN_PAGE: usize = (1 << PAGE_SHIFT) / BYTES;
/// Stores are followed in 128 MiB of memory, and transfers in 32 MiB.
const MOST_LINES: usize = 1 << 22;
const MOST_TRACKED: usize = 1 << 20;
/// In the table of pages, this marks one that has a tracked line.
const HAS_TRACKED: u32 = 1 << 31;
const NOT_TRACKED: u32 = u32::MAX;

/// An operation of the CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Site {
    pub place: Place,
    pub address: u32,
    pub role: AccessRole,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    /// The bytes that were stored to the cache since the last clean or invalidate.
    pub dirty: u32,
    /// The bytes whose loads need no check, until something else happens to the line.
    pub checked_loads: u32,
    tracked: u32,
    /// Whether stores need no check either. The checker has then yet to see those that are dirty.
    pub is_quiet: bool,
    pub caching: Caching,
    /// Whether it is in the list of the lines that maintenance of the whole cache would change.
    is_listed: bool,
    /// Whether the checker's state for its first byte stands for all. That of the others is then out of date.
    is_uniform: bool,
    /// The last store to each word.
    pub stores: [Place; BYTES / 4],
}

impl Line {
    const UNUSED: Self = Self {
        dirty: 0,
        checked_loads: u32::MAX,
        tracked: NOT_TRACKED,
        is_quiet: true,
        caching: Caching::Uncached,
        is_listed: false,
        is_uniform: true,
        stores: [Place { stack: 0, pc: 0 }; BYTES / 4],
    };

    pub fn is_tracked(&self) -> bool {
        self.tracked != NOT_TRACKED
    }
}

/// One side of a transfer.
#[derive(Clone, Copy)]
pub(super) struct Started {
    pub channel: ChannelId,
    pub place: Place,
    pub buffer: Buffer,
}

/// What is known about a tracked line beside the checker's state.
#[derive(Clone, Copy, Default)]
pub(super) struct Tracked {
    /// The last transfers that have read it and that have written it.
    pub reader: Option<Started>,
    pub writer: Option<Started>,
    /// The last clean, until a barrier follows it.
    pub unfinished_clean: Option<Site>,
    /// The last invalidate that has found it dirty.
    pub last_discard: Option<Site>,
    /// How often it has been cleaned or invalidated.
    pub maintenances: u32,
    pub holds_descriptor: bool,
    is_reader_latest: bool,
    is_unsettled: bool,
}

impl Tracked {
    pub fn begin(&mut self, transfer: Started) {
        self.is_reader_latest = transfer.buffer.flow == Flow::FromMemory;
        *(if self.is_reader_latest { &mut self.reader } else { &mut self.writer }) = Some(transfer);
    }

    pub fn latest(&self) -> Option<Started> {
        if self.is_reader_latest { self.reader } else { self.writer }
    }
}

/// Takes the first byte of each kind of hazard that one operation has in one line.
pub(super) struct FirstBytes<'a>(&'a mut Vec<Finding<Site>>);

impl Findings for FirstBytes<'_> {
    type Site = Site;

    /// Firmware invalidates one line at a time, so nothing says which buffer it means. A loss counts once it is read.
    fn is_meant(&self, _: usize, _: Extent) -> bool {
        true
    }

    fn add(&mut self, new: Finding<Site>) {
        if !self.0.iter().any(|known| known.kind == new.kind) {
            self.0.push(new);
        }
    }
}

pub(super) struct Lines {
    /// The position in `lines` of each page's first line. Position 0 stands for a page that has none.
    pages: Vec<u32>,
    lines: Vec<Line>,
    /// These three have the tracked lines, in the same order.
    tracked: Vec<Tracked>,
    records: Vec<LineRecord<Site>>,
    bytes: Vec<ByteState>,
    /// The addresses of the lines that are listed, and of those that a barrier would change.
    listed: Vec<u32>,
    unsettled: Vec<u32>,
    /// Each access to a tracked line starts within these addresses.
    pub tracked_bounds: Range<u32>,
    /// What the last check has found.
    pub found: Vec<Finding<Site>>,
    pub is_full: bool,
}

impl Lines {
    pub fn new() -> Self {
        let (tracked, records, bytes, listed, unsettled, tracked_bounds, found, is_full) = Default::default();
        let (pages, lines) = (vec![0; 1 << (32 - PAGE_SHIFT)], vec![Line::UNUSED; LINES_IN_PAGE]);
        Self { pages, lines, tracked, records, bytes, listed, unsettled, tracked_bounds, found, is_full }
    }

    #[inline(always)]
    pub fn is_near_tracked(&self, address: u32) -> bool {
        self.pages[(address >> PAGE_SHIFT) as usize] & HAS_TRACKED != 0
    }

    #[inline(always)]
    fn position(&self, address: u32) -> usize {
        (self.pages[(address >> PAGE_SHIFT) as usize] & !HAS_TRACKED) as usize
            + address as usize / BYTES % LINES_IN_PAGE
    }

    #[inline(always)]
    pub fn line(&self, address: u32) -> &Line {
        &self.lines[self.position(address)]
    }

    /// A line that is about to change. There is none once the limit is reached.
    #[inline(always)]
    pub fn line_mut(&mut self, address: u32) -> Option<&mut Line> {
        let mut position = self.position(address);
        if !self.lines[position].is_listed {
            position = self.list(address)?;
        }
        Some(&mut self.lines[position])
    }

    #[cold]
    fn list(&mut self, address: u32) -> Option<usize> {
        if self.position(address) < LINES_IN_PAGE {
            if self.lines.len() >= MOST_LINES {
                self.is_full = true;
                return None;
            }
            self.pages[(address >> PAGE_SHIFT) as usize] = self.lines.len() as u32;
            self.lines.extend([Line::UNUSED; LINES_IN_PAGE]);
        }
        let position = self.position(address);
        self.lines[position].is_listed = true;
        self.listed.push(address - address % LINE_BYTES);
        Some(position)
    }

    /// Takes a line that nothing has tracked to be clean again.
    pub fn forget_stores(&mut self, address: u32) {
        let position = self.position(address);
        self.lines[position].dirty = 0;
    }

    pub fn listed(&self) -> Vec<u32> {
        self.listed.clone()
    }

    /// Takes the lines off the list that are clean, and those that are tracked too if the whole cache is now empty.
    pub fn prune_list(&mut self, is_empty: bool) {
        let mut listed = std::mem::take(&mut self.listed);
        listed.retain(|&address| {
            let position = self.position(address);
            let line = &mut self.lines[position];
            line.is_listed = line.is_tracked() && !is_empty;
            line.is_listed
        });
        self.listed = listed;
    }

    pub fn tracked(&self, address: u32) -> Option<&Tracked> {
        self.tracked.get(self.line(address).tracked as usize)
    }

    /// Lets `operate` show the checker an operation on some bytes of one line, which the CPU now caches in the given way.
    #[inline]
    pub fn check(
        &mut self,
        addresses: Range<u64>,
        caching: Option<Caching>,
        operate: impl FnOnce(&mut Checker<'_, FirstBytes<'_>>, &mut Piece, &mut Line, &mut Tracked),
    ) {
        let address = addresses.start as u32;
        let Some(position) = self.track(address) else { return };
        let line = &mut self.lines[position];
        let (is_whole, has_late_stores) =
            (addresses.end - addresses.start == BYTES as u64, line.is_quiet && line.dirty != 0);
        let states = &mut self.bytes[line.tracked as usize * BYTES..][..BYTES];
        if is_whole && (!has_late_stores || line.dirty == u32::MAX) {
            line.is_uniform = line.is_uniform || states.iter().all(|state| *state == states[0]);
        } else if std::mem::take(&mut line.is_uniform) {
            states.fill(states[0]);
        }
        let (tracked, mut piece) = (&mut self.tracked[line.tracked as usize], whole_line(line, address));
        let mut checker = Checker::new(FirstBytes(&mut self.found), &mut self.records, &mut self.bytes);
        let Range { start: first_cell, end: end_cell } = piece.line_cells;
        let cells = |bytes: Range<usize>| first_cell + bytes.start..end_cell.min(first_cell + bytes.end);
        if has_late_stores {
            for run in runs(line.dirty) {
                checker.store(&Piece { cells: cells(run), ..whole_line(line, address) });
            }
            checker.settle(&piece, Barrier::FULL);
        }
        if let Some(caching) = caching.filter(|&caching| caching != line.caching) {
            checker.set_caching(&piece, caching);
            (line.caching, piece.caching, line.dirty) = (caching, caching, 0);
        }
        let offset = (address % LINE_BYTES) as usize;
        piece.cells = cells(offset..offset + (addresses.end - addresses.start) as usize);
        line.checked_loads = 0;
        operate(&mut checker, &mut piece, line, tracked);
        line.is_quiet = !tracked.holds_descriptor && checker.is_quiet(&piece);
        line.checked_loads |= if line.is_quiet { u32::MAX } else { 0 };
        let awaits_barrier = tracked.holds_descriptor || tracked.unfinished_clean.is_some();
        if awaits_barrier && !std::mem::replace(&mut tracked.is_unsettled, true) {
            self.unsettled.push(address);
        }
    }

    /// Gives a line the checker's state, and returns its position.
    #[inline]
    fn track(&mut self, address: u32) -> Option<usize> {
        let index = self.tracked.len();
        let line = self.line_mut(address)?;
        if !line.is_tracked() {
            if index == MOST_TRACKED {
                self.is_full = true;
                return None;
            }
            (line.tracked, line.caching) =
                (index as u32, if line.dirty == 0 { Caching::Uncached } else { Caching::WriteBack });
            let piece = whole_line(line, address);
            self.pages[(address >> PAGE_SHIFT) as usize] |= HAS_TRACKED;
            let (first, end) = (
                (piece.line_address as u32).saturating_sub(LINE_BYTES),
                (address | (LINE_BYTES - 1)).saturating_add(1),
            );
            let known = if index == 0 { first..end } else { self.tracked_bounds.clone() };
            self.tracked_bounds = known.start.min(first)..known.end.max(end);
            self.tracked.push(Tracked::default());
            self.records.push(LineRecord::UNUSED);
            self.bytes.extend([ByteState::UNDECLARED; BYTES]);
            Checker::new(FirstBytes(&mut self.found), &mut self.records, &mut self.bytes).declare(&piece);
        }
        Some(self.position(address))
    }

    pub fn barrier(&mut self) {
        while let Some(address) = self.unsettled.pop() {
            let piece = whole_line(self.line(address), address);
            Checker::new(FirstBytes(&mut self.found), &mut self.records, &mut self.bytes).settle(&piece, Barrier::FULL);
            let tracked = &mut self.tracked[piece.line_index];
            (tracked.is_unsettled, tracked.unfinished_clean) = (false, None);
        }
    }

    /// The first byte of each word that an invalidate has lost, and that nothing has read or written since.
    pub fn unread_losses(&mut self) -> Vec<Finding<Site>> {
        let pages = (0_u32..).zip(&self.pages).filter(|&(_, page)| page & HAS_TRACKED != 0);
        let addresses =
            pages.flat_map(|(page, _)| (0..1 << PAGE_SHIFT).step_by(BYTES).map(move |it| page << PAGE_SHIFT | it));
        let unquiet: Vec<_> = addresses.filter(|&address| !self.line(address).is_quiet).collect();
        // A check of one byte gives each byte a state of its own.
        unquiet.iter().for_each(|&address| self.check(address.into()..u64::from(address) + 1, None, |_, _, _, _| ()));
        let pieces: Vec<_> = unquiet.iter().map(|&address| whole_line(self.line(address), address)).collect();
        let checker = Checker::new(FirstBytes(&mut self.found), &mut self.records, &mut self.bytes);
        let losses = pieces.into_iter().flat_map(|piece| checker.unread_losses(piece));
        let mut losses: Vec<_> = losses.filter(|loss| loss.kind == HazardKind::DirtyDiscarded).collect();
        losses.dedup_by_key(|loss| loss.address / 4);
        losses
    }
}

/// All of a tracked line.
fn whole_line(line: &Line, address: u32) -> Piece {
    let (line_index, line_address) = (line.tracked as usize, (address - address % LINE_BYTES) as usize);
    let line_cells = line_index * BYTES..line_index * BYTES + if line.is_uniform { 1 } else { BYTES };
    Piece {
        line_index,
        caching: line.caching,
        is_beyond_dma: false,
        cells: line_cells.clone(),
        line_cells,
        line_address,
    }
}

/// Each run of bits that are set.
fn runs(mut mask: u32) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = (mask != 0).then(|| mask.trailing_zeros())?;
        let end = start + (mask >> start).trailing_ones();
        mask &= u32::MAX.unbounded_shl(end);
        Some(start as usize..end as usize)
    })
}

/// The part of some addresses that lies in each line.
pub(super) fn parts(addresses: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let (line_bytes, end) = (u64::from(LINE_BYTES), addresses.end.min(1 << 32));
    (addresses.start / line_bytes..end.div_ceil(line_bytes))
        .map(move |line| addresses.start.max(line * line_bytes)..end.min((line + 1) * line_bytes))
}

/// A bit for each of some bytes of one line.
#[inline(always)]
pub(super) fn mask_of(address: u32, bytes: u32) -> u32 {
    u32::MAX >> (LINE_BYTES - bytes) << (address % LINE_BYTES)
}
