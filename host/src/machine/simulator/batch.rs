//! Runs a chain of independent caches a batch at a time.
//!
//! In such a chain no level affects those above it. So the first level can take a whole batch of accesses, and leave a
//! queue of fetches and write-backs for the next. Each level's settings and counts then stay in registers, which makes
//! a miss about three times cheaper than it is in `access.rs`.

use tilewright_core::cache::internals::Coverage;
use tilewright_core::cache::{Lookup, Policies, Resident, StoreMiss, WritePolicy};

use super::cache::Cache;
use super::newest::{SHORTEST_LINE, is_within_line};
use super::observer::{Fate, Observer, Operation, Request, Step};
use super::prefetch::Stride;
use super::sets::Progress;
use crate::machine::description::Machine;
use crate::machine::level::Inclusion;

/// This many steps, and the queues that they lead to, fit in the host's L1 beside the simulated sets.
pub(crate) const BATCH: usize = 256;

/// Whether the levels that one core sees are independent, and pass down only whole lines that need no splitting.
pub(super) fn suits(machine: &Machine) -> bool {
    let configs = machine.configs();
    let keeps_stores = |Policies { write, miss, .. }| write == WritePolicy::Back && miss != StoreMiss::Around;
    machine.levels.iter().all(|level| level.inclusion == Inclusion::None)
        && machine.memory.is_empty()
        && machine.warm_up == 0
        && machine.tlbs.iter().all(|tlb| tlb.page_bytes() >= configs[0].line_bytes())
        && machine.instruction_cache.is_none()
        && configs.iter().all(|config| keeps_stores(config.policies()) && config.line_bytes() >= SHORTEST_LINE)
        && configs.is_sorted_by_key(|config| config.line_bytes())
}

/// The accesses that haven't been simulated yet.
pub(super) struct Pending {
    steps: [Step; BATCH],
    /// On a machine that isn't run in batches this is always `BATCH`, so one test serves for both conditions.
    length: usize,
    offset_mask: u64,
    pub queues: Queues,
}

impl Pending {
    /// A batch that is `closed` takes no request.
    pub fn new(machine: &Machine, closed: bool) -> Self {
        let offset_mask = machine.levels[0].config.line_bytes() - 1;
        Self {
            steps: [Step::EMPTY; BATCH],
            length: if closed { BATCH } else { 0 },
            offset_mask,
            queues: Queues::default(),
        }
    }

    /// Adds a request and returns true, if there is room and the request lies within one line.
    #[inline(always)]
    pub fn push(&mut self, Request { operation, address, bytes }: Request) -> bool {
        let (length, is_narrow) = (self.length, is_within_line(address, bytes, self.offset_mask));
        let Some(slot) = self.steps.get_mut(length).filter(|_| is_narrow) else { return false };
        *slot = Step { operation, address, bytes, ..Step::EMPTY };
        self.length = length + 1;
        true
    }

    pub fn run(&mut self, caches: &mut [Cache<'_>], memory_latency: u32, observer: &mut impl Observer) {
        self.queues.run(&self.steps[..std::mem::take(&mut self.length)], caches.iter_mut(), memory_latency, observer);
    }
}

/// What the level that runs reads, and what it writes.
#[derive(Default)]
pub(super) struct Queues([Vec<Step>; 2]);

impl Queues {
    /// Simulates a batch on a chain of caches. The observer hears of its misses, but not of its hits.
    #[inline(never)]
    pub fn run<'a, 's: 'a>(
        &mut self,
        batch: &[Step],
        chain: impl Iterator<Item = &'a mut Cache<'s>>,
        memory_latency: u32,
        observer: &mut impl Observer,
    ) {
        let [input, output] = &mut self.0;
        // What the level above has sent down. All that reaches the first level is counted, and costs nothing there.
        let mut above = Tally { queued: batch.len(), ..Tally::default() };
        for (depth, cache) in chain.enumerate() {
            let steps = if depth == 0 { batch } else { &input[..above.queued] };
            if depth > 0
                && let Some(sets) = cache.directory.quick_sets().filter(|sets| sets.is_large())
            {
                steps.iter().for_each(|step| sets.warm(step.address >> cache.line_shift));
            }
            // A step leads to at most a fetch and a prefetch, each with a write-back.
            output.resize(output.len().max(4 * steps.len()), Step::EMPTY);
            let mut tally = run_level(cache, steps, output);
            let queue = &mut output[..tally.queued];
            observer.misses(cache.place, cache.line_bytes, queue);
            let loads_missed = if depth == 0 && cache.next.is_none() { 0 } else { pass_down(cache, queue, &mut tally) };
            if depth > 0 {
                observer.batch_stall((above.demand_fetches() - loads_missed) as u64 * u64::from(cache.latency));
            }

            let (counts, line_bytes) = (&mut cache.counts, u64::from(cache.line_bytes));
            let misses = tally.demand_fetches() + tally.overwrites;
            counts.hits += (steps.len() - above.prefetches - misses) as u64;
            counts.misses += misses as u64;
            counts.bytes_in += (tally.demand_fetches() + tally.prefetches) as u64 * line_bytes;
            counts.bytes_out += tally.write_backs as u64 * line_bytes;
            if tally.overwrites > 0 {
                output.truncate(tally.queued);
                output.retain(|step| step.fate != Fate::Overwritten);
            }
            above = Tally { queued: tally.queued - tally.overwrites, overwrites: 0, ..tally };
            std::mem::swap(input, output);
        }
        observer.batch_stall(above.demand_fetches() as u64 * u64::from(memory_latency));
    }
}

