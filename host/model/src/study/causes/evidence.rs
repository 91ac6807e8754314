//! Gathers evidence on why each site misses, while the run goes on.
//!
//! A miss in the first level is a conflict if that level's twin would have hit. The twin runs only in the [`Windows`], which
//! cover all of a short run. Between them, a site is taken to have conflicts as often as within them. Once a run has
//! missed millions of times, only a share of the batches between them is studied at all.
//!
//! A twin for each further level would cost too much, so only a sample of the lines is followed. The reuse distances among
//! those lines, scaled up, estimate the true ones (Waldspurger and others, "Efficient MRC Construction with SHARDS", 2015).

use rustc_hash::FxHashMap;
use tilewright_core::cache::internals::OnMiss;
use tilewright_core::cache::{CacheConfig, Lookup, Replacement};

use super::pages::Pages;
use super::twin::Twin;
use crate::attribute::{AccessOutcome, AccessOutcomes, Attribution, Costs, SiteId, Sites};
use crate::machine::Machine;
use crate::simulate::{LineSample, Outcomes, SharingKind};
use crate::stream::{Access, Batch, Counting, Reference};
use crate::study::reuse::ReuseDistances;
use crate::study::windows::Windows;

const LEVELS: usize = Machine::MAX_LEVELS;
/// A line's use is tracked in this many parts.
const PARTS: u32 = u64::BITS;
/// The sample has one line in this many.
const SAMPLING: u64 = 64;
/// A microcontroller has so few lines that the usual share would be too few to tell anything.
const MICROCONTROLLER_SAMPLING: u64 = 4;

/// Where the windows are far apart, one in this many stretches of batches between them is studied.
const THINNING: u64 = 8;
/// A stretch is long enough that its first fills, which seem to continue no stream, hardly count.
const BATCHES_IN_STRETCH: u64 = 16;

/// The twin's entry for an access is prefetched this many accesses ahead.
const LOOK_AHEAD: usize = 16;

/// Real prefetchers follow a constant stride of up to about this many bytes.
const PREFETCH_REACH: u64 = 512;

/// Some misses, and the stall that is estimated for them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub misses: u64,
    pub stall: u64,
}

impl Share {
    fn add(&mut self, stall: u32, weight: u64) {
        self.misses += weight;
        self.stall += weight * u64::from(stall);
    }

    pub fn plus(self, other: Self) -> Self {
        Self { misses: self.misses + other.misses, stall: self.stall + other.stall }
    }

    pub fn scaled(self, part: u64, whole: u64) -> Self {
        let scale = |count: u64| (u128::from(count) * u128::from(part) / u128::from(whole.max(1))) as u64;
        Self { misses: scale(self.misses), stall: scale(self.stall) }
    }
}

/// The sampled misses that one level was the last to miss.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples {
    first_uses: u64,
    /// The level would have held the line if it were fully associative.
    conflicts: u64,
    /// Entry n counts the others that a cache of 2ⁿ lines would have held, and no smaller one.
    pub by_size_needed: Vec<u64>,
}

impl Samples {
    fn capacity_misses(&self) -> u64 {
        self.by_size_needed.iter().sum()
    }

    fn total(&self) -> u64 {
        self.first_uses + self.conflicts + self.capacity_misses()
    }
}

/// What the twin has said of some fills.
#[derive(Clone, Copy, Debug, Default)]
struct Verdicts {
    hits: u64,
    all: u64,
}

impl Verdicts {
    #[inline(always)]
    fn add(&mut self, lookup: Lookup) -> Lookup {
        self.hits += u64::from(lookup == Lookup::Hit);
        self.all += 1;
        lookup
    }

