//! Estimates the time of a run, as it was and with a cure.
//!
//! `excerpts` keeps a sample of the run's instructions. `processor` runs them on a model of a core, in which each access
//! misses as often as its site did in the whole run. That gives the cycles for each execution of a block, and the share
//! of each site's latency that the core fails to hide. The exact counts of blocks and misses scale both up to the run.

mod excerpts;
mod listing;
mod processor;
mod traffic;

use rustc_hash::FxHashMap;

pub(crate) use excerpts::Excerpts;
pub(crate) use listing::{Habits, Listing, SpotId, Touch};
pub(crate) use processor::Rewrite;
pub(crate) use traffic::{ByLevel, LEVELS, Traffic};

use self::listing::Spots;
use self::processor::{Memory, Odds, Processor, WINDOW};
use super::causes::Evidence;
use crate::attribute::{Contexts, LINE, SiteCounts, SiteKey};
use crate::machine::{Machine, Timing};
use crate::stream::{Catalogue, DataId, LocationId};

/// These two apply to code that is in no excerpt: the cycles for each instruction, and the share of a miss's latency that shows.
const USUAL_CYCLES: f64 = 0.35;
const USUAL_EXPOSURE: f64 = 0.3;
/// The usual exposure weighs as much as this many cycles of latency in the excerpts.
const WEIGHT_OF_USUAL: f64 = 50.0;
/// A real core never finds the perfect schedule that the model does, and takes this many times as long for its work.
const IMPERFECT_SCHEDULE: f64 = 1.2;
/// A loop along a row is usually vectorised, or at least unrolled, and then takes this share of its cycles. A vector holds more
/// elements if they have four bytes or fewer.
const WORK_ALONG_ROWS: f64 = 0.7;
const WORK_ALONG_NARROW_ROWS: f64 = 0.4;

/// What was counted in a whole run. The first three have an entry for each site.
pub(crate) struct RunCounts<'a> {
    pub keys: &'a [SiteKey],
    pub counts: &'a [SiteCounts],
    pub evidence: &'a [Evidence],
    /// The executions of each block.
    pub runs: &'a [u64],
    /// The accesses that no site has, because the source knew them to hit.
    pub skipped_hits: u64,
    pub contexts: &'a Contexts,
}

/// What a cure does to one site.
#[derive(Clone, Copy)]
pub(crate) struct Effect {
    pub site: usize,
    pub traffic: Traffic,
    pub rewrite: Rewrite,
}

pub(crate) struct Estimate {
    pub cycles: f64,
    /// An entry for each site.
    pub stalls: Vec<f64>,
}

pub(crate) struct TimeModel<'a> {
    pub timing: Timing,
    /// A microcontroller, which is what has a memory map, waits for each miss.
    is_in_order: bool,
    run: &'a RunCounts<'a>,
    pub listing: Listing,
    /// These two have an entry for each site.
    pub traffic: Vec<Traffic>,
    spots: Vec<SpotId>,
    /// These two have an entry for each spot. The second has what its accesses in the excerpts cost for straddling lines.
    accesses: Vec<f64>,
    straddling: Vec<f64>,
    block_lengths: Vec<usize>,
}

/// What the excerpts have shown of a block, or of a spot.
#[derive(Clone, Copy, Default)]
struct Observed {
    cycles: f64,
    /// The block's executions, or the cost of the spot's delays.
    weight: f64,
}

impl<'a> TimeModel<'a> {
    pub fn new(machine: &Machine, catalogue: &Catalogue, run: &'a RunCounts<'a>, excerpts: &Excerpts) -> Self {
        let of_site =
            |(evidence, key): (&Evidence, &SiteKey)| Traffic::new(evidence, catalogue.data(key.data).bytes, machine);
        let mut traffic: Vec<Traffic> = run.evidence.iter().zip(run.keys).map(of_site).collect();
        let mut ids = FxHashMap::default();
        let spot_of = |key: &SiteKey| {
            let next = ids.len();
            *ids.entry((key.location, key.data)).or_insert(next)
        };
        let spots: Vec<SpotId> = run.keys.iter().map(spot_of).collect();
        let mut accesses = vec![0.0; ids.len() + 1];
        let mut is_slow = vec![false; DataId::LIMIT];
        spots.iter().zip(run.counts).for_each(|(&spot, counts)| accesses[spot] += counts.accesses as f64);
        for (site, key) in run.keys.iter().enumerate() {
            let scattered: f64 = traffic[site].scattered.iter().sum();
            is_slow[key.data.index()] |= scattered > 1000.0 && 20.0 * scattered > accesses[spots[site]];
        }
        let listing = Listing::new(excerpts, &Spots { ids: &ids, is_slow: &is_slow });
        charge_writers(&mut traffic, &spots, &listing);
        let timing = machine.timing.unwrap_or_else(|| Timing::typical(machine));
        let mut straddling = vec![0.0; accesses.len()];
        for touch in listing.touches.iter().filter(|touch| touch.straddles()) {
            straddling[touch.spot] += processor::straddling_cycles(touch, &timing);
        }
        Self {
            timing,
            is_in_order: !machine.memory.is_empty(),
            block_lengths: excerpts.blocks.iter().map(|block| block.instructions.len()).collect(),
            run,
            listing,
            traffic,
            spots,
            accesses,
            straddling,
        }
    }

