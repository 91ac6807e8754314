//! The state of one cache. A private level has one for each core.

use std::ops::RangeInclusive;

use tilewright_core::cache::internals::{Found, Intent};
use tilewright_core::cache::{CacheConfig, ConfigError, LevelCounts, Maintenance, Policies, Resident, Slot};

use super::directory::Directory;
use super::observer::Place;
use super::prefetch::{Prefetch, Stride};
use crate::machine::counts::Prefetches;
use crate::machine::level::{Inclusion, Level};

pub(super) struct Cache<'s> {
    pub place: Place,
    pub directory: Directory<'s>,
    pub policies: Policies,
    pub line_shift: u32,
    pub line_bytes: u32,
    pub latency: u32,
    /// The index of the cache below, or `None` above memory.
    pub next: Option<usize>,
    /// Whether neither it nor anything around it needs more than the rules of a plain chain of caches.
    pub is_plain: bool,
    /// Whether it is plain and LRU, and its lines have two bytes or more and are no shorter than any above it.
    pub is_usual: bool,
    pub inclusion: Inclusion,
    pub is_above_inclusive: bool,
    pub is_above_exclusive: bool,
    /// The caches whose misses reach this one, furthest from the core first.
    pub nearer: Vec<usize>,
    pub prefetch: Option<Box<Prefetch>>,
    /// `accesses` stays zero here, as it follows from the hits and the misses.
    pub counts: LevelCounts,
    /// The counts that `Simulator::swap_counts` has taken out of use.
    pub set_aside: (LevelCounts, Prefetches),
    contents: Contents,
    lines: u64,
}

/// The sets that may hold lines, and those that may hold dirty lines. With these, the cost of cleaning or invalidating
/// a whole cache follows its contents, and not its size.
struct Contents {
    occupied: SetList,
    dirty: SetList,
}

impl<'s> Cache<'s> {
    /// A cold cache with nothing above or below it.
    pub fn new(level: &Level, place: Place, slots: &mut &'s mut [Slot]) -> Result<Self, ConfigError> {
        let config = &level.config;
        let line_shift = config.line_bytes().ilog2();
        Ok(Self {
            place,
            directory: Directory::new(config, slots)?,
            policies: config.policies(),
            line_shift,
            line_bytes: 1 << line_shift,
            latency: level.latency,
            next: None,
            is_plain: false,
            is_usual: false,
            inclusion: level.inclusion,
            is_above_inclusive: false,
            is_above_exclusive: false,
            nearer: Vec::new(),
            prefetch: Prefetch::new(level.prefetcher, Directory::frames(config), line_shift),
            counts: LevelCounts::default(),
            set_aside: Default::default(),
            contents: Contents { occupied: SetList::new(config), dirty: SetList::new(config) },
            lines: config.lines() as u64,
        })
    }

    /// Looks a line up, updates the replacement state, and counts an eviction.
    #[inline(always)]
    pub fn access(&mut self, line: u64, intent: Intent) -> Found {
        let (set, found) = (self.directory.set_of(line), self.directory.access(line, intent));
        match found {
            Found::Filled { victim: Some(_), .. } => self.counts.evictions += 1,
            Found::Filled { victim: None, .. } => self.contents.occupied.add(set),
            _ => {}
        }
        if intent.dirty {
            self.contents.dirty.add(set);
            self.directory.quick_sets().into_iter().for_each(|sets| sets.list_as_dirty(set, true));
        }
        found
    }

    /// The line `stride` lines after `line`, unless the cache has it or no such line exists.
    #[inline(always)]
    pub fn line_to_prefetch(&self, line: u64, stride: Stride) -> Option<u64> {
        let in_memory = |line: &u64| *line <= u64::MAX >> self.line_shift;
        line.checked_add_signed(stride.into()).filter(in_memory).filter(|&line| self.directory.find(line).is_none())
    }

    /// Gives a frame to a line that is being prefetched at `stride`, and returns the frame's victim.
    #[inline(always)]
    pub fn fill_ahead(&mut self, line: u64, stride: Stride) -> Option<Resident> {
        let Found::Filled { frame, victim } = self.access(line, Intent::LOAD) else { return None };
        self.prefetch.as_mut()?.issue(frame, stride);
        victim
    }

    /// The lines that hold any byte from `first` to `last`.
    pub fn lines_of(&self, first: u64, last: u64) -> RangeInclusive<u64> {
        first >> self.line_shift..=last >> self.line_shift
    }

    /// The lines of a range that an operation may have to act on. They come in rising order or, if the range is longer
    /// than the cache, highest set first and oldest line first. The caller must apply the operation to all of them.
    pub fn lines_to_maintain(&mut self, operation: Maintenance, lines: RangeInclusive<u64>) -> Vec<u64> {
        if lines.end() - lines.start() < self.lines {
            return lines.filter(|&line| self.directory.find(line).is_some()).collect();
        }
        let only_dirty = operation == Maintenance::Clean;
        let list = if only_dirty { &mut self.contents.dirty } else { &mut self.contents.occupied };
        let mut found = Vec::new();
        for set in list.take_highest_first() {
            if only_dirty && let Some(sets) = self.directory.quick_sets() {
                sets.list_as_dirty(set, false);
            }
            self.directory.for_each_in_set(set, |resident| match () {
                () if only_dirty && !resident.dirty => {}
                () if lines.contains(&resident.line) => found.push(resident.line),
                () => list.add(set),
            });
        }
        found
    }
}

/// Some of a cache's sets, each listed once.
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
        if !self.is_listed[set] {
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
