//! Which lines a cache or a TLB holds.
//!
//! Up to 32 ways, the lines are in [`Set`]s. A wider cache uses the core's hash index, which takes constant time for any
//! number of ways.

use std::ops::RangeInclusive;

use self_cell::{MutBorrow, self_cell};
use tilewright_core::cache::internals::{Found, Intent, Rings};
use tilewright_core::cache::{CacheConfig, Maintenance, Replacement, Resident, Slot};
use wide::i8x32;

use super::lanes::Lanes;
use super::sets::{Associativity, MAX_WAYS, Set, Way, frame};

/// A set takes the same memory whatever its ways, so very many small sets are better served by the hash index.
const MAX_SETS: usize = 1 << 22;

self_cell!(
    /// The core's directory, together with the slots that it borrows.
    struct HashIndex {
        owner: MutBorrow<Vec<Slot>>,
        #[covariant]
        dependent: Rings,
    }
);

/// What holds a cache's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Storage {
    UsualSets,
    WideSets,
    HashIndex,
}

impl Storage {
    fn of(config: &CacheConfig) -> Self {
        match config.ways() {
            _ if config.sets() > MAX_SETS => Self::HashIndex,
            ..=MAX_WAYS => Self::UsualSets,
            ways if ways <= i8x32::COUNT => Self::WideSets,
            _ => Self::HashIndex,
        }
    }
}

pub(crate) struct Directory {
    /// One of these three holds the lines, and the others are empty.
    sets: Vec<Set>,
    wide_sets: Vec<Set<i8x32>>,
    hash_index: Option<HashIndex>,
    wide_associativity: Associativity<i8x32>,
    associativity: Associativity,
    /// For `Random`, the seed is the generator's current state.
    replacement: Replacement,
    set_count: u64,
    lines: u64,
    /// The sets that may hold lines, and those that may hold dirty lines. With these, the cost of cleaning or
    /// invalidating a whole cache follows its contents, and not its size.
    occupied: SetList,
    dirty: SetList,
}

/// The memory that something needs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// The bytes that are allocated. Most are touched only if the run reaches them.
    pub reserved: u64,
    /// The part of those that is written at once.
    pub filled: u64,
}

impl std::iter::Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            reserved: sum.reserved + part.reserved,
            filled: sum.filled + part.filled,
        })
    }
}

impl Directory {
    /// Whether a directory for this cache keeps its lines in usual sets.
    pub(super) fn has_sets(config: &CacheConfig) -> bool {
        Storage::of(config) == Storage::UsualSets
    }

    pub fn footprint(config: &CacheConfig) -> Footprint {
        let lists = config.sets() * size_of::<usize>();
        let (sets, slots) = match Storage::of(config) {
            Storage::UsualSets => (config.sets() * size_of::<Set>(), 0),
            Storage::WideSets => (config.sets() * size_of::<Set<i8x32>>(), 0),
            Storage::HashIndex => (0, config.lines() * size_of::<Slot>()),
        };
        Footprint { reserved: (lists + sets + slots) as u64, filled: slots as u64 }
    }

    /// Every frame's number is below this.
    pub fn frames(config: &CacheConfig) -> usize {
        match Storage::of(config) {
            Storage::UsualSets => config.sets() * MAX_WAYS,
            Storage::WideSets => config.sets() * i8x32::COUNT,
            Storage::HashIndex => config.lines(),
        }
    }

    pub fn new(config: &CacheConfig) -> Self {
        let storage = Storage::of(config);
        let sets_of = |kind: Storage| if storage == kind { config.sets() } else { 0 };
        let hash_index = (storage == Storage::HashIndex).then(|| {
            HashIndex::new(MutBorrow::new(vec![Slot::EMPTY; config.lines()]), |slots| {
                Rings::for_config(config, slots.borrow_mut()).expect("there is a slot for each line")
            })
        });
        Self {
            sets: bytemuck::zeroed_vec(sets_of(Storage::UsualSets)),
            wide_sets: bytemuck::zeroed_vec(sets_of(Storage::WideSets)),
            hash_index,
            wide_associativity: Associativity::new(config.ways().min(i8x32::COUNT) as u32),
            associativity: Associativity::new(config.ways().min(MAX_WAYS) as u32),
            replacement: config.policies().replacement,
            set_count: config.sets() as u64,
            lines: config.lines() as u64,
            occupied: SetList::new(config),
            dirty: SetList::new(config),
        }
    }

    #[inline(always)]
    fn set_of(&self, line: u64) -> usize {
        let mask = self.set_count - 1;
        (if self.set_count & mask == 0 { line & mask } else { line % self.set_count }) as usize
    }

    /// Looks a line up, and updates the replacement state.
    #[inline(always)]
    pub fn access(&mut self, line: u64, intent: Intent) -> Found {
        let index = self.set_of(line);
        let found = match self.sets.get_mut(index) {
            Some(set) => set.access(index, line, intent, self.associativity, &mut self.replacement),
            None => match self.wide_sets.get_mut(index) {
                Some(set) => set.access(index, line, intent, self.wide_associativity, &mut self.replacement),
                None => self.access_hash_index(line, intent),
            },
        };
        if intent.dirty {
            self.dirty.add(index);
        }
        if let Found::Filled { victim: None, .. } = found {
            self.occupied.add(index);
        }
        found
    }

    #[inline(never)]
    fn access_hash_index(&mut self, line: u64, intent: Intent) -> Found {
        let access = |index: &mut HashIndex| index.with_dependent_mut(|_, rings| rings.access(line, intent));
        self.hash_index.as_mut().map_or(Found::Absent, access)
    }

