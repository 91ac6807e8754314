//! Takes each batch through the stages: find its sites, simulate it, sum its outcomes, and study them.

mod for_blocks;

use std::sync::{Mutex, PoisonError};

use super::blocks::Blocks;
use super::conclusions::Kept;
use super::mapped::Omitted;
use super::results::{Analysis, Site};
use super::scale::scale;
use super::sums::Sums;
use crate::attribute::{CallStacks, ContextCounts, ContextId, Costs, Regions, SiteCounts, Sites, Timeline};
use crate::free_memory;
use crate::machine::{self, Machine, Prefetcher};
use crate::simulate::{Detail, Footprint, Outcomes, Simulator, Totals, memory_needed};
use crate::stream::{BATCH_CAPACITY, Batch, Catalogue, Counting, Event, Flow, LocationId, Part, Symbols};
use crate::study::{Error, EvidenceCollector, Excerpts, LookupStudies, ReuseDistances, Selection, Study};

/// The observer of progress is called each time that this many accesses have been made.
const PROGRESS_STEP: u64 = 1 << 16;

/// When accesses go through the first level.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// They do so when their batch is flushed, as the machine allows nothing else.
    AlwaysInBatches,
    InBatches,
    /// Each does so as it is added to the batch, and most are filtered out before that.
    AtOnce,
}

/// The lookups that were made at once, beyond one for each access of each block.
#[derive(Default)]
struct ExtraLookups {
    first_level: u64,
    tlb: u64,
}

pub(super) struct Stages {
    pub machine: Machine,
    selection: Selection,
    regions: Regions,
    costs: Costs,
    pub sites: Option<Sites>,
    pub simulator: Simulator,
    /// Whether the first level of data cache has a prefetcher.
    pub has_first_prefetcher: bool,
    pace: Pace,
    /// What the simulator has counted while counting was on, and what it has counted while that was off.
    totals: [Totals; 2],
    sums: Sums,
    pub calls: CallStacks,
    /// The context of each access of the batch.
    contexts: [ContextId; BATCH_CAPACITY],
    timeline: Timeline,
    /// The instructions of all the blocks so far, whether or not they were counted.
    pub instructions_run: u64,
    /// What that count was at the last point that is the same in every run, however the source has grouped its blocks.
    pub instructions_at_checkpoint: u64,
    /// What every count is multiplied by at the end.
    pub scale: f64,
    extra_lookups: ExtraLookups,
    pub lookups: LookupStudies,
    evidence: Option<EvidenceCollector>,
    pub excerpts: Excerpts,
    counting: Counting,
    /// Whether the simulator may have counted something since counting was last turned on or off.
    has_new_counts: bool,
    pub counts_only_in_focus: bool,
    /// What the stream has asked for. The warm-up isn't counted either way.
    requested_counting: Counting,
    warm_up_left: Option<u64>,
    skipped_hits: u64,
    pub on_progress: Option<Box<dyn FnMut(u64) + Send>>,
    unreported_accesses: u64,
    accesses_made: u64,
}

impl Stages {
    /// The machine must have passed its check.
    pub fn new(machine: Machine, regions: Regions, selection: Selection) -> Result<Self, Error> {
        // Simulations that start at the same time must not count on the same free memory.
        static STARTING: Mutex<()> = Mutex::new(());
        let _guard = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let needed: Footprint =
            [memory_needed(&machine), LookupStudies::footprint(&machine, &selection)].into_iter().sum();
        if !free_memory::can_reserve(needed.reserved) || !free_memory::can_fill(needed.filled) {
            return Err(Error::CachesOutOfMemory(needed.reserved));
        }
        let lookups = LookupStudies::new(&machine, &regions, &selection);
        let evidence = selection.has(Study::Findings).then(|| EvidenceCollector::new(&machine));
        let detail =
            Detail { logs_lookups: lookups.are_on(), sample: evidence.as_ref().map(EvidenceCollector::sample) };
        let sites = (selection.has(Study::Sites) || evidence.is_some()).then(Sites::new);
        let mut simulator = Simulator::new(&machine, detail);
        let can_filter = sites.is_some() && simulator.can_access_at_once(&machine);
        Ok(Self {
            costs: Costs::new(&machine),
            sites,
            simulator,
            has_first_prefetcher: machine.levels[0].prefetcher != Prefetcher::None,
            pace: if can_filter { Pace::InBatches } else { Pace::AlwaysInBatches },
            totals: [Totals::zero(&machine), Totals::zero(&machine)],
            sums: Sums::new(&machine, &regions, &selection),
            calls: CallStacks::new(),
            contexts: [ContextId::default(); BATCH_CAPACITY],
            timeline: Timeline::default(),
            instructions_run: 0,
            instructions_at_checkpoint: 0,
            scale: 1.0,
            extra_lookups: ExtraLookups::default(),
            counting: if machine.warm_up > 0 { Counting::Off } else { Counting::On },
            has_new_counts: true,
            counts_only_in_focus: false,
            lookups,
            evidence,
            excerpts: Excerpts::default(),
            requested_counting: Counting::On,
            warm_up_left: (machine.warm_up > 0).then_some(machine.warm_up),
            skipped_hits: 0,
            on_progress: None,
            unreported_accesses: 0,
            accesses_made: 0,
            machine,
            selection,
            regions,
        })
    }

