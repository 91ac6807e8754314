//! A directory for up to 16 ways that finds a line with one vector compare, whatever the policy.
//!
//! Each set keeps a one-byte fingerprint of each of its lines, as a SwissTable does. Only a way whose fingerprint
//! matches has its whole tag compared, so a miss usually reads no tag but its victim's. Recency is a list of way
//! numbers in one integer, so no tag ever moves.

use bytemuck::Zeroable;
use tilewright_core::cache::internals::{Found, Intent, OnMiss, draw};
use tilewright_core::cache::{CacheConfig, Lookup, Replacement, Resident};
use tilewright_core::memory::AccessKind;
use tilewright_gemm::internals::prefetch_to_l1;
use wide::u8x16;

use super::observer::Step;
use super::prefetch::{Prefetch, Stride};

pub(super) const MAX_WAYS: usize = 16;

/// A set takes the same memory whatever its ways, so very many small sets are better served by the core's directory.
const MAX_SETS: usize = 1 << 22;

/// Entry `way` selects that way's fingerprint.
const LANES: [u8x16; MAX_WAYS] = {
    let (mut lanes, mut way) = ([u8x16::ZERO; MAX_WAYS], 0);
    while way < MAX_WAYS {
        lanes[way] = u8x16::new((0xff_u128 << (8 * way)).to_le_bytes());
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
    /// Until its cache has listed the set, a store must take the path that does so.
    is_listed_as_dirty: bool,
    /// The complement of each way's line number, so that the zero of a free way is not line 0.
    inverted_lines: [u64; MAX_WAYS],
}

/// How one of the usual cases went.
#[derive(Clone, Copy)]
pub(super) struct Usual {
    pub lookup: Lookup,
    way: usize,
    /// The line that a miss has evicted, if it was dirty.
    dirty_victim: Option<u64>,
}

/// What an access does to its line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Read,
    /// A read that must not evict a dirty line.
    CleanRead,
    WritePart,
    WriteAll,
}

impl Set {
    /// Applies an access if it is one of the usual cases, which need the fewest instructions: a hit, or a miss that
    /// fetches its line into a full set.
    #[inline(always)]
    fn skim(&mut self, line: u64, usage: Use, shape: Shape, replacement: &mut Replacement) -> Option<Usual> {
        let is_store = matches!(usage, Use::WritePart | Use::WriteAll);
        if is_store && !self.is_listed_as_dirty {
            return None;
        }
        let hit = |set: &mut Self, way: usize| {
            if is_store {
                set.dirty |= 1 << way;
            }
            Some(Usual { lookup: Lookup::Hit, way, dirty_victim: None })
        };
        // Under every policy, a hit on the newest way leaves the replacement state as it is.
        let newest = self.recency as usize % MAX_WAYS;
        if self.inverted_lines[newest] == !line {
            return hit(self, newest);
        }
        let fingerprint = fingerprint(line);
        if let Some(way) = self.find(line, fingerprint) {
            if !matches!(replacement, Replacement::Fifo) {
                self.touch(way, shape, replacement);
            }
            return hit(self, way);
        }
        let is_by_age = matches!(replacement, Replacement::Lru | Replacement::Fifo);
        let victim_is_clean = || self.dirty == 0 || (is_by_age && self.dirty >> self.oldest(shape) & 1 == 0);
        if usage == Use::WriteAll || self.valid != shape.all_ways || (usage == Use::CleanRead && !victim_is_clean()) {
            return None;
        }
        let (way, mut dirty_victim) = (self.take_victim(shape, replacement), None);
        if usage != Use::CleanRead && (is_store || self.dirty != 0) {
            dirty_victim = (self.dirty >> way & 1 == 1).then_some(!self.inverted_lines[way]);
            self.dirty = self.dirty & !(1 << way) | u16::from(is_store) << way;
        }
        self.write(way, line, fingerprint);
        Some(Usual { lookup: Lookup::Miss, way, dirty_victim })
    }