    /// The sets, for the loops that take the usual cases. There are none if the cache has no usual sets.
    #[inline(always)]
    pub(super) fn usual_sets(&mut self) -> UsualSets<'_> {
        let Self { sets, associativity, replacement, dirty, .. } = self;
        UsualSets { sets, associativity: *associativity, replacement, is_listed_as_dirty: &dirty.is_listed }
    }

    /// Makes a line the newest of its set, if the policy is LRU and the line is easy to find. Otherwise it changes nothing,
    /// and returns false.
    #[inline(always)]
    pub(super) fn refresh(&mut self, line: u64) -> bool {
        let index = self.set_of(line);
        let set = self.sets.get_mut(index).filter(|_| self.replacement == Replacement::Lru);
        set.and_then(|set| set.hit(line, self.associativity, &Replacement::Lru)).is_some()
    }

    /// Lets `choose` pick the way that LRU evicts next from a line's set, by the set's index and its number of ways. Returns
    /// that way's frame.
    #[inline]
    pub(super) fn choose_victim(&mut self, line: u64, choose: impl FnOnce(usize, usize) -> usize) -> u32 {
        let index = self.set_of(line);
        let way = choose(index, self.associativity.ways());
        if let Some(set) = self.sets.get_mut(index).filter(|set| set.is_full()) {
            set.make_oldest(way, self.associativity);
        }
        frame(index, Way::with_index(way))
    }

    /// Looks a line up without changing the replacement state.
    #[inline(always)]
    pub fn find(&self, line: u64) -> Option<Resident> {
        let index = self.set_of(line);
        match self.sets.get(index) {
            Some(set) => set.find(index, line),
            None => self.find_without_usual_sets(index, line),
        }
    }

    #[inline(never)]
    fn find_without_usual_sets(&self, index: usize, line: u64) -> Option<Resident> {
        match self.wide_sets.get(index) {
            Some(set) => set.find(index, line),
            None => self.hash_index.as_ref()?.borrow_dependent().find(line),
        }
    }

    pub(super) fn clean(&mut self, Resident { line, frame, .. }: Resident) {
        let set = self.set_of(line);
        match &mut self.hash_index {
            None if self.sets.is_empty() => self.wide_sets[set].clean(frame),
            None => self.sets[set].clean(frame),
            Some(index) => index.with_dependent_mut(|_, rings| rings.clean(line..=line, |_| {})),
        }
    }

    pub fn remove(&mut self, Resident { line, frame, .. }: Resident) {
        let set = self.set_of(line);
        match &mut self.hash_index {
            None if self.sets.is_empty() => self.wide_sets[set].remove(frame),
            None => self.sets[set].remove(frame),
            Some(index) => index.with_dependent_mut(|_, rings| _ = rings.invalidate(line..=line)),
        }
    }

    /// The lines of a range that an operation may have to act on. They come in rising order or, if the range is longer
    /// than the cache, highest set first and oldest line first. The caller must apply the operation to all of them.
    pub fn lines_to_maintain(&mut self, operation: Maintenance, lines: RangeInclusive<u64>) -> Vec<u64> {
        if lines.end() - lines.start() < self.lines {
            return lines.filter(|&line| self.find(line).is_some()).collect();
        }
        let only_dirty = operation == Maintenance::Clean;
        let mut list = std::mem::take(if only_dirty { &mut self.dirty } else { &mut self.occupied });
        let mut found = Vec::new();
        for set in list.take_highest_first() {
            self.for_each_in_set(set, |resident| match () {
                () if only_dirty && !resident.dirty => {}
                () if lines.contains(&resident.line) => found.push(resident.line),
                () => list.add(set),
            });
        }
        *(if only_dirty { &mut self.dirty } else { &mut self.occupied }) = list;
        found
    }

    pub(super) fn for_each_resident(&self, mut each: impl FnMut(Resident)) {
        self.occupied.sets.iter().for_each(|&set| self.for_each_in_set(set, &mut each));
    }

    /// Passes `each` the lines of one set, oldest first.
    fn for_each_in_set(&self, set: usize, each: impl FnMut(Resident)) {
        match &self.hash_index {
            None if self.sets.is_empty() => self.wide_sets[set].residents(set, self.wide_associativity).for_each(each),
            None => self.sets[set].residents(set, self.associativity).for_each(each),
            Some(index) => index.borrow_dependent().residents_of_set(set as u32).for_each(each),
        }
    }
}

/// The sets of a directory, for the cases that leave its lists of sets as they are.
pub(super) struct UsualSets<'a> {
    pub sets: &'a mut [Set],
    pub associativity: Associativity,
    pub replacement: &'a mut Replacement,
    /// For each set, whether a line in it may be made dirty.
    pub is_listed_as_dirty: &'a [bool],
}

/// Some of a cache's sets, each listed once.
#[derive(Default)]
struct SetList {
    is_listed: Vec<bool>,
    sets: Vec<usize>,
}

impl SetList {
    fn new(config: &CacheConfig) -> Self {
        Self { is_listed: vec![false; config.sets()], sets: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, set: usize) {
        if self.is_listed.get(set) == Some(&false) {
            self.add_new(set);
        }
    }

    #[cold]
    fn add_new(&mut self, set: usize) {
        self.is_listed[set] = true;
        self.sets.push(set);
    }

    fn take_highest_first(&mut self) -> Vec<usize> {
        let mut sets = std::mem::take(&mut self.sets);
        sets.iter().for_each(|&set| self.is_listed[set] = false);
        sets.sort_unstable_by_key(|&set| std::cmp::Reverse(set));
        sets
    }
}
