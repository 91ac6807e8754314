//! Delivers each level's queue to the level below: a batch at a time, or in lockstep after each request.

use std::ops::Range;

use tilewright_core::cache::internals::{Intent, OnMiss};
use tilewright_core::cache::{Lookup, Maintenance};

use super::cache::{Cache, Served};
use super::memory_map::MemoryMap;
use super::outcomes::{Operation, Queue, QueueWriter, Reason, Request, Transfer};
use super::prefetch::Stride;
use super::simulator::{Delivery, Simulator};
use super::usual::Interruption;
use crate::machine::Inclusion;

/// The state in which a fetched line arrives. Only an exclusive level hands over a dirty line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    Clean,
    Dirty,
}

impl Simulator {
    /// Lets every level work through what is waiting for it.
    pub(super) fn run_queues(&mut self) {
        self.run_private_levels();
        self.run_shared_levels(None);
    }

    /// Lets the current core's own levels work through what is waiting for them.
    #[inline(always)]
    pub(super) fn run_private_levels(&mut self) {
        let Some(last @ 1..) = self.coherence.private_levels.checked_sub(1) else { return };
        let sent_before = self.outcomes.queues[last].transfers().len();
        (1..=last).for_each(|level| self.run_level(level, None));
        let sent = sent_before..self.outcomes.queues[last].transfers().len();
        if self.has_contested_prefetch(sent.clone()) {
            // Such a prefetch changes only the other cores' caches and the shared ones, so it isn't too late for that.
            self.run_shared_levels(Some(sent.start));
            self.delivery = Delivery::Lockstep;
            self.deliver(self.cache_at(last), sent);
            self.resume_batching();
        }
    }

    /// `end` limits the entries that the first of these levels takes.
    fn run_shared_levels(&mut self, mut end: Option<usize>) {
        (self.coherence.private_levels.max(1)..self.outcomes.queues.len())
            .for_each(|level| self.run_level(level, end.take()));
    }

    /// Serves the entries that the level above has queued, up to the position `end` if that is given.
    #[inline(always)]
    fn run_level(&mut self, level: usize, end: Option<usize>) {
        let id = self.cache_at(level);
        let [.., input, output] = &mut self.outcomes.queues[..=level] else { return };
        let end = end.unwrap_or(input.transfers().len());
        let (cache, waiting) = (&mut self.caches[id], &input.transfers()[input.delivered..end]);
        if !waiting.is_empty() {
            run_queue(cache, waiting, output, &self.memory_map);
        }
        input.delivered = end;
    }

    /// Brings every level up to date, and from now on delivers what a cache sends before the cache goes on.
    pub(super) fn enter_lockstep(&mut self) {
        if self.delivery == Delivery::Batched {
            self.run_queues();
            self.delivery = Delivery::Lockstep;
        }
    }

    /// Ends the lockstep, unless the machine always needs it.
    #[inline]
    pub(super) fn resume_batching(&mut self) {
        if self.delivery != self.usual_delivery {
            self.outcomes.queues.iter_mut().for_each(|queue| queue.delivered = queue.transfers().len());
            self.delivery = self.usual_delivery;
        }
    }

