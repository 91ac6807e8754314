//! The state of a simulated machine: how it is built from a description, and what it has counted.

use tilewright_core::cache::{ConfigError, LevelCounts, Replacement, Slot};

use super::batch::{self, Pending};
use super::cache::Cache;
use super::directory::Directory;
use super::memory::Memory;
use super::newest::NewestLines;
use super::observer::{Observer, Place};
use super::prefetch::Stride;
use super::sharing::LostBlocks;
use super::translation::Translation;
use crate::machine::counts::{MemoryCounts, Prefetches, SharingMisses, TlbCounts};
use crate::machine::description::Machine;
use crate::machine::error::Error;
use crate::machine::level::{Inclusion, Level, Prefetcher};

/// Where an access goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Batch,
    FirstLevel,
    Tlb,
    /// It has to pass a warm-up count or a memory map, and perhaps a TLB.
    FrontEnd,
}

pub(crate) struct Simulator<'s, O> {
    pub(super) newest: NewestLines,
    /// The first-level hits that `newest` has settled.
    pub(super) settled_hits: u64,
    /// The calls of `access_alone` until the observer is next told of progress.
    pub(super) until_progress: u16,
    pub(super) route: Route,
    pub(super) pending: Pending,
    /// Whether `run` may take its steps through the caches a level at a time. That ends when a second core is used.
    pub runs_batches: bool,
    pub(super) warm_up_left: Option<u64>,
    /// The data caches by level, and within a private level by core. The instruction caches follow, by core.
    pub(super) caches: Vec<Cache<'s>>,
    pub(super) data_caches: usize,
    pub(super) private_levels: usize,
    /// The core that makes the accesses, and the index of its first-level data cache.
    pub(super) core: usize,
    pub(super) first: usize,
    pub(super) cores: usize,
    /// A bit for each core that has been the current one.
    pub(super) cores_used: u64,
    /// Whether several cores have been used, and they have private caches that must be kept coherent.
    pub(super) is_coherent: bool,
    pub(super) lost: LostBlocks,
    pub(super) sharing: SharingMisses,
    pub(super) translations: Vec<Translation<'s>>,
    pub(super) memory: Memory,
    /// The counts that `swap_counts` has taken out of use: `settled_hits`, `sharing` and those of the memory.
    set_aside: (u64, SharingMisses, Vec<MemoryCounts>),
    pub observer: O,
}