    #[inline(always)]
    pub fn counting(&self) -> Counting {
        self.counting
    }

    #[inline(always)]
    fn wanted_counting(&self) -> Counting {
        let is_left_out = self.warm_up_left.is_some() || (self.counts_only_in_focus && !self.calls.is_in_focus());
        if is_left_out { Counting::Off } else { self.requested_counting }
    }

    /// Turns counting on or off if that is due.
    #[inline(always)]
    pub fn update_counting(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) {
        if self.wanted_counting() != self.counting {
            if self.has_new_counts {
                self.settle_counts(batch, symbols);
            }
            self.counting = self.wanted_counting();
        }
    }

    /// Brings the totals up to date.
    #[inline(never)]
    fn settle_counts(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) {
        self.flush(batch, Part::First, symbols);
        self.simulator.move_counts_to(&mut self.totals[self.counting as usize]);
        self.has_new_counts = self.pace != Pace::AtOnce;
    }

    /// Makes an empty batch end where the warm-up does, because a batch is counted as a whole or not at all.
    pub fn limit_batch(&self, batch: &mut Batch) {
        batch.set_limit(if self.pace == Pace::AtOnce { 0 } else { self.warm_up_left.unwrap_or(u64::MAX) });
    }

    /// Returns whether accesses now go through the first level at once.
    #[inline(always)]
    pub fn access_at_once_if_possible(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) -> bool {
        if self.pace == Pace::InBatches && self.warm_up_left.is_none() {
            self.change_pace(Pace::AtOnce, batch, symbols);
        }
        self.pace == Pace::AtOnce
    }

    /// Returns whether accesses went through the first level at once until now.
    pub fn leave_accesses_to_batches(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) -> bool {
        let was_at_once = self.pace == Pace::AtOnce;
        if was_at_once {
            self.change_pace(Pace::InBatches, batch, symbols);
        }
        was_at_once
    }

    #[cold]
    fn change_pace(&mut self, pace: Pace, batch: &mut Batch, symbols: &mut dyn Symbols) {
        self.flush(batch, Part::First, symbols);
        (self.pace, self.has_new_counts) = (pace, true);
        self.simulator.start_batch();
        self.simulator.switch_to_core(batch.core());
        self.limit_batch(batch);
    }

    /// Takes a batch through every stage, and empties it. `next` says whether the batch ends in the middle of an access.
    #[inline(never)]
    pub fn flush(&mut self, batch: &mut Batch, next: Part, symbols: &mut dyn Symbols) {
        if !batch.accesses().is_empty() {
            if self.pace == Pace::AtOnce {
                self.simulator.finish_batch();
            } else {
                self.resolve_sites(batch, symbols);
                self.simulator.run(batch);
            }
            self.advance_progress(batch.accesses_started() as u64);
            let Self { simulator, sums, regions, sites, costs, lookups, calls, contexts, counting, .. } = self;
            let outcomes = simulator.outcomes();
            Summing { sums, regions, sites, costs, lookups, calls, contexts }.add(outcomes, *counting);
            if let Some(sites) = sites {
                if let Some(evidence) = &mut self.evidence {
                    evidence.follows_used_bytes = !self.excerpts.are_taken();
                    evidence.add(batch, sites, outcomes, costs, *counting);
                }
                self.advance_timeline();
            }
            self.sites.iter_mut().for_each(Sites::end_batch);
            if self.pace == Pace::AtOnce {
                self.simulator.start_batch();
            }
        }
        let left = self.warm_up_left.map(|left| left - batch.accesses_started() as u64);
        batch.clear();
        self.warm_up_left = left;
        if left == Some(0) && next == Part::First {
            self.simulator.move_counts_to(&mut self.totals[Counting::Off as usize]);
            self.lookups.reset_counts();
            self.warm_up_left = None;
            self.counting = self.wanted_counting();
        }
        self.limit_batch(batch);
    }