    #[inline(always)]
    fn access(
        &mut self,
        index: usize,
        line: u64,
        intent: Intent,
        shape: Shape,
        replacement: &mut Replacement,
    ) -> Found {
        let fingerprint = fingerprint(line);
        if let Some(way) = self.find(line, fingerprint) {
            if !matches!(replacement, Replacement::Fifo) {
                self.touch(way, shape, replacement);
            }
            self.dirty |= u16::from(intent.dirty) << way;
            return Found::Hit(self.resident(index, way));
        }
        if intent.on_miss == OnMiss::Leave {
            return Found::Absent;
        }
        if self.valid != shape.all_ways {
            let way = self.take_free_way();
            self.touch(way, shape, replacement);
            return Found::Filled { frame: self.replace(index, way, line, fingerprint, intent).frame, victim: None };
        }
        let way = self.take_victim(shape, replacement);
        let victim = self.replace(index, way, line, fingerprint, intent);
        Found::Filled { frame: victim.frame, victim: Some(victim) }
    }

    #[inline(always)]
    fn oldest(&self, shape: Shape) -> usize {
        (self.recency >> shape.oldest_shift) as usize % MAX_WAYS
    }

    /// Chooses the way to evict from a full set, and makes it the newest.
    #[inline(always)]
    fn take_victim(&mut self, shape: Shape, replacement: &mut Replacement) -> usize {
        let way = match replacement {
            Replacement::Random { seed } => draw(seed, shape.ways) as usize % MAX_WAYS,
            Replacement::Plru => self.follow_tree(shape.ways) % MAX_WAYS,
            _ => {
                let oldest = self.oldest(shape);
                self.recency = self.recency << 4 | oldest as u64;
                return oldest;
            }
        };
        self.touch(way, shape, replacement);
        way
    }

    #[inline(always)]
    fn write(&mut self, way: usize, line: u64, fingerprint: u8x16) {
        // Writing the whole vector lets the next lookup read it from the store buffer, which a byte's store wouldn't.
        self.fingerprints ^= (self.fingerprints ^ fingerprint) & LANES[way];
        self.inverted_lines[way] = !line;
    }

    #[cold]
    fn take_free_way(&mut self) -> usize {
        if self.valid == 0 {
            self.recency = 0xfedc_ba98_7654_3210;
        }
        let way = self.valid.trailing_ones() as usize;
        self.valid |= 1 << way;
        way
    }

    /// Puts a line into a way, and returns what was there.
    #[inline(always)]
    fn replace(&mut self, index: usize, way: usize, line: u64, fingerprint: u8x16, intent: Intent) -> Resident {
        let old = self.resident(index, way);
        self.write(way, line, fingerprint);
        if old.dirty != intent.dirty {
            self.dirty ^= 1 << way;
        }
        old
    }

    #[inline(always)]
    fn touch(&mut self, way: usize, shape: Shape, replacement: &Replacement) {
        self.make_newest(way);
        if matches!(replacement, Replacement::Plru) {
            self.point_away(way, shape.ways);
        }
    }

