//! The search for tiles. It starts with the footprint model's best candidates, and then simulates the neighbours of the
//! best so far.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use tilewright_core::schedule::{Order, Shape, Tiling};

use super::footprint::lines_moved;
use super::problem::{Candidate, TileProblem};
use crate::measure::error::Result;

/// Conflicts and imperfect replacement make a cache act smaller than it is.
const USABLE_SHARES: [f64; 8] = [0.75, 1.0, 0.5, 0.88, 0.62, 1.15, 0.35, 0.2];
/// An axis of length n has about 2√n natural extents. Only those that differ by at least this factor are kept.
const LEAST_GROWTH: f64 = 1.06;

impl Candidate {
    fn new([rows, inner, cols]: [usize; 3], order: Order, pad: usize) -> Self {
        Self { tiling: Tiling::new(Shape::new(rows, inner, cols), order), pad }
    }

    fn extents(self) -> [usize; 3] {
        let Shape { rows, inner, cols } = self.tiling.tile;
        [rows, inner, cols]
    }
}

struct Trial {
    candidate: Candidate,
    words: u64,
}

impl Trial {
    /// Less traffic first; then less padding, and larger tiles.
    fn rank(&self) -> impl Ord + use<> {
        (self.words, self.candidate.pad, Reverse(self.candidate.extents().iter().product::<usize>()))
    }
}

pub struct Search<'a> {
    problem: &'a TileProblem,
    whole: [usize; 3],
    /// The natural extents of each axis, in rising order: those that cut it evenly, in whole lines or register blocks.
    natural: [Vec<usize>; 3],
    budget: usize,
    /// Best first.
    trials: Vec<Trial>,
    tried: FxHashSet<Candidate>,
}

impl<'a> Search<'a> {
    /// `budget` is the most candidates to simulate.
    pub fn new(problem: &'a TileProblem, budget: usize) -> Self {
        let Shape { rows, inner, cols } = problem.shape;
        let (line, block) = (problem.target.line_words, problem.register_block());
        let natural = [(rows, [1, block.rows]), (inner, [1, line]), (cols, [block.cols, line])];
        let natural = natural.map(|(length, units)| natural_extents(length, units));
        Self { problem, whole: [rows, inner, cols], natural, budget, trials: Vec::new(), tried: FxHashSet::default() }
    }

    /// Returns every candidate that it tried, best first. `simulate` gives the words that each candidate of a batch
    /// moves.
    pub fn run(
        mut self,
        baselines: [Candidate; 2],
        simulate: impl Fn(&[Candidate]) -> Result<Vec<u64>>,
    ) -> Result<Vec<Candidate>> {
        self.try_all(baselines.into_iter().chain(self.seeds()), self.budget / 2, &simulate)?;
        // Candidates with exactly equal traffic usually differ in an extent that doesn't matter, so only one is
        // explored.
        let (mut explored, bound) = (FxHashSet::default(), self.problem.lower_bound_words());
        let mut visits = [0; Order::ALL.len()];
        while self.trials.len() < self.budget && self.trials[0].words > bound {
            // Each visit makes a loop order 1% less attractive, so that the other orders are explored too.
            let appeal = |trial: &&Trial| trial.words * (100 + visits[trial.candidate.tiling.order as usize]);
            let open =
                self.trials.iter().filter(|trial| !explored.contains(&(trial.words, trial.candidate.tiling.order)));
            let Some(&Trial { candidate, words }) = open.min_by_key(appeal) else { break };
            explored.insert((words, candidate.tiling.order));
            visits[candidate.tiling.order as usize] += 1;
            self.try_all(self.neighbours(candidate), self.budget, &simulate)?;
        }
        Ok(self.trials.iter().map(|trial| trial.candidate).collect())
    }

    fn try_all(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate>,
        limit: usize,
        simulate: impl Fn(&[Candidate]) -> Result<Vec<u64>>,
    ) -> Result {
        let canonical: Vec<_> = candidates.into_iter().map(|candidate| self.canonical(candidate)).collect();
        let fresh = canonical.into_iter().filter(|&candidate| self.tried.insert(candidate));
        let batch: Vec<_> = fresh.take(limit - self.trials.len()).collect();
        let words = simulate(&batch)?;
        self.trials.extend(batch.into_iter().zip(words).map(|(candidate, words)| Trial { candidate, words }));
        self.trials.sort_by_key(Trial::rank);
        Ok(())
    }

    /// Maps all the candidates that make the same accesses to one of them.
    fn canonical(&self, candidate: Candidate) -> Candidate {
        let mut extents: [usize; 3] = std::array::from_fn(|axis| candidate.extents()[axis].clamp(1, self.whole[axis]));
        let loops = |order: Order, extents: [usize; 3]| {
            let is_cut = move |letter: &char| "ikj".find(*letter).is_some_and(|axis| extents[axis] < self.whole[axis]);
            order.name().chars().filter(is_cut)
        };
        // A tile is walked from top to bottom, so an innermost loop down the rows only continues that walk.
        let order = candidate.tiling.order;
        if loops(order, extents).next_back() == Some('i')
            && extents[0].is_multiple_of(self.problem.register_block().rows)
        {
            extents[0] = self.whole[0];
        }
        let first_alike = Order::ALL.into_iter().find(|&other| loops(other, extents).eq(loops(order, extents)));
        Candidate::new(extents, first_alike.unwrap_or(order), candidate.pad)
    }

