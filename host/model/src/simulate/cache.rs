//! One cache, and the rules by which it serves a request. A private level has one for each core.
//!
//! A cache never calls another. It appends what it needs from the level below to a queue.

use std::ops::RangeInclusive;

use tilewright_core::cache::internals::{Coverage, Found, Intent, OnMiss};
use tilewright_core::cache::{Lookup, Policies, Resident, StoreMiss, WritePolicy};

use super::counts::CacheCounts;
use super::directory::Directory;
use super::outcomes::{LogEntry, Operation, QueueWriter, Reason, Request, Transfer};
use super::prefetch::{Prefetch, Stride};
use super::simulator::{CacheId, Detail};
use super::usual::UsualCache;
use crate::machine::{Inclusion, Machine};

pub(super) struct Cache {
    pub id: CacheId,
    pub directory: Directory,
    policies: Policies,
    line_shift: u32,
    has_usual_cases: bool,
    /// Whether the caches above it, and beside it, have lines as long as its own.
    has_uniform_lines: bool,
    /// The most parts into which it splits one request from above.
    pub most_parts: usize,
    /// The index of the queue that it writes.
    pub queue: usize,
    /// The index of the cache below, or `None` above memory.
    pub next: Option<usize>,
    pub inclusion: Inclusion,
    is_above_inclusive: bool,
    is_above_exclusive: bool,
    /// The indexes of the caches whose misses reach this one.
    pub nearer: Vec<usize>,
    pub prefetch: Option<Box<Prefetch>>,
    /// Whether a line that finds a free way counts as a hit, because accesses that weren't recorded would have put it there.
    pub is_presumed_warm: bool,
    detail: Detail,
    pub counts: CacheCounts,
}

/// What a request has left for its caller to act on.
pub(super) struct Served {
    /// The request's line, unless the request went around the cache.
    pub resident: Option<Resident>,
    /// The distance from that line to one that must now be prefetched.
    pub ahead: Option<Stride>,
}

impl Cache {
    /// A cold cache that isn't linked to any other yet.
    pub fn new(machine: &Machine, id: CacheId, detail: Detail) -> Self {
        let (level, depth) = (machine.cache(id.level()), machine.depth_of(id.level()));
        let (config, below) = (&level.config, &machine.levels[depth + 1..]);
        let line_shift = config.line_bytes().ilog2();
        let above = || machine.levels[..=depth].iter().chain(&machine.instruction_cache);
        let lines_above = || above().map(|level| level.config.line_bytes());
        let has_uniform_lines = lines_above().all(|bytes| bytes == config.line_bytes());
        let Policies { write, miss, .. } = config.policies();
        let has_usual_cases = Directory::has_sets(config)
            && write == WritePolicy::Back
            && miss != StoreMiss::Around
            && (has_uniform_lines || (depth > 0 && lines_above().all(|bytes| bytes <= config.line_bytes())))
            && config.line_bytes() > 1
            && !machine.has_inclusion()
            && machine.memory.is_empty()
            && !detail.logs_lookups;
        Self {
            id,
            directory: Directory::new(config),
            policies: config.policies(),
            line_shift,
            has_usual_cases,
            has_uniform_lines,
            most_parts: lines_above().max().map_or(1, |longest| longest.div_ceil(config.line_bytes()) as usize),
            queue: depth,
            next: None,
            inclusion: level.inclusion,
            is_above_inclusive: below.iter().any(|level| level.inclusion == Inclusion::Inclusive),
            is_above_exclusive: below.first().is_some_and(|level| level.inclusion == Inclusion::Exclusive),
            nearer: Vec::new(),
            prefetch: Prefetch::new(level.prefetcher, Directory::frames(config), line_shift),
            is_presumed_warm: false,
            detail,
            counts: CacheCounts::default(),
        }
    }

    #[inline(always)]
    pub fn line_shift(&self) -> u32 {
        self.line_shift
    }

    #[inline(always)]
    pub fn line_of(&self, address: u64) -> u64 {
        address >> self.line_shift()
    }

    pub fn address_of(&self, line: u64) -> u64 {
        line << self.line_shift
    }

    #[inline(always)]
    pub fn line_bytes(&self) -> u64 {
        1 << self.line_shift()
    }

    /// The lines that hold any of these bytes.
    pub fn lines_of(&self, bytes: &RangeInclusive<u64>) -> RangeInclusive<u64> {
        bytes.start() >> self.line_shift..=bytes.end() >> self.line_shift
    }

    #[inline(always)]
    pub fn find(&self, line: u64) -> Option<Resident> {
        self.directory.find(line)
    }

    /// Whether a store that misses fetches its line even if it writes all of it.
    #[inline(always)]
    pub fn always_fetches(&self) -> bool {
        self.policies.miss == StoreMiss::Fetch
    }

