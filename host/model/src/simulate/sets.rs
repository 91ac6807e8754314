//! A set of up to 32 ways that finds a line with one vector compare, whatever the policy.
//!
//! The set keeps a one-byte fingerprint of each of its lines, as a SwissTable does. Only a way whose fingerprint
//! matches has its whole tag compared, so a miss usually reads no tag but its victim's. The ways' ages are a second
//! vector, so no tag ever moves.

use std::num::NonZeroU32;

use bytemuck::Zeroable;
use tilewright_core::cache::internals::{Found, Intent, OnMiss, draw};
use tilewright_core::cache::{Replacement, Resident};
use wide::i8x16;

use super::lanes::Lanes;

/// The most ways of a usual set. A wider one takes twice the instructions, and only the general rules serve it.
pub(super) const MAX_WAYS: usize = 16;
/// The age of a way that the set doesn't have. It is higher than any other, and so never changes.
const NO_AGE: u8 = i8::MAX as u8;

/// Entry n is all ones at way n, and zero elsewhere.
const LANES: [i8x16; MAX_WAYS] = {
    let (mut lanes, mut way) = ([i8x16::ZERO; MAX_WAYS], 0);
    while way < MAX_WAYS {
        let mut bytes = [0; MAX_WAYS];
        bytes[way] = -1;
        lanes[way] = i8x16::new(bytes);
        way += 1;
    }
    lanes
};

/// What all the sets of a cache have in common.
#[derive(Clone, Copy)]
pub(super) struct Associativity<L = i8x16> {
    ways: u32,
    /// The age of the oldest way, in every lane.
    oldest: L,
}

impl<L: Lanes> Associativity<L> {
    #[inline(always)]
    pub fn ways(self) -> usize {
        self.ways as usize
    }

    /// There must be at least one way, and a lane for each.
    pub fn new(ways: u32) -> Self {
        Self { ways, oldest: L::broadcast(ways as u8 - 1) }
    }
}

/// One way of a set, as the bit that stands for it in the set's masks.
#[derive(Clone, Copy)]
pub(super) struct Way(NonZeroU32);

impl Way {
    /// Takes the index of a way of a usual set, or the number of its frame.
    #[inline(always)]
    pub fn with_index(index: usize) -> Self {
        Self::among::<i8x16>(index)
    }

    #[inline(always)]
    fn among<L: Lanes>(index: usize) -> Self {
        Self(NonZeroU32::new(1 << (index % L::COUNT)).unwrap_or(NonZeroU32::MIN))
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    #[inline(always)]
    fn bit(self) -> u32 {
        self.0.get()
    }
}

/// An empty set is all zeros, so the sets that a run never touches take neither time nor memory.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
#[zeroable(bound = "")]
pub(super) struct Set<L = i8x16>
where
    L: Lanes,
{
    fingerprints: L,
    /// For each way, the number of ways that were used after it.
    ages: L,
    /// A bit for each way that holds a line.
    valid: u32,
    dirty: u32,
    /// This equals `valid` if the set is full, and is otherwise zero.
    evictable: u32,
    /// Bit n is set if node n of the PLRU tree points right. The root is node 1.
    tree: u32,
    lines: L::Lines,
}

/// A way that has been given to a new line, and the line that it held.
#[derive(Clone, Copy)]
pub(super) struct Replaced {
    pub way: Way,
    pub victim: u64,
}

impl Set {
    /// Puts a line into a way that the caller has chosen. The way keeps its age, and the victim's dirty state.
    #[inline(always)]
    pub fn replace_way(&mut self, index: usize, line: u64) -> Replaced {
        let way = Way::with_index(index);
        Replaced { way, victim: self.write(LANES[index % MAX_WAYS], index, line) }
    }
}

impl<L: Lanes> Set<L> {
    /// Looks a line up, and updates the replacement state. `index` is the set's own, from which its frames are numbered.
    #[inline(always)]
    pub fn access(
        &mut self,
        index: usize,
        line: u64,
        intent: Intent,
        associativity: Associativity<L>,
        replacement: &mut Replacement,
    ) -> Found {
        if let Some(way) = self.hit(line, associativity, replacement) {
            if intent.dirty {
                self.make_dirty(way);
            }
            return Found::Hit(self.resident(index, way));
        }
        if intent.on_miss == OnMiss::Leave {
            return Found::Absent;
        }
        let Some(Replaced { way, victim }) = self.replace_victim(line, associativity, replacement) else {
            let way = self.fill_free_way(line, associativity, replacement);
            self.exchange_dirty(way, intent.dirty);
            return Found::Filled { frame: frame_among::<L>(index, way), victim: None };
        };
        let victim = Resident::new(victim, self.exchange_dirty(way, intent.dirty), frame_among::<L>(index, way));
        Found::Filled { frame: victim.frame, victim: Some(victim) }
    }

