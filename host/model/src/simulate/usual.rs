//! The loops that take a cache through its usual cases: a hit, or a miss in a full set.
//!
//! They follow the rules of `cache.rs`, but keep so little state that it all fits in the host's registers, which makes a
//! miss more than twice as cheap. At anything unusual they stop, and the caller applies the general rules to that request.

use tilewright_core::cache::{Lookup, Replacement};
use tilewright_core::memory::AccessKind;
use tilewright_gemm::internals::prefetch_to_l1;

use super::counts::CacheCounts;
use super::directory::UsualSets;
use super::holders::Holders;
use super::outcomes::{Operation, Queue, QueueWriter, Reason, Request, Transfer};
use super::prefetch::{Prefetch, Stride};
use super::recent::{RecentLines, Settles};
use super::sets::{Associativity, Replaced, Set, Way, frame};
use crate::stream::{Access, Reference};

/// The line size of nearly every workstation.
pub(super) const COMMON_LINE_SHIFT: u32 = 6;
/// Sets that take more than this don't stay in the host's caches from one batch to the next.
const HOST_CACHE_BYTES: usize = 128 << 10;
/// They are prefetched this many entries ahead. The host would drop the prefetches if it got those of a whole batch at once.
const LOOK_AHEAD: usize = 24;

/// Why a loop has stopped before its end.
pub(super) enum Interruption {
    /// The request at this position has yet to be served.
    Request(usize),
    /// The request at this position has been served, and has yet to cause its prefetch.
    Prefetch(usize, Stride),
}

/// A cache that keeps its lines in sets, writes back, and allocates on a store miss.
pub(super) struct UsualCache<'a> {
    pub sets: UsualSets<'a>,
    pub line_shift: u32,
    /// Whether the caches above it, if any, have lines as long as its own. None of them has longer ones.
    pub has_uniform_lines: bool,
    pub level: u8,
    /// Whether a store that misses fetches its line even if it writes all of it.
    pub always_fetches: bool,
    pub prefetch: Option<&'a mut Prefetch>,
    pub counts: &'a mut CacheCounts,
}

/// What the first level needs beside its cache.
pub(super) struct FrontEnd<'a> {
    /// The batch, up to the end of the current core's turn.
    pub accesses: &'a [Access],
    pub holders: Option<&'a mut Holders>,
    pub noted: &'a mut Vec<u16>,
}

impl UsualCache<'_> {
    pub fn is_common(&self) -> bool {
        let has_common_lines = self.line_shift == COMMON_LINE_SHIFT && self.has_uniform_lines;
        has_common_lines && self.sets.sets.len().is_power_of_two() && *self.sets.replacement == Replacement::Lru
    }

    /// Makes a core's accesses from `start` on. An instruction fetch that `recent` doesn't settle is unusual.
    #[inline(always)]
    pub fn run_accesses(
        self,
        front_end: FrontEnd<'_>,
        recent: &mut RecentLines,
        queue: &mut Queue,
        start: usize,
    ) -> Option<Interruption> {
        let is_watched = front_end.holders.is_some() || recent.has_sample();
        let run = match (self.is_common(), self.prefetch.is_some(), is_watched) {
            (true, false, false) => run_accesses::<true, false, false>,
            (true, false, true) => run_accesses::<true, false, true>,
            (true, true, false) => run_accesses::<true, true, false>,
            (true, true, true) => run_accesses::<true, true, true>,
            (false, false, false) => run_accesses::<false, false, false>,
            (false, _, _) => run_accesses::<false, true, true>,
        };
        run(self, front_end, recent, queue, start)
    }

    /// Serves the entries that the level above has queued, from `start` on.
    #[inline(always)]
    pub fn run_transfers(self, waiting: &[Transfer], queue: &mut Queue, start: usize) -> Option<Interruption> {
        let is_large = size_of_val(self.sets.sets) > HOST_CACHE_BYTES;
        let run = match (self.is_common(), self.prefetch.is_some(), is_large) {
            (true, false, false) => run_transfers::<true, false, false>,
            (true, false, true) => run_transfers::<true, false, true>,
            (true, true, _) => run_transfers::<true, true, true>,
            (false, _, _) => run_transfers::<false, true, true>,
        };
        run(self, waiting, queue, start)
    }
}