    /// Whether the source has told the dependences of its instructions.
    pub fn follows_dependences(&self) -> bool {
        !self.listing.parts.is_empty()
    }

    pub fn is_library(&self, location: LocationId) -> bool {
        self.run.contexts.is_library(location)
    }

    pub fn spot(&self, site: usize) -> SpotId {
        self.spots[site]
    }

    pub fn habits(&self, site: usize) -> &Habits {
        &self.listing.habits[self.spots[site]]
    }

    /// The loads and stores of a site's spot.
    pub fn accesses(&self, site: usize) -> f64 {
        self.accesses[self.spots[site]]
    }

    pub fn estimate(&self, effects: &[Effect]) -> Estimate {
        let mut traffic = self.traffic.clone();
        effects.iter().for_each(|effect| traffic[effect.site] = effect.traffic);
        if self.follows_dependences() {
            self.estimate_from_excerpts(&traffic, effects)
        } else {
            self.estimate_from_counts(&traffic)
        }
    }

    /// Without excerpts, the stall of a site is in proportion to what it fetches.
    fn estimate_from_counts(&self, traffic: &[Traffic]) -> Estimate {
        let cost = |it: &Traffic| it.cost(&self.timing) + it.sharing_misses * f64::from(self.timing.line_transfer);
        let stall = |(site, counts): (usize, &SiteCounts)| match (self.is_in_order, cost(&self.traffic[site])) {
            (true, 0.0) => counts.estimated_stall_cycles as f64,
            (true, before) => counts.estimated_stall_cycles as f64 * cost(&traffic[site]) / before,
            (false, _) => USUAL_EXPOSURE * cost(&traffic[site]),
        };
        let stalls: Vec<f64> = self.run.counts.iter().enumerate().map(stall).collect();
        // A microcontroller takes a cycle for each instruction. A workstation takes about one for each access.
        let sum = |count: fn(&SiteCounts) -> u64| self.run.counts.iter().map(count).sum::<u64>();
        let instructions = if self.is_in_order { sum(|counts| counts.instructions) } else { 0 };
        let work = instructions.max(sum(|counts| counts.accesses) + self.run.skipped_hits);
        Estimate { cycles: work as f64 + stalls.iter().sum::<f64>(), stalls }
    }

    fn estimate_from_excerpts(&self, traffic: &[Traffic], effects: &[Effect]) -> Estimate {
        let mut by_spot = vec![(Traffic::default(), Rewrite::None); self.accesses.len()];
        self.spots.iter().zip(traffic).for_each(|(&spot, traffic)| by_spot[spot].0.add(traffic));
        effects.iter().for_each(|effect| by_spot[self.spots[effect.site]].1 = effect.rewrite);
        let odds_of = |(spot, (traffic, rewrite)): (usize, &(Traffic, Rewrite))| match &self.listing.habits[spot] {
            habits if habits.accesses() == 0 => Odds::default(),
            habits => Odds::new(traffic, self.accesses[spot], habits, *rewrite),
        };
        let odds: Vec<Odds> = by_spot.iter().enumerate().map(odds_of).collect();
        let (blocks, spots) = self.run_excerpts(&odds);

        let work = |((&runs, &length), seen): ((&u64, &usize), &Observed)| {
            runs as f64 * if seen.weight > 0.0 { seen.cycles / seen.weight } else { USUAL_CYCLES * length as f64 }
        };
        let work: f64 = self.run.runs.iter().zip(&self.block_lengths).zip(&blocks).map(work).sum();
        let stall = |(site, traffic): (usize, &Traffic)| {
            let (spot, counts) = (self.spots[site], &self.run.counts[site]);
            let (seen, sampled) = (spots[spot], f64::from(self.listing.habits[spot].accesses()));
            let exposure = (seen.cycles.max(0.0) + USUAL_EXPOSURE * WEIGHT_OF_USUAL) / (seen.weight + WEIGHT_OF_USUAL);
            let is_aligned = odds[spot].rewrite == Rewrite::Aligned;
            let straddling = if is_aligned { 0.0 } else { self.straddling[spot] / sampled.max(1.0) };
            let sharing = match by_spot[spot].0.sharing_misses {
                0.0 => 0.0,
                _ if sampled == 0.0 => traffic.sharing_misses * f64::from(self.timing.line_transfer),
                all => traffic.sharing_misses / all * odds[spot].contended * self.accesses[spot],
            };
            let fetches =
                if counts.accesses == 0 && counts.instructions > 0 { counts.estimated_stall_cycles } else { 0 };
            exposure * (traffic.cost(&self.timing) + straddling * counts.accesses as f64 + sharing + fetches as f64)
        };
        let stalls: Vec<f64> = traffic.iter().enumerate().map(stall).collect();
        let in_kernel: f64 = traffic.iter().map(|traffic| traffic.kernel_cycles(&self.timing)).sum();
        Estimate { cycles: work + stalls.iter().sum::<f64>() + in_kernel, stalls }
    }