    /// Records a use of a line, if the set has it.
    #[inline(always)]
    pub fn hit(&mut self, line: u64, associativity: Associativity<L>, replacement: &Replacement) -> Option<Way> {
        let index = self.index_of(line)?;
        if !matches!(replacement, Replacement::Fifo) {
            self.touch(index, associativity, replacement);
        }
        Some(Way::among::<L>(index))
    }

    /// Puts a line that the set doesn't have in the place of a victim, if the set is full. The way keeps the victim's
    /// dirty state until [`exchange_dirty`](Self::exchange_dirty) is called.
    #[inline(always)]
    pub fn replace_victim(
        &mut self,
        line: u64,
        associativity: Associativity<L>,
        replacement: &mut Replacement,
    ) -> Option<Replaced> {
        let is_by_age = !matches!(replacement, Replacement::Random { .. } | Replacement::Plru);
        let lane = match replacement {
            _ if is_by_age => self.ages.equals(associativity.oldest),
            _ if self.evictable == 0 => return None,
            Replacement::Random { seed } => self.lane_of(draw(seed, associativity.ways) as usize),
            _ => self.lane_of(self.follow_tree(associativity.ways)),
        };
        let way = Way(NonZeroU32::new(lane.signs() & self.evictable)?);
        if is_by_age {
            // All the other ways are younger than the oldest.
            self.ages = self.ages.incremented() & !lane;
        } else {
            self.touch(way.index(), associativity, replacement);
        }
        Some(Replaced { way, victim: self.write(lane, way.index(), line) })
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.evictable != 0
    }

    /// Makes the way with this index the next victim, by exchanging its age with the oldest one's.
    pub fn make_oldest(&mut self, index: usize, associativity: Associativity<L>) {
        let exchanged = self.ages.equals(associativity.oldest) | self.lane_of(index);
        self.ages = self.ages ^ (self.age_of(index) ^ associativity.oldest) & exchanged;
    }

    #[inline(always)]
    fn fill_free_way(&mut self, line: u64, associativity: Associativity<L>, replacement: &Replacement) -> Way {
        if self.valid == 0 {
            for (way, age) in (0..).zip(bytemuck::bytes_of_mut(&mut self.ages)) {
                *age = if u32::from(way) < associativity.ways { way } else { NO_AGE };
            }
        }
        let way = Way::among::<L>(self.valid.trailing_ones() as usize);
        self.valid |= way.bit();
        self.evictable = if self.valid.trailing_ones() == associativity.ways { self.valid } else { 0 };
        let lane = self.touch(way.index(), associativity, replacement);
        self.write(lane, way.index(), line);
        way
    }

    /// Looks a line up without changing the replacement state.
    #[inline(always)]
    pub fn find(&self, index: usize, line: u64) -> Option<Resident> {
        self.index_of(line).map(|way| self.resident(index, Way::among::<L>(way)))
    }

    #[inline(always)]
    pub fn has_dirty_lines(&self) -> bool {
        self.dirty != 0
    }

    #[inline(always)]
    pub fn make_dirty(&mut self, way: Way) {
        self.dirty |= way.bit();
    }

    /// Sets a way's dirty state, and returns what it was.
    #[inline(always)]
    pub fn exchange_dirty(&mut self, way: Way, is_dirty: bool) -> bool {
        let was_dirty = self.dirty & way.bit() != 0;
        self.dirty = self.dirty & !way.bit() | (way.bit() * u32::from(is_dirty));
        was_dirty
    }