/// `COMMON` says that the cache [is common](UsualCache::is_common). Unless `PREFETCHES`, it has no prefetcher. Unless
/// `WATCHED`, there is neither a snoop filter nor a sample of lines.
#[inline(never)]
fn run_accesses<const COMMON: bool, const PREFETCHES: bool, const WATCHED: bool>(
    cache: UsualCache<'_>,
    FrontEnd { accesses, mut holders, noted }: FrontEnd<'_>,
    recent: &mut RecentLines,
    queue: &mut Queue,
    start: usize,
) -> Option<Interruption> {
    let mut level =
        Running::<COMMON, PREFETCHES>::new(UsualCache { level: 0, ..cache }, queue, accesses.len() - start)?;
    let index_mask = recent.index_mask();
    let mut rest = accesses[start..].iter();
    while let Some(Access { address, accessor }) = rest.next() {
        let (line, reference) = (address >> level.line_shift(), accessor.reference);
        let entry = recent.entry(line, index_mask);
        if entry.settles(reference, line) {
            continue;
        }
        let position = accesses.len() - rest.len() - 1;
        let request = |operation| Request {
            address: *address,
            last_offset: accessor.last_offset,
            origin: position as u16,
            operation,
        };
        let mut claim = |address, is_store| !WATCHED || holders.as_mut().is_none_or(|it| it.claim(address, is_store));
        // Each branch is compiled for its own operation, so a load pays for none of a store's cases. If an access turns
        // out to be unusual, the caller corrects the entry when it has made it.
        let served = match reference {
            // A load that hits concerns no other core.
            Reference::Load if claim(*address, false) || level.holds(line) => {
                entry.remember(line, Settles::Loads);
                level.serve(request(Operation::Load))
            }
            Reference::Store if claim(*address, true) => {
                entry.remember(line, Settles::LoadsAndStores);
                level.serve(request(Operation::Store))
            }
            _ => None,
        };
        let Some(served) = served else { return Some(Interruption::Request(position)) };
        if WATCHED {
            recent.note(line, position, noted);
        }
        if let Some(stride) = served.ahead
            && let Some(target) = level.line_to_prefetch(line, stride)
        {
            if !claim(target << level.line_shift(), false) || !level.fetch_ahead(target, stride, position as u16) {
                return Some(Interruption::Prefetch(position, stride));
            }
            recent.entry(target, index_mask).remember(target, Settles::Nothing);
        }
    }
    None
}

/// With `LOOKS_AHEAD`, the host is asked for each set some entries before that is needed.
#[inline(never)]
fn run_transfers<const COMMON: bool, const PREFETCHES: bool, const LOOKS_AHEAD: bool>(
    cache: UsualCache<'_>,
    waiting: &[Transfer],
    queue: &mut Queue,
    start: usize,
) -> Option<Interruption> {
    let mut level = Running::<COMMON, PREFETCHES>::new(cache, queue, waiting.len() - start)?;
    // Every entry is counted as an access at first. What turns out to be none is taken off again.
    level.counts.accesses += (waiting.len() - start) as u64;
    let mut rest = waiting[start..].iter();
    let position = |rest: &std::slice::Iter<'_, Transfer>| waiting.len() - rest.len() - 1;
    if LOOKS_AHEAD && start == 0 {
        waiting.iter().take(LOOK_AHEAD).for_each(|transfer| level.ask_host_for_set(transfer.address));
    }
    let interruption = loop {
        if LOOKS_AHEAD && let Some(later) = rest.as_slice().get(LOOK_AHEAD) {
            level.ask_host_for_set(later.address);
        }
        let Some(transfer @ &Transfer { address, origin, last_offset, reason, .. }) = rest.next() else { break None };
        let sender_line_shift = if COMMON { COMMON_LINE_SHIFT } else { transfer.line_shift.into() };
        let served = if reason == Reason::Fetch {
            level.serve(transfer.whole_line(Operation::Load, sender_line_shift))
        } else if reason == Reason::DirtyVictim {
            level.serve(Request { address, last_offset, origin, operation: Operation::WriteBack })
        } else if reason == Reason::Prefetch {
            level
                .serve(transfer.whole_line(Operation::Prefetch, sender_line_shift))
                .inspect(|_| level.counts.accesses -= 1)
        } else if reason == Reason::Overwrite {
            level.counts.accesses -= 1;
            continue;
        } else {
            None
        };
        let Some(served) = served else {
            level.counts.accesses -= 1;
            break Some(Interruption::Request(position(&rest)));
        };
        if let Some(stride) = served.ahead
            && let Some(target) = level.line_to_prefetch(address >> level.line_shift(), stride)
            && !level.fetch_ahead(target, stride, origin)
        {
            break Some(Interruption::Prefetch(position(&rest), stride));
        }
    };
    level.counts.accesses -= rest.len() as u64;
    interruption
}

