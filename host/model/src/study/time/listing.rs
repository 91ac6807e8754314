//! Unfolds the excerpts into instructions and their accesses, and notes the habits of each line of source.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::excerpts::{Excerpt, Excerpts};
use crate::attribute::{Holder, LINE};
use crate::stream::{
    Accessor, BlockId, DataId, Dataflow, Exit, Instruction, LocationId, OWN_ADDRESS, Operation, Reference,
};

/// A line that is among the last few to be used can't have been evicted.
const RECENT_LINES: usize = 6;
/// The lines of one set of a first-level cache are a multiple of this many apart.
const SETS: u64 = 64;
/// The depth from which loads are a chain. An array of pointers has a depth of one.
const CHAIN_DEPTH: u8 = 2;
/// The depth from which a chain is a list, as few trees are so deep.
const LIST_DEPTH: u8 = 40;

/// The index of a *spot*, which is a site with all its callers together.
pub(crate) type SpotId = usize;

/// When an access's line was last used in its excerpt. Misses go to the oldest lines first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    New,
    Earlier,
    Recent,
}

/// An executed instruction.
pub(super) struct Step {
    pub flow: Dataflow,
    pub block: BlockId,
    pub is_taken_jump: bool,
    pub is_mispredicted: bool,
}

/// An executed access.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub spot: SpotId,
    pub data: DataId,
    pub address: u64,
    pub bytes: u32,
    pub is_store: bool,
    /// The address of its instruction.
    pub instruction: u64,
    /// Its distance from the start of its array or, in a small block, from the pointer that it goes through.
    pub offset: Option<u64>,
    pub(super) age: Age,
    /// Its place among the spot's accesses of that age, spread evenly between 0 and 1. It misses if that is low enough.
    pub(super) draw: f64,
}

impl Touch {
    pub fn straddles(&self) -> bool {
        self.address % LINE + u64::from(self.bytes) > LINE && u64::from(self.bytes) <= LINE
    }
}

/// What the excerpts show of one spot. The counts from `crowded` on are of the accesses that could have missed.
#[derive(Clone, Default)]
pub(crate) struct Habits {
    /// Its accesses of each [`Age`].
    pub(super) by_age: [u32; 3],
    stores: u32,
    /// For its accesses of [`Age::Earlier`], the lines that were visited since the last use of their own.
    lines_between: u64,
    /// At least two of the last few lines were in the same set.
    crowded: u32,
    /// Its addresses come from a chain of loads that miss.
    chained: u32,
    /// The chain is one of pointers or indexes, with no arithmetic that scrambles them.
    linked: u32,
    in_long_chains: u32,
    prefetches: u32,
    /// The same call of its function has been here before, and the instructions that have run since.
    in_loop: u32,
    loop_instructions: u64,
    /// The lines that have called its function.
    callers: BTreeMap<LocationId, u32>,
}

impl Habits {
    pub fn accesses(&self) -> u32 {
        self.by_age.iter().sum()
    }

    pub fn writes(&self) -> bool {
        self.stores > 0 && 5 * self.stores >= self.accesses()
    }

    /// The share of its lines that it writes. A line that is read and then written has a load and a store.
    pub fn share_written(&self) -> f64 {
        (f64::from(self.stores) / f64::from((self.accesses() - self.stores).max(1))).min(1.0)
    }

    /// The share of its accesses that aren't to one of the last few lines.
    pub fn share_of_visits(&self) -> f64 {
        1.0 - f64::from(self.by_age[Age::Recent as usize]) / f64::from(self.accesses().max(1))
    }

    /// How many lines take turns with each of its own. It is infinite if it seldom comes back to a line within an excerpt.
    pub(super) fn rivals(&self) -> f64 {
        let [new, earlier, _] = self.by_age;
        if earlier > new { self.lines_between as f64 / f64::from(earlier) } else { f64::INFINITY }
    }

    /// The share of its visits that follow others to the same set.
    pub(super) fn share_crowded(&self) -> f64 {
        f64::from(self.crowded) / f64::from((self.accesses() - self.by_age[Age::Recent as usize]).max(1))
    }

    fn is_usual(&self, count: u32) -> bool {
        count >= 8 && 3 * count >= self.by_age[Age::New as usize] + self.by_age[Age::Earlier as usize]
    }

    pub fn is_chained(&self) -> bool {
        self.is_usual(self.chained)
    }

    pub fn follows_links(&self) -> bool {
        self.is_usual(self.linked)
    }

    pub fn walks_a_list(&self) -> bool {
        self.is_usual(self.in_long_chains)
    }

    pub fn is_prefetch(&self) -> bool {
        self.is_usual(self.prefetches)
    }

    /// The instructions from one of its accesses to the next, if it is in a loop of its own function.
    pub fn loop_length(&self) -> Option<f64> {
        self.is_usual(self.in_loop / 2).then(|| self.loop_instructions as f64 / f64::from(self.in_loop))
    }

