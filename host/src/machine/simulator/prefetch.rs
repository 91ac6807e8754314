//! Decides which line a level fetches ahead.

use crate::machine::counts::Prefetches;
use crate::machine::level::Prefetcher;

/// The number of misses that the stride prefetcher remembers, and so the number of streams that it can learn at once.
const HISTORY: usize = 16;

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
    low_bits: [u32; HISTORY],
    misses: usize,
    pub counts: Prefetches,
}

#[derive(Clone, Copy, Default)]
struct Miss {
    line: u64,
    /// The distance to this miss from the one that it seemed to follow, or zero if it followed none.
    stride: i64,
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
                low_bits: [0; HISTORY],
                misses: 0,
                counts: Prefetches::default(),
            })
        })
    }

    /// Records that a frame has been filled: by a prefetch at `stride`, or on demand if that is zero.
    #[inline(always)]
    pub fn tag(&mut self, frame: u32, stride: Stride) {
        self.tags[frame as usize] = stride;
    }

    /// Records a hit, and returns the distance to the line that should now be prefetched.
    #[inline(always)]
    pub fn after_hit(&mut self, frame: u32) -> Option<Stride> {
        let stride = std::mem::take(&mut self.tags[frame as usize]);
        self.counts.used += u64::from(stride != 0);
        (stride != 0 && self.kind != Prefetcher::Miss).then_some(stride)
    }

    /// Records a miss, and returns the distance to the line that should now be prefetched.
    #[inline]
    pub fn after_miss(&mut self, line: u64) -> Option<Stride> {
        if !matches!(self.kind, Prefetcher::Stride { .. }) {
            return Some(1);
        }
        let (mut nearest, mut confirmed) = (0_i64, None);
        // Most misses that no stream follows are out of reach of all the others.
        let (reach, lowest) = (self.reach as u32, (line as u32).wrapping_sub(self.reach as u32));
        let any_is_near = self.low_bits.iter().fold(false, |any, bits| any | (bits.wrapping_sub(lowest) <= 2 * reach));
        for age in 1..=if any_is_near { self.misses.min(HISTORY) } else { 0 } {
            let earlier = self.history[(self.misses - age) % HISTORY];
            let distance = line.wrapping_sub(earlier.line) as i64;
            if distance.unsigned_abs().wrapping_sub(1) >= self.reach {
                continue;
            } else if distance == earlier.stride {
                confirmed = Some(distance);
                break;
            } else if nearest == 0 || distance.abs() < nearest.abs() {
                nearest = distance;
            }
        }
        self.history[self.misses % HISTORY] = Miss { line, stride: confirmed.unwrap_or(nearest) };
        self.low_bits[self.misses % HISTORY] = line as u32;
        self.misses += 1;
        confirmed.map(|stride| stride as Stride)
    }
}