    /// The cache as the loops for the usual cases see it, if they can run it.
    #[inline(always)]
    pub fn as_usual(&mut self) -> Option<UsualCache<'_>> {
        if !self.has_usual_cases {
            return None;
        }
        Some(UsualCache {
            always_fetches: self.always_fetches(),
            sets: self.directory.usual_sets(),
            line_shift: self.line_shift,
            has_uniform_lines: self.has_uniform_lines,
            level: self.id.level,
            prefetch: self.prefetch.as_deref_mut(),
            counts: &mut self.counts,
        })
    }

    /// Serves a request that lies within one line. The cache must not be exclusive. The caller counts the access.
    #[inline(always)]
    pub fn look_up(&mut self, request: Request, queue: &mut QueueWriter<'_>) -> Served {
        let (operation, line) = (request.operation, self.line_of(request.address));
        let policies = if operation == Operation::StoreThrough { Policies::WRITE_AROUND } else { self.policies };
        // An inclusive level must see the fetch of every line that a nearer level allocates for a store.
        let must_fetch = self.is_above_inclusive && operation != Operation::WriteBack;
        let is_whole_line = u64::from(request.last_offset) == self.line_bytes() - 1;
        let coverage = if is_whole_line && !must_fetch { Coverage::WholeLine } else { Coverage::Part };
        let found = match self.directory.access(line, policies.intent(operation.kind())) {
            filled @ Found::Filled { victim: None, .. } if self.is_presumed_warm => {
                self.find(line).map_or(filled, Found::Hit)
            }
            found => found,
        };
        let outcome = policies.outcome(found, operation.kind(), line, coverage);

        self.log(request, outcome.lookup, queue);
        if let Found::Filled { victim, .. } = found {
            let reason = match operation {
                Operation::Prefetch => Reason::Prefetch,
                _ if outcome.fetch => Reason::Fetch,
                _ => Reason::Overwrite,
            };
            self.refill(request, reason, victim, queue);
        }
        if outcome.pass_down {
            let reason = if outcome.resident.is_some() { Reason::WriteThrough } else { Reason::WriteAround };
            self.send(request, reason, queue);
        }
        let ahead = match (&mut self.prefetch, outcome.resident) {
            (Some(prefetch), Some(resident)) => prefetch.after(operation, outcome.lookup, line, resident.frame),
            _ => None,
        };
        Served { resident: outcome.resident, ahead }
    }

    #[inline(always)]
    pub fn logs_lookups(&self) -> bool {
        self.detail.logs_lookups
    }

    #[inline(always)]
    pub fn log(&self, request: Request, lookup: Lookup, queue: &mut QueueWriter<'_>) {
        let Request { address, last_offset, operation, .. } = request;
        if self.logs_lookups() && operation != Operation::Prefetch {
            queue.log.push(LogEntry::Access { cache: self.id, address, last_offset, kind: operation.kind(), lookup });
        }
    }

    /// The line `stride` lines after `line`, unless the cache has it or no such line exists.
    #[inline(always)]
    pub fn line_to_prefetch(&self, line: u64, stride: Stride) -> Option<u64> {
        let target = line.checked_add_signed(stride.into())?;
        (target <= self.line_of(u64::MAX) && self.find(target).is_none()).then_some(target)
    }

    /// Fetches a line that the cache doesn't have, for a stream with this stride.
    #[inline(always)]
    pub fn fetch_ahead(&mut self, line: u64, stride: Stride, origin: u16, queue: &mut QueueWriter<'_>) {
        if let Found::Filled { frame, victim } = self.directory.access(line, Intent::LOAD)
            && let Some(prefetch) = &mut self.prefetch
        {
            prefetch.issue(frame, stride);
            self.refill(self.whole_line(Operation::Prefetch, line, origin), Reason::Prefetch, victim, queue);
        }
    }

    /// Gives an exclusive cache a line that the level above has evicted.
    pub fn take_victim(&mut self, victim: Transfer, queue: &mut QueueWriter<'_>) {
        let intent = Intent { dirty: victim.reason == Reason::DirtyVictim, on_miss: OnMiss::Fill };
        if let Found::Filled { victim: Some(own), .. } = self.directory.access(self.line_of(victim.address), intent) {
            self.evict(own, victim.origin, queue);
        }
    }

    /// Asks for the line that has just been given a frame, and disposes of the frame's victim.
    #[inline(always)]
    fn refill(&mut self, request: Request, reason: Reason, mut victim: Option<Resident>, queue: &mut QueueWriter<'_>) {
        // The victim must reach an inclusive level before the fetch can evict it there.
        let victim_goes_first = self.is_above_inclusive || self.inclusion == Inclusion::Inclusive;
        if let Some(victim) = victim.take_if(|_| victim_goes_first) {
            self.evict(victim, request.origin, queue);
        }
        self.send(request, reason, queue);
        if let Some(victim) = victim {
            self.evict(victim, request.origin, queue);
        }
    }

    #[inline(always)]
    fn evict(&mut self, victim: Resident, origin: u16, queue: &mut QueueWriter<'_>) {
        self.counts.evictions += 1;
        let reason = match () {
            () if victim.dirty => Reason::DirtyVictim,
            () if self.is_above_exclusive => Reason::CleanVictim,
            () if self.inclusion == Inclusion::Inclusive => Reason::Dropped,
            () => return,
        };
        self.send(self.whole_line(Operation::WriteBack, victim.line, origin), reason, queue);
    }

    #[inline(always)]
    pub fn whole_line(&self, operation: Operation, line: u64, origin: u16) -> Request {
        let last_offset = (self.line_bytes() - 1) as u16;
        Request { address: line << self.line_shift(), last_offset, origin, operation }
    }

    /// Appends an entry to the queue, and counts it.
    #[inline(always)]
    pub fn send(&mut self, request: Request, reason: Reason, queue: &mut QueueWriter<'_>) {
        let Request { address, last_offset, origin, operation } = request;
        let (sender, line_shift) = (self.id.level, self.line_shift() as u8);
        let transfer = Transfer { address, origin, last_offset, operation, reason, sender, line_shift };
        match reason {
            Reason::Fetch => self.counts.fetches += 1,
            Reason::Prefetch => self.counts.prefetch_fetches += 1,
            Reason::Overwrite | Reason::WriteAround => self.counts.misses_without_fetch += 1,
            _ => {}
        }
        if reason.is_outgoing() {
            self.counts.bytes_out += transfer.bytes();
        }
        queue.push(transfer);
    }
}