/// The entries of a level's queue, in all and by kind.
#[derive(Default)]
struct Tally {
    queued: usize,
    overwrites: usize,
    prefetches: usize,
    write_backs: usize,
}

impl Tally {
    fn demand_fetches(&self) -> usize {
        self.queued - self.overwrites - self.prefetches - self.write_backs
    }
}

/// Turns each miss into the fetch of its line, and counts the prefetches. Returns how many of the misses were loads.
#[inline(always)]
fn pass_down(cache: &Cache<'_>, queue: &mut [Step], tally: &mut Tally) -> usize {
    let (bytes, mut loads) = (cache.line_bytes, queue.len());
    tally.prefetches = 0;
    for step in queue {
        (step.address, step.bytes) = (step.address & !u64::from(bytes - 1), bytes);
        if step.operation != Operation::Load {
            loads -= 1;
            match step.fate {
                _ if step.operation == Operation::Prefetch => tally.prefetches += 1,
                Fate::Fetched => step.operation = Operation::Load,
                Fate::Evicted => step.fate = Fate::Fetched,
                Fate::Overwritten => {}
            }
        }
    }
    loads
}

/// Fills `queue` as [`Observer::misses`] describes it. Of the prefetches, it counts only the level's own.
#[inline(never)]
fn run_level(cache: &mut Cache<'_>, steps: &[Step], queue: &mut [Step]) -> Tally {
    let (mut level, mut done) = (Level { cache, queue, tally: Tally::default() }, 0);
    while done < steps.len() {
        let Level { cache, queue, tally } = &mut level;
        let skimmed = cache.directory.quick_sets().map_or_else(Progress::default, |sets| {
            sets.skim(cache.line_shift, cache.prefetch.as_deref_mut(), &steps[done..], &mut queue[tally.queued..])
        });
        done += skimmed.steps;
        tally.queued += skimmed.queued;
        tally.write_backs += skimmed.write_backs;
        cache.counts.evictions += (skimmed.queued - skimmed.write_backs) as u64;
        if let Some(stride) = skimmed.ahead {
            level.prefetch(&steps[done - 1], stride);
        } else if let Some(step) = steps.get(done) {
            level.look_up(step);
            done += 1;
        }
    }
    level.tally
}

/// A cache while it runs a batch.
struct Level<'a, 's> {
    cache: &'a mut Cache<'s>,
    queue: &'a mut [Step],
    tally: Tally,
}

impl Level<'_, '_> {
    /// Applies a step that isn't one of the usual cases.
    #[inline(always)]
    fn look_up(&mut self, step: &Step) {
        let cache = &mut *self.cache;
        let (line, kind, policies) = (step.address >> cache.line_shift, step.operation.kind(), cache.policies);
        let coverage = if step.bytes == cache.line_bytes { Coverage::WholeLine } else { Coverage::Part };
        let outcome = policies.outcome(cache.access(line, policies.intent(kind)), kind, line, coverage);
        let prefetch = cache.prefetch.as_mut().zip(outcome.resident);
        let ahead = prefetch.and_then(|(it, resident)| it.after(step.operation, outcome.lookup, line, resident.frame));
        if outcome.lookup == Lookup::Miss {
            self.tally.overwrites += usize::from(!outcome.fetch);
            self.enqueue(
                Step { fate: if outcome.fetch { Fate::Fetched } else { Fate::Overwritten }, ..*step },
                outcome.victim,
            );
        }
        ahead.into_iter().for_each(|stride| self.prefetch(step, stride));
    }

    #[inline(never)]
    fn prefetch(&mut self, after: &Step, stride: Stride) {
        let line_shift = self.cache.line_shift;
        if let Some(line) = self.cache.line_to_prefetch(after.address >> line_shift, stride) {
            let victim = self.cache.fill_ahead(line, stride);
            self.enqueue(Step { address: line << line_shift, operation: Operation::Prefetch, ..*after }, victim);
            self.tally.prefetches += 1;
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, step: Step, victim: Option<Resident>) {
        self.queue[self.tally.queued] = step;
        self.tally.queued += 1;
        if let Some(victim) = victim.filter(|victim| victim.dirty) {
            self.queue[self.tally.queued] = step.evicting(victim.line << self.cache.line_shift, self.cache.line_bytes);
            self.tally.queued += 1;
            self.tally.write_backs += 1;
        }
    }
}
