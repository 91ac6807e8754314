//! Gathers evidence on why each site misses, while the program runs.
//!
//! Conflicts in the first level are found exactly, by a fully associative twin of it. The rest would cost too much for
//! every line, so one line in [`SAMPLING`] is followed, chosen by a hash of its address. The reuse distances among those
//! lines, scaled up, estimate the true ones (Waldspurger and others, "Efficient MRC Construction with SHARDS", 2015).

use rustc_hash::FxHashMap;
use tilewright_core::cache::internals::{Directory, Found, Intent, Rings};
use tilewright_core::cache::{Replacement, Slot};
use tilewright_core::memory::AccessKind;

use super::catalogue::{Access, SiteId};
use super::outcome::{LEVELS, Outcome};
use crate::analysis::reuse::ReuseDistances;
use crate::machine::Machine;
use crate::machine::simulator::SharingKind;

const SAMPLING: u64 = 64;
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
    last_addresses: [u64; 4],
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

struct Core<'s> {
    twin: Rings<'s>,
    /// The line that the twin saw last. Seeing it again changes nothing.
    newest_line: u64,
    distances: ReuseDistances,
    stays: FxHashMap<u64, Stay>,
}

pub(super) struct Causes<'s> {
    /// The current core's state is kept out of the vector, where its place holds a spare.
    core: Core<'s>,
    cores: Vec<Core<'s>>,
    current: usize,
    line_shift: u32,
    /// The size of each level, in lines of the first.
    sizes: Vec<u64>,
    pub evidence: Vec<Evidence>,
}

impl<'s> Causes<'s> {
    pub fn slots_needed(machine: &Machine) -> usize {
        (machine.cores + 1) * machine.levels[0].config.lines()
    }

    pub fn new(machine: &Machine, slots: &'s mut [Slot]) -> Option<Self> {
        let first = machine.levels[0].config;
        let core = |slots| {
            let twin = Rings::new(slots, 1, first.lines() as u32, Replacement::Lru)?;
            Some(Core {
                twin,
                newest_line: u64::MAX,
                distances: ReuseDistances::default(),
                stays: FxHashMap::default(),
            })
        };
        let mut cores: Vec<_> = slots.chunks_exact_mut(first.lines()).map(core).collect::<Option<_>>()?;
        let sizes = machine.levels.iter().map(|level| level.config.size() / first.line_bytes()).collect();
        Some(Self {
            core: cores.pop()?,
            cores,
            current: 0,
            line_shift: first.line_bytes().ilog2(),
            sizes,
            evidence: Vec::new(),
        })
    }

    pub fn switch_to_core(&mut self, core: usize) {
        if core != self.current {
            std::mem::swap(&mut self.core, &mut self.cores[self.current]);
            std::mem::swap(&mut self.core, &mut self.cores[core]);
            self.current = core;
        }
    }

    /// Takes an access that only hit in the first level.  It must lie within one line.
    #[inline(always)]
    pub fn hit(&mut self, access: Access, is_counted: bool) {
        let line = access.address >> self.line_shift;
        if line != self.core.newest_line {
            self.would_hit_in_twin(line);
        }
        if is_sampled(line) {
            self.sample(line, access, is_counted);
        }
    }

    #[inline(always)]
    fn would_hit_in_twin(&mut self, line: u64) -> bool {
        self.core.newest_line = line;
        matches!(self.core.twin.access(line, Intent::LOAD), Found::Hit(_))
    }

    /// Takes any other access.
    #[inline(never)]
    pub fn event(&mut self, access: Access, outcome: &Outcome, is_counted: bool) {
        let line = access.address >> self.line_shift;
        let filled =
            [(outcome.levels_missed > 0).then_some(line), outcome.prefetched.map(|address| address >> self.line_shift)];
        filled.into_iter().flatten().filter(|&line| is_sampled(line)).for_each(|line| self.end_stay(line));
        let hits_in_twin = self.would_hit_in_twin(line);
        let distance = is_sampled(line).then(|| self.sample(line, access, is_counted));
        if !is_counted {
            return;
        }

        let (evidence, stall) = (&mut self.evidence[access.site.index()], outcome.stall - outcome.tlb_stall);
        evidence.tlb.misses += u64::from(outcome.missed_every_tlb);
        evidence.tlb.stall += u64::from(outcome.tlb_stall);
        if filled == [None; 2] {
            return;
        }
        let is_near = |earlier: &u64| (earlier >> self.line_shift).abs_diff(line) <= 1;
        let is_streamed = evidence.last_addresses.iter().any(is_near);
        evidence.vote(access.address.abs_diff(evidence.last_addresses[(evidence.fills.wrapping_sub(1) % 4) as usize]));
        evidence.last_addresses[(evidence.fills % 4) as usize] = access.address;
        evidence.fills += 1;
        evidence.store_fills += u64::from(access.kind == AccessKind::Store);
        evidence.block_start = access.block.start;

        match (outcome.levels_missed.checked_sub(1), outcome.sharing) {
            (_, Some(SharingKind::False)) => evidence.false_sharing.add(stall),
            (_, Some(SharingKind::True)) => {}
            (Some(level), _) if hits_in_twin => evidence.conflicts[level].add(stall),
            (Some(level), _) if !is_streamed => {
                evidence.scattered[level].add(stall);
                let samples = &mut evidence.samples[level];
                match distance.map(|distance| distance.map(|distance| (distance as u64 + 1) * SAMPLING)) {
                    None => {}
                    Some(None) => samples.first_uses += 1,
                    // Near a level's size, the error of sampling could make a capacity miss look like a conflict.
                    Some(Some(lines)) if level > 0 && 4 * lines <= 3 * self.sizes[level] => samples.conflicts += 1,
                    Some(Some(lines)) => {
                        let size = lines.max(self.sizes[level] + 1).next_power_of_two().ilog2() as usize;
                        samples.by_size_needed.resize(samples.by_size_needed.len().max(size + 1), 0);
                        samples.by_size_needed[size] += 1;
                    }
                }
            }
            // The prefetcher has hidden a conflict miss, but the line had to be fetched again all the same.
            (None, _) if hits_in_twin => evidence.conflicts[0].add(stall),
            _ => evidence.streamed.add(stall),
        }
    }

    /// Notes the bytes that an access to a sampled line uses, and returns its reuse distance among such lines.
    #[inline(never)]
    fn sample(&mut self, line: u64, Access { site, address, bytes, .. }: Access, is_counted: bool) -> Option<usize> {
        let (line_bytes, offset) = (1 << self.line_shift, address - (line << self.line_shift));
        let part = |offset: u64| (offset * u64::from(PARTS)) >> self.line_shift;
        let (first, end) = (part(offset), part((offset + u64::from(bytes)).min(line_bytes)).max(part(offset) + 1));
        let stay =
            self.core.stays.entry(line).or_insert(Stay { first_user: is_counted.then_some(site), parts_used: 0 });
        stay.parts_used |= u64::MAX >> (u64::from(PARTS) - (end - first)) << first;
        self.core.distances.access(line)
    }

    fn end_stay(&mut self, line: u64) {
        self.core.stays.remove(&line).into_iter().for_each(|stay| stay.credit(&mut self.evidence));
    }

    pub fn finish(mut self) -> Vec<Evidence> {
        let stays = self.cores.into_iter().chain([self.core]).flat_map(|core| core.stays.into_values());
        stays.for_each(|stay| stay.credit(&mut self.evidence));
        self.evidence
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

/// Multiplying by the golden ratio spreads the lines of any stride evenly.
#[inline(always)]
fn is_sampled(line: u64) -> bool {
    line.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX / SAMPLING
}