    /// Lets a cache do one step, and in lockstep delivers what it has sent.
    #[inline(always)]
    pub(super) fn step<T>(&mut self, id: usize, step: impl FnOnce(&mut Cache, &mut QueueWriter<'_>) -> T) -> T {
        let (result, sent) = self.step_without_delivery(id, step);
        if self.delivery == Delivery::Lockstep && !sent.is_empty() {
            self.deliver(id, sent);
        }
        result
    }

    /// Also returns the positions of the entries that the cache has added to its queue.
    #[inline(always)]
    fn step_without_delivery<T>(
        &mut self,
        id: usize,
        step: impl FnOnce(&mut Cache, &mut QueueWriter<'_>) -> T,
    ) -> (T, Range<usize>) {
        let cache = &mut self.caches[id];
        let queue = &mut self.outcomes.queues[cache.queue];
        let start = queue.transfers().len();
        let result = step(cache, &mut queue.writer(1));
        (result, start..queue.transfers().len())
    }

    /// Serves a request that lies within one line of a cache, and makes the prefetch that it calls for.
    pub(super) fn serve(&mut self, id: usize, request: Request) {
        if let Some(stride) = self.look_up(id, request).ahead {
            self.prefetch(id, self.caches[id].line_of(request.address), stride, request.origin);
        }
    }

    #[inline(never)]
    pub(super) fn look_up(&mut self, id: usize, request: Request) -> Served {
        self.step(id, |cache, queue| cache.look_up(request, queue))
    }

    /// Fetches the line `stride` lines after `line`, unless the cache has it or may not have it.
    #[inline(never)]
    pub(super) fn prefetch(&mut self, id: usize, line: u64, stride: Stride, origin: u16) {
        let cache = &self.caches[id];
        let Some(target) = cache.line_to_prefetch(line, stride) else { return };
        let request = cache.whole_line(Operation::Prefetch, target, origin);
        if !self.memory_map.is_cached(request.address) {
            return;
        }
        self.enter_lockstep_if_contested(request);
        if id == self.first_data_cache() {
            self.note_prefetch(request);
        }
        self.forget_recent(id, target);
        self.step(id, |cache, queue| cache.fetch_ahead(target, stride, origin, queue));
    }

    /// Delivers some entries of a cache's queue, each with all that it leads to before the next.
    #[inline(never)]
    fn deliver(&mut self, id: usize, entries: Range<usize>) -> Arrival {
        let mut arrival = Arrival::Clean;
        for entry in entries {
            let Cache { queue, next, inclusion, .. } = self.caches[id];
            let mut transfer = self.outcomes.queues[queue].transfers()[entry];
            if inclusion == Inclusion::Inclusive && transfer.reason.is_eviction() && self.recall(id, transfer) {
                // A nearer cache had the line dirty, so this victim carries its data down.
                self.caches[id].counts.bytes_out += if transfer.reason.is_outgoing() { 0 } else { transfer.bytes() };
                transfer.reason = Reason::DirtyVictim;
                self.outcomes.queues[queue].transfers_mut()[entry] = transfer;
            }
            if transfer.reason.reads_line() && self.is_last_private(id) {
                self.snoop(Maintenance::Clean, transfer.address, transfer.origin);
            }
            match next {
                Some(next) if self.caches[next].inclusion == Inclusion::Exclusive => {
                    match self.deliver_to_exclusive(next, transfer) {
                        Arrival::Clean => {}
                        // The line only passes through an exclusive level, on its way to the cache that has missed.
                        Arrival::Dirty if inclusion == Inclusion::Exclusive => arrival = Arrival::Dirty,
                        Arrival::Dirty => self.keep_dirty(id, transfer),
                    }
                }
                Some(next) => {
                    let Some(request) = transfer.request_below() else { continue };
                    for part in request.parts(self.caches[next].line_bytes()) {
                        self.caches[next].counts.accesses += u64::from(part.operation != Operation::Prefetch);
                        self.serve(next, part);
                    }
                }
                None => {}
            }
        }
        arrival
    }

    /// Removes the line that an inclusive cache has evicted from the nearer caches, and says whether any had it dirty.
    fn recall(&mut self, id: usize, victim: Transfer) -> bool {
        let (bytes, mut was_dirty) = (victim.address..=victim.address + u64::from(victim.last_offset), false);
        for position in 0..self.caches[id].nearer.len() {
            let nearer = self.caches[id].nearer[position];
            for line in self.caches[nearer].lines_of(&bytes) {
                let Some(resident) = self.caches[nearer].find(line) else { continue };
                self.caches[nearer].directory.remove(resident);
                self.forget_recent(nearer, line);
                if resident.dirty {
                    self.write_back(nearer, line, Reason::Recalled, victim.origin);
                    was_dirty = true;
                }
            }
        }
        was_dirty
    }

    /// Sends a dirty line from a cache, for any reason but an eviction.
    pub(super) fn write_back(&mut self, id: usize, line: u64, reason: Reason, origin: u16) {
        self.step(id, |cache, queue| {
            cache.send(cache.whole_line(Operation::WriteBack, line, origin), reason, queue);
        });
    }

    /// An exclusive cache takes victims. It gives up a line that is asked for, and lets everything else pass by.
    fn deliver_to_exclusive(&mut self, id: usize, transfer: Transfer) -> Arrival {
        if matches!(transfer.reason, Reason::DirtyVictim | Reason::CleanVictim) {
            self.step(id, |cache, queue| cache.take_victim(transfer, queue));
            return Arrival::Clean;
        }
        let cache = &mut self.caches[id];
        // A line that has been overwritten whole is out of date here.
        let gives_line_up = transfer.reason.reads_line() || transfer.reason == Reason::Overwrite;
        let resident = cache.find(cache.line_of(transfer.address)).filter(|_| gives_line_up);
        resident.into_iter().for_each(|resident| cache.directory.remove(resident));
        let Some(request) = transfer.request_below() else { return Arrival::Clean };

        let ((), sent) = self.step_without_delivery(id, |cache, queue| {
            if request.operation == Operation::Load {
                cache.counts.accesses += 1;
                cache.log(request, if resident.is_some() { Lookup::Hit } else { Lookup::Miss }, queue);
            }
            if resident.is_none() {
                let reason = if transfer.reason.reads_line() { transfer.reason } else { Reason::WriteThrough };
                cache.send(request, reason, queue);
            }
        });
        if resident.is_some_and(|resident| resident.dirty) { Arrival::Dirty } else { self.deliver(id, sent) }
    }

    /// Marks a line that has just arrived as dirty. An instruction cache can't hold such a line, and writes it back.
    #[cold]
    fn keep_dirty(&mut self, id: usize, fetch: Transfer) {
        let line = self.caches[id].line_of(fetch.address);
        if self.is_instruction_cache(id) {
            self.write_back(id, line, Reason::Cleaned, fetch.origin);
        } else {
            self.caches[id].directory.access(line, Intent { dirty: true, on_miss: OnMiss::Leave });
        }
    }
}

/// Serves all that the level above has queued.
#[inline(never)]
fn run_queue(cache: &mut Cache, waiting: &[Transfer], queue: &mut Queue, memory_map: &MemoryMap) {
    let mut start = 0;
    while start < waiting.len() {
        let interruption = match cache.as_usual() {
            Some(usual) => usual.run_transfers(waiting, queue, start),
            None => return serve_in_batch(cache, waiting, queue, memory_map),
        };
        start = match interruption {
            None => return,
            Some(Interruption::Request(position)) => {
                serve_in_batch(cache, &waiting[position..=position], queue, memory_map);
                position + 1
            }
            Some(Interruption::Prefetch(position, stride)) => {
                let Transfer { address, origin, .. } = waiting[position];
                prefetch_in_batch(cache, cache.line_of(address), stride, origin, &mut queue.writer(1), memory_map);
                position + 1
            }
        };
    }
}

/// Serves some entries of the queue above by the general rules.
#[inline(never)]
fn serve_in_batch(cache: &mut Cache, waiting: &[Transfer], queue: &mut Queue, memory_map: &MemoryMap) {
    let queue = &mut queue.writer(waiting.len() * cache.most_parts);
    let line_bytes = cache.line_bytes();
    for transfer in waiting {
        // The usual request is compiled by itself, so that it pays for none of the other cases.
        if transfer.reason == Reason::Fetch && cache.most_parts == 1 {
            serve_part(cache, transfer.whole_line(Operation::Load, transfer.line_shift.into()), queue, memory_map);
        } else if let Some(request) = transfer.request_below() {
            request.parts(line_bytes).for_each(|part| serve_part(cache, part, queue, memory_map));
        }
    }
}

#[inline(always)]
fn serve_part(cache: &mut Cache, part: Request, queue: &mut QueueWriter<'_>, memory_map: &MemoryMap) {
    cache.counts.accesses += u64::from(part.operation != Operation::Prefetch);
    if let Some(stride) = cache.look_up(part, queue).ahead {
        prefetch_in_batch(cache, cache.line_of(part.address), stride, part.origin, queue, memory_map);
    }
}

#[inline(never)]
fn prefetch_in_batch(
    cache: &mut Cache,
    line: u64,
    stride: Stride,
    origin: u16,
    queue: &mut QueueWriter<'_>,
    memory_map: &MemoryMap,
) {
    if let Some(target) =
        cache.line_to_prefetch(line, stride).filter(|&line| memory_map.is_cached(cache.address_of(line)))
    {
        cache.fetch_ahead(target, stride, origin, queue);
    }
}