/// What a machine has counted, summed over its cores.
pub(crate) struct Counts {
    /// An entry for each level, and then one for the instruction cache if there is one.
    pub caches: Vec<CacheCounts>,
    pub tlbs: Vec<TlbCounts>,
    pub sharing: SharingMisses,
    pub memory: Vec<MemoryCounts>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct CacheCounts {
    pub counts: LevelCounts,
    pub prefetches: Option<Prefetches>,
}

/// Every cache of a machine, in the order of [`Simulator::caches`].
pub(crate) fn places(machine: &Machine) -> impl Iterator<Item = Place> {
    (0..machine.caches().count()).flat_map(move |level| {
        let is_shared = level < machine.levels.len() && machine.is_shared(level);
        (0..if is_shared { 1 } else { machine.cores }).map(move |core| Place { level, core })
    })
}

/// The number of slots that [`Simulator::new`] takes.
pub(crate) fn slots_needed(machine: &Machine) -> usize {
    let caches = places(machine).map(|place| Directory::slots_needed(&machine.cache(place.level).config));
    let tlbs = machine.tlbs.iter().map(|tlb| machine.cores * Directory::slots_needed(&tlb.geometry));
    caches.chain(tlbs).sum()
}

/// The bytes that [`Simulator::new`] allocates beside its slots. It touches only those of the sets that a run uses.
pub(crate) fn bytes_reserved(machine: &Machine) -> u64 {
    let level = |level: &Level| {
        let prefetch_tags = if level.prefetcher == Prefetcher::None { 0 } else { Directory::frames(&level.config) };
        Directory::bytes_reserved(&level.config)
            + prefetch_tags * size_of::<Stride>()
            + level.config.sets() * size_of::<usize>()
    };
    let tlbs = machine.tlbs.iter().map(|tlb| machine.cores * Directory::bytes_reserved(&tlb.geometry));
    places(machine).map(|place| level(machine.cache(place.level))).chain(tlbs).map(|bytes| bytes as u64).sum()
}

impl<'s, O: Observer> Simulator<'s, O> {
    /// A cold machine, with core 0 as the current one. The description must have passed its check.
    pub fn new(machine: &Machine, mut slots: &'s mut [Slot], observer: O) -> Result<Self, ConfigError> {
        let (levels, places) = (&machine.levels, places(machine).collect::<Vec<_>>());
        let mut caches: Vec<Cache<'s>> = Vec::new();
        for &place in &places {
            let mut cache = Cache::new(machine.cache(place.level), place, &mut slots)?;
            let next_level = if place.level == levels.len() { 1 } else { place.level + 1 };
            let below = levels.get(next_level..).unwrap_or_default();
            cache.next = below.first().and_then(|_| {
                let core = if machine.is_shared(next_level) { 0 } else { place.core };
                places.iter().position(|&other| other == Place { level: next_level, core })
            });
            cache.is_above_inclusive = below.iter().any(|level| level.inclusion == Inclusion::Inclusive);
            cache.is_above_exclusive = below.first().is_some_and(|level| level.inclusion == Inclusion::Exclusive);
            cache.is_plain = cache.directory.is_quick()
                && cache.prefetch.is_none()
                && cache.inclusion == Inclusion::None
                && !(cache.is_above_inclusive || cache.is_above_exclusive)
                && machine.memory.is_empty();
            let longest_above =
                machine.caches().take(place.level).chain(&machine.instruction_cache).map(|it| it.config.line_bytes());
            cache.is_usual = cache.is_plain
                && cache.policies.replacement == Replacement::Lru
                && longest_above.fold(2, u64::max) <= cache.line_bytes.into();
            caches.push(cache);
        }
        for id in 0..caches.len() {
            let mut next = caches[id].next;
            while let Some(lower) = next {
                caches[lower].nearer.push(id);
                next = caches[lower].next;
            }
        }
        let private_levels = (0..levels.len()).take_while(|&depth| !machine.is_shared(depth)).count();
        let block_bytes = levels[..private_levels].iter().map(|level| level.config.line_bytes()).max();
        let translations = (0..machine.cores).map(|_| Translation::new(&machine.tlbs, &mut slots));
        let runs_batches = batch::suits(machine) && !observer.watches_hits();
        let route = if runs_batches && machine.cores == 1 && machine.tlbs.is_empty() {
            Route::Batch
        } else if machine.warm_up > 0 || !machine.memory.is_empty() {
            Route::FrontEnd
        } else if !machine.tlbs.is_empty() {
            Route::Tlb
        } else {
            Route::FirstLevel
        };
        Ok(Self {
            newest: NewestLines::new(&levels[0].config),
            settled_hits: 0,
            until_progress: 0,
            route,
            pending: Pending::new(machine, route != Route::Batch),
            runs_batches,
            warm_up_left: (machine.warm_up > 0).then_some(machine.warm_up),
            data_caches: places.iter().filter(|place| place.level < levels.len()).count(),
            caches,
            private_levels,
            core: 0,
            first: 0,
            cores: machine.cores,
            cores_used: 1,
            is_coherent: false,
            lost: LostBlocks::new(block_bytes.unwrap_or(1)),
            sharing: SharingMisses::default(),
            translations: translations.collect::<Result<_, _>>()?,
            memory: Memory::new(machine),
            set_aside: (0, SharingMisses::default(), Memory::new(machine).counts),
            observer,
        })
    }