/// A cache while one of the loops runs it.
struct Running<'a, const COMMON: bool, const PREFETCHES: bool> {
    sets: &'a mut [Set],
    associativity: Associativity,
    replacement: &'a mut Replacement,
    is_listed_as_dirty: &'a [bool],
    line_shift: u32,
    level: u8,
    always_fetches: bool,
    prefetch: Option<&'a mut Prefetch>,
    queue: QueueWriter<'a>,
    /// Fetches and evictions are too frequent to count one by one. They follow at the end from the length of the queue.
    counts: &'a mut CacheCounts,
    counts_at_start: CacheCounts,
    room_at_start: usize,
}

struct Served {
    /// The distance from the request's line to one that must now be prefetched.
    ahead: Option<Stride>,
}

impl<'a, const COMMON: bool, const PREFETCHES: bool> Running<'a, COMMON, PREFETCHES> {
    /// A cache always has sets. Testing that here lets the compiler drop a bounds check from the loops.
    #[inline(always)]
    fn new(cache: UsualCache<'a>, queue: &'a mut Queue, requests: usize) -> Option<Self> {
        let queue = queue.writer(requests);
        let UsualCache { sets, line_shift, level, always_fetches, prefetch, counts, .. } = cache;
        let UsualSets { sets, associativity, replacement, is_listed_as_dirty } = sets;
        if sets.is_empty() {
            return None;
        }
        let (counts_at_start, room_at_start) = (*counts, queue.room());
        Some(Self {
            sets,
            associativity,
            replacement,
            is_listed_as_dirty,
            line_shift,
            level,
            always_fetches,
            prefetch,
            queue,
            counts,
            counts_at_start,
            room_at_start,
        })
    }

    #[inline(always)]
    fn line_shift(&self) -> u32 {
        if COMMON { COMMON_LINE_SHIFT } else { self.line_shift }
    }

    #[inline(always)]
    fn last_offset(&self) -> u16 {
        ((1_u32 << self.line_shift()) - 1) as u16
    }

    #[inline(always)]
    fn set_of(&self, line: u64) -> usize {
        let count = self.sets.len();
        if COMMON || count.is_power_of_two() { line as usize & (count - 1) } else { (line % count as u64) as usize }
    }

    #[inline(always)]
    fn ask_host_for_set(&self, address: u64) {
        let set = self.sets.as_ptr().wrapping_add(self.set_of(address >> self.line_shift())).cast::<u8>();
        [0, 64, 128, size_of::<Set>() - 1].into_iter().for_each(|offset| prefetch_to_l1(set.wrapping_add(offset)));
    }

    #[inline(always)]
    fn holds(&self, line: u64) -> bool {
        self.sets[self.set_of(line)].find(0, line).is_some()
    }