    /// A verdict for the fill with this number, which the twin hasn't seen. Consecutive numbers get the known share of hits.
    #[inline(always)]
    fn presume(self, number: u64) -> Lookup {
        let draw = (u128::from(number.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * u128::from(self.all)) >> u64::BITS;
        if draw < self.hits.into() { Lookup::Hit } else { Lookup::Miss }
    }
}

/// What is known about the misses of one site. Each array has an entry for each level, with the accesses that went no
/// further than to miss that level.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// The misses that the first level's twin would have hit.
    pub conflicts: [Share; LEVELS],
    /// The other misses, apart from those of streams and of sharing. `samples` says how they divide.
    pub scattered: [Share; LEVELS],
    pub samples: [Samples; LEVELS],
    pub false_sharing: Share,
    pub true_sharing: Share,
    /// The lines that it has brought in, by the number of levels that lacked them, less one. The first array has those
    /// that a real prefetcher would have fetched ahead.
    pub foreseen: [u64; LEVELS],
    pub unforeseen: [u64; LEVELS],
    /// An estimate of the small pages that it was the first to use, and the same for as many bytes of huge pages.
    pub new_pages: u64,
    pub new_huge_pages: u64,
    /// The misses of the last TLB that huge pages have spared it. They aren't in `tlb`.
    pub spared_tlb_misses: u64,
    /// The misses of the last TLB, and the stall for those of all.
    pub tlb: Share,
    /// The fills that were looked at. In a long run, each may stand for several.
    fills_seen: u64,
    /// Entry n is for the fills that have missed n levels, and that the twin has seen.
    verdicts: [Verdicts; LEVELS + 1],
    /// The lines that it brought into the first level, and how many of those were for stores.
    pub fills: u64,
    pub store_fills: u64,
    /// The sampled lines that it was the first to use, and the parts of them that anything used before their eviction.
    lines_sampled: u64,
    parts_used: u64,
    /// A majority vote on the distance between its fills.
    stride: u64,
    stride_lead: u64,
    stride_repeats: u64,
    last_address: u64,
    last_lines: [u64; 4],
    /// Where the array of its last fill starts, or `None` if that was in one of many small objects.
    pub array_start: Option<u64>,
}

impl Evidence {
    /// The distance in bytes between most of its consecutive fills, if there is such a distance.
    pub fn stride(&self) -> Option<u64> {
        (2 * self.stride_repeats >= self.fills && self.stride > 0).then_some(self.stride)
    }

    /// The share of each line that was used, if enough were sampled to tell.
    pub fn share_used(&self) -> Option<f64> {
        (self.lines_sampled >= 8).then(|| self.parts_used as f64 / (self.lines_sampled * u64::from(PARTS)) as f64)
    }

    /// The conflict misses that went as far as this level.
    pub fn conflicts_at(&self, level: usize) -> Share {
        let samples = &self.samples[level];
        self.conflicts[level].plus(self.scattered[level].scaled(samples.conflicts, samples.total()))
    }

    /// The share of its sampled misses that were the first uses of their lines.
    pub fn share_of_first_uses(&self) -> f64 {
        let [first, all] =
            [|it: &Samples| it.first_uses, Samples::total].map(|of| self.samples.iter().map(of).sum::<u64>());
        first as f64 / all.max(1) as f64
    }

    /// The capacity misses that went as far as this level.
    pub fn capacity_at(&self, level: usize) -> Share {
        let samples = &self.samples[level];
        self.scattered[level].scaled(samples.capacity_misses(), samples.total())
    }

    /// The sum of a share over the levels.
    pub fn total(&self, share_at: fn(&Self, usize) -> Share) -> Share {
        (0..LEVELS).map(|level| share_at(self, level)).fold(Share::default(), Share::plus)
    }

    /// The level at which a share has the most stall, and the nearest of equals.
    pub fn costliest_level(&self, share_at: fn(&Self, usize) -> Share) -> usize {
        (0..LEVELS).rev().max_by_key(|&level| share_at(self, level).stall).unwrap_or(0)
    }

    /// Applies a function to each count of misses or cycles, and leaves the shares as they are.
    pub fn scale(&mut self, scaled: impl Fn(u64) -> u64) {
        let others = [&mut self.false_sharing, &mut self.true_sharing, &mut self.tlb];
        let shares = self.conflicts.iter_mut().chain(&mut self.scattered).chain(others);
        let fills = [&mut self.fills, &mut self.store_fills, &mut self.stride_repeats];
        let fills = fills.into_iter().chain(&mut self.foreseen).chain(&mut self.unforeseen);
        let counts = shares.flat_map(|share| [&mut share.misses, &mut share.stall]).chain(fills);
        counts.for_each(|count| *count = scaled(*count));
    }