    /// Makes the accesses that follow come from `core`.
    pub fn switch_to_core(&mut self, core: usize) -> Result<(), Error> {
        if core >= self.cores {
            return Err(Error::NoSuchCore { core, cores: self.cores });
        }
        self.runs_batches &= core == 0;
        if core != self.core && self.private_levels > 0 {
            if !self.is_coherent {
                self.is_coherent = true;
                self.caches[..self.private_levels * self.cores]
                    .iter_mut()
                    .for_each(|cache| (cache.is_plain, cache.is_usual) = (false, false));
            }
            self.newest.forget_all();
            self.first = core;
        }
        self.core = core;
        self.cores_used |= 1 << core;
        Ok(())
    }

    /// Simulates the accesses that are waiting in a batch.
    #[inline(never)]
    pub(super) fn run_pending(&mut self) {
        if self.route == Route::Batch {
            self.pending.run(&mut self.caches, self.memory.latency, &mut self.observer);
        }
    }

    /// Counts the accesses that `Repeats` has kept out of a batch.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn count_repeats(&mut self, repeats: u64) {
        self.settled_hits += repeats;
        self.translations[0].count_hits(repeats);
    }

    /// The number of accesses that the warm-up still lasts, if it isn't over.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn warm_up_left(&self) -> Option<u64> {
        self.warm_up_left
    }

    /// Counts first-level hits that the caller knows to change nothing, and so hasn't made.
    pub fn count_hits(&mut self, hits: u64) {
        self.settled_hits += hits;
    }

    pub(super) fn reset_counts(&mut self) {
        for cache in &mut self.caches {
            (cache.counts, cache.set_aside) = Default::default();
            cache.prefetch.iter_mut().for_each(|prefetch| prefetch.counts = Prefetches::default());
        }
        self.translations.iter_mut().for_each(Translation::reset_counts);
        self.memory.counts.fill(MemoryCounts::default());
        (self.settled_hits, self.sharing) = Default::default();
        self.set_aside = (0, self.sharing, self.memory.counts.clone());
        self.observer.reset_counts();
    }

    /// Exchanges all counts with a spare set, so that whatever happens until the next call is left out of them.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub fn swap_counts(&mut self) {
        use std::mem::swap;
        for cache in self.caches.iter_mut().filter(|cache| self.cores_used >> cache.place.core & 1 == 1) {
            swap(&mut cache.counts, &mut cache.set_aside.0);
            cache.prefetch.iter_mut().for_each(|prefetch| swap(&mut prefetch.counts, &mut cache.set_aside.1));
        }
        let cores = (u64::BITS - self.cores_used.leading_zeros()) as usize;
        self.translations[..cores].iter_mut().for_each(Translation::swap_counts);
        swap(&mut self.settled_hits, &mut self.set_aside.0);
        swap(&mut self.sharing, &mut self.set_aside.1);
        swap(&mut self.memory.counts, &mut self.set_aside.2);
    }

    /// The counts at the end of a run. They are all zero if the run was shorter than its warm-up.
    pub fn final_counts(&mut self) -> Counts {
        self.run_pending();
        if self.warm_up_left.is_some() {
            self.reset_counts();
        }
        let mut caches = vec![CacheCounts::default(); self.caches.last().map_or(0, |cache| cache.place.level + 1)];
        caches[0].counts.hits = self.settled_hits;
        for cache in &self.caches {
            let CacheCounts { counts, prefetches } = &mut caches[cache.place.level];
            counts.hits += cache.counts.hits;
            counts.misses += cache.counts.misses;
            counts.accesses = counts.hits + counts.misses;
            counts.evictions += cache.counts.evictions;
            counts.bytes_in += cache.counts.bytes_in;
            counts.bytes_out += cache.counts.bytes_out;
            if let Some(prefetch) = &cache.prefetch {
                let sum = prefetches.get_or_insert_default();
                sum.issued += prefetch.counts.issued;
                sum.used += prefetch.counts.used;
            }
        }
        let mut tlbs: Vec<TlbCounts> = self.translations[0].counts().collect();
        for translation in &self.translations[1..] {
            for (sum, counts) in tlbs.iter_mut().zip(translation.counts()) {
                sum.accesses += counts.accesses;
                sum.misses += counts.misses;
            }
        }
        Counts { caches, tlbs, sharing: self.sharing, memory: self.memory.counts.clone() }
    }
}
