//! Decides which line a level fetches ahead.

use tilewright_core::cache::Lookup;
use wide::{i16x8, u16x8};

use super::outcomes::Operation;
use crate::machine::{Prefetcher, Prefetches};

/// The number of misses that the stride prefetcher remembers, and so the number of streams that it can learn at once.
const HISTORY: usize = 16;

/// Entry n selects lane n of a vector.
const LANES: [u16x8; 8] = {
    let (mut lanes, mut lane) = ([u16x8::ZERO; 8], 0);
    while lane < 8 {
        let mut words = [0; 8];
        words[lane] = u16::MAX;
        lanes[lane] = u16x8::new(words);
        lane += 1;
    }
    lanes
};

/// A distance in lines. It is never zero.
pub(crate) type Stride = i32;

pub(super) struct Prefetch {
    kind: Prefetcher,
    /// The longest stride that is followed, in lines.
    reach: u64,
    /// For each frame, the stride at which its line was prefetched. It is zero once the line has been used, and for a
    /// line that was fetched on demand. A stream lives on in these tags, so any number of streams can run at once.
    tags: Vec<Stride>,
    /// The latest misses, in a ring.
    history: [Miss; HISTORY],
    /// The lines within reach of a miss form its window. These are the low 16 bits of where each window starts, which a
    /// vector unit can compare all at once.
    window_starts: [u16x8; HISTORY / 8],
    /// The distance from a window's start to its miss, and to its end, in every lane.
    half_window: u16x8,
    window: u16x8,
    misses: usize,
    pub counts: Prefetches,
}

#[derive(Clone, Copy, Default)]
struct Miss {
    line: u64,
    /// The distance to this miss from the one that it seemed to follow, or zero if it followed none.
    stride: i64,
}

/// The stride at which a miss follows an earlier one, and whether that one had the same stride.
#[derive(Default)]
struct Search {
    stride: i64,
    is_confirmed: bool,
}

impl Prefetch {
    pub fn new(kind: Prefetcher, frames: usize, line_shift: u32) -> Option<Box<Self>> {
        let reach = if let Prefetcher::Stride { reach: Some(bytes) } = kind { bytes >> line_shift } else { u64::MAX };
        (kind != Prefetcher::None).then(|| {
            Box::new(Self {
                kind,
                reach: reach.min(Stride::MAX as u64),
                tags: vec![0; frames],
                history: [Miss::default(); HISTORY],
                window_starts: Default::default(),
                half_window: u16x8::splat(reach as u16),
                window: u16x8::splat(reach.saturating_mul(2).try_into().unwrap_or(u16::MAX)),
                misses: 0,
                counts: Prefetches::default(),
            })
        })
    }

    /// Records that a frame has been filled by a prefetch at `stride`.
    #[inline(always)]
    pub fn issue(&mut self, frame: u32, stride: Stride) {
        self.tags[frame as usize] = stride;
        self.counts.issued += 1;
    }

    /// Records a lookup that has left `line` in `frame`, and returns the distance to the line to prefetch now.
    #[inline(always)]
    pub fn after(&mut self, operation: Operation, lookup: Lookup, line: u64, frame: u32) -> Option<Stride> {
        let (tag, is_use) = (&mut self.tags[frame as usize], operation != Operation::WriteBack);
        if lookup == Lookup::Miss {
            *tag = 0;
            if is_use { self.after_miss(line) } else { None }
        } else if *tag != 0 && is_use {
            self.counts.used += 1;
            Some(std::mem::take(tag)).filter(|_| self.kind != Prefetcher::Miss)
        } else {
            None
        }
    }

    #[inline(always)]
    fn after_miss(&mut self, line: u64) -> Option<Stride> {
        if !matches!(self.kind, Prefetcher::Stride { .. }) {
            return Some(1);
        }
        // The low 16 bits of the lines show which earlier misses may be within reach. Often there is none.
        let bits = u16x8::splat(line as u16);
        let may_be_near =
            self.window_starts.map(|start| (bits - start).saturating_sub(self.window).simd_eq(u16x8::ZERO));
        let Search { stride, is_confirmed } = if (may_be_near[0] | may_be_near[1]).any() {
            let [low, high] = may_be_near.map(|lanes| bytemuck::cast::<_, i16x8>(lanes).to_bitmask() as u16);
            self.search(line, high << 8 | low)
        } else {
            Search::default()
        };
        let slot = self.misses % HISTORY;
        self.history[slot] = Miss { line, stride };
        // Writing a whole vector lets the next miss read it from the store buffer.
        let starts = &mut self.window_starts[slot / 8];
        *starts ^= (*starts ^ (bits - self.half_window)) & LANES[slot % 8];
        self.misses += 1;
        is_confirmed.then_some(stride as Stride)
    }

    /// Looks for a recent miss that `line` follows. `candidates` has a bit for each slot of the history that may hold one.
    #[inline(never)]
    fn search(&self, line: u64, candidates: u16) -> Search {
        // This puts the newest miss in the highest bit, and drops the slots that have never been filled.
        let filled = !u16::MAX.unbounded_shr(self.misses.min(HISTORY) as u32);
        let mut by_age = candidates.rotate_right((self.misses % HISTORY) as u32) & filled;
        let mut nearest = 0_i64;
        while by_age != 0 {
            let age = by_age.leading_zeros() as usize;
            by_age ^= 1 << (HISTORY - 1 - age);
            let earlier = self.history[(self.misses - 1 - age) % HISTORY];
            let distance = line.wrapping_sub(earlier.line) as i64;
            if distance.unsigned_abs().wrapping_sub(1) >= self.reach {
                continue;
            } else if distance == earlier.stride {
                return Search { stride: distance, is_confirmed: true };
            } else if nearest == 0 || distance.abs() < nearest.abs() {
                nearest = distance;
            }
        }
        Search { stride: nearest, is_confirmed: false }
    }
}
