//! Gathers evidence on why each site misses, while the program runs.
//!
//! Conflicts in the first level are found by a fully associative twin of it. The rest would cost too much for
//! every line, so one line in [`SAMPLING`] is followed, chosen by a hash of its address. The reuse distances among those
//! lines, scaled up, estimate the true ones (Waldspurger and others, "Efficient MRC Construction with SHARDS", 2015).

use rustc_hash::FxHashMap;

use super::catalogue::{Block, SiteId};
use super::counter::{Batch, SAMPLING, is_sampled};
use super::outcome::{LEVELS, Outcome};
use super::twin::Twin;
use crate::analysis::reuse::ReuseDistances;
use crate::machine::Machine;
use crate::machine::simulator::{BATCH, Operation, SharingKind};

/// A line's use is tracked in this many parts.
const PARTS: u32 = u64::BITS;

/// Some misses, and the stall that is estimated for them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    pub misses: u64,
    pub stall: u64,
}

impl Share {
    fn add(&mut self, stall: u32) {
        self.misses += 1;
        self.stall += u64::from(stall);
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
pub(super) struct Samples {
    pub first_uses: u64,
    /// The level would have held the line if it were fully associative.
    pub conflicts: u64,
    /// Entry n counts the others that a cache of 2ⁿ lines would have held, and no smaller one.
    pub by_size_needed: Vec<u64>,
}

/// What is known about the misses of one site. Arrays are by the last level that was missed.
#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// The misses that the first level's twin would have hit.
    pub conflicts: [Share; LEVELS],
    /// The other misses, apart from those of streams and of sharing. `samples` says how they divide.
    pub scattered: [Share; LEVELS],
    pub samples: [Samples; LEVELS],
    /// Prefetches, and misses next to one of the last few, which any prefetcher would have hidden.
    pub streamed: Share,
    pub false_sharing: Share,
    pub tlb: Share,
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
    pub block_start: u64,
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

    fn vote(&mut self, distance: u64) {
        if self.stride_lead == 0 && distance != self.stride {
            (self.stride, self.stride_repeats) = (distance, 0);
        }
        let agrees = distance == self.stride;
        self.stride_lead = if agrees { self.stride_lead + 1 } else { self.stride_lead - 1 };
        self.stride_repeats += u64::from(agrees);
    }
}

/// A sampled line's stay in the first level.
struct Stay {
    first_user: Option<SiteId>,
    parts_used: u64,
}

struct Core {
    twin: Twin,
    distances: ReuseDistances,
    stays: FxHashMap<u64, Stay>,
}

pub(super) struct Causes {
    /// A core's state is made when it is first used.
    cores: Vec<Core>,
    line_shift: u32,
    /// The size of each level, in lines of the first.
    sizes: Vec<u64>,
    /// One line in this many is sampled.
    sampling: u64,
    evidence: Vec<Evidence>,
}

/// An access, and what it did.
#[derive(Clone, Copy)]
pub(super) struct Note {
    address: u64,
    block: Block,
    outcome: Outcome,
    site: SiteId,
    bytes: u8,
    is_store: bool,
    core: u8,
    is_counted: bool,
}

impl Note {
    /// Appends a batch's notes, and resets its outcomes.
    #[inline(never)]
    pub fn take(batch: Batch<'_>, core: usize, is_counted: bool, notes: &mut Vec<Self>) {
        let Batch { steps, sites, blocks, outcomes, .. } = batch;
        let accesses = steps.iter().zip(sites).zip(blocks).zip(outcomes.iter_mut().map(std::mem::take));
        notes.extend(accesses.filter(|(_, outcome)| !outcome.has_bypassed).map(
            |(((step, &site), &block), outcome)| Self {
                address: step.address,
                block,
                outcome,
                site,
                bytes: step.bytes.min(u8::MAX.into()) as u8,
                is_store: step.operation == Operation::Store,
                core: core as u8,
                // Instructions take up room in a cache that they share with data, but the causes are those of the data's misses.
                is_counted: is_counted && step.operation != Operation::Fetch,
            },
        ));
    }
}

/// What is known about the earlier uses of a line that the first level has filled.
struct History {
    hits_in_twin: bool,
    /// If the line is sampled, the lines that a cache would need to hold it, which is `None` for a first use.
    distance: Option<Option<u64>>,
}

impl Causes {
    pub fn new(machine: &Machine) -> Self {
        let line_bytes = machine.levels[0].config.line_bytes();
        let sizes = machine.levels.iter().map(|level| level.config.size() / line_bytes).collect();
        // A microcontroller has so few lines that the usual share would be too few to tell anything.
        let sampling = if machine.memory.is_empty() { SAMPLING } else { 4 };
        Self { cores: Vec::new(), line_shift: line_bytes.ilog2(), sizes, sampling, evidence: Vec::new() }
    }

    /// Takes the next notes, whose sites are among the first `sites`.
    pub fn study(&mut self, notes: &[Note], sites: usize) {
        self.evidence.resize(sites, Evidence::default());
        let runs = notes.chunk_by(|left, right| left.core == right.core);
        runs.flat_map(|run| run.chunks(BATCH)).for_each(|run| self.study_one_core(run));
    }