    /// The model's best candidates for each order, usable share of the cache and likely padding. The best of each come
    /// first.
    fn seeds(&self) -> Vec<Candidate> {
        const EACH: usize = 4;
        let cases: Vec<_> =
            USABLE_SHARES.iter().flat_map(|&share| self.likely_pads().map(move |pad| (share, pad))).collect();
        let favourites = |&(share, pad): &(f64, usize)| {
            let mut favourites = Order::ALL.map(|order| self.favourites(order, pad, share, EACH));
            favourites.sort_by(|first, second| first[0].0.total_cmp(&second[0].0));
            favourites
        };
        let by_case: Vec<_> = cases.par_iter().map(favourites).collect();
        let places = (0..EACH).flat_map(|place| (0..Order::ALL.len()).map(move |order| (order, place)));
        let seeds = places.flat_map(|(order, place)| by_case.iter().filter_map(move |case| case[order].get(place)));
        seeds.map(|&(_, candidate)| candidate).collect()
    }

    /// The `count` candidates with the lowest distinct estimates, with those estimates. There is at least one.
    fn favourites(&self, order: Order, pad: usize, share: f64, count: usize) -> Vec<(f64, Candidate)> {
        let capacity = share * self.problem.target.lines as f64;
        let mut best: Vec<(f64, Candidate)> = Vec::new();
        // The innermost loop over tiles only streams past the cached data, so only very small or whole extents are
        // worth trying.
        let streamed = "ikj".find(&order.name()[2..]);
        let choices = |axis: usize| match streamed == Some(axis) {
            true => vec![self.whole[axis], self.problem.target.line_words.min(self.whole[axis]), 1],
            false => self.natural[axis].clone(),
        };
        let [rows, inner, cols] = [0, 1, 2].map(choices);
        for &rows in &rows {
            for (&inner, &cols) in inner.iter().flat_map(|inner| cols.iter().map(move |cols| (inner, cols))) {
                let candidate = Candidate::new([rows, inner, cols], order, pad);
                let estimate = lines_moved(self.problem, candidate, capacity);
                if let Err(place) = best.binary_search_by(|(other, _)| other.total_cmp(&estimate)) {
                    best.insert(place, (estimate, candidate));
                    best.truncate(count);
                }
            }
        }
        best
    }

    /// The paddings that are likely to help: none, enough to align the rows of A or of B and C, and whole lines more.
    fn likely_pads(&self) -> impl Iterator<Item = usize> {
        let (line, [_, inner, cols]) = (self.problem.target.line_words, self.whole);
        let aligning = |width: usize| width.next_multiple_of(line) - width;
        let pads = [
            aligning(cols) + line,
            aligning(cols),
            0,
            aligning(inner),
            aligning(cols) + 2 * line,
            aligning(cols) + 3 * line,
        ];
        let first_mentions = (0..pads.len()).filter(move |&index| !pads[..index].contains(&pads[index]));
        first_mentions.map(move |index| pads[index]).filter(|&pad| pad <= self.problem.max_pad)
    }

    fn neighbours(&self, from: Candidate) -> Vec<Candidate> {
        let (extents, order, pad) = (from.extents(), from.tiling.order, from.pad);
        let natural = |axis: usize, steps: isize| {
            let (all, extent) = (&self.natural[axis], extents[axis]);
            let index = match steps {
                ..0 => all.partition_point(|&other| other < extent).saturating_add_signed(steps),
                _ => all.partition_point(|&other| other <= extent) + steps.unsigned_abs() - 1,
            };
            all[index.min(all.len() - 1)]
        };
        let with = |changes: &[(usize, usize)]| {
            let mut extents = extents;
            changes.iter().for_each(|&(axis, extent)| extents[axis] = extent);
            Candidate::new(extents, order, pad)
        };

        let mut near = Vec::new();
        for steps in [-1, 1, -2, 2] {
            near.extend((0..3).map(|axis| with(&[(axis, natural(axis, steps))])));
        }
        near.extend(self.likely_pads().map(|pad| Candidate { pad, ..from }));
        for (axis, extent) in extents.into_iter().enumerate() {
            let others = [extent - 1, extent + 1, extent / 2, 2 * extent, 1, self.whole[axis]];
            near.extend(others.map(|other| with(&[(axis, other)])));
            // Trade one side of the tile for another.
            near.extend(
                [1, 2]
                    .map(|by| (axis + by) % 3)
                    .map(|other| with(&[(axis, natural(axis, 1)), (other, natural(other, -1))])),
            );
        }
        near.extend(Order::ALL.map(|order| Candidate::new(extents, order, pad)));
        let pad_step = self.problem.max_pad / 64 + 1;
        near.extend((0..=self.problem.max_pad).step_by(pad_step).map(|pad| Candidate { pad, ..from }));
        near
    }
}

fn natural_extents(length: usize, units: [usize; 2]) -> Vec<usize> {
    let mut all = Vec::new();
    for unit in units {
        let mut even: Vec<usize> =
            (1..=length).rev().map(|pieces| length.div_ceil(pieces).next_multiple_of(unit)).collect();
        even.dedup_by(|next, kept| (*next as f64) < *kept as f64 * LEAST_GROWTH);
        all.extend(even.into_iter().map(|extent| extent.min(length)));
    }
    all.sort_unstable();
    all.dedup();
    all
}
