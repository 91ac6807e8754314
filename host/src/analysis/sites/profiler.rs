//! Runs accesses through a machine, and counts what each site causes.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tilewright_core::cache::Slot;
use tilewright_core::memory::AccessKind;

use super::catalogue::{Access, Block, Catalogue, DataId, LocationId, SiteId};
use super::causes::{Causes, Evidence};
use super::findings::{Finding, Inquiry};
use super::outcome::{Counts, Watcher};
use super::windows::Windows;
use crate::analysis::{Analysis, Error};
use crate::machine::Machine;
use crate::machine::simulator::{Simulator, slots_needed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only count.
    Quick,
    /// Also find the causes, and try cures.
    Full,
}

pub struct Profiler<'s> {
    simulator: Simulator<'s, Watcher>,
    machine: &'s Machine,
    site_ids: FxHashMap<(LocationId, DataId), SiteId>,
    /// These five have an entry for each site. `accesses` is apart from `counts` because every access changes it.
    locations: Vec<LocationId>,
    data_of: Vec<DataId>,
    accesses: Vec<u64>,
    counts: Vec<Counts>,
    /// While counting is off, this changes places with `accesses`.
    other_accesses: Vec<u64>,
    is_counting: bool,
    line_shift: u32,
    causes: Option<Causes<'s>>,
    windows: Windows,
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
        let for_causes = if depth == Depth::Full { Causes::slots_needed(machine) } else { 0 };
        slots.resize(for_causes + slots_needed(machine), Slot::EMPTY);
        let (for_causes, for_caches) = slots.split_at_mut(for_causes);
        let (site_ids, locations, data_of, accesses, counts, other_accesses, windows) = Default::default();
        Ok(Self {
            simulator: Simulator::new(machine, for_caches, Watcher::new(machine))?,
            machine,
            site_ids,
            locations,
            data_of,
            accesses,
            counts,
            other_accesses,
            is_counting: true,

            line_shift: machine.levels[0].config.line_bytes().ilog2(),
            causes: Causes::new(machine, for_causes),
            windows,
        })
    }

    pub fn finds_causes(&self) -> bool {
        self.causes.is_some()
    }

    pub fn site(&mut self, location: LocationId, data: DataId) -> SiteId {
        *self.site_ids.entry((location, data)).or_insert_with(|| {
            self.locations.push(location);
            self.data_of.push(data);
            self.accesses.push(0);
            self.other_accesses.push(0);
            self.counts.push(Counts::default());
            self.causes.iter_mut().for_each(|causes| causes.evidence.push(Evidence::default()));
            SiteId(self.counts.len() as u32 - 1)
        })
    }

    /// A core that the machine doesn't have is ignored.
    pub fn switch_to_core(&mut self, core: usize) {
        if self.simulator.switch_to_core(core).is_ok() {
            self.causes.iter_mut().for_each(|causes| causes.switch_to_core(core));
            self.windows.core = core as u8;
        }
    }

    /// While counting is off, accesses change the caches and nothing else.
    #[inline(always)]
    pub fn set_counting(&mut self, is_counting: bool) {
        if is_counting != self.is_counting {
            self.is_counting = is_counting;
            self.simulator.swap_counts();
            std::mem::swap(&mut self.accesses, &mut self.other_accesses);
        }
    }

    /// `CAUSES` must equal [`finds_causes`](Self::finds_causes).
    #[inline(always)]
    pub fn access<const CAUSES: bool>(&mut self, access @ Access { site, block, kind, address, bytes }: Access) {
        self.accesses[site.index()] += 1;
        // Testing the kind here makes it a constant in both branches, and fields that are passed singly stay in registers.
        let is_hit = match kind {
            AccessKind::Load => self.simulator.try_hit(AccessKind::Load, address, bytes),
            AccessKind::Store => self.simulator.try_hit(AccessKind::Store, address, bytes),
        };
        if !is_hit {
            self.simulate(site, block, kind, address, bytes);
        } else if CAUSES && let Some(causes) = &mut self.causes {
            causes.hit(access, self.is_counting);
            self.windows.offer(access, false);
        }
    }

    #[inline(never)]
    fn simulate(&mut self, site: SiteId, block: Block, kind: AccessKind, address: u64, bytes: u32) {
        let access = Access { site, block, kind, address, bytes };
        let room = (1 << self.line_shift) - (address as u32 & ((1 << self.line_shift) - 1));
        if bytes > room {
            // Each line that an access touches may miss for a reason of its own.
            self.simulate(site, block, kind, address, room);
            self.accesses[site.index()] += 1;
            return self.simulate(site, block, kind, address.wrapping_add(room.into()), bytes - room);
        }
        self.simulator.access_now(kind, address, bytes);
        let outcome = &self.simulator.observer.outcome;
        if let Some(causes) = &mut self.causes {
            if outcome.is_eventful {
                causes.event(access, outcome, self.is_counting)
            } else {
                causes.hit(access, self.is_counting)
            }
            self.windows.offer(access, outcome.levels_missed > 0 && self.is_counting);
        }
        if outcome.is_eventful {
            if outcome.ended_warm_up {
                self.forget_counts();
            } else if self.is_counting {
                outcome.add_to(&mut self.counts[site.index()]);
            }
            self.simulator.observer.outcome = Default::default();
        }
    }

    #[cold]
    fn forget_counts(&mut self) {
        self.accesses.fill(0);
        self.other_accesses.fill(0);
        self.counts.fill(Counts::default());
        self.causes.iter_mut().for_each(|causes| causes.evidence.fill(Evidence::default()));
    }

    pub fn finish(mut self, catalogue: Catalogue) -> Result<Profile, Error> {
        self.set_counting(true);
        let totals = self.simulator.final_counts();
        if self.simulator.observer.outcome.ended_warm_up {
            self.forget_counts();
        }
        let Self { machine, ref locations, ref data_of, ref windows, .. } = self;
        let site = |index: usize| Site {
            location: locations[index],
            data: data_of[index],
            counts: Counts { accesses: self.accesses[index], ..self.counts[index] },
        };
        let sites: Vec<Site> = (0..locations.len()).map(site).filter(|site| site.counts.accesses > 0).collect();
        let stall: u64 = sites.iter().map(|site| site.counts.estimated_stall_cycles).sum();
        let cycles = stall + self.accesses.iter().sum::<u64>();
        let evidence = self.causes.map(Causes::finish);
        let findings = evidence
            .map(|evidence| Inquiry { machine, windows, evidence: &evidence, locations, data_of, cycles }.findings());

        let mut uncounted: FxHashMap<&str, u64> = FxHashMap::default();
        for (&location, accesses) in locations.iter().zip(self.other_accesses) {
            *uncounted.entry(&catalogue.location(location).function).or_default() += accesses;
        }
        let mut uncounted: Vec<_> = uncounted.into_iter().collect();
        uncounted.sort_by_key(|&(name, accesses)| (Reverse(accesses), name));
        let busiest_uncounted_functions = uncounted.into_iter().take(8).map(|(name, _)| name.into()).collect();
        let analysis = Analysis { estimated_stall_cycles: Some(stall), ..Analysis::of_counts(machine, totals) };
        Ok(Profile { analysis, catalogue, sites, findings: findings.transpose()?, busiest_uncounted_functions })
    }
}
