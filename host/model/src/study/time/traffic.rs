//! What one site asks of the memory system, and what a cure leaves of that.

use crate::machine::{Machine, Timing};
use crate::study::causes::Evidence;

pub(crate) const LEVELS: usize = Machine::MAX_LEVELS;

/// If a site's lines are in some cache, so are the page tables, and a walk takes this share of its time.
const CACHED_WALK: f64 = 0.25;

/// A number for each level.
pub(crate) type ByLevel = [f64; LEVELS];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    /// The lines that a prefetcher fetches ahead. Entry n has those that miss n + 1 levels, and no more.
    pub streamed: ByLevel,
    /// The same for the lines that no prefetcher foresees.
    pub scattered: ByLevel,
    /// How many of those compete for a few sets, which lets fewer of them overlap.
    pub conflicts: f64,
    /// How many of the streamed lines have unused neighbours, which the prefetchers fetch as well.
    pub sparse: f64,
    pub page_walks: f64,
    /// The share of a whole walk's time that each takes. It is less where the tables are in a cache.
    pub walk_length: f64,
    pub sharing_misses: f64,
    pub new_pages: f64,
    pub new_huge_pages: f64,
}

impl Traffic {
    /// `bytes` is the size of the site's data.
    pub fn new(evidence: &Evidence, bytes: u64, machine: &Machine) -> Self {
        let (mut streamed, last) = (evidence.foreseen.map(|lines| lines as f64), machine.levels.len() - 1);
        let is_sparse = evidence.stride().is_some_and(|stride| stride > 2 * machine.levels[0].config.line_bytes());
        // The lines that such a stream uses may fit in the last level, but not with the neighbours that come with them.
        if is_sparse && last > 0 && bytes > machine.levels[last].config.size() {
            streamed[last] += std::mem::take(&mut streamed[last - 1]);
        }
        let from_memory = (evidence.unforeseen[last] + evidence.foreseen[last]) as f64 / evidence.fills.max(1) as f64;
        let first = machine.levels[0].config;
        // Lines that are half a way apart, or a multiple of that, compete for two sets at most, whether or not they would fit.
        let is_in_few_sets =
            evidence.stride().is_some_and(|it| (2 * it).is_multiple_of(first.size() / first.ways() as u64));
        let in_few_sets = if is_in_few_sets { evidence.unforeseen.iter().sum() } else { 0 };
        Self {
            streamed,
            scattered: evidence.unforeseen.map(|lines| lines as f64),
            conflicts: evidence.total(Evidence::conflicts_at).misses.max(in_few_sets) as f64,
            sparse: if is_sparse { streamed.iter().sum() } else { 0.0 },
            page_walks: evidence.tlb.misses as f64,
            walk_length: (CACHED_WALK + 2.0 * from_memory).min(1.0),
            sharing_misses: (evidence.false_sharing.misses + evidence.true_sharing.misses) as f64,
            new_pages: evidence.new_pages as f64,
            new_huge_pages: evidence.new_huge_pages as f64,
        }
    }

    pub fn add(&mut self, other: &Self) {
        for level in 0..LEVELS {
            self.streamed[level] += other.streamed[level];
            self.scattered[level] += other.scattered[level];
        }
        self.conflicts += other.conflicts;
        self.sparse += other.sparse;
        let whole_walks = self.page_walks * self.walk_length + other.page_walks * other.walk_length;
        self.page_walks += other.page_walks;
        self.walk_length = whole_walks / self.page_walks.max(f64::MIN_POSITIVE);
        self.sharing_misses += other.sharing_misses;
        self.new_pages += other.new_pages;
        self.new_huge_pages += other.new_huge_pages;
    }

    /// The lines that each level lacked.
    pub fn fills(&self) -> ByLevel {
        std::array::from_fn(|level| self.streamed[level..].iter().chain(&self.scattered[level..]).sum())
    }

    pub fn share_streamed(&self) -> f64 {
        self.streamed.iter().sum::<f64>() / self.fills()[0].max(1.0)
    }

    /// The same site with other numbers of [`fills`](Self::fills), of which a share is streamed.
    pub fn with_fills(self, mut fills: ByLevel, share_streamed: f64) -> Self {
        (1..LEVELS).for_each(|level| fills[level] = fills[level].min(fills[level - 1]));
        let ending_at: ByLevel = std::array::from_fn(|level| fills[level] - fills.get(level + 1).unwrap_or(&0.0));
        Self {
            streamed: ending_at.map(|lines| lines * share_streamed),
            scattered: ending_at.map(|lines| lines * (1.0 - share_streamed)),
            conflicts: 0.0,
            sparse: 0.0,
            ..self
        }
    }

    /// The cycles that its lines and pages would take if each access waited for its own, and streams only for bandwidth.
    pub(super) fn cost(&self, timing: &Timing) -> f64 {
        let of_level = |level: usize| {
            let supply = timing.supplies[level];
            self.scattered[level] * f64::from(supply.latency) + self.streamed[level] * interval(supply.streamed)
        };
        (0..LEVELS).map(of_level).sum::<f64>() + self.page_walks * walk_cycles(self.walk_length, timing)
    }

    pub(super) fn kernel_cycles(&self, timing: &Timing) -> f64 {
        self.new_pages * f64::from(timing.page_fault) + self.new_huge_pages * f64::from(timing.huge_page_fault)
    }
}

/// The cycles of a page walk with this [`Traffic::walk_length`].
pub(super) fn walk_cycles(length: f64, timing: &Timing) -> f64 {
    (length * f64::from(timing.page_walk)).max(timing.page_walk_interval.into())
}

/// The cycles from one line to the next, at a rate of so many in a thousand cycles.
pub(super) fn interval(rate: u32) -> f64 {
    1000.0 / f64::from(rate.max(1))
}