    /// Records that an access has brought a line into the first level. Returns whether it continues a stream.
    #[inline(always)]
    fn add_fill(&mut self, access: &Access, line: u64, attribution: &Attribution, weight: u64) -> bool {
        let is_streamed = self.last_lines.iter().any(|earlier| line.wrapping_sub(*earlier).wrapping_add(1) <= 2);
        self.last_lines[(self.fills_seen % 4) as usize] = line;
        self.vote(access.address.abs_diff(self.last_address), weight);
        self.last_address = access.address;
        self.fills_seen += 1;
        self.fills += weight;
        self.store_fills += weight * u64::from(access.reference() == Reference::Store);
        self.array_start = attribution.array_start();
        is_streamed
    }

    #[inline(always)]
    fn vote(&mut self, distance: u64, weight: u64) {
        if self.stride_lead == 0 && distance != self.stride {
            (self.stride, self.stride_repeats) = (distance, 0);
        }
        let agrees = distance == self.stride;
        self.stride_lead = if agrees { self.stride_lead + 1 } else { self.stride_lead - 1 };
        self.stride_repeats += weight * u64::from(agrees);
    }

    /// Adds a fill's stall to its cause. `sizes` has the size of each level, in lines of the first.
    #[inline(always)]
    fn add_cause(&mut self, outcome: &AccessOutcome, history: LineHistory, sizes: &[u64], weight: u64) {
        let stall = outcome.stall;
        if outcome.sharing.is_none() {
            let follows_stride =
                history.distance == self.stride && self.stride_lead > 2 && self.stride <= PREFETCH_REACH;
            let lines = if history.is_streamed || follows_stride { &mut self.foreseen } else { &mut self.unforeseen };
            lines[usize::from(outcome.levels_missed.wrapping_sub(1)) % LEVELS] +=
                weight * u64::from(outcome.levels_missed > 0);
            self.foreseen[usize::from(outcome.levels_prefetched.wrapping_sub(1)) % LEVELS] +=
                weight * u64::from(outcome.has_prefetched);
        }
        match (usize::from(outcome.levels_missed).checked_sub(1), outcome.sharing) {
            (_, Some(SharingKind::False)) => self.false_sharing.add(stall, weight),
            (_, Some(SharingKind::True)) => self.true_sharing.add(stall, weight),
            (None, Some(SharingKind::Prefetched)) => {}
            (Some(level), _) if history.in_twin == Lookup::Hit => self.conflicts[level].add(stall, weight),
            (Some(level), _) if !history.is_streamed => {
                self.scattered[level].add(stall, weight);
                let samples = &mut self.samples[level];
                match history.reuse {
                    Reuse::NotSampled => {}
                    Reuse::FirstUse => samples.first_uses += weight,
                    // Near a level's size, the error of sampling could make a capacity miss look like a conflict.
                    Reuse::Within(lines) if level > 0 && 4 * lines <= 3 * sizes[level] => samples.conflicts += weight,
                    Reuse::Within(lines) => {
                        let size = lines.max(sizes[level] + 1).next_power_of_two().ilog2() as usize;
                        samples.by_size_needed.resize(samples.by_size_needed.len().max(size + 1), 0);
                        samples.by_size_needed[size] += weight;
                    }
                }
            }
            // The prefetcher has hidden a conflict miss, but the line had to be fetched again all the same.
            (None, _) if history.in_twin == Lookup::Hit => self.conflicts[0].add(stall, weight),
            _ => {}
        }
    }
}

/// What is known about the earlier uses of a line that the first level has filled.
struct LineHistory {
    in_twin: Lookup,
    is_streamed: bool,
    /// The distance in bytes from the site's last fill.
    distance: u64,
    reuse: Reuse,
}

#[derive(Clone, Copy)]
enum Reuse {
    NotSampled,
    FirstUse,
    /// A fully associative cache of about this many lines would still have held the line.
    Within(u64),
}

/// A sampled line's stay in the first level.
#[derive(Clone, Copy)]
struct Stay {
    first_user: Option<SiteId>,
    parts_used: u64,
}

impl Stay {
    fn credit(self, evidence: &mut [Evidence]) {
        if let Some(evidence) = self.first_user.map(|site| &mut evidence[site.index()]) {
            evidence.lines_sampled += 1;
            evidence.parts_used += u64::from(self.parts_used.count_ones());
        }
    }
}

/// What is followed for one core.
struct Core {
    twin: Twin,
    distances: ReuseDistances,
    stays: FxHashMap<u64, Stay>,
}