    #[inline(always)]
    fn find(&self, line: u64, fingerprint: u8x16) -> Option<usize> {
        let mut candidates = self.fingerprints.simd_eq(fingerprint).to_bitmask() as u16 & self.valid;
        while candidates != 0 {
            let way = candidates.trailing_zeros() as usize;
            if self.inverted_lines[way] == !line {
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
        Resident::new(!self.inverted_lines[way], self.dirty >> way & 1 == 1, (set * MAX_WAYS + way) as u32)
    }
}

/// What all the sets of a directory have in common.
#[derive(Clone, Copy)]
struct Shape {
    ways: u32,
    /// The `valid` of a full set.
    all_ways: u16,
    /// The position of the oldest way in `recency`.
    oldest_shift: u32,
}

/// How far [`Sets::skim`] got.
#[derive(Default)]
pub(super) struct Progress {
    pub steps: usize,
    pub queued: usize,
    /// How many of the queued entries are dirty victims. The others are misses.
    pub write_backs: usize,
    /// The distance from the last step's line to one that must now be prefetched.
    pub ahead: Option<Stride>,
}

pub(super) struct Sets {
    sets: Vec<Set>,
    shape: Shape,
    /// For `Random`, the seed is the generator's current state.
    replacement: Replacement,
}

impl Sets {
    pub const BYTES_PER_SET: usize = size_of::<Set>();

    pub fn serves(config: &CacheConfig) -> bool {
        config.ways() <= MAX_WAYS && config.sets() <= MAX_SETS
    }

    pub fn new(config: &CacheConfig) -> Self {
        let ways = config.ways() as u32;
        let shape = Shape { ways, all_ways: u16::MAX >> (16 - ways), oldest_shift: 4 * (ways - 1) };
        Self { sets: bytemuck::zeroed_vec(config.sets()), shape, replacement: config.policies().replacement }
    }

    /// Looks a line up in the set with this index, and updates the replacement state.
    #[inline(always)]
    pub fn access(&mut self, index: usize, line: u64, intent: Intent) -> Found {
        self.sets[index].access(index, line, intent, self.shape, &mut self.replacement)
    }

    /// Applies one load to an LRU directory, if it is a hit or evicts a clean line.
    #[inline(always)]
    pub fn skim_load(&mut self, line: u64) -> Option<Lookup> {
        let index = line as usize & self.sets.len().wrapping_sub(1);
        Some(self.sets.get_mut(index)?.skim(line, Use::CleanRead, self.shape, &mut Replacement::Lru)?.lookup)
    }

    /// Makes a line the newest of its set in an LRU directory, and returns whether it is there.
    #[inline(always)]
    pub fn refresh(&mut self, line: u64) -> bool {
        let index = line as usize & self.sets.len().wrapping_sub(1);
        let Some(set) = self.sets.get_mut(index) else { return false };
        set.find(line, fingerprint(line)).map(|way| set.make_newest(way)).is_some()
    }

    /// Applies steps from the front of `steps` for as long as they are the usual cases, and no line must be prefetched.
    /// Writes the misses and the dirty victims to `queue`, which must have room for two entries for each step.
    ///
    /// The number of sets must be a power of two, and a line must have at least two bytes.
    #[inline(always)]
    pub fn skim(
        &mut self,
        line_shift: u32,
        prefetch: Option<&mut Prefetch>,
        steps: &[Step],
        queue: &mut [Step],
    ) -> Progress {
        use Replacement::{Lru, Random};
        let never = |_, _, _| None;
        // Nearly every workstation has lines of 64 bytes, and a constant shift frees a register.
        match (self.replacement, prefetch) {
            (Lru, None) if line_shift == 6 => self.skim_by(|_| Lru, || 6, never, steps, queue),
            (Lru, None) => self.skim_by(|_| Lru, || line_shift, never, steps, queue),
            (Random { seed }, None) if line_shift == 6 => self.skim_by(|_| Random { seed }, || 6, never, steps, queue),
            (_, None) => self.skim_by(|replacement| replacement, || line_shift, never, steps, queue),
            (Lru, Some(prefetch)) if line_shift == 6 => {
                let train =
                    |step: &Step, lookup, frame| prefetch.after(step.operation, lookup, step.address >> 6, frame);
                self.skim_by(|_| Lru, || 6, train, steps, queue)
            }
            (_, Some(prefetch)) => {
                let train = |step: &Step, lookup, frame| {
                    prefetch.after(step.operation, lookup, step.address >> line_shift, frame)
                };
                self.skim_by(|replacement| replacement, || line_shift, train, steps, queue)
            }
        }
    }

    /// This is compiled once for each `policy`, so that all it needs stays in registers.
    #[inline(never)]
    fn skim_by<'a>(
        &mut self,
        policy: impl Fn(Replacement) -> Replacement,
        line_shift: impl Fn() -> u32,
        mut train_prefetcher: impl FnMut(&'a Step, Lookup, u32) -> Option<Stride>,
        steps: &'a [Step],
        queue: &mut [Step],
    ) -> Progress {
        let (sets, shape, mut replacement) = (&mut self.sets[..], self.shape, policy(self.replacement));
        let Some(set_mask) = sets.len().checked_sub(1) else { return Progress::default() };
        let (room, mut free, mut rest, mut progress) = (queue.len(), queue.iter_mut(), steps, Progress::default());
        let mut enqueue = |step| *free.next().expect("there is room for two entries for each step") = step;
        while let [step, later @ ..] = rest {
            let (line, line_bytes) = (step.address >> line_shift(), 1 << line_shift());
            let index = line as usize & set_mask;
            // Each call is compiled for its own use, so a load pays for none of a store's cases.
            let usual = match step.operation.kind() {
                AccessKind::Load => sets[index].skim(line, Use::Read, shape, &mut replacement),
                AccessKind::Store => {
                    let usage = if step.bytes == line_bytes { Use::WriteAll } else { Use::WritePart };
                    sets[index].skim(line, usage, shape, &mut replacement)
                }
            };
            let Some(Usual { lookup, way, dirty_victim }) = usual else { break };
            rest = later;
            if lookup == Lookup::Miss {
                enqueue(*step);
                if let Some(victim) = dirty_victim {
                    enqueue(step.evicting(victim << line_shift(), line_bytes));
                    progress.write_backs += 1;
                }
            }
            progress.ahead = train_prefetcher(step, lookup, (index * MAX_WAYS + way) as u32);
            if progress.ahead.is_some() {
                break;
            }
        }
        self.replacement = replacement;
        Progress { steps: steps.len() - rest.len(), queued: room - free.len(), ..progress }
    }

    /// Asks the host to fetch the set of a line that will soon be looked up.
    #[inline(always)]
    pub fn warm(&self, line: u64) {
        let set = self.sets.as_ptr().wrapping_add(line as usize & self.sets.len().wrapping_sub(1)).cast::<u8>();
        [0, 64, 128].into_iter().for_each(|offset| prefetch_to_l1(set.wrapping_add(offset)));
    }

    /// Whether the sets are too many for the host's L2 to hold.
    pub fn is_large(&self) -> bool {
        size_of_val(&self.sets[..]) > 256 << 10
    }

    /// Records whether the cache has a set in its list of those that may hold dirty lines.
    #[inline(always)]
    pub fn list_as_dirty(&mut self, index: usize, is_listed: bool) {
        self.sets[index].is_listed_as_dirty = is_listed;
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
        let (set, way) = (&mut self.sets[frame as usize / MAX_WAYS], frame as usize % MAX_WAYS);
        set.valid &= !(1 << way);
        set.inverted_lines[way] = 0;
    }

    /// The lines of one set, oldest first.
    pub fn residents(&self, index: usize) -> impl Iterator<Item = Resident> {
        let set = &self.sets[index];
        let ways = (0..self.shape.ways).rev().map(|age| (set.recency >> (4 * age) & 15) as usize);
        ways.filter(|way| set.valid >> way & 1 == 1).map(move |way| set.resident(index, way))
    }
}

#[inline(always)]
fn fingerprint(line: u64) -> u8x16 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    /// Without a byte shuffle, which x86-64 doesn't guarantee, a table takes fewer instructions than a broadcast.
    const BROADCASTS: [u8x16; 256] = {
        let (mut broadcasts, mut byte) = ([u8x16::ZERO; 256], 0);
        while byte < 256 {
            broadcasts[byte] = u8x16::new([byte as u8; 16]);
            byte += 1;
        }
        broadcasts
    };
    BROADCASTS[((line as u32).wrapping_mul(GOLDEN_RATIO) >> 24) as usize]
}
