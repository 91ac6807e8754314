//! Shows the study of causes enough of the hits that the filter settles.
//!
//! That study must know which lines are still in use, so now and then it is told of each line that has been hit. If no excerpts
//! show it which bytes are used, a sampled line also stays out of the filter for its first uses.

use crate::attribute::{Attribution, LINE};
use crate::simulate::{Frame, MOST_FRAMES};
use crate::stream::Accessor;

/// The lines that have been hit are reported each time that this many other accesses have been.
const NOTES_BETWEEN_REPORTS: u32 = 384;
/// This many uses of a sampled line are enough to use each of its bytes.
const WATCHED_USES: u8 = 64;

/// The last access to a frame that the study has seen.
#[derive(Clone, Copy, Default)]
pub(super) struct SeenAccess {
    pub attribution: Attribution,
    pub accessor: Accessor,
    pub address: u64,
    uses: u8,
}

impl SeenAccess {
    #[inline(always)]
    pub fn new(attribution: Attribution, accessor: Accessor, address: u64) -> Self {
        Self { attribution, accessor, address, uses: 0 }
    }
}

pub(super) struct Witness {
    /// These two have an entry for each frame of the data cache.
    seen: Box<[SeenAccess; MOST_FRAMES]>,
    times: Box<[u64; MOST_FRAMES]>,
    notes: u32,
    watched_uses: u8,
    /// The time at which the lines that have been hit were last reported.
    pub last_report: u64,
}

impl Witness {
    pub fn new(has_excerpts: bool) -> Self {
        let watched_uses = if has_excerpts { 0 } else { WATCHED_USES };
        Self {
            seen: Box::new([SeenAccess::default(); _]),
            times: Box::new([0; _]),
            notes: 0,
            watched_uses,
            last_report: 0,
        }
    }

    #[inline(always)]
    pub fn last_seen(&mut self, frame: Frame) -> &mut SeenAccess {
        &mut self.seen[usize::from(frame) % MOST_FRAMES]
    }

    #[inline(always)]
    pub fn time_seen(&self, frame: Frame) -> u64 {
        self.times[usize::from(frame) % MOST_FRAMES]
    }

    /// Records an access that the study is shown.
    #[inline(always)]
    pub fn see(&mut self, frame: Frame, access: SeenAccess, time: u64) {
        self.notes += 1;
        let counts_uses = self.watched_uses > 0;
        let seen = self.last_seen(frame);
        let uses = if counts_uses && (seen.address ^ access.address) < LINE { seen.uses.saturating_add(1) } else { 1 };
        *seen = SeenAccess { uses, ..access };
        self.times[usize::from(frame) % MOST_FRAMES] = time;
    }

    /// Whether more uses of a frame's line must be seen, if it is sampled.
    #[inline(always)]
    pub fn wants_more_of(&mut self, frame: Frame) -> bool {
        self.watched_uses > 0 && self.last_seen(frame).uses < self.watched_uses
    }

    /// Whether it is time to report the lines that have been hit.
    #[inline(always)]
    pub fn take_report_due(&mut self) -> bool {
        let is_due = self.notes >= NOTES_BETWEEN_REPORTS;
        self.notes = if is_due { 0 } else { self.notes };
        is_due
    }
}