impl Core {
    /// Notes the bytes that an access to a sampled line uses.
    #[inline(never)]
    fn use_bytes(&mut self, access: &Access, user: Option<SiteId>, line_shift: u32) {
        let (line, offset) = (access.address >> line_shift, access.address & ((1 << line_shift) - 1));
        let part = |offset: u64| (offset * u64::from(PARTS)) >> line_shift;
        let (first, end) = (part(offset), part(offset + u64::from(access.accessor.bytes())).max(part(offset) + 1));
        let stay = self.stays.entry(line).or_insert(Stay { first_user: user, parts_used: 0 });
        stay.parts_used |= u64::MAX >> (u64::from(PARTS) - (end - first)) << first;
    }

    #[inline(never)]
    fn end_stay(&mut self, line: u64, evidence: &mut [Evidence]) {
        self.stays.remove(&line).into_iter().for_each(|stay| stay.credit(evidence));
    }
}

pub(crate) struct EvidenceCollector {
    first_level: CacheConfig,
    /// The size of each level, in lines of the first.
    sizes: Vec<u64>,
    tlb_penalties: Vec<u32>,
    /// One line in this many is sampled.
    sampling: u64,
    /// A core's state is made when it is first used.
    cores: Vec<Core>,
    outcomes: AccessOutcomes,
    /// An entry for each site.
    evidence: Vec<Evidence>,
    windows: Windows,
    /// The batches so far of which only a share was studied.
    thinned_batches: u64,
    pub pages: Pages,
    /// Whether it follows which bytes of the sampled lines are used. Excerpts show that better.
    pub follows_used_bytes: bool,
}

impl EvidenceCollector {
    pub fn new(machine: &Machine) -> Self {
        let first_level = machine.levels[0].config;
        Self {
            first_level,
            sizes: machine.levels.iter().map(|level| level.config.size() / first_level.line_bytes()).collect(),
            tlb_penalties: machine.tlbs.iter().map(|tlb| tlb.penalty()).collect(),
            sampling: if machine.memory.is_empty() { SAMPLING } else { MICROCONTROLLER_SAMPLING },
            cores: Vec::new(),
            outcomes: AccessOutcomes::new(),
            evidence: Vec::new(),
            windows: Windows::default(),
            thinned_batches: 0,
            pages: Pages::new(machine),
            follows_used_bytes: true,
        }
    }

    /// The lines to which the simulator must note every access.
    pub fn sample(&self) -> LineSample {
        LineSample::one_in(self.sampling)
    }

    pub fn is_window_open(&self) -> bool {
        self.windows.is_open()
    }

    pub fn add(&mut self, batch: &Batch, sites: &Sites, outcomes: &Outcomes, costs: &Costs, counting: Counting) {
        self.evidence.resize_with(sites.keys.len(), Evidence::default);
        let weight = self.weight_of_next(outcomes);
        if weight > 0 {
            self.outcomes.gather(outcomes, costs);
        }
        let mut noted = &outcomes.noted[..];
        for turn in batch.turns() {
            let length = noted.iter().take_while(|&&position| usize::from(position) < turn.positions.end).count();
            let own;
            (own, noted) = noted.split_at(length);
            self.add_cores_up_to(turn.core);
            if weight == 0 {
                self.pass_turn(own, batch.accesses(), turn.core);
            } else {
                self.add_turn(own, batch.accesses(), sites, turn.core, counting, weight);
                self.windows.offer(own, batch.accesses(), sites, &self.outcomes, turn.core, counting);
            }
        }
        for miss in outcomes.tlb_misses.iter().filter(|_| counting == Counting::On) {
            let (depth, site) = (usize::from(miss.depth), sites.attributions[usize::from(miss.origin)].site);
            let (evidence, is_last) = (&mut self.evidence[site.index()], depth + 1 == self.tlb_penalties.len());
            let address = batch.accesses()[usize::from(miss.origin)].address;
            let new_pages = if is_last { self.pages.count_if_new(address) } else { 0 };
            if self.pages.is_huge(address) {
                evidence.spared_tlb_misses += u64::from(is_last);
                evidence.new_huge_pages += new_pages;
            } else {
                evidence.tlb.misses += u64::from(is_last);
                evidence.tlb.stall += u64::from(self.tlb_penalties[depth]);
                evidence.new_pages += new_pages;
            }
        }
    }