    pub fn usual_caller(&self) -> Option<LocationId> {
        self.callers.iter().max_by_key(|&(_, count)| count).map(|(&caller, _)| caller)
    }
}

/// The steps and the touches of one excerpt.
pub(super) struct Part {
    pub steps: Range<usize>,
    pub touches: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(super) parts: Vec<Part>,
    pub(super) steps: Vec<Step>,
    pub touches: Vec<Touch>,
    /// An entry for each spot.
    pub habits: Vec<Habits>,
    /// The lines that have jumped backwards.
    pub loops: FxHashSet<LocationId>,
}

/// How many loads that miss a value has waited for, one after another.
#[derive(Clone, Copy, Default)]
struct Depth {
    any: u8,
    /// This counts only paths on which a loaded pointer or index stays one.
    links: u8,
}

impl Depth {
    fn max(self, other: Self) -> Self {
        Self { any: self.any.max(other.any), links: self.links.max(other.links) }
    }
}

/// The positions of the bits that are set.
pub(super) fn registers(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// Predicts a jump by where it went after the same few jumps or, failing that, by where it usually goes.
#[derive(Default)]
struct BranchPredictor {
    history: u64,
    by_history: FxHashMap<(u64, u64), Prediction>,
    by_address: FxHashMap<u64, Prediction>,
}

struct Prediction {
    target: u64,
    confidence: u8,
}

impl Prediction {
    /// Returns whether it was right.
    fn learn(&mut self, target: u64) -> bool {
        let is_right = self.target == target;
        match (is_right, self.confidence) {
            (true, _) => self.confidence = (self.confidence + 1).min(2),
            (false, 0) => self.target = target,
            (false, _) => self.confidence -= 1,
        }
        is_right
    }
}

impl BranchPredictor {
    /// Returns whether the jump was mispredicted. A real predictor has learnt from the whole run, so one that is new here is not.
    fn learn(&mut self, address: u64, target: u64) -> bool {
        let usual = self.by_address.entry(address).or_insert(Prediction { target, confidence: 0 });
        let first_guess = Prediction { target: usual.target, confidence: 0 };
        usual.learn(target);
        let is_right = self.by_history.entry((address, self.history)).or_insert(first_guess).learn(target);
        self.history = self.history << 6 | target.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58;
        !is_right
    }
}

/// What is followed through one excerpt.
struct Walk {
    depths: [Depth; 64],
    stored: FxHashMap<u64, Depth>,
    /// Each line has the number of visits that there had been at its last. A use of a recent line is no visit.
    lines: FxHashMap<u64, u32>,
    visits: u32,
    recent_lines: Vec<u64>,
    /// For each open call, the step that made it and its line.
    calls: Vec<(usize, LocationId)>,
    /// Counts the returns from calls that began before the excerpt.
    returns: usize,
    /// For each spot, the call and the step of its last access that could have missed.
    last_visits: FxHashMap<SpotId, (usize, usize)>,
}

impl Walk {
    fn depth_of(&self, set: u64) -> Depth {
        registers(set).fold(Depth::default(), |depth, register| depth.max(self.depths[register]))
    }

    /// Also returns the visits since the line's last, if it is of [`Age::Earlier`].
    fn age_of(&mut self, line: u64) -> (Age, u32) {
        let place = self.recent_lines.iter().position(|&recent| recent == line);
        self.recent_lines.remove(place.unwrap_or(0));
        self.recent_lines.push(line);
        if place.is_some() {
            return (Age::Recent, 0);
        }
        self.visits += 1;
        self.lines.insert(line, self.visits).map_or((Age::New, 0), |then| (Age::Earlier, self.visits - then))
    }

    fn current_call(&self) -> usize {
        self.calls.last().map_or(usize::MAX - self.returns, |&(step, _)| step)
    }
}

/// What the rest of the run says about an access.
pub(super) struct Spots<'a> {
    pub ids: &'a FxHashMap<(LocationId, DataId), SpotId>,
    /// For each piece of data, whether its loads often wait for a miss.
    pub is_slow: &'a [bool],
}

impl Listing {
    pub(super) fn new(excerpts: &Excerpts, spots: &Spots<'_>) -> Self {
        // The last spot has the accesses that were counted for another, as all the pushes of a function may be.
        let mut listing = Self { habits: vec![Habits::default(); spots.ids.len() + 1], ..Self::default() };
        let mut predictor = BranchPredictor::default();
        excerpts.full.iter().for_each(|excerpt| listing.unfold(excerpt, excerpts, spots, &mut predictor));
        listing
    }

