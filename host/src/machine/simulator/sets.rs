//! A directory for up to 16 ways that finds a line with one vector compare, whatever the policy.
//!
//! Each set keeps a one-byte fingerprint of each of its lines, as a SwissTable does. Only a way whose fingerprint
//! matches has its whole tag compared, so a miss usually reads no tag but its victim's. Recency is a list of way
//! numbers in one integer, so no tag ever moves.

use bytemuck::Zeroable;
use tilewright_core::cache::internals::{Found, Intent, OnMiss, draw};
use tilewright_core::cache::{CacheConfig, Replacement, Resident};
use wide::u8x16;

pub(super) const MAX_WAYS: usize = 16;

/// A set takes the same memory whatever its ways, so very many small sets are better served by the core's directory.
const MAX_SETS: usize = 1 << 22;

/// Entry `way` selects that way's fingerprint.
const LANES: [[u8; MAX_WAYS]; MAX_WAYS] = {
    let (mut lanes, mut way) = ([[0; MAX_WAYS]; MAX_WAYS], 0);
    while way < MAX_WAYS {
        lanes[way][way] = u8::MAX;
        way += 1;
    }
    lanes
};

/// An empty set is all zeros, so the sets that a run never touches take neither time nor memory.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct Set {
    fingerprints: u8x16,
    /// The way numbers, four bits each, with the newest lowest. Only as many as there are ways mean anything.
    recency: u64,
    /// A bit for each way that holds a line.
    valid: u16,
    dirty: u16,
    /// Bit n is set if node n of the PLRU tree points right. The root is node 1.
    tree: u16,
    lines: [u64; MAX_WAYS],
}

impl Set {
    #[inline(always)]
    fn find(&self, line: u64, fingerprint: u8x16) -> Option<usize> {
        let mut candidates = self.fingerprints.simd_eq(fingerprint).to_bitmask() as u16 & self.valid;
        while candidates != 0 {
            let way = candidates.trailing_zeros() as usize;
            if self.lines[way] == line {
                return Some(way);
            }
            candidates &= candidates - 1;
        }
        None
    }

    #[inline(always)]
    fn make_newest(&mut self, way: usize) {
        const ONES: u64 = u64::MAX / 15;
        // The lowest bit that this sets is the top bit of the lowest field that equals `way`.
        let differences = self.recency ^ (way as u64 * ONES);
        let found = differences.wrapping_sub(ONES) & !differences & (8 * ONES);
        let moving = found ^ found.wrapping_sub(1);
        self.recency = self.recency & !moving | self.recency << 4 & moving | way as u64;
    }

    #[inline(always)]
    fn point_away(&mut self, way: usize, ways: u32) {
        let mut node = ways + way as u32;
        while node > 1 {
            self.tree = self.tree & !(1 << (node / 2)) | u16::from(node.is_multiple_of(2)) << (node / 2);
            node /= 2;
        }
    }

    #[inline(always)]
    fn follow_tree(&self, ways: u32) -> usize {
        let mut node = 1;
        while node < ways {
            node = 2 * node + u32::from(self.tree >> node & 1);
        }
        (node - ways) as usize
    }

    #[inline(always)]
    fn resident(&self, set: usize, way: usize) -> Resident {
        Resident::new(self.lines[way], self.dirty >> way & 1 == 1, (set * MAX_WAYS + way) as u32)
    }
}

pub(super) struct Sets {
    sets: Vec<Set>,
    ways: u32,
    /// The `valid` of a full set.
    all_ways: u16,
    /// The position of the oldest way in `recency`.
    oldest_shift: u32,
    /// For `Random`, the seed is the generator's current state.
    replacement: Replacement,
}

impl Sets {
    pub fn serves(config: &CacheConfig) -> bool {
        config.ways() <= MAX_WAYS && config.sets() <= MAX_SETS
    }

    pub fn new(config: &CacheConfig) -> Self {
        let ways = config.ways() as u32;
        Self {
            sets: bytemuck::zeroed_vec(config.sets()),
            ways,
            all_ways: u16::MAX >> (16 - ways),
            oldest_shift: 4 * (ways - 1),
            replacement: config.policies().replacement,
        }
    }

    /// Looks a line up in the set with this index, and updates the replacement state.
    #[inline(always)]
    pub fn access(&mut self, index: usize, line: u64, intent: Intent) -> Found {
        let (set, fingerprint) = (&mut self.sets[index], fingerprint(line));
        if let Some(way) = set.find(line, fingerprint) {
            if !matches!(self.replacement, Replacement::Fifo) {
                set.make_newest(way);
            }
            if matches!(self.replacement, Replacement::Plru) {
                set.point_away(way, self.ways);
            }
            set.dirty |= u16::from(intent.dirty) << way;
            return Found::Hit(set.resident(index, way));
        }
        if intent.on_miss == OnMiss::Leave {
            return Found::Absent;
        }

        let is_full = set.valid == self.all_ways;
        let way = if is_full && matches!(self.replacement, Replacement::Lru | Replacement::Fifo) {
            let oldest = set.recency >> self.oldest_shift & 15;
            set.recency = set.recency << 4 | oldest;
            oldest as usize
        } else {
            let way = match &mut self.replacement {
                Replacement::Random { seed } if is_full => draw(seed, self.ways) as usize,
                _ if is_full => set.follow_tree(self.ways),
                _ => {
                    if set.valid == 0 {
                        set.recency = 0xfedc_ba98_7654_3210;
                    }
                    let free = set.valid.trailing_ones() as usize;
                    set.valid |= 1 << free;
                    free
                }
            };
            set.make_newest(way);
            if matches!(self.replacement, Replacement::Plru) {
                set.point_away(way, self.ways);
            }
            way % MAX_WAYS
        };
        let old = set.resident(index, way);
        // Writing the whole vector lets the next lookup read it from the store buffer, which a byte's store wouldn't.
        set.fingerprints ^= (set.fingerprints ^ fingerprint) & u8x16::new(LANES[way]);
        set.lines[way] = line;
        set.dirty ^= u16::from(old.dirty != intent.dirty) << way;
        Found::Filled { frame: old.frame, victim: is_full.then_some(old) }
    }

    /// Looks a line up without changing the replacement state.
    #[inline]
    pub fn find(&self, index: usize, line: u64) -> Option<Resident> {
        let set = &self.sets[index];
        set.find(line, fingerprint(line)).map(|way| set.resident(index, way))
    }

    pub fn clean(&mut self, frame: u32) {
        self.sets[frame as usize / MAX_WAYS].dirty &= !(1 << (frame as usize % MAX_WAYS));
    }

    pub fn remove(&mut self, frame: u32) {
        self.sets[frame as usize / MAX_WAYS].valid &= !(1 << (frame as usize % MAX_WAYS));
    }

    /// The lines of one set, oldest first.
    pub fn residents(&self, index: usize) -> impl Iterator<Item = Resident> {
        let set = &self.sets[index];
        let ways = (0..self.ways).rev().map(|age| (set.recency >> (4 * age) & 15) as usize);
        ways.filter(|way| set.valid >> way & 1 == 1).map(move |way| set.resident(index, way))
    }
}

#[inline(always)]
fn fingerprint(line: u64) -> u8x16 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    u8x16::splat(((line as u32).wrapping_mul(GOLDEN_RATIO) >> 24) as u8)
}
