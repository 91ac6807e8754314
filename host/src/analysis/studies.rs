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
use crate::system::progress;

/// An optional study that needs each hit is dropped after this many lines or accesses, which take a few seconds.
const CHEAP_LINES: usize = 1 << 20;
const CHEAP_ACCESSES: u64 = 60_000_000;
/// Counting misses by line is quicker, and is dropped only after this many lines.
const CHEAP_COUNTED_LINES: usize = 1 << 21;

/// A study that a simulation has been asked for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    pub study: Study,
    /// Whether it is wanted only while it is cheap.
    pub is_optional: bool,
}

/// The most distinct lines that a study may meet, or `None` if it isn't wanted.
fn most_lines(wishes: &[Wish], study: Study) -> Option<usize> {
    let cheap = if study == Study::LineMisses { CHEAP_COUNTED_LINES } else { CHEAP_LINES };
    wishes.iter().filter(|wish| wish.study == study).map(|wish| if wish.is_optional { cheap } else { usize::MAX }).max()
}

pub(super) struct Studies<'s> {
    wishes: &'s [Wish],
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
    studied_accesses: u64,
    /// The accesses that have been reported as progress, and those that the run is expected to make.
    reported_accesses: u64,
    pub expected_accesses: u64,
}

struct LevelStudies<'s> {
    config: CacheConfig,
    tally: Tally<'s>,
    /// One for each core that has its own copy of the level, if misses are classified.
    classifiers: Vec<Classifier<'s>>,
    /// An entry for each of the tally's.
    classes: Vec<MissClasses>,
    line_misses: Option<LineCounter>,
}

impl<'s> Studies<'s> {
    /// The number of slots that `new` takes.
    pub fn slots_needed(machine: &Machine, wishes: &[Wish]) -> usize {
        let twins = places(machine).filter(|_| most_lines(wishes, Study::Classes).is_some());
        twins.map(|place| machine.cache(place.level).config.lines()).sum()
    }

    pub fn new(
        machine: &Machine,
        regions: &'s Regions,
        wishes: &'s [Wish],
        mut slots: &'s mut [Slot],
    ) -> Result<Self, Error> {
        let level = |&Level { config, .. }: &Level| {
            let lines = regions.end().div_ceil(config.line_bytes());
            let line_misses = most_lines(wishes, Study::LineMisses).map(|most| LineCounter::new(lines, most));
            let classes = vec![MissClasses::default(); regions.all().len() + 1];
            LevelStudies { config, tally: Tally::new(regions), classifiers: Vec::new(), classes, line_misses }
        };
        let mut others: Vec<_> = machine.caches().map(level).collect();
        if let Some(most) = most_lines(wishes, Study::Classes) {
            for Place { level, .. } in places(machine) {
                let twin = slots.split_off_mut(..others[level].config.lines()).unwrap_or_default();
                others[level].classifiers.push(Classifier::new(machine.cache(level), twin, most)?);
            }
        }
        Ok(Self {
            wishes,
            needs_hits: wishes.iter().any(|wish| wish.study != Study::LineMisses),
            regions,
            first: others.remove(0),
            others,
            reuse: most_lines(wishes, Study::MissCurve).map(ReuseDistances::new),
            optimal: most_lines(wishes, Study::Optimal).map(|_| Optimal::default()),
            stall_cycles: 0,
            studied_accesses: 0,
            reported_accesses: 0,
            expected_accesses: 0,
        })
    }

    /// Whether a result depends on each hit, and not only on the state that hits leave.
    pub fn need_every_access(&self) -> bool {
        self.reuse.is_some() || self.optimal.is_some()
    }

    pub fn classify(&self) -> bool {
        !self.first.classifiers.is_empty()
    }

    fn levels(&mut self) -> impl Iterator<Item = &mut LevelStudies<'s>> {
        [&mut self.first].into_iter().chain(&mut self.others)
    }

    /// Drops each optional study that is no longer cheap, and fails if any other has run out of memory.
    pub fn check(&mut self) -> Result<(), Error> {
        let (wishes, is_long) = (self.wishes, self.studied_accesses > CHEAP_ACCESSES);
        let must_drop = |study, is_exhausted| match most_lines(wishes, study) {
            Some(usize::MAX) if is_exhausted => Err(Error::StudyOutOfMemory(study)),
            Some(usize::MAX) => Ok(false),
            _ => Ok(is_exhausted || (is_long && study != Study::LineMisses)),
        };
        if must_drop(Study::MissCurve, self.reuse.as_ref().is_some_and(|reuse| reuse.room.is_exhausted()))? {
            self.reuse = None;
        }
        if must_drop(
            Study::Classes,
            self.levels().flat_map(|level| &level.classifiers).any(|it| it.room.is_exhausted()),
        )? {
            self.levels().for_each(|level| level.classifiers.clear());
        }
        if must_drop(
            Study::LineMisses,
            self.levels().flat_map(|level| &level.line_misses).any(|it| it.room.is_exhausted()),
        )? {
            self.levels().for_each(|level| level.line_misses = None);
        }
        self.needs_hits = self.classify() || self.need_every_access();
        self.optimal.as_ref().map_or(Ok(()), Optimal::check)
    }

    pub fn finish(mut self, machine: &Machine, counts: Counts) -> Result<Analysis, Error> {
        self.check()?;
        self.progress(u64::MAX);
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
        let LevelStudies { classifiers, classes, tally, .. } = self.level(place);
        if let Some(classifier) = classifiers.get_mut(place.core) {
            classifier.access(kind, address, bytes, lookup, &mut classes[tally.current_entry()]);
        }
        if place.level == 0 {
            self.studied_accesses += 1;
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

    fn progress(&mut self, accesses: u64) {
        let more = accesses.min(self.expected_accesses).saturating_sub(self.reported_accesses);
        self.reported_accesses += more;
        if more > 0 {
            progress::advance(more);
        }
    }

    fn reset_counts(&mut self) {
        for level in [&mut self.first].into_iter().chain(&mut self.others) {
            level.tally = Tally::new(self.regions);
            level.classes.fill(MissClasses::default());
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
        if !self.classifiers.is_empty() {
            let entries = result.regions.iter_mut().chain([&mut result.elsewhere]);
            entries.zip(&self.classes).for_each(|(counts, &classes)| counts.classes = Some(classes));
            result.classes = self.classes.into_iter().reduce(MissClasses::plus);
        }
        result.line_misses = self.line_misses.map(LineCounter::finish);
    }
}