    /// Returns `None`, and changes nothing, if the case is unusual.
    #[inline(always)]
    fn serve(&mut self, request: Request) -> Option<Served> {
        let (line, operation) = (request.address >> self.line_shift(), request.operation);
        let (index, is_store) = (self.set_of(line), matches!(operation, Operation::Store | Operation::WriteBack));
        let set = &mut self.sets[index];
        // A set that has a dirty line is in the list already.
        if is_store && !set.has_dirty_lines() && self.is_listed_as_dirty.get(index) != Some(&true) {
            return None;
        }
        if let Some(way) = set.hit(line, self.associativity, if COMMON { &Replacement::Lru } else { self.replacement })
        {
            if is_store {
                set.make_dirty(way);
            }
            return Some(self.train_prefetcher(operation, Lookup::Hit, line, frame(index, way)));
        }
        let way = self.refill(index, request)?;
        Some(self.train_prefetcher(operation, Lookup::Miss, line, frame(index, way)))
    }

    #[inline(always)]
    fn train_prefetcher(&mut self, operation: Operation, lookup: Lookup, line: u64, frame: u32) -> Served {
        match &mut self.prefetch {
            Some(prefetch) if PREFETCHES => Served { ahead: prefetch.after(operation, lookup, line, frame) },
            _ => Served { ahead: None },
        }
    }

    /// The line `stride` lines after `line`, unless the cache has it or no such line exists.
    #[inline(always)]
    fn line_to_prefetch(&self, line: u64, stride: Stride) -> Option<u64> {
        let target = line.checked_add_signed(stride.into())?;
        (target <= u64::MAX >> self.line_shift() && !self.holds(target)).then_some(target)
    }

    /// Fetches a line that the cache doesn't have. Returns false, and changes nothing, if the case is unusual.
    #[inline(always)]
    fn fetch_ahead(&mut self, line: u64, stride: Stride, origin: u16) -> bool {
        let index = self.set_of(line);
        let Some(way) = self.refill(index, self.whole_line(Operation::Prefetch, line, origin)) else { return false };
        self.prefetch.iter_mut().for_each(|prefetch| prefetch.issue(frame(index, way), stride));
        true
    }

    /// Gives the line of a request that has missed the way of a victim, if its set is full.
    #[inline(always)]
    fn refill(&mut self, index: usize, request: Request) -> Option<Way> {
        let (line, is_store) = (request.address >> self.line_shift(), request.operation.kind() == AccessKind::Store);
        let replacement = if COMMON { &mut Replacement::Lru } else { &mut *self.replacement };
        let Replaced { way, victim } = self.sets[index].replace_victim(line, self.associativity, replacement)?;
        if request.operation == Operation::Prefetch {
            self.counts.prefetch_fetches += 1;
            self.send(request, Reason::Prefetch);
        } else if is_store && request.last_offset == self.last_offset() && !self.always_fetches {
            self.counts.misses_without_fetch += 1;
            self.send(request, Reason::Overwrite);
        } else {
            self.send(request, Reason::Fetch);
        }
        if self.sets[index].exchange_dirty(way, is_store) {
            self.counts.bytes_out += 1 << self.line_shift();
            self.send(self.whole_line(Operation::WriteBack, victim, request.origin), Reason::DirtyVictim);
        }
        Some(way)
    }

    #[inline(always)]
    fn whole_line(&self, operation: Operation, line: u64, origin: u16) -> Request {
        Request { address: line << self.line_shift(), last_offset: self.last_offset(), origin, operation }
    }

    #[inline(always)]
    fn send(&mut self, Request { address, last_offset, origin, operation }: Request, reason: Reason) {
        let (sender, line_shift) = (self.level, self.line_shift() as u8);
        self.queue.push(Transfer { address, origin, last_offset, operation, reason, sender, line_shift });
    }
}

impl<const COMMON: bool, const PREFETCHES: bool> Drop for Running<'_, COMMON, PREFETCHES> {
    #[inline(always)]
    fn drop(&mut self) {
        let (line_shift, before, counts) = (self.line_shift(), self.counts_at_start, &mut *self.counts);
        let dirty_victims = (counts.bytes_out - before.bytes_out) >> line_shift;
        let fills = (self.room_at_start - self.queue.room()) as u64 - dirty_victims;
        let prefetches = counts.prefetch_fetches - before.prefetch_fetches;
        let overwrites = counts.misses_without_fetch - before.misses_without_fetch;
        counts.fetches += fills - prefetches - overwrites;
        counts.evictions += fills;
    }
}
