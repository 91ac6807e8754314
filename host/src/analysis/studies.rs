//! The probe that gathers everything beyond the plain counts.

use tilewright_core::cache::{CacheConfig, Direction, LevelCounts, Lookup, Maintenance, Probe, Scope, Slot};
use tilewright_core::memory::AccessKind;

use super::classes::Classifier;
use super::lines::LineCounter;
use super::optimal::Optimal;
use super::regions::{Regions, Tally};
use super::reuse::ReuseDistances;
use super::{Analysis, Error, LevelAnalysis, Study};

pub(super) struct Studies<'s> {
    /// Whether any study needs more than the misses.
    needs_hits: bool,
    regions: &'s Regions,
    /// The first level is not in the vector, which saves an indirection on each of its misses.
    first: LevelStudies<'s>,
    below: Vec<LevelStudies<'s>>,
    reuse: Option<ReuseDistances>,
    optimal: Option<Optimal>,
}

struct LevelStudies<'s> {
    config: CacheConfig,
    tally: Tally<'s>,
    classifier: Option<Classifier<'s>>,
    line_misses: Option<LineCounter>,
}

impl<'s> Studies<'s> {
    /// To classify, `slots` needs an entry for each line of each level.
    pub fn new(
        configs: &[CacheConfig],
        regions: &'s Regions,
        studies: &[Study],
        mut slots: &'s mut [Slot],
    ) -> Result<Self, Error> {
        let level = |&config: &CacheConfig| {
            let twin = slots.split_off_mut(..config.lines()).filter(|_| studies.contains(&Study::Classes));
            let classifier = twin.map(|slots| Classifier::new(config, slots)).transpose()?;
            let lines = regions.end().div_ceil(config.line_bytes());
            let line_misses = studies.contains(&Study::LineMisses).then(|| LineCounter::new(lines));
            Ok(LevelStudies { config, tally: Tally::new(regions), classifier, line_misses })
        };
        let mut below = configs.iter().map(level).collect::<Result<Vec<_>, Error>>()?;
        Ok(Self {
            needs_hits: studies.iter().any(|&study| study != Study::LineMisses),
            regions,
            first: below.remove(0),
            below,
            reuse: studies.contains(&Study::MissCurve).then(ReuseDistances::default),
            optimal: studies.contains(&Study::Optimal).then(Optimal::default),
        })
    }

    /// Whether a result depends on each hit, and not only on the state that hits leave.
    pub fn need_every_access(&self) -> bool {
        self.reuse.is_some() || self.optimal.is_some()
    }

    pub fn check(&self) -> Result<(), Error> {
        self.optimal.as_ref().map_or(Ok(()), Optimal::check)
    }

    pub fn finish(self, counts: Vec<LevelCounts>) -> Result<Analysis, Error> {
        Ok(Analysis {
            regions: self.regions.all().to_vec(),
            miss_curve: self.reuse.map(ReuseDistances::into_curve),
            optimal_misses: self.optimal.map(|optimal| optimal.misses(self.first.config.lines())).transpose()?,
            levels: [self.first]
                .into_iter()
                .chain(self.below)
                .zip(counts)
                .map(|(level, counts)| level.finish(counts))
                .collect(),
        })
    }

    #[inline(always)]
    fn level(&mut self, depth: usize) -> &mut LevelStudies<'s> {
        if depth == 0 { &mut self.first } else { &mut self.below[depth - 1] }
    }

    #[inline(never)]
    fn any_access(&mut self, depth: usize, kind: AccessKind, address: u64, bytes: u32, lookup: Lookup) {
        if let Some(classifier) = &mut self.level(depth).classifier {
            classifier.access(kind, address, bytes, lookup);
        }
        if depth == 0 {
            let line = self.first.line(address);
            if let Some(reuse) = &mut self.reuse {
                reuse.access(line);
            }
            if let Some(optimal) = &mut self.optimal {
                optimal.access(line);
            }
        }
    }
}

impl Probe for Studies<'_> {
    #[inline(always)]
    fn access(&mut self, depth: usize, kind: AccessKind, address: u64, bytes: u32, lookup: Lookup) {
        if lookup == Lookup::Miss {
            self.level(depth).miss(address, bytes);
        }
        if self.needs_hits {
            self.any_access(depth, kind, address, bytes, lookup);
        }
    }

    #[inline(always)]
    fn traffic(&mut self, depth: usize, direction: Direction, address: u64, bytes: u32) {
        self.level(depth).tally.traffic(direction, address, bytes);
    }

    fn maintenance(&mut self, depth: usize, operation: Maintenance, scope: Scope) {
        if let Some(classifier) = &mut self.level(depth).classifier {
            classifier.maintain(operation, scope);
        }
    }
}

impl LevelStudies<'_> {
    #[inline]
    fn line(&self, address: u64) -> u64 {
        address >> self.config.line_bytes().ilog2()
    }

    #[inline(always)]
    fn miss(&mut self, address: u64, bytes: u32) {
        self.tally.miss(address, bytes);
        if let Some(counter) = &mut self.line_misses {
            counter.miss(address >> self.config.line_bytes().ilog2());
        }
    }

    fn finish(self, counts: LevelCounts) -> LevelAnalysis {
        let (regions, elsewhere) = self.tally.finish();
        LevelAnalysis {
            config: self.config,
            counts,
            regions,
            elsewhere,
            classes: self.classifier.map(|classifier| classifier.classes),
            line_misses: self.line_misses.map(LineCounter::finish),
        }
    }
}