    /// How many batches the next one stands for. That is 0 for one that is passed over.
    fn weight_of_next(&mut self, outcomes: &Outcomes) -> u64 {
        if !self.windows.is_in_long_gap() || self.follows_used_bytes || !outcomes.sharing.is_empty() {
            return 1;
        }
        self.thinned_batches += 1;
        // Multiples of the golden ratio spread evenly, and don't keep step with the program's loops.
        let draw = (self.thinned_batches / BATCHES_IN_STRETCH).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if draw < u64::MAX / THINNING { THINNING } else { 0 }
    }

    fn add_cores_up_to(&mut self, core: usize) {
        while self.cores.len() <= core {
            let (twin, distances) = (Twin::new(&self.first_level, Replacement::Lru), ReuseDistances::new(usize::MAX));
            self.cores.push(Core { twin, distances, stays: FxHashMap::default() });
        }
    }

    /// Follows only the reuse distances, which can't have gaps.
    #[inline(never)]
    fn pass_turn(&mut self, positions: &[u16], accesses: &[Access], core: usize) {
        let (sample, line_shift) = (self.sample(), self.first_level.line_bytes().ilog2());
        let lines = positions.iter().map(|&position| accesses[usize::from(position)].address >> line_shift);
        lines.filter(|&line| sample.contains(line)).for_each(|line| _ = self.cores[core].distances.access(line));
        self.windows.pass(positions.len());
    }

    #[inline(never)]
    fn add_turn(
        &mut self,
        positions: &[u16],
        accesses: &[Access],
        sites: &Sites,
        core: usize,
        counting: Counting,
        weight: u64,
    ) {
        let (sample, line_shift) = (self.sample(), self.first_level.line_bytes().ilog2());
        let (core, evidence) = (&mut self.cores[core], &mut self.evidence[..]);
        let uses_twin = self.windows.is_open();
        for position in positions.iter().copied().map(usize::from) {
            let (access, outcome) = (&accesses[position], self.outcomes.at(position));
            let line = access.address >> line_shift;
            let in_twin = uses_twin.then(|| {
                accesses.get(position + LOOK_AHEAD).inspect(|later| core.twin.prefetch(later.address >> line_shift));
                core.twin.access(line, OnMiss::Fill)
            });
            // Instructions take up room in a cache that they share with data, but the causes are those of the data's misses.
            let is_counted = counting == Counting::On && access.reference() != Reference::Fetch;

            if self.follows_used_bytes && outcome.has_prefetched && sample.contains(outcome.prefetched_line) {
                core.end_stay(outcome.prefetched_line, evidence);
            }
            let mut reuse = Reuse::NotSampled;
            if sample.contains(line) {
                if self.follows_used_bytes {
                    if outcome.levels_missed > 0 {
                        core.end_stay(line, evidence);
                    }
                    core.use_bytes(access, is_counted.then(|| sites.attributions[position].site), line_shift);
                }
                let distance = core.distances.access(line);
                reuse = distance.map_or(Reuse::FirstUse, |lines| Reuse::Within((lines as u64 + 1) * self.sampling));
            }
            if is_counted && (outcome.levels_missed > 0 || outcome.has_prefetched) {
                let attribution = &sites.attributions[position];
                let evidence = &mut evidence[attribution.site.index()];
                let distance = access.address.abs_diff(evidence.last_address);
                let is_streamed = evidence.add_fill(access, line, attribution, weight);
                let verdicts = &mut evidence.verdicts[usize::from(outcome.levels_missed).min(LEVELS)];
                let in_twin = match in_twin {
                    Some(lookup) => verdicts.add(lookup),
                    None => verdicts.presume(evidence.fills_seen),
                };
                evidence.add_cause(outcome, LineHistory { in_twin, is_streamed, distance, reuse }, &self.sizes, weight);
            }
        }
    }

    /// The evidence on each site, and the stretches of the run that were kept.
    pub fn finish(mut self) -> (Vec<Evidence>, Windows) {
        let stays = self.cores.into_iter().flat_map(|core| core.stays.into_values());
        stays.for_each(|stay| stay.credit(&mut self.evidence));
        (self.evidence, self.windows)
    }
}
