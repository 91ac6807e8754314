//! Decides which line a level fetches ahead.

use tilewright_core::cache::Lookup;
use wide::u16x8;

use super::observer::Operation;
use crate::machine::counts::Prefetches;
use crate::machine::level::Prefetcher;

/// The number of misses that the stride prefetcher remembers, and so the number of streams that it can learn at once.
const HISTORY: usize = 16;

/// Entry n selects lane n of `Prefetch::low_bits`.
const LANES: [[u16x8; HISTORY / 8]; HISTORY] = {
    let (mut lanes, mut lane) = ([[u16x8::ZERO; HISTORY / 8]; HISTORY], 0);
    while lane < HISTORY {
        let mut words = [0; 8];
        words[lane % 8] = u16::MAX;
        lanes[lane][lane / 8] = u16x8::new(words);
        lane += 1;
    }
    lanes
};

/// A distance in lines. It is never zero.
pub(super) type Stride = i32;

pub(super) struct Prefetch {
    kind: Prefetcher,
    /// The longest stride that is followed, in lines.
    reach: u64,
    /// For each frame, the stride at which its line was prefetched. It is zero once the line has been used, and for a
    /// line that was fetched on demand. A stream lives on in these tags, so any number of streams can run at once.
    tags: Vec<Stride>,
    /// The latest misses, in a ring.
    history: [Miss; HISTORY],
    /// The low bits of their lines, which a vector unit can compare all at once.
    low_bits: [u16x8; HISTORY / 8],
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
                low_bits: Default::default(),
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
        // Most misses that no stream follows are out of reach of all the others.
        let (bits, reach) = (u16x8::splat(line as u16), u16x8::splat(self.reach.min(1 << 15) as u16));
        let excess = self.low_bits.map(|earlier| (earlier - bits).min(bits - earlier).saturating_sub(reach));
        let any_is_near = excess[0].min(excess[1]).simd_eq(u16x8::ZERO).any();
        let Search { stride, is_confirmed } = if any_is_near { self.search(line) } else { Search::default() };
        self.history[self.misses % HISTORY] = Miss { line, stride };
        // Writing whole vectors lets the next miss read them from the store buffer.
        for (low_bits, lane) in self.low_bits.iter_mut().zip(LANES[self.misses % HISTORY]) {
            *low_bits ^= (*low_bits ^ bits) & lane;
        }
        self.misses += 1;
        is_confirmed.then_some(stride as Stride)
    }

    /// Looks for a recent miss that `line` follows.
    #[inline(never)]
    fn search(&self, line: u64) -> Search {
        let mut nearest = 0_i64;
        for age in 1..=self.misses.min(HISTORY) {
            let earlier = self.history[(self.misses - age) % HISTORY];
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
