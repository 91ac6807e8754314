//! A simulated machine: how it is built from a description, and the passes that a batch makes through it.

use std::mem::take;

use super::cache::Cache;
use super::coherence::Coherence;
use super::counts::Totals;
use super::directory::{Directory, Footprint};
use super::memory_map::MemoryMap;
use super::outcomes::{LogEntry, Outcomes};
use super::prefetch::Stride;
use super::recent::{LineSample, NO_LINE, RecentLines, Settles};
use super::tlb::Tlbs;
use crate::machine::{Machine, Prefetcher};
use crate::stream::Batch;

/// The study of causes must see every line that is in use now and then, to know that it still is. So the recent lines are
/// forgotten each time that this many accesses have been noted for it.
const NOTES_BETWEEN_FORGETTING: usize = 256;

/// Identifies one cache of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CacheId {
    pub(super) level: u8,
    core: u8,
}

impl CacheId {
    /// The index of its level, from 0. The instruction cache comes after the last level.
    pub fn level(self) -> usize {
        self.level.into()
    }

    /// The core that owns it. This is 0 for a shared level.
    pub fn core(self) -> usize {
        self.core.into()
    }
}

/// What a simulator says about a batch beyond its misses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    /// Whether each queue has a log of every lookup, which is slower.
    pub logs_lookups: bool,
    /// If this is given, [`Outcomes::noted`] is filled, and has every access to a line of this sample.
    pub sample: Option<LineSample>,
}

/// When a level gets what the level above has queued for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// It gets the entries of many accesses at once.
    Batched,
    /// It gets each entry before the level above goes on.
    Lockstep,
}

pub(crate) struct Simulator {
    /// The data caches by level, and within a private level by core. The instruction caches follow, by core.
    pub(super) caches: Vec<Cache>,
    pub(super) data_caches: usize,
    /// An entry for each copy of the first level.
    pub(super) recent: Vec<RecentLines>,
    /// The base-2 logarithm of the line size that loads, stores and fetches meet first.
    pub(super) first_line_shifts: [u32; 3],
    pub(super) cores: usize,
    /// The core that makes the accesses.
    pub(super) core: usize,
    pub(super) delivery: Delivery,
    /// What `delivery` returns to after an access that needed lockstep.
    pub(super) usual_delivery: Delivery,
    pub(super) coherence: Coherence,
    pub(super) memory_map: MemoryMap,
    pub(super) tlbs: Tlbs,
    noted_since_forgetting: usize,
    pub(super) outcomes: Outcomes,
}

/// Every cache of a machine, in the order of [`Simulator::caches`].
pub(crate) fn cache_ids(machine: &Machine) -> impl Iterator<Item = CacheId> {
    (0..machine.caches().count()).flat_map(move |level| {
        let is_shared = level < machine.levels.len() && machine.is_shared(level);
        (0..if is_shared { 1 } else { machine.cores as u8 }).map(move |core| CacheId { level: level as u8, core })
    })
}

/// The memory that a simulator of this machine needs.
pub(crate) fn memory_needed(machine: &Machine) -> Footprint {
    let caches = cache_ids(machine).map(|id| {
        let level = machine.cache(id.level());
        let prefetch_tags = if level.prefetcher == Prefetcher::None { 0 } else { Directory::frames(&level.config) };
        let directory = Directory::footprint(&level.config);
        Footprint { reserved: directory.reserved + (prefetch_tags * size_of::<Stride>()) as u64, ..directory }
    });
    let tlbs = (0..machine.cores).flat_map(|_| &machine.tlbs).map(|tlb| Directory::footprint(tlb.geometry()));
    caches.chain(tlbs).sum()
}

impl Simulator {
    /// A cold machine, with core 0 as the current one. The description must have passed its check.
    pub fn new(machine: &Machine, detail: Detail) -> Self {
        let ids: Vec<CacheId> = cache_ids(machine).collect();
        let mut caches: Vec<Cache> = ids.iter().map(|&id| Cache::new(machine, id, detail)).collect();
        for cache in caches.iter_mut().filter(|cache| cache.queue + 1 < machine.levels.len()) {
            let (level, core) = (cache.queue + 1, cache.id.core);
            let below = CacheId { level: level as u8, core: if machine.is_shared(level) { 0 } else { core } };
            cache.next = ids.iter().position(|&id| id == below);
        }
        for id in 0..caches.len() {
            let mut next = caches[id].next;
            while let Some(lower) = next {
                caches[lower].nearer.push(id);
                next = caches[lower].next;
            }
        }
        let (data, code) = (&machine.levels[0], machine.instruction_cache.as_ref().unwrap_or(&machine.levels[0]));
        let delivery = if machine.has_inclusion() { Delivery::Lockstep } else { Delivery::Batched };
        Self {
            caches,
            data_caches: ids.iter().filter(|id| id.level() < machine.levels.len()).count(),
            recent: ids.iter().filter(|id| id.level == 0).map(|_| RecentLines::new(machine, detail.sample)).collect(),
            first_line_shifts: [data, data, code].map(|level| level.config.line_bytes().ilog2()),
            cores: machine.cores,
            core: 0,
            delivery,
            usual_delivery: delivery,
            coherence: Coherence::new(machine),
            memory_map: MemoryMap::new(machine),
            tlbs: Tlbs::new(machine),
            noted_since_forgetting: 0,
            outcomes: Outcomes::new(machine.levels.len()),
        }
    }

