//! The observer that gathers everything beyond the plain counts.

use tilewright_core::cache::{CacheConfig, Lookup, Maintenance, Scope, Slot};
use tilewright_core::memory::AccessKind;

use super::classes::{Classifier, MissClasses};
use super::lines::LineCounter;
use super::optimal::Optimal;
use super::regions::{Regions, Tally};
use super::reuse::ReuseDistances;
use super::{Analysis, Error, LevelAnalysis, Study};
use crate::machine::simulator::{Counts, Fate, Observer, Operation, Place, Request, Step, places};
use crate::machine::{Level, Machine};

pub(super) struct Studies<'s> {
    /// Whether any study needs more than the misses.
    needs_hits: bool,
    regions: &'s Regions,
    /// The first level is not in the vector, which saves an indirection on each of its misses.
    first: LevelStudies<'s>,
    /// The lower levels, and then the instruction cache.
    others: Vec<LevelStudies<'s>>,
    reuse: Option<ReuseDistances>,
    optimal: Option<Optimal>,
    stall_cycles: u64,
}

struct LevelStudies<'s> {
    config: CacheConfig,
    tally: Tally<'s>,
    /// One for each core that has its own copy of the level, if misses are classified.
    classifiers: Vec<Classifier<'s>>,
    line_misses: Option<LineCounter>,
}

impl<'s> Studies<'s> {
    /// The number of slots that `new` takes.
    pub fn slots_needed(machine: &Machine, studies: &[Study]) -> usize {
        let twins = places(machine).filter(|_| studies.contains(&Study::Classes));
        twins.map(|place| machine.cache(place.level).config.lines()).sum()
    }

    pub fn new(
        machine: &Machine,
        regions: &'s Regions,
        studies: &[Study],
        mut slots: &'s mut [Slot],
    ) -> Result<Self, Error> {
        let level = |&Level { config, .. }: &Level| {
            let lines = regions.end().div_ceil(config.line_bytes());
            let line_misses = studies.contains(&Study::LineMisses).then(|| LineCounter::new(lines));
            LevelStudies { config, tally: Tally::new(regions), classifiers: Vec::new(), line_misses }
        };
        let mut others: Vec<_> = machine.caches().map(level).collect();
        for Place { level, .. } in places(machine).filter(|_| studies.contains(&Study::Classes)) {
            let twin = slots.split_off_mut(..others[level].config.lines()).unwrap_or_default();
            others[level].classifiers.push(Classifier::new(machine.cache(level), twin)?);
        }
        Ok(Self {
            needs_hits: studies.iter().any(|&study| study != Study::LineMisses),
            regions,
            first: others.remove(0),
            others,
            reuse: studies.contains(&Study::MissCurve).then(ReuseDistances::default),
            optimal: studies.contains(&Study::Optimal).then(Optimal::default),
            stall_cycles: 0,
        })
    }

    /// Whether a result depends on each hit, and not only on the state that hits leave.
    pub fn need_every_access(&self) -> bool {
        self.reuse.is_some() || self.optimal.is_some()
    }

    pub fn classify(&self) -> bool {
        !self.first.classifiers.is_empty()
    }

    pub fn check(&self) -> Result<(), Error> {
        self.optimal.as_ref().map_or(Ok(()), Optimal::check)
    }

    pub fn finish(self, machine: &Machine, counts: Counts) -> Result<Analysis, Error> {
        let optimal_misses = self.optimal.map(|optimal| optimal.misses(self.first.config.lines())).transpose()?;
        let mut analysis = Analysis::of_counts(machine, counts);
        let results = analysis.levels.iter_mut().chain(&mut analysis.instruction_cache);
        [self.first].into_iter().chain(self.others).zip(results).for_each(|(level, result)| level.finish(result));
        Ok(Analysis {
            regions: self.regions.all().to_vec(),
            estimated_stall_cycles: machine.has_costs().then_some(self.stall_cycles),
            miss_curve: self.reuse.map(ReuseDistances::into_curve),
            optimal_misses,
            ..analysis
        })
    }