    pub fn clean(&mut self, frame: u32) {
        self.exchange_dirty(Way::among::<L>(frame as usize), false);
    }

    pub fn remove(&mut self, frame: u32) {
        self.clean(frame);
        self.valid &= !Way::among::<L>(frame as usize).bit();
        self.evictable = 0;
    }

    /// The lines of the set, oldest first.
    pub fn residents(&self, index: usize, associativity: Associativity<L>) -> impl Iterator<Item = Resident> {
        let ages = (0..associativity.ways as u8).rev();
        let ways = ages.filter_map(|age| NonZeroU32::new(self.ages.equals(L::broadcast(age)).signs()).map(Way));
        ways.filter(|way| self.valid & way.bit() != 0).map(move |way| self.resident(index, way))
    }

    #[inline(always)]
    fn index_of(&self, line: u64) -> Option<usize> {
        let mut candidates = self.fingerprints.equals(fingerprint::<L>(line)).signs() & self.valid;
        while candidates != 0 {
            let index = candidates.trailing_zeros() as usize;
            if self.lines.as_ref()[index % L::COUNT] == line {
                return Some(index);
            }
            candidates &= candidates - 1;
        }
        None
    }

    /// Puts a line into a way, and returns the line that was there. `lane` is all ones at that way, and zero elsewhere.
    #[inline(always)]
    fn write(&mut self, lane: L, index: usize, line: u64) -> u64 {
        // Writing the whole vector lets the next lookup read it from the store buffer, which a byte's store wouldn't.
        self.fingerprints = self.fingerprints ^ (self.fingerprints ^ fingerprint::<L>(line)) & lane;
        std::mem::replace(&mut self.lines.as_mut()[index % L::COUNT], line)
    }

    /// Makes the way with this index the newest, and returns its lane.
    #[inline(always)]
    fn touch(&mut self, index: usize, associativity: Associativity<L>, replacement: &Replacement) -> L {
        if matches!(replacement, Replacement::Plru) {
            self.point_away(index, associativity.ways);
        }
        let (age, lane) = (self.age_of(index), self.lane_of(index));
        // A comparison gives −1 where it holds, so subtracting it ages the younger ways by one.
        self.ages = (self.ages - self.ages.is_below(age)) & !lane;
        lane
    }

    /// The age of the way with this index, in every lane.
    #[inline(always)]
    fn age_of(&self, index: usize) -> L {
        L::broadcast(bytemuck::bytes_of(&self.ages)[index % L::COUNT])
    }

    /// No two ways have the same age, so this is all ones at that way, and zero elsewhere.
    #[inline(always)]
    fn lane_of(&self, index: usize) -> L {
        self.ages.equals(self.age_of(index))
    }

    #[inline(always)]
    fn point_away(&mut self, index: usize, ways: u32) {
        let mut node = ways + index as u32;
        while node > 1 {
            self.tree = self.tree & !(1 << (node / 2)) | u32::from(node.is_multiple_of(2)) << (node / 2);
            node /= 2;
        }
    }

    #[inline(always)]
    fn follow_tree(&self, ways: u32) -> usize {
        let mut node = 1;
        while node < ways {
            node = 2 * node + (self.tree >> node & 1);
        }
        (node - ways) as usize
    }

    #[inline(always)]
    fn resident(&self, index: usize, way: Way) -> Resident {
        Resident::new(
            self.lines.as_ref()[way.index() % L::COUNT],
            self.dirty & way.bit() != 0,
            frame_among::<L>(index, way),
        )
    }
}

/// The number of a way among all those of a cache with usual sets.
#[inline(always)]
pub(super) fn frame(set: usize, way: Way) -> u32 {
    frame_among::<i8x16>(set, way)
}

#[inline(always)]
fn frame_among<L: Lanes>(set: usize, way: Way) -> u32 {
    (set * L::COUNT + way.index()) as u32
}

#[inline(always)]
fn fingerprint<L: Lanes>(line: u64) -> L {
    /// This is 2³² divided by the square of the golden ratio, which spreads the lines of any stride evenly.
    const MULTIPLIER: u32 = 0x61c8_8647;
    L::broadcast(((line as u32).wrapping_mul(MULTIPLIER) >> 24) as u8)
}