    /// Finds the sites of the accesses that were added to the batch outside any block.
    #[inline]
    pub fn resolve_sites(&mut self, batch: &Batch, symbols: &mut dyn Symbols) {
        if let Some(sites) = self.sites.as_mut().filter(|_| self.pace != Pace::AtOnce) {
            sites.resolve(batch.accesses(), self.counting, symbols);
        }
    }

    /// Finds the sites of the accesses so far, and then changes who owns some addresses.
    #[inline]
    fn change_owners(&mut self, batch: &Batch, symbols: &mut dyn Symbols, change: impl FnOnce(&mut Sites)) {
        self.resolve_sites(batch, symbols);
        self.sites.as_mut().map(change);
    }

    #[inline]
    fn advance_progress(&mut self, accesses: u64) {
        self.accesses_made += accesses;
        self.unreported_accesses += accesses;
        if self.unreported_accesses >= PROGRESS_STEP
            && let Some(report) = &mut self.on_progress
        {
            report(std::mem::take(&mut self.unreported_accesses));
        }
    }

    /// Only maintenance and a change of counting end the batch. An allocation needs just the sites before it to be found.
    #[inline]
    pub fn apply(&mut self, event: Event, batch: &mut Batch, symbols: &mut dyn Symbols) -> Result<(), Error> {
        self.evidence.iter_mut().for_each(|evidence| evidence.pages.follow(&event));
        match event {
            Event::Core(core) if core < self.machine.cores => {
                batch.switch_to_core(core);
                if self.sites.is_some() && !self.calls.tree.is_used() {
                    self.timeline.switch_to(core as u64, batch.length());
                }
                if self.pace == Pace::AtOnce {
                    self.simulator.switch_to_core(core);
                }
            }
            Event::Core(core) => return Err(machine::Error::NoSuchCore { core, cores: self.machine.cores }.into()),
            Event::AddressSpace(_) | Event::HugePages(_) => {}
            Event::Flow(flow) => {
                if let (Flow::Thread(number), Some(_)) = (flow, &self.sites) {
                    self.timeline.switch_to(number, batch.length());
                }
                self.calls.apply(flow);
                self.update_counting(batch, symbols);
            }
            Event::Allocate { addresses, data } => {
                self.change_owners(batch, symbols, |it| it.allocate(addresses, data))
            }
            Event::Free(addresses) => self.change_owners(batch, symbols, |sites| sites.free(addresses)),
            Event::Unmap(addresses) => self.change_owners(batch, symbols, |sites| sites.unmap(&addresses)),
            Event::SymbolsWillChange => self.change_owners(batch, symbols, Sites::forget_symbols),
            Event::Maintain(order) => {
                self.flush(batch, Part::First, symbols);
                let Self { simulator, sums, regions, sites, costs, lookups, calls, contexts, counting, .. } = self;
                // The write-backs count for the last access, which is the one that gave the order.
                contexts[0] = calls.context();
                let mut summing = Summing { sums, regions, sites, costs, lookups, calls, contexts };
                simulator.maintain(order, |outcomes| summing.add(outcomes, *counting));
                simulator.start_batch();
                self.has_new_counts = true;
            }
            Event::Counting(requested) => {
                self.requested_counting = requested;
                self.update_counting(batch, symbols);
            }
            Event::SkippedHits(hits) => {
                self.skipped_hits += if self.counting() == Counting::On { hits } else { 0 };
                self.advance_progress(hits);
            }
            Event::Unrecorded { resident_bytes } => {
                self.flush(batch, Part::First, symbols);
                self.simulator.resume_after_pause(&self.machine, resident_bytes);
            }
        }
        Ok(())
    }

    /// The clock of the timeline.
    #[inline]
    fn time(&self) -> u64 {
        if self.instructions_at_checkpoint > 0 { self.instructions_at_checkpoint } else { self.accesses_made }
    }

    /// The batch must have been summed, and must still have its outcomes and its sites.
    #[inline]
    fn advance_timeline(&mut self) {
        if self.timeline.is_due(self.time()) {
            self.simulator.move_counts_to(&mut self.totals[self.counting as usize]);
            if let (Some(sites), Counting::On) = (&self.sites, self.counting) {
                self.timeline.divide(self.simulator.outcomes(), &self.costs, sites);
            }
            self.timeline.add(self.time(), self.misses_so_far());
        }
    }

    fn misses_so_far(&self) -> SiteCounts {
        let levels = &self.totals[Counting::On as usize].levels[..self.machine.levels.len()];
        let misses = std::array::from_fn(|level| levels.get(level).map_or(0, |it| it.counts.misses));
        SiteCounts { misses, estimated_stall_cycles: self.sums.stall, ..SiteCounts::default() }
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.sums.check(&self.selection)?;
        self.lookups.check(&self.selection)
    }