    /// Runs each excerpt with perfect memory, which gives the blocks' work, and with the real one. The difference is stall.
    fn run_excerpts(&self, odds: &[Odds]) -> (Vec<Observed>, Vec<Observed>) {
        let mut blocks = vec![Observed::default(); self.block_lengths.len()];
        let mut spots = vec![Observed::default(); odds.len()];
        let mut along_rows = FxHashMap::default();
        for part in &self.listing.parts {
            let [mut perfect, mut real] =
                [Memory::Perfect, Memory::Real].map(|it| Processor::new(&self.timing, odds, it));
            let mut touches = &self.listing.touches[part.touches.clone()];
            // A wait counts for the stores that have caused it, or else for the latest delay.
            // The work that it has hidden is then taken off the same spot.
            let (mut latest, mut waited_for) = (None, None);
            for (position, step) in self.listing.steps[part.steps.clone()].iter().enumerate() {
                let own;
                (own, touches) = touches.split_at(step.flow.accesses.into());
                let ((work, _), (cycles, delay)) = (perfect.run(step, own), real.run(step, own));
                latest = real.held_up_by.or(delay.map(|delay| delay.spot)).or(latest);
                waited_for = if cycles > work { latest } else { waited_for };
                // The window has to fill first.
                if position < WINDOW {
                    continue;
                }
                let block = &mut blocks[step.block.0 as usize];
                block.cycles += IMPERFECT_SCHEDULE * work;
                block.weight += 1.0 / self.block_lengths[step.block.0 as usize] as f64;
                delay.into_iter().for_each(|delay| spots[delay.spot].weight += delay.cost);
                waited_for.into_iter().for_each(|spot| spots[spot].cycles += cycles - work);
                let swapped = own.iter().filter(|it| odds[it.spot].rewrite == Rewrite::AlongRows);
                along_rows.extend(swapped.map(|touch| (step.block.0, touch.bytes)));
            }
        }
        for (block, bytes) in along_rows {
            blocks[block as usize].cycles *= if bytes <= 4 { WORK_ALONG_NARROW_ROWS } else { WORK_ALONG_ROWS };
        }
        (blocks, spots)
    }
}

/// A thread that only writes a line which others read never misses, but it waits to own the line as often as they miss.
fn charge_writers(traffic: &mut [Traffic], spots: &[SpotId], listing: &Listing) {
    let mut sharing = vec![0.0; listing.habits.len()];
    spots.iter().zip(&*traffic).for_each(|(&spot, traffic)| sharing[spot] += traffic.sharing_misses);
    let mut lines: FxHashMap<u64, f64> = FxHashMap::default();
    for touch in listing.touches.iter().filter(|touch| sharing[touch.spot] > 1000.0) {
        let most = lines.entry(touch.address / LINE).or_default();
        *most = most.max(sharing[touch.spot]);
    }
    let stores = listing.touches.iter().filter(|touch| touch.is_store);
    let mut writers: FxHashMap<SpotId, f64> =
        stores.filter_map(|it| Some((it.spot, *lines.get(&(it.address / LINE))?))).collect();
    writers.retain(|&spot, misses| 10.0 * sharing[spot] < *misses);
    for (spot, traffic) in spots.iter().zip(traffic) {
        traffic.sharing_misses += writers.remove(spot).unwrap_or(0.0);
    }
}
