//! Runs accesses through a machine, and counts what each site causes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tilewright_core::cache::{Maintenance, Scope, Slot};

use super::catalogue::{Accessor, Catalogue, DataId, LocationId, SiteId};
use super::counter::{Batch, Counter};
use super::findings::{Finding, Inquiry};
use super::helper::Helper;
use super::outcome::{Counts, Watcher};
use super::windows::Windows;
use crate::analysis::simulation::make_room;
use crate::analysis::{Analysis, Error};
use crate::machine::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only count.
    Quick,
    /// Also find the causes, and try cures.
    Full,
}

/// What a program can tell its caches to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOperation {
    Data(Maintenance, Scope),
    InvalidateInstructions(Scope),
}

pub struct Profiler<'s> {
    counter: Counter<'s>,
    machine: &'s Machine,
    site_ids: FxHashMap<(LocationId, DataId), SiteId>,
    /// These three have an entry for each site.
    locations: Vec<LocationId>,
    data_of: Vec<DataId>,
    /// While counting is off, this changes places with the counter's counts.
    other_counts: Vec<Counts>,
    study: Study,
}

/// What is done with each batch once it has been simulated and counted.
struct Study {
    causes: Option<Helper>,
    windows: Windows,
    core: usize,
    is_counting: bool,
    has_ended_warm_up: bool,
}

impl Study {
    fn take(&mut self, batch: Batch<'_>) {
        self.has_ended_warm_up |= batch.ends_warm_up;
        if let Some(causes) = &mut self.causes {
            self.windows.offer(&batch, self.core, self.is_counting);
            causes.take(batch, self.core, self.is_counting);
        }
    }
}

pub struct Site {
    pub location: LocationId,
    pub data: DataId,
    pub counts: Counts,
}

pub struct Profile {
    /// The totals of the machine. The caches are not flushed at the end, so the sites add up to these.
    pub analysis: Analysis,
    pub catalogue: Catalogue,
    /// The sites that made an access while counting was on.
    pub sites: Vec<Site>,
    /// The costliest first, or `None` if the causes weren't looked for.
    pub findings: Option<Vec<Finding>>,
    /// The functions that made the most accesses while counting was off.
    pub busiest_uncounted_functions: Vec<String>,
}

impl<'s> Profiler<'s> {
    /// `slots` is storage, which may be empty. The machine must have passed its check.
    pub fn new(machine: &'s Machine, depth: Depth, slots: &'s mut Vec<Slot>) -> Result<Self, Error> {
        let _turn = make_room(machine, 0, slots)?;
        let causes = (depth == Depth::Full).then(|| Helper::new(machine));
        let counter = Counter::new(machine, slots, Watcher::new(machine, causes.is_some()))?;
        let (site_ids, locations, data_of, other_counts, windows) = Default::default();
        let study = Study { causes, windows, core: 0, is_counting: true, has_ended_warm_up: false };
        Ok(Self { counter, machine, site_ids, locations, data_of, other_counts, study })
    }

    pub fn site(&mut self, location: LocationId, data: DataId) -> SiteId {
        *self.site_ids.entry((location, data)).or_insert_with(|| {
            self.locations.push(location);
            self.data_of.push(data);
            self.counter.counts().push(Counts::default());
            self.other_counts.push(Counts::default());
            self.study.causes.iter_mut().for_each(|causes| causes.sites += 1);
            SiteId(self.locations.len() as u32 - 1)
        })
    }

    /// Simulates the accesses that are waiting in a batch.
    fn flush(&mut self) {
        self.counter.flush(|batch| self.study.take(batch));
        if std::mem::take(&mut self.study.has_ended_warm_up) {
            self.other_counts.fill(Counts::default());
        }
    }

    /// A core that the machine doesn't have is ignored.
    pub fn switch_to_core(&mut self, core: usize) {
        if core != self.study.core {
            self.flush();
            if self.counter.simulator.switch_to_core(core).is_ok() {
                self.study.core = core;
            }
        }
    }

    /// While counting is off, accesses change the caches and nothing else.
    #[inline]
    pub fn set_counting(&mut self, is_counting: bool) {
        if is_counting != self.study.is_counting {
            self.flush();
            self.study.is_counting = is_counting;
            self.counter.simulator.swap_counts();
            std::mem::swap(self.counter.counts(), &mut self.other_counts);
        }
    }

    pub fn access(&mut self, accessor: &Accessor, address: u64) {
        self.counter.push(accessor, address, &mut |batch| self.study.take(batch));
    }

    pub fn count_instructions(&mut self, site: SiteId, instructions: u64) {
        self.counter.counts()[site.index()].instructions += instructions;
    }

    /// The write-backs count for the last access, which is the one that gave the order.
    pub fn maintain(&mut self, operation: CacheOperation) {
        self.flush();
        match operation {
            CacheOperation::Data(operation, scope) => self.counter.simulator.maintain(operation, scope),
            CacheOperation::InvalidateInstructions(scope) => self.counter.simulator.invalidate_instructions(scope),
        }
        self.counter.simulator.observer.forget_current();
    }

    /// Takes the records at the front for which `read` gives an accessor and an address, and returns how many it took.
    #[inline(always)]
    pub fn extend<'a, R>(&mut self, records: &[R], read: impl Fn(&R) -> Option<(&'a Accessor, u64)> + Copy) -> usize {
        self.counter.extend(records, read, |batch| self.study.take(batch))
    }

    pub fn finish(mut self, catalogue: Catalogue) -> Result<Profile, Error> {
        self.flush();
        self.set_counting(true);
        if self.counter.simulator.warm_up_left().is_some() {
            self.counter.counts().fill(Counts::default());
            self.study.causes.iter_mut().for_each(|causes| causes.hand_over(true));
        }
        let (totals, counts) = (self.counter.simulator.final_counts(), self.counter.counts());
        let (machine, locations, data_of, windows) =
            (self.machine, &self.locations, &self.data_of, &self.study.windows);
        let site = |index: usize| Site { location: locations[index], data: data_of[index], counts: counts[index] };
        let sites: Vec<Site> =
            (0..locations.len()).map(site).filter(|site| site.counts.accesses + site.counts.instructions > 0).collect();
        let stall: u64 = sites.iter().map(|site| site.counts.estimated_stall_cycles).sum();
        let cycles = stall + sites.iter().map(|site| site.counts.accesses.max(site.counts.instructions)).sum::<u64>();
        let evidence = self.study.causes.map(Helper::finish);
        let findings = evidence
            .map(|evidence| Inquiry { machine, windows, evidence: &evidence, locations, data_of, cycles }.findings());

        let mut uncounted: FxHashMap<&str, u64> = FxHashMap::default();
        for (&location, Counts { accesses, .. }) in
            locations.iter().zip(self.other_counts).filter(|(_, it)| it.accesses > 0)
        {
            *uncounted.entry(&catalogue.location(location).function).or_default() += accesses;
        }
        let mut uncounted: Vec<_> = uncounted.into_iter().collect();
        uncounted.sort_by_key(|&(name, accesses)| (Reverse(accesses), name));
        let busiest_uncounted_functions = uncounted.into_iter().take(8).map(|(name, _)| name.into()).collect();
        let analysis = Analysis { estimated_stall_cycles: Some(stall), ..Analysis::of_counts(machine, totals) };
        Ok(Profile { analysis, catalogue, sites, findings: findings.transpose()?, busiest_uncounted_functions })
    }
}