    /// Simulates a batch. Its cores must be among the machine's.
    pub fn run(&mut self, batch: &Batch) -> &Outcomes {
        self.start_batch();
        self.run_first_levels(batch);
        self.finish_batch();
        &self.outcomes
    }

    pub fn start_batch(&mut self) {
        self.outcomes.clear();
        if self.noted_since_forgetting >= NOTES_BETWEEN_FORGETTING {
            self.noted_since_forgetting = 0;
            let cores = self.coherence.cores_used.ilog2() as usize + 1;
            self.recent.iter_mut().take(cores).for_each(RecentLines::forget_all_data);
        }
    }

    fn run_first_levels(&mut self, batch: &Batch) {
        self.tlbs.translate(batch, &mut self.outcomes.tlb_misses);
        let arrivals = self.memory_map.route(batch, &mut self.outcomes);
        // Counts are summed over the cores, so those of the first core can take all the accesses.
        self.caches[0].counts.accesses += arrivals.data;
        if let Some(instruction_cache) = self.caches.get_mut(self.data_caches) {
            instruction_cache.counts.accesses += arrivals.instructions;
        }
        for turn in batch.turns() {
            self.switch_to_core(turn.core);
            self.run_first_level(batch.accesses(), turn.positions);
        }
    }

    /// Lets the lower levels catch up with the first.
    pub fn finish_batch(&mut self) {
        if self.delivery == Delivery::Batched {
            self.run_queues();
        }
        if self.coherence.holders.as_ref().is_some_and(|holders| holders.is_due_for_rebuild()) {
            self.rebuild_holders();
        }
        self.noted_since_forgetting += self.outcomes.noted.len();
    }

    /// Takes note that a program with this many bytes in memory has run unrecorded. A last level with room for all of them would
    /// hold them now. The nearer levels need no such help, because the recorded accesses soon fill them.
    pub fn resume_after_pause(&mut self, machine: &Machine, resident_bytes: u64) {
        let last = machine.levels.len() - 1;
        if last > 0 && (machine.cores == 1 || machine.is_shared(last)) {
            self.caches[self.data_caches - 1].is_presumed_warm = resident_bytes <= machine.levels[last].config.size();
        }
    }

    /// Adds what has been counted since the last call to `totals`.
    pub fn move_counts_to(&mut self, totals: &mut Totals) {
        let cores_used = self.coherence.cores_used;
        for cache in self.caches.iter_mut().filter(|cache| cores_used >> cache.id.core & 1 == 1) {
            let level = &mut totals.levels[cache.id.level()];
            level.add(take(&mut cache.counts), cache.line_shift());
            if let Some(counts) = cache.prefetch.as_mut().map(|prefetch| take(&mut prefetch.counts)) {
                level.prefetches.issued += counts.issued;
                level.prefetches.used += counts.used;
            }
        }
        for (total, counts) in totals.tlbs.iter_mut().zip(self.tlbs.counts.iter_mut().map(take)) {
            total.accesses += counts.accesses;
            total.misses += counts.misses;
        }
        let sharing = take(&mut self.coherence.misses);
        totals.sharing.true_sharing += sharing.true_sharing;
        totals.sharing.false_sharing += sharing.false_sharing;
        for (total, accesses) in totals.region_accesses.iter_mut().zip(&mut self.memory_map.accesses) {
            *total += take(accesses);
        }
    }

    /// The index of the current core's first-level data cache, and of its entry in `recent`.
    #[inline(always)]
    pub(super) fn first_data_cache(&self) -> usize {
        if self.coherence.private_levels == 0 { 0 } else { self.core }
    }

    /// The index of the data cache that the current core has at a level.
    #[inline(always)]
    pub(super) fn cache_at(&self, level: usize) -> usize {
        let private_levels = self.coherence.private_levels;
        if level < private_levels { level * self.cores + self.core } else { private_levels * (self.cores - 1) + level }
    }

    /// The index of the current core's instruction cache.
    pub(super) fn instruction_cache(&self) -> usize {
        self.data_caches + self.core
    }

    pub(super) fn is_instruction_cache(&self, id: usize) -> bool {
        id >= self.data_caches
    }

    /// Tells the filter of recent lines that something other than an access has changed a line's set in a cache.
    pub(super) fn forget_recent(&mut self, id: usize, line: u64) {
        let CacheId { level, core } = self.caches[id].id;
        if self.is_instruction_cache(id) {
            self.recent[usize::from(core)].entry_of(line).remember_code(NO_LINE);
        } else if level == 0 {
            self.recent[usize::from(core)].entry_of(line).remember(line, Settles::Nothing);
        }
    }

    /// Adds an entry to a cache's log, if it keeps one.
    pub(super) fn log(&mut self, id: usize, entry: impl FnOnce(CacheId) -> LogEntry) {
        let cache = &self.caches[id];
        if cache.logs_lookups() {
            self.outcomes.queues[cache.queue].log.push(entry(cache.id));
        }
    }
}
