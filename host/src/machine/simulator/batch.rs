//! Runs a plain chain of caches a batch at a time.
//!
//! In such a chain no level affects those above it. So the first level can take a whole batch of accesses, and leave a
//! queue of fetches and write-backs for the next. Each level's settings and counts then stay in registers, which makes
//! a miss about three times cheaper than it is in `access.rs`.

use tilewright_core::cache::internals::Coverage;
use tilewright_core::cache::{Lookup, Policies, StoreMiss, WritePolicy};
use tilewright_core::memory::AccessKind;

use super::cache::Cache;
use super::newest::{SHORTEST_LINE, is_within_line};
use super::observer::{Observer, Operation, Request};
use crate::machine::description::Machine;

/// This many requests, and the queues that they lead to, fit in the host's L1 beside the simulated sets.
const BATCH: usize = 256;
const NO_REQUEST: Request = Request { operation: Operation::Load, address: 0, bytes: 0 };

/// The accesses that haven't been simulated yet. Each lies within one line of the first level.
pub(super) struct Pending {
    requests: [Request; BATCH],
    /// On a machine that isn't run in batches this is always `BATCH`, so one test serves for both conditions.
    length: usize,
    offset_mask: u64,
    /// What the level that runs reads, and what it writes.
    queues: [Vec<Request>; 2],
}

impl Pending {
    /// Whether the levels of a machine are independent, and pass down only whole lines that need no splitting.
    pub fn suits(machine: &Machine) -> bool {
        let configs = machine.configs();
        let keeps_stores = |Policies { write, miss, .. }| write == WritePolicy::Back && miss != StoreMiss::Around;
        machine.is_plain_chain()
            && machine.cores == 1
            && machine.instruction_cache.is_none()
            && configs.iter().all(|config| keeps_stores(config.policies()) && config.line_bytes() >= SHORTEST_LINE)
            && configs.is_sorted_by_key(|config| config.line_bytes())
    }

    /// A batch that is `closed` takes no request.
    pub fn new(machine: &Machine, closed: bool) -> Self {
        let offset_mask = machine.levels[0].config.line_bytes() - 1;
        Self {
            requests: [NO_REQUEST; BATCH],
            length: if closed { BATCH } else { 0 },
            offset_mask,
            queues: Default::default(),
        }
    }

    /// Adds a request and returns true, if there is room and the request lies within one line.
    #[inline(always)]
    pub fn push(&mut self, request: Request) -> bool {
        let (length, is_narrow) = (self.length, is_within_line(request.address, request.bytes, self.offset_mask));
        let Some(slot) = self.requests.get_mut(length).filter(|_| is_narrow) else { return false };
        *slot = request;
        self.length = length + 1;
        true
    }

    /// Simulates the pending accesses on a chain of caches. The observer hears of their misses, but not of their hits.
    #[inline(never)]
    pub fn run(&mut self, caches: &mut [Cache<'_>], memory_latency: u32, observer: &mut impl Observer) {
        let [input, output] = &mut self.queues;
        let (mut length, mut loads) = (std::mem::take(&mut self.length), 0);
        for (depth, cache) in caches.iter_mut().enumerate() {
            let requests = if depth == 0 { &self.requests[..length] } else { &input[..length] };
            // A request leads to at most a fetch and a write-back.
            output.resize(output.len().max(2 * length), NO_REQUEST);
            let tally = run_level(cache, requests, output);
            length = tally.queued;
            report(cache, requests.len(), &tally, &mut output[..length], observer);
            if depth > 0 {
                observer.stall((loads - (tally.misses - tally.store_misses)) * u64::from(cache.latency));
            }
            loads = tally.misses - tally.overwrites;
            if tally.overwrites > 0 {
                output.truncate(length);
                output.retain(|request| request.operation != Operation::Store);
                length = output.len();
            }
            std::mem::swap(input, output);
        }
        observer.stall(loads * u64::from(memory_latency));
    }
}

/// What a level did with one batch.
#[derive(Default)]
struct Tally {
    queued: usize,
    misses: u64,
    store_misses: u64,
    /// The stores that missed but needed no fetch, because they covered their line.
    overwrites: u64,
    write_backs: u64,
}

/// Counts what a level has queued, tells the observer, and widens each miss to the fetch of its line.
#[inline(always)]
fn report(cache: &mut Cache<'_>, requests: usize, tally: &Tally, queue: &mut [Request], observer: &mut impl Observer) {
    let (counts, line_bytes) = (&mut cache.counts, u64::from(cache.line_bytes));
    counts.hits += requests as u64 - tally.misses;
    counts.misses += tally.misses;
    counts.bytes_in += (tally.misses - tally.overwrites) * line_bytes;
    counts.bytes_out += tally.write_backs * line_bytes;
    observer.misses(cache.place, cache.line_bytes, queue);
    if cache.next.is_some() {
        for request in queue {
            (request.address, request.bytes) = (request.address & !(line_bytes - 1), cache.line_bytes);
        }
    }
}

/// Fills `queue` as [`Observer::misses`] describes it.
#[inline(never)]
fn run_level(cache: &mut Cache<'_>, mut requests: &[Request], queue: &mut [Request]) -> Tally {
    let (mut tally, line_shift, line_bytes) = (Tally::default(), cache.line_shift, cache.line_bytes);
    loop {
        let skimmed = cache.directory.skim(line_shift, requests, &mut queue[tally.queued..]);
        tally.queued += skimmed.misses;
        cache.counts.evictions += skimmed.misses as u64;
        let [request, rest @ ..] = &requests[skimmed.requests..] else { break };
        requests = rest;

        let (line, kind, policies) = (request.address >> line_shift, request.operation.kind(), cache.policies);
        let coverage = if request.bytes == line_bytes { Coverage::WholeLine } else { Coverage::Part };
        let outcome = policies.outcome(cache.access(line, policies.intent(kind)), kind, line, coverage);
        if outcome.lookup == Lookup::Miss {
            tally.store_misses += u64::from(kind == AccessKind::Store);
            tally.overwrites += u64::from(!outcome.fetch);
            let operation = if outcome.fetch { Operation::Load } else { Operation::Store };
            queue[tally.queued] = Request { operation, ..*request };
            tally.queued += 1;
        }
        if let Some(victim) = outcome.victim.filter(|victim| victim.dirty) {
            let address = victim.line << line_shift;
            queue[tally.queued] = Request { operation: Operation::WriteBack, address, bytes: line_bytes };
            tally.queued += 1;
            tally.write_backs += 1;
        }
    }
    Tally { misses: tally.queued as u64 - tally.write_backs, ..tally }
}
