//! A fully associative LRU cache that only says whether each access hits.
//!
//! Each line has a stamp, which is the time of its last use, and it is resident while that is not older than the oldest
//! resident line's. So an eviction only moves that bound, and nothing is ever removed from the table of stamps. That
//! avoids the chains of a hash table, whose branches the host can't predict.

use rustc_hash::FxHashMap;

/// With this many entries for each resident line, few of those lines want the same entry.
const SPARSENESS: usize = 16;
/// The stamps are renumbered when they have run through this many for each resident line.
const STAMPS_PER_LINE: usize = 256;

#[derive(Clone, Copy, Default)]
struct Entry {
    line: u64,
    stamp: u32,
    /// The newest stamp of the lines that were moved from this entry to `displaced`.
    displaced_stamp: u32,
}

pub(super) struct Twin {
    table: Vec<Entry>,
    /// The stamps of the lines that lost their entry while they were resident.
    displaced: FxHashMap<u64, u32>,
    /// This is 1 at the stamp of each resident line, and otherwise 0.
    is_live: Vec<u8>,
    /// No resident line has a lower stamp, and no other line has this one or a higher one. It is never zero.
    oldest: u32,
    clock: u32,
    free_frames: usize,
}

impl Twin {
    pub fn new(lines: usize, longest_run: usize) -> Self {
        let entries = (SPARSENESS * lines.min(1 << 16)).next_power_of_two();
        Self {
            table: vec![Entry::default(); entries],
            displaced: FxHashMap::default(),
            is_live: vec![0; STAMPS_PER_LINE * lines.min(1 << 14) + lines + longest_run + 8],
            oldest: 1,
            clock: 1,
            free_frames: lines,
        }
    }

    /// Accesses at most `longest_run` lines, and writes whether each one hit.
    #[inline(never)]
    pub fn access_all(&mut self, lines: impl Iterator<Item = u64>, hits: &mut [bool]) {
        if self.clock as usize + hits.len() + 8 >= self.is_live.len() {
            self.renumber();
        }
        let (table, is_live) = (&mut self.table[..], &mut self.is_live[..]);
        let Some(index_mask) = table.len().checked_sub(1) else { return };
        let (mut oldest, mut clock) = (self.oldest, self.clock);
        for (line, hit) in lines.zip(hits) {
            let entry = &mut table[(line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as usize & index_mask];
            let mut stamp = entry.stamp;
            if entry.line != line {
                let is_contested = entry.stamp.max(entry.displaced_stamp) >= oldest;
                stamp = if is_contested { displace(&mut self.displaced, entry, line, oldest) } else { 0 };
                entry.line = line;
            }
            (entry.stamp, is_live[clock as usize], *hit) = (clock, 1, stamp >= oldest);
            clock += 1;
            if stamp >= oldest {
                is_live[stamp as usize] = 0;
            } else if self.free_frames > 0 {
                self.free_frames -= 1;
            } else {
                oldest = first_live(is_live, oldest) + 1;
            }
        }
        (self.oldest, self.clock) = (oldest, clock);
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

/// The first live stamp from `start` on. There must be one, with seven more stamps after it.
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
        for (frames, distinct) in [(1, 3), (4, 6), (4, 400), (32, 30), (32, 48), (32, 3000)] {
            let (mut twin, mut list) = (Twin::new(frames, 50), Vec::new());
            for _ in 0..400 {
                let lines: [u64; 50] = std::array::from_fn(|_| {
                    state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
                    // Cubes collide in the table, which a run of small numbers wouldn't.
                    ((state >> 33) % distinct).pow(3)
                });
                let mut hits = [false; 50];
                twin.access_all(lines.into_iter(), &mut hits);
                let expected = lines.map(|line| {
                    let found = list.iter().position(|&other| other == line).map(|position| list.remove(position));
                    list.insert(0, line);
                    list.truncate(frames);
                    found.is_some()
                });
                assert_eq!(hits, expected, "{frames} frames, {distinct} lines");
            }
        }
    }
}