    fn unfold(&mut self, excerpt: &Excerpt, all: &Excerpts, spots: &Spots<'_>, predictor: &mut BranchPredictor) {
        let (first_step, first_touch) = (self.steps.len(), self.touches.len());
        let mut walk = Walk {
            depths: [Depth::default(); _],
            stored: FxHashMap::default(),
            lines: FxHashMap::default(),
            visits: 0,
            recent_lines: vec![u64::MAX; RECENT_LINES],
            calls: Vec::new(),
            returns: 0,
            last_visits: FxHashMap::default(),
        };
        let (mut addresses, mut previous) = (excerpt.addresses.iter(), None::<Instruction>);
        for &id in &excerpt.blocks {
            let block = &all.blocks[id.0 as usize];
            let mut accesses = all.accesses[block.accesses.clone()].iter().zip(&mut addresses);
            for &(instruction, flow) in &all.instructions[block.instructions.clone()] {
                if let (Some(from), Some(step)) = (previous.replace(instruction), self.steps.last_mut()) {
                    // No instruction is longer than 15 bytes.
                    step.is_taken_jump = instruction.address.wrapping_sub(from.address).wrapping_sub(1) >= 15;
                    if step.flow.operation == Operation::Branch {
                        step.is_mispredicted = predictor.learn(from.address, instruction.address);
                        if instruction.address <= from.address {
                            self.loops.insert(from.location);
                        }
                    }
                }
                let mut depth = walk.depth_of(flow.inputs);
                for (&(accessor, _), &place) in accesses.by_ref().take(flow.accesses.into()) {
                    depth = self.add_touch(&mut walk, spots, (instruction, flow), accessor, place, depth);
                }
                depth.links = if flow.operation == Operation::Offset { depth.links } else { 0 };
                registers(flow.outputs).for_each(|register| walk.depths[register] = depth);
                self.steps.push(Step { flow, block: id, is_taken_jump: false, is_mispredicted: false });
            }
            match (block.exit, previous) {
                (Exit::Call { .. }, Some(call)) => walk.calls.push((self.steps.len(), call.location)),
                (Exit::Return { .. }, _) => walk.returns += usize::from(walk.calls.pop().is_none()),
                _ => {}
            }
        }
        self.parts.push(Part { steps: first_step..self.steps.len(), touches: first_touch..self.touches.len() });
    }

    /// Takes the depth of the instruction's result without this access, and returns it with the access.
    fn add_touch(
        &mut self,
        walk: &mut Walk,
        spots: &Spots<'_>,
        (instruction, flow): (Instruction, Dataflow),
        accessor: Accessor,
        (address, holder): (u64, Holder),
        depth: Depth,
    ) -> Depth {
        let spot = spots.ids.get(&(instruction.location, holder.data)).copied().unwrap_or(spots.ids.len());
        let (habits, (age, lines_between)) = (&mut self.habits[spot], walk.age_of(address / LINE));
        let of_address = walk.depth_of(flow.address_inputs);
        habits.by_age[age as usize] += 1;
        habits.lines_between += u64::from(lines_between);
        if age != Age::Recent {
            let in_same_set = walk.recent_lines.iter().filter(|&&line| (line ^ (address / LINE)).is_multiple_of(SETS));
            habits.crowded += u32::from(in_same_set.count() > 2);
            habits.chained += u32::from(of_address.any >= CHAIN_DEPTH);
            habits.linked += u32::from(of_address.links >= CHAIN_DEPTH);
            habits.in_long_chains += u32::from(of_address.links >= LIST_DEPTH);
            habits.prefetches += u32::from(flow.operation == Operation::Prefetch);
            let visit = (walk.current_call(), self.steps.len());
            if let Some((_, step)) = walk.last_visits.insert(spot, visit).filter(|last| last.0 == visit.0) {
                habits.in_loop += 1;
                habits.loop_instructions += (visit.1 - step) as u64;
            }
            walk.calls.last().into_iter().for_each(|&(_, caller)| *habits.callers.entry(caller).or_default() += 1);
        }
        let (is_store, bytes) = (accessor.reference == Reference::Store, accessor.bytes());
        habits.stores += u32::from(is_store);
        // An allocator aligns its blocks, so a pointer that isn't aligned points into the middle of one.
        let in_block = flow.offset_from_pointer.map(u64::from).filter(|offset| address.wrapping_sub(*offset) % 16 == 0);
        let offset = holder.array_start().map(|start| address.wrapping_sub(start) & OWN_ADDRESS);
        let draw = (f64::from(habits.by_age[age as usize]) * 0.618_033_988_749_895).fract();
        let (instruction, offset) = (instruction.address, offset.or(in_block));
        self.touches.push(Touch { spot, data: holder.data, address, bytes, is_store, instruction, offset, age, draw });

        if is_store {
            walk.stored.insert(address, depth);
            return depth;
        }
        let deeper = Depth { any: of_address.any.saturating_add(1), links: of_address.links.saturating_add(1) };
        let is_slow = spots.is_slow.get(holder.data.index()) == Some(&true);
        let loaded = if is_slow { deeper } else { of_address };
        depth.max(walk.stored.get(&address).copied().unwrap_or(loaded))
    }
}
