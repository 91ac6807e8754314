//! A fully associative LRU cache that only says whether each access hits.
//!
//! Each line has a stamp, which is the time of its last use, and it is resident while that is not older than the oldest
//! resident line's. So an eviction only moves that bound, and nothing is ever removed from the table of stamps. That
//! avoids the chains of a hash table, whose branches the host can't predict.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use tilewright_gemm::internals::prefetch_to_l1;

/// A larger cache would take too much memory here.
pub(super) const MAX_LINES: usize = 1 << 14;
/// With this many entries for each resident line, few of those lines want the same entry.
const SPARSENESS: usize = 16;
/// The stamps are renumbered when they have run through this many for each resident line.
const STAMPS_PER_LINE: usize = 256;
/// `first_live` reads this many flags at a time.
const FLAGS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Default)]
struct Entry {
    line: u64,
    stamp: u32,
    /// The newest stamp of the lines that were moved from this entry to `displaced`.
    displaced_stamp: u32,
}

pub(super) struct Stamps {
    table: Vec<Entry>,
    /// The stamps of the lines that lost their entry while they were resident.
    displaced: FxHashMap<u64, u32>,
    /// This is 1 at the stamp of each resident line, and otherwise 0.
    is_live: Vec<u8>,
    /// No resident line has a lower stamp, and no other line has this one or a higher one. It is never zero.
    oldest: u32,
    clock: u32,
    frames: usize,
    free_frames: usize,
}

impl Stamps {
    pub fn new(frames: usize) -> Self {
        Self {
            table: vec![Entry::default(); (SPARSENESS * frames).next_power_of_two()],
            displaced: FxHashMap::default(),
            is_live: vec![0; (STAMPS_PER_LINE + 1) * frames + FLAGS_AT_ONCE],
            oldest: 1,
            clock: 1,
            frames,
            free_frames: frames,
        }
    }

    #[inline(always)]
    fn index(&self, line: u64) -> usize {
        (line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as usize & (self.table.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, line: u64) {
        prefetch_to_l1(self.table.as_ptr().wrapping_add(self.index(line)));
    }

    /// Makes a line the newest, and returns whether it was resident.
    #[inline(always)]
    pub fn access(&mut self, line: u64) -> bool {
        if self.clock as usize + FLAGS_AT_ONCE >= self.is_live.len() {
            self.renumber();
        }
        let (index, oldest, clock) = (self.index(line), self.oldest, self.clock);
        let entry = &mut self.table[index];
        let mut stamp = entry.stamp;
        if entry.line != line {
            let is_contested = entry.stamp.max(entry.displaced_stamp) >= oldest;
            stamp = if is_contested { displace(&mut self.displaced, entry, line, oldest) } else { 0 };
            entry.line = line;
        }
        (entry.stamp, self.is_live[clock as usize], self.clock) = (clock, 1, clock + 1);
        if stamp >= oldest {
            self.is_live[stamp as usize] = 0;
        } else if self.free_frames > 0 {
            self.free_frames -= 1;
        } else {
            self.oldest = first_live(&self.is_live, oldest) + 1;
        }
        stamp >= oldest
    }

    pub fn holds(&mut self, line: u64) -> bool {
        let oldest = self.oldest;
        self.stamp_of(line).is_some_and(|stamp| *stamp >= oldest)
    }

    fn stamp_of(&mut self, line: u64) -> Option<&mut u32> {
        let index = self.index(line);
        let entry = &mut self.table[index];
        if entry.line == line { Some(&mut entry.stamp) } else { self.displaced.get_mut(&line) }
    }

    pub fn invalidate(&mut self, lines: RangeInclusive<u64>) {
        if self.free_frames == self.frames {
            return;
        }
        let candidates: Vec<u64> = if lines.end() - lines.start() < self.table.len() as u64 {
            lines.collect()
        } else {
            let known = self.table.iter().map(|entry| entry.line).chain(self.displaced.keys().copied());
            known.filter(|line| lines.contains(line)).collect()
        };
        for line in candidates {
            let stamp = self.stamp_of(line).map_or(0, std::mem::take);
            if stamp >= self.oldest {
                self.is_live[stamp as usize] = 0;
                self.free_frames += 1;
            }
        }
    }

    #[cold]
    fn renumber(&mut self) {
        let oldest = std::mem::replace(&mut self.oldest, 1);
        self.displaced.retain(|_, stamp| *stamp >= oldest);
        for entry in &mut self.table {
            // Any displaced line that is still resident may have the newest stamp of all.
            entry.displaced_stamp = if entry.displaced_stamp >= oldest { u32::MAX } else { 0 };
            entry.stamp = if entry.stamp >= oldest { entry.stamp } else { 0 };
        }
        let stamps = self.table.iter_mut().map(|entry| &mut entry.stamp).filter(|stamp| **stamp > 0);
        let mut stamps: Vec<&mut u32> = stamps.chain(self.displaced.values_mut()).collect();
        stamps.sort_unstable();
        self.clock = stamps.len() as u32 + 1;
        (1..).zip(stamps).for_each(|(new, stamp)| *stamp = new);
        self.table.iter_mut().for_each(|entry| entry.displaced_stamp = entry.displaced_stamp.min(self.clock - 1));
        self.is_live.fill(0);
        self.is_live[1..self.clock as usize].fill(1);
    }
}

/// Makes room in an entry for `line`, and returns the stamp that `line` had, or zero.
#[inline(never)]
fn displace(displaced: &mut FxHashMap<u64, u32>, entry: &mut Entry, line: u64, oldest: u32) -> u32 {
    let stamp = if entry.displaced_stamp >= oldest { displaced.remove(&line).unwrap_or(0) } else { 0 };
    if entry.stamp >= oldest {
        displaced.insert(entry.line, entry.stamp);
        entry.displaced_stamp = entry.stamp;
    }
    stamp
}

/// The first live stamp from `start` on. There must be one, with seven more flags after it.
#[inline(always)]
fn first_live(is_live: &[u8], mut start: u32) -> u32 {
    while let Some(&eight) = is_live[start as usize..].first_chunk() {
        match u64::from_le_bytes(eight) {
            0 => start += 8,
            flags => return start + flags.trailing_zeros() / 8,
        }
    }
    unreachable!("the line that has just been used is live")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_hits_where_a_list_in_order_of_use_does() {
        let mut state = 7_u64;
        let mut draw = |bound: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) % bound
        };
        for (frames, distinct) in [(1, 3), (4, 6), (4, 400), (32, 30), (32, 48), (32, 3000)] {
            let (mut stamps, mut list) = (Stamps::new(frames), Vec::new());
            for step in 0..20_000 {
                // Cubes collide in the table, which a run of small numbers wouldn't.
                let line = draw(distinct).pow(3);
                assert_eq!(stamps.holds(line), list.contains(&line), "{frames} frames, step {step}");
                if draw(40) == 0 {
                    let lines = line..=line + draw(12).pow(4);
                    list.retain(|other| !lines.contains(other));
                    stamps.invalidate(lines);
                    continue;
                }
                let found = list.iter().position(|&other| other == line).map(|position| list.remove(position));
                list.insert(0, line);
                list.truncate(frames);
                assert_eq!(stamps.access(line), found.is_some(), "{frames} frames, step {step}");
            }
        }
    }
}
