//! The path of an access through a machine.
//!
//! ```text
//! access ─► TLBs ─► memory map ─► newest lines ─► first level ─► lower levels ─► memory
//!                       └────────── uncached, or tightly coupled ──────────────────┘
//! ```
//!
//! Every level runs `look_up`, which is compiled twice. The copy for `PLAIN` caches leaves out prefetching, inclusion,
//! coherence and the memory map, so a machine without them doesn't pay for them.

use tilewright_core::cache::internals::{Coverage, Found, Intent, OnMiss};
use tilewright_core::cache::{Caching, Lookup, Maintenance, Policies, Resident};
use tilewright_core::memory::AccessKind;

use super::observer::{Observer, Operation, Place, Request, Step};
use super::prefetch::Stride;
use super::state::{Route, Simulator};
use crate::machine::level::Inclusion;

/// The state in which a fetched line arrives. Only an exclusive level hands over a dirty line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Clean,
    Dirty,
}

impl<O: Observer> Simulator<'_, O> {
    /// Loads or stores `bytes` bytes on the current core.
    #[inline(always)]
    pub fn access(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        if !self.pending.push(Request { operation: kind.into(), address, bytes }) {
            self.access_alone(kind, address, bytes);
        }
    }

    /// Makes some accesses on the current core. Each must lie within one line of the first level.
    ///
    /// Whatever the observer hears of one of them comes either in a queue, or after `Observer::begin` has named it.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn run(&mut self, steps: &[Step]) {
        if !self.runs_batches {
            for step in steps {
                self.observer.begin(step);
                match step.operation {
                    Operation::Fetch => self.fetch(step.address, step.bytes),
                    operation => self.access_now(operation.kind(), step.address, step.bytes),
                }
            }
            return;
        }
        self.translations[0].translate_all(steps, &mut self.observer);
        let chain = self.caches[..self.data_caches].iter_mut().filter(|cache| cache.place.core == 0);
        self.pending.queues.run(steps, chain, self.memory.latency, &mut self.observer);
    }

    #[inline(never)]
    fn access_alone(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        self.until_progress = self.until_progress.wrapping_sub(1);
        if self.until_progress == 0 {
            self.access_with_progress(kind, address, bytes)
        } else {
            self.access_now(kind, address, bytes)
        }
    }

    #[cold]
    #[inline(never)]
    fn access_with_progress(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        let counts = self.caches[self.first].counts;
        self.observer.progress(self.settled_hits + counts.hits + counts.misses);
        // The countdown wraps, and so starts again.
        self.access_alone(kind, address, bytes);
    }

    #[inline(always)]
    fn access_now(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        match self.route {
            Route::FirstLevel => self.cached(kind, address, bytes),
            Route::Tlb => {
                let request = Request { operation: kind.into(), address, bytes };
                self.translations[self.core].translate(request, &mut self.observer);
                self.cached(kind, address, bytes);
            }
            Route::FrontEnd => self.through_front_end(kind, address, bytes),
            Route::Batch => self.batch_in_parts(Request { operation: kind.into(), address, bytes }),
        }
    }

    #[inline(never)]
    fn batch_in_parts(&mut self, request: Request) {
        for part in request.parts(self.caches[0].line_bytes.into()) {
            while !self.pending.push(part) {
                self.run_pending();
            }
        }
    }

    /// Fetches an instruction. On a machine with no instruction cache, that is a load.
    pub fn fetch(&mut self, address: u64, bytes: u32) {
        let id = self.data_caches + self.core;
        if id >= self.caches.len() {
            return self.access(AccessKind::Load, address, bytes);
        }
        let request = Request { operation: Operation::Load, address, bytes };
        self.observer.bypass();
        if self.memory.has_map() && !self.memory.classify(address).is_cached() {
            self.memory.serve(request, &mut self.observer);
        } else {
            self.general(id, request.operation, address, bytes);
        }
        self.count_warm_up();
    }

    #[inline(never)]
    fn through_front_end(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        let request = Request { operation: kind.into(), address, bytes };
        if bytes > 0 {
            self.translations[self.core].translate(request, &mut self.observer);
            match if self.memory.has_map() { self.memory.classify(address) } else { Caching::WriteBack } {
                Caching::WriteThrough if kind == AccessKind::Store => {
                    self.first_in_parts(Operation::StoreThrough, address, bytes);
                }
                caching if caching.is_cached() => self.cached(kind, address, bytes),
                _ => {
                    self.observer.bypass();
                    self.memory.serve(request, &mut self.observer);
                }
            }
        }
        self.count_warm_up();
    }

    #[inline(always)]
    fn count_warm_up(&mut self) {
        if let Some(left) = self.warm_up_left {
            self.warm_up_left = (left > 1).then(|| left - 1);
            if left == 1 {
                self.reset_counts();
            }
        }
    }

    #[inline(always)]
    fn cached(&mut self, kind: AccessKind, address: u64, bytes: u32) {
        if self.newest.settles(kind, address, bytes) {
            self.settled_hits += 1;
            let request = Request { operation: kind.into(), address, bytes };
            self.observer.access(Place { level: 0, core: self.first }, request, Lookup::Hit);
        } else if kind == AccessKind::Load {
            self.first_level::<false>(address, bytes);
        } else {
            self.first_level::<true>(address, bytes);
        }
    }

    /// `STORE` is a constant so that a load pays for none of a store's cases.
    #[inline(never)]
    fn first_level<const STORE: bool>(&mut self, address: u64, bytes: u32) {
        let request = Request { operation: if STORE { Operation::Store } else { Operation::Load }, address, bytes };
        if self.is_plain(self.first, request) {
            self.look_up::<true, true>(self.first, request);
        } else if !self.is_coherent && self.is_quick(self.first, request) {
            self.look_up::<true, false>(self.first, request);
        } else {
            self.first_in_parts(request.operation, address, bytes);
        }
    }

    #[inline(never)]
    fn first_in_parts(&mut self, operation: Operation, address: u64, bytes: u32) {
        for part in (Request { operation, address, bytes }).parts(self.caches[self.first].line_bytes.into()) {
            if self.is_coherent {
                self.before_coherent_access(part);
            }
            self.look_up::<true, false>(self.first, part);
        }
    }

    /// Fetches a line from a lower level. For as long as the levels meet only the usual cases, it goes down through them
    /// in a loop, which takes half the instructions of `look_up`.
    #[inline(never)]
    fn fetch_below<const PREFETCH: bool>(&mut self, mut id: usize, mut address: u64, mut bytes: u32) -> Arrival {
        let operation = if PREFETCH { Operation::Prefetch } else { Operation::Load };
        loop {
            let cache = &mut self.caches[id];
            let line = address >> cache.line_shift;
            let Some(lookup) = (if cache.is_usual { cache.directory.skim_load(line) } else { None }) else {
                return if PREFETCH {
                    self.general(id, operation, address, bytes)
                } else {
                    self.lower_level::<false>(id, address, bytes)
                };
            };
            let request = Request { operation, address, bytes };
            if lookup == Lookup::Hit {
                if !PREFETCH {
                    cache.counts.hits += 1;
                    self.observer.access(cache.place, request, Lookup::Hit);
                    self.observer.stall(cache.latency.into());
                }
                return Arrival::Clean;
            } else if !PREFETCH {
                cache.counts.misses += 1;
                self.observer.access(cache.place, request, Lookup::Miss);
            }
            (address, bytes) = (line << cache.line_shift, cache.line_bytes);
            cache.counts.evictions += 1;
            cache.counts.bytes_in += u64::from(bytes);
            self.observer.traffic(cache.place, Request { operation, address, bytes });
            let Some(next) = cache.next else {
                self.observer.stall(if PREFETCH { 0 } else { self.memory.latency.into() });
                return Arrival::Clean;
            };
            id = next;
        }
    }

    /// Serves a write-back, or else a fetch, at a lower level.
    #[inline(never)]
    fn lower_level<const WRITE_BACK: bool>(&mut self, id: usize, address: u64, bytes: u32) -> Arrival {
        let operation = if WRITE_BACK { Operation::WriteBack } else { Operation::Load };
        if self.is_plain(id, Request { operation, address, bytes }) {
            self.look_up::<false, true>(id, Request { operation, address, bytes });
            Arrival::Clean
        } else {
            self.general(id, operation, address, bytes)
        }
    }

    /// Serves any request at any cache but a first-level data cache.
    #[inline(never)]
    fn general(&mut self, id: usize, operation: Operation, address: u64, bytes: u32) -> Arrival {
        let request = Request { operation, address, bytes };
        if self.caches[id].inclusion == Inclusion::Exclusive {
            return self.exclusive(id, request);
        }
        request.parts(self.caches[id].line_bytes.into()).for_each(|part| self.look_up::<false, false>(id, part));
        Arrival::Clean
    }

    #[inline(always)]
    fn is_plain(&self, id: usize, request: Request) -> bool {
        self.caches[id].is_plain && self.is_quick(id, request)
    }

    #[inline(always)]
    fn is_quick(&self, id: usize, request: Request) -> bool {
        let cache = &self.caches[id];
        let is_within_line = request.bytes.wrapping_sub(1) <= !(request.address as u32) & (cache.line_bytes - 1);
        cache.directory.is_quick() && is_within_line
    }

    /// Applies a request that lies within one line to a cache that isn't exclusive.
    #[inline(always)]
    fn look_up<const FIRST: bool, const PLAIN: bool>(&mut self, id: usize, request: Request) {
        let Request { operation, address, bytes } = request;
        let cache = &mut self.caches[id];
        let (line, kind) = (address >> cache.line_shift, operation.kind());
        let place = if FIRST { Place { level: 0, ..cache.place } } else { cache.place };
        let policies = if operation == Operation::StoreThrough { Policies::WRITE_AROUND } else { cache.policies };
        // An inclusive level must see the fetch of every line that a nearer level allocates for a store.
        let must_fetch = !PLAIN && cache.is_above_inclusive && operation != Operation::WriteBack;
        let coverage = if bytes == cache.line_bytes && !must_fetch { Coverage::WholeLine } else { Coverage::Part };
        let outcome = policies.outcome(cache.access(line, policies.intent(kind)), kind, line, coverage);

        if operation != Operation::Prefetch {
            match outcome.lookup {
                Lookup::Hit => cache.counts.hits += 1,
                Lookup::Miss => cache.counts.misses += 1,
            }
            self.observer.access(place, request, outcome.lookup);
        }
        if !FIRST && operation == Operation::Load && outcome.lookup == Lookup::Hit && id < self.data_caches {
            self.observer.stall(cache.latency.into());
        }
        if FIRST && let Some(Resident { dirty, .. }) = outcome.resident {
            self.newest.remember(address, dirty && (PLAIN || !self.is_coherent || self.lost.is_settled(address)));
        }
        let mut ahead = None;
        if !PLAIN && let (Some(prefetch), Some(resident)) = (&mut cache.prefetch, outcome.resident) {
            ahead = prefetch.after(operation, outcome.lookup, line, resident.frame);
        }

        if outcome.lookup == Lookup::Miss && outcome.resident.is_some() {
            let fetch = if operation == Operation::Prefetch { operation } else { Operation::Load };
            let fetch = outcome.fetch.then_some(fetch);
            if PLAIN {
                self.refill_plain(id, place, line, fetch, outcome.victim);
            } else {
                self.refill(id, line, fetch, outcome.victim);
            }
        }
        if outcome.pass_down {
            self.send(id, request);
        }
        if let Some(stride) = ahead {
            self.prefetch(id, line, stride);
        }
    }

    /// Fetches the line that has just been given a frame, and writes back the frame's victim.
    #[inline(always)]
    fn refill_plain(&mut self, id: usize, place: Place, line: u64, fetch: Option<Operation>, victim: Option<Resident>) {
        let cache = &mut self.caches[id];
        let (line_shift, bytes) = (cache.line_shift, cache.line_bytes);
        if let Some(operation) = fetch {
            let address = line << line_shift;
            cache.counts.bytes_in += u64::from(bytes);
            self.observer.traffic(place, Request { operation, address, bytes });
            match cache.next {
                Some(next) => _ = self.fetch_below::<false>(next, address, bytes),
                None => self.observer.stall(self.memory.latency.into()),
            }
        }
        if let Some(Resident { line, dirty: true, .. }) = victim {
            self.write_back(id, line << line_shift, bytes);
        }
    }

    /// Does the same as `refill_plain` for any cache.
    #[inline(always)]
    fn refill(&mut self, id: usize, line: u64, fetch: Option<Operation>, mut victim: Option<Resident>) {
        let cache = &self.caches[id];
        let (address, bytes) = (line << cache.line_shift, cache.line_bytes);
        // The victim must reach an inclusive level before the fetch can evict it there.
        if (cache.is_above_inclusive || cache.inclusion == Inclusion::Inclusive)
            && let Some(victim) = victim.take()
        {
            self.evict(id, victim);
        }
        if let Some(operation) = fetch {
            if self.send(id, Request { operation, address, bytes }) == Arrival::Dirty {
                self.keep_dirty(id, line);
            }
        } else if let Some(next) = self.caches[id].next.filter(|_| self.caches[id].is_above_exclusive) {
            // The line is overwritten whole, so a copy in the exclusive level is out of date.
            let directory = &mut self.caches[next].directory;
            directory.find(line).into_iter().for_each(|stale| directory.remove(stale));
        }
        if let Some(victim) = victim {
            self.evict(id, victim);
        }
    }

    /// Disposes of a line that has lost its frame.
    #[inline(always)]
    fn evict(&mut self, id: usize, mut victim: Resident) {
        let cache = &self.caches[id];
        let (address, bytes) = (victim.line << cache.line_shift, cache.line_bytes);
        let exclusive = cache.next.filter(|_| cache.is_above_exclusive);
        if cache.inclusion == Inclusion::Inclusive {
            victim.dirty |= self.back_invalidate(id, address..=address + u64::from(bytes - 1));
        }
        if let Some(next) = exclusive {
            self.count_traffic(id, Request { operation: Operation::WriteBack, address, bytes });
            self.take_victim(next, victim);
        } else if victim.dirty {
            self.write_back(id, address, bytes);
        }
    }

    #[inline(never)]
    fn write_back(&mut self, id: usize, address: u64, bytes: u32) {
        self.send(id, Request { operation: Operation::WriteBack, address, bytes });
    }

    /// Sends a request from a cache to whatever lies below it.
    #[inline(always)]
    pub(super) fn send(&mut self, id: usize, request: Request) -> Arrival {
        let Request { operation, address, bytes } = request;
        self.count_traffic(id, request);
        let cache = &self.caches[id];
        let next = cache.next;
        if self.is_coherent && operation.kind() == AccessKind::Load && self.leaves_core(next, cache.place) {
            self.snoop(Maintenance::Clean, address);
        }
        match (next, operation) {
            (Some(next), Operation::Load) => self.fetch_below::<false>(next, address, bytes),
            (Some(next), Operation::Prefetch) => self.fetch_below::<true>(next, address, bytes),
            (Some(next), Operation::WriteBack) => self.lower_level::<true>(next, address, bytes),
            (Some(next), _) => self.general(next, operation, address, bytes),
            (None, _) => {
                self.memory.serve(request, &mut self.observer);
                Arrival::Clean
            }
        }
    }

    /// Whether a request from `place` to the cache `next` goes from a core's private data caches to what all share.
    fn leaves_core(&self, next: Option<usize>, place: Place) -> bool {
        place.level < self.private_levels && next.is_none_or(|next| next >= self.private_levels * self.cores)
    }

    #[inline(always)]
    fn count_traffic(&mut self, id: usize, request: Request) {
        let cache = &mut self.caches[id];
        match request.operation.kind() {
            AccessKind::Load => cache.counts.bytes_in += u64::from(request.bytes),
            AccessKind::Store => cache.counts.bytes_out += u64::from(request.bytes),
        }
        self.observer.traffic(cache.place, request);
    }

    /// Fetches the line `stride` lines after `line`, unless the cache has it.
    #[inline(never)]
    fn prefetch(&mut self, id: usize, line: u64, stride: Stride) {
        let cache = &mut self.caches[id];
        let Some(line) = cache.line_to_prefetch(line, stride) else { return };
        let address = line << cache.line_shift;
        if self.memory.has_map() && !self.memory.is_cached(address) {
            return;
        }
        let victim = cache.fill_ahead(line, stride);
        if id == self.first {
            self.newest.forget(address);
            let request = Request { operation: Operation::Prefetch, address, bytes: 1 };
            if self.is_coherent && self.lost.regain(self.core, request).is_some() {
                self.observer.prefetched_lost_line();
            }
        }
        self.refill(id, line, Some(Operation::Prefetch), victim);
    }

    /// Serves a request at an exclusive level. A hit moves the line up, and a miss passes by without allocating.
    fn exclusive(&mut self, id: usize, request: Request) -> Arrival {
        let cache = &mut self.caches[id];
        if request.operation.kind() == AccessKind::Store {
            return self.send(id, request);
        }
        let resident = cache.directory.find(request.address >> cache.line_shift);
        if request.operation == Operation::Load {
            *(if resident.is_some() { &mut cache.counts.hits } else { &mut cache.counts.misses }) += 1;
            self.observer.access(cache.place, request, if resident.is_some() { Lookup::Hit } else { Lookup::Miss });
            self.observer.stall(resident.map_or(0, |_| cache.latency.into()));
        }
        let Some(resident) = resident else { return self.send(id, request) };
        cache.directory.remove(resident);
        if resident.dirty { Arrival::Dirty } else { Arrival::Clean }
    }

    /// Gives an exclusive level a line that the level above has evicted.
    #[inline(never)]
    fn take_victim(&mut self, id: usize, Resident { line, dirty, .. }: Resident) {
        let found = self.caches[id].access(line, Intent { dirty, on_miss: OnMiss::Fill });
        if let Found::Filled { victim: Some(victim), .. } = found {
            self.evict(id, victim);
        }
    }

    /// Marks a line that has just arrived as dirty. An instruction cache can't hold such a line, and writes it back.
    #[cold]
    fn keep_dirty(&mut self, id: usize, line: u64) {
        let cache = &mut self.caches[id];
        if id < self.data_caches {
            cache.access(line, Intent { dirty: true, on_miss: OnMiss::Leave });
        } else {
            let (address, bytes) = (line << cache.line_shift, cache.line_bytes);
            self.write_back(id, address, bytes);
        }
    }
}