    /// The last batch must have been flushed.
    pub fn finish(
        mut self,
        blocks: &Blocks,
        omitted: Omitted,
        catalogue: Catalogue,
        symbols: &mut dyn Symbols,
    ) -> Result<Analysis, Error> {
        self.check()?;
        self.on_progress.iter_mut().for_each(|report| report(self.unreported_accesses));
        self.simulator.move_counts_to(&mut self.totals[self.counting as usize]);
        self.instructions_at_checkpoint = self.instructions_run;
        let timeline = std::mem::take(&mut self.timeline).finish(self.time(), self.misses_so_far());
        let timeline = if self.sites.is_some() { timeline } else { Vec::new() };
        if self.warm_up_left.is_some() {
            self.lookups.reset_counts();
        }
        let filtered = self.sites.as_mut().map(|sites| blocks.count_filtered(sites)).unwrap_or_default();
        let [mut totals, _] = self.totals;
        let data_accesses = self.skipped_hits + filtered.accesses + self.extra_lookups.first_level + omitted.data_cache;
        for (level, accesses) in
            [(0, data_accesses), (self.machine.levels.len(), filtered.fetches + omitted.instruction_cache)]
        {
            if let Some(counts) = totals.levels.get_mut(level).map(|level| &mut level.counts) {
                counts.accesses += accesses;
                counts.hits = counts.accesses - counts.misses;
            }
        }
        self.sums.add_memory_counts(&omitted.memory);
        totals.tlbs.iter_mut().take(1).for_each(|tlb| tlb.accesses += filtered.accesses + self.extra_lookups.tlb);

        let sites = self.sites.as_ref().map_or(Vec::new(), |sites| self.sums.by_site(sites, blocks.instructions()));
        let contexts = self.calls.tree.finish(&catalogue.locations);
        let is_listed = |location: LocationId| (location.0 as usize) < catalogue.locations.len();
        let is_catalogued =
            sites.iter().all(|site| is_listed(site.location) && site.data.index() < catalogue.data.len())
                && contexts.all.iter().flat_map(|context| [context.from, context.function]).flatten().all(is_listed)
                && (0..).zip(&catalogue.locations).all(|(own, it)| it.inlined_at.is_none_or(|outer| outer.0 < own));
        if !is_catalogued {
            return Err(Error::Stream("the catalogue lacks a location or a piece of data"));
        }
        let first_level_lines = self.machine.levels[0].config.lines();
        let optimal_misses = self.lookups.optimal.take().map(|it| it.misses(first_level_lines)).transpose()?;
        let miss_curve = self.lookups.reuse.take().map(ReuseDistances::into_curve);
        let has_run = |site: &Site| site.counts != SiteCounts::default() || site.uncounted_accesses > 0;
        let mut analysis = Analysis {
            miss_curve,
            optimal_misses,
            sites,
            contexts,
            timeline,
            catalogue,
            ..self.sums.into_analysis(&self.machine, &self.regions, totals, &self.lookups)
        };
        if self.scale != 1.0 {
            scale(&mut analysis, self.scale);
        }
        if let (Some(evidence), Some(Sites { keys, .. })) = (self.evidence, &self.sites) {
            let (excerpts, skipped_hits, scale) = (&self.excerpts, self.skipped_hits, self.scale);
            let kept = Kept { evidence, excerpts, keys, runs: blocks.runs().collect(), skipped_hits, scale };
            kept.conclude(&mut analysis, &self.machine, symbols);
        }
        analysis.sites.retain(has_run);
        Ok(analysis)
    }
}

/// All that sums the outcomes of a batch.
struct Summing<'a> {
    sums: &'a mut Sums,
    regions: &'a Regions,
    sites: &'a Option<Sites>,
    costs: &'a Costs,
    lookups: &'a mut LookupStudies,
    calls: &'a mut CallStacks,
    contexts: &'a [ContextId; BATCH_CAPACITY],
}

impl Summing<'_> {
    #[inline]
    fn add(&mut self, outcomes: &Outcomes, counting: Counting) {
        if counting == Counting::On {
            let counts = if self.calls.tree.is_used() { &mut self.calls.tree.outcomes[..] } else { &mut [] };
            let contexts = ContextCounts { of_access: self.contexts, counts };
            self.sums.add(outcomes, self.regions, self.sites.as_ref(), contexts, self.costs);
        }
        if self.lookups.are_on() {
            self.lookups.add(outcomes, self.regions, counting);
        }
    }
}