    #[inline(always)]
    fn level(&mut self, place: Place) -> &mut LevelStudies<'s> {
        if place.level == 0 { &mut self.first } else { &mut self.others[place.level - 1] }
    }

    fn classifier(&mut self, place: Place) -> Option<&mut Classifier<'s>> {
        self.level(place).classifiers.get_mut(place.core)
    }

    #[inline(never)]
    fn any_access(&mut self, place: Place, kind: AccessKind, address: u64, bytes: u32, lookup: Lookup) {
        if let Some(classifier) = self.classifier(place) {
            classifier.access(kind, address, bytes, lookup);
        }
        if place.level == 0 {
            let line = address >> self.first.config.line_bytes().ilog2();
            if let Some(reuse) = &mut self.reuse {
                reuse.access(line);
            }
            if let Some(optimal) = &mut self.optimal {
                optimal.access(line);
            }
        }
    }
}

impl Observer for Studies<'_> {
    #[inline(always)]
    fn access(&mut self, place: Place, Request { operation, address, bytes }: Request, lookup: Lookup) {
        if lookup == Lookup::Miss {
            self.level(place).miss(address, bytes);
        }
        if self.needs_hits {
            self.any_access(place, operation.kind(), address, bytes, lookup);
        }
    }

    #[inline(always)]
    fn traffic(&mut self, place: Place, request: Request) {
        self.level(place).tally.traffic(request);
    }

    #[inline(always)]
    fn stall(&mut self, cycles: u64) {
        self.stall_cycles += cycles;
    }

    fn watches_hits(&self) -> bool {
        self.needs_hits
    }

    fn misses(&mut self, place: Place, line_bytes: u32, queue: &[Step]) {
        let level = self.level(place);
        level.tally.batch(line_bytes, queue);
        if let Some(counter) = &mut level.line_misses {
            let misses =
                queue.iter().filter(|step| step.fate != Fate::Evicted && step.operation != Operation::Prefetch);
            misses.for_each(|step| counter.miss(step.address >> line_bytes.ilog2()));
        }
    }

    fn maintenance(&mut self, place: Place, operation: Maintenance, scope: Scope) {
        // A clean changes none of the twin's hits and misses.
        if let Some(classifier) = self.classifier(place).filter(|_| operation != Maintenance::Clean) {
            classifier.maintain(operation, scope);
        }
    }

    fn invalidated(&mut self, place: Place, address: u64) {
        if let Some(classifier) = self.classifier(place) {
            classifier.invalidated(address);
        }
    }

    fn reset_counts(&mut self) {
        for level in [&mut self.first].into_iter().chain(&mut self.others) {
            level.tally = Tally::new(self.regions);
            level.classifiers.iter_mut().for_each(|classifier| classifier.classes = MissClasses::default());
            level.line_misses.iter_mut().for_each(LineCounter::reset);
        }
        self.reuse.iter_mut().for_each(ReuseDistances::reset_counts);
        self.optimal.iter_mut().for_each(Optimal::reset_counts);
        self.stall_cycles = 0;
    }
}

impl LevelStudies<'_> {
    #[inline(always)]
    fn miss(&mut self, address: u64, bytes: u32) {
        self.tally.miss(address, bytes);
        if let Some(counter) = &mut self.line_misses {
            counter.miss(address >> self.config.line_bytes().ilog2());
        }
    }

    fn finish(self, result: &mut LevelAnalysis) {
        (result.regions, result.elsewhere) = self.tally.finish();
        result.classes = self.classifiers.iter().map(|classifier| classifier.classes).reduce(|sum, each| MissClasses {
            compulsory: sum.compulsory + each.compulsory,
            capacity: sum.capacity + each.capacity,
            conflict: sum.conflict + each.conflict,
            coherence: sum.coherence + each.coherence,
        });
        result.line_misses = self.line_misses.map(LineCounter::finish);
    }
}