    #[inline(never)]
    fn study_one_core(&mut self, notes: &[Note]) {
        let (core, twin) = (usize::from(notes[0].core), || Twin::new(self.sizes[0] as usize, BATCH));
        let new_core =
            || Core { twin: twin(), distances: ReuseDistances::new(usize::MAX), stays: FxHashMap::default() };
        self.cores.resize_with(self.cores.len().max(core + 1), new_core);
        let (core, evidence, line_shift) = (&mut self.cores[core], &mut self.evidence[..], self.line_shift);
        let scale = |distance: usize| (distance as u64 + 1) * self.sampling;
        let mut twin_hits = [false; BATCH];
        core.twin.access_all(notes.iter().map(|note| note.address >> line_shift), &mut twin_hits[..notes.len()]);

        for (note @ Note { outcome, .. }, hits_in_twin) in notes.iter().zip(twin_hits) {
            if outcome.has_prefetched && is_sampled(outcome.prefetched >> line_shift, self.sampling) {
                core.end_stay(outcome.prefetched >> line_shift, evidence);
            }
            let distance =
                is_sampled(note.address >> line_shift, self.sampling).then(|| core.sample(note, line_shift, evidence));
            if note.is_counted && outcome.is_eventful {
                let evidence = &mut evidence[note.site.index()];
                if outcome.tlb_stall > 0 {
                    evidence.tlb.misses += u64::from(outcome.missed_every_tlb);
                    evidence.tlb.stall += u64::from(outcome.tlb_stall);
                }
                if outcome.levels_missed > 0 || outcome.has_prefetched {
                    evidence.add_fill(
                        note,
                        History { hits_in_twin, distance: distance.map(|it| it.map(scale)) },
                        line_shift,
                        &self.sizes,
                    );
                }
            }
        }
    }

    /// Forgets what the warm-up has shown.
    pub fn forget(&mut self) {
        self.evidence.fill(Evidence::default());
    }

    pub fn finish(mut self) -> Vec<Evidence> {
        let stays = self.cores.into_iter().flat_map(|core| core.stays.into_values());
        stays.for_each(|stay| stay.credit(&mut self.evidence));
        self.evidence
    }
}

impl Evidence {
    #[inline(always)]
    fn add_fill(&mut self, note: &Note, History { hits_in_twin, distance }: History, line_shift: u32, sizes: &[u64]) {
        let &Note { address, block, ref outcome, is_store, .. } = note;
        let (line, stall) = (address >> line_shift, outcome.stall);
        let is_streamed = self.last_lines.iter().any(|earlier| line.wrapping_sub(*earlier).wrapping_add(1) <= 2);
        self.last_lines[(self.fills % 4) as usize] = line;
        self.vote(address.abs_diff(self.last_address));
        self.last_address = address;
        self.fills += 1;
        self.store_fills += u64::from(is_store);
        self.block_start = block.start;

        match (usize::from(outcome.levels_missed).checked_sub(1), outcome.sharing) {
            (_, Some(SharingKind::False)) => self.false_sharing.add(stall),
            (_, Some(SharingKind::True)) => {}
            // The prefetcher has hidden a sharing miss, which is taken to be of the kind that this site has had before.
            (None, _) if outcome.prefetched_lost_line => {
                self.false_sharing.stall += if self.false_sharing.misses > 0 { stall.into() } else { 0 }
            }
            (Some(level), _) if hits_in_twin => self.conflicts[level].add(stall),
            (Some(level), _) if !is_streamed => {
                self.scattered[level].add(stall);
                let samples = &mut self.samples[level];
                match distance {
                    None => {}
                    Some(None) => samples.first_uses += 1,
                    // Near a level's size, the error of sampling could make a capacity miss look like a conflict.
                    Some(Some(lines)) if level > 0 && 4 * lines <= 3 * sizes[level] => samples.conflicts += 1,
                    Some(Some(lines)) => {
                        let size = lines.max(sizes[level] + 1).next_power_of_two().ilog2() as usize;
                        samples.by_size_needed.resize(samples.by_size_needed.len().max(size + 1), 0);
                        samples.by_size_needed[size] += 1;
                    }
                }
            }
            // The prefetcher has hidden a conflict miss, but the line had to be fetched again all the same.
            (None, _) if hits_in_twin => self.conflicts[0].add(stall),
            _ => self.streamed.add(stall),
        }
    }
}

impl Core {
    /// Notes the bytes that an access to a sampled line uses, and returns its reuse distance among such lines.
    #[inline(never)]
    fn sample(&mut self, note: &Note, line_shift: u32, evidence: &mut [Evidence]) -> Option<usize> {
        let (&Note { address, bytes, .. }, user) = (note, note.is_counted.then_some(note.site));
        let (line, offset) = (address >> line_shift, address & ((1 << line_shift) - 1));
        if note.outcome.levels_missed > 0 {
            self.end_stay(line, evidence);
        }
        let part = |offset: u64| (offset * u64::from(PARTS)) >> line_shift;
        let (first, end) = (part(offset), part(offset + u64::from(bytes)).max(part(offset) + 1));
        let stay = self.stays.entry(line).or_insert(Stay { first_user: user, parts_used: 0 });
        stay.parts_used |= u64::MAX >> (u64::from(PARTS) - (end - first)) << first;
        self.distances.access(line)
    }

    #[inline(never)]
    fn end_stay(&mut self, line: u64, evidence: &mut [Evidence]) {
        self.stays.remove(&line).into_iter().for_each(|stay| stay.credit(evidence));
    }
}

impl Stay {
    fn credit(self, evidence: &mut [Evidence]) {
        if let Some(evidence) = self.first_user.map(|site| &mut evidence[site.index()]) {
            evidence.lines_sampled += 1;
            evidence.parts_used += u64::from(self.parts_used.count_ones());
        }
    }
}
