//! The usual cases of a first-level cache whose order of use is kept in [`UseTimes`]: a hit, or a miss in a full set.
//!
//! They follow the rules of `cache.rs`. Each returns `None`, and changes nothing, if the case is unusual or may concern
//! another core. The cache must be [common](super::usual::UsualCache::is_common).

use tilewright_core::cache::Lookup;

use super::at_once::{FirstLevel, Frame, UseTimes, UsuallyServed};
use super::cache::Cache;
use super::holders::Holders;
use super::outcomes::{Operation, Queue, Reason, Request, Transfer};
use super::prefetch::Stride;
use super::sets::{MAX_WAYS, Replaced, Way, frame};
use super::usual::COMMON_LINE_SHIFT;

const LAST_OFFSET: u16 = (1 << COMMON_LINE_SHIFT) - 1;

impl Cache {
    #[inline(always)]
    pub fn serve_by_time(
        &mut self,
        level: FirstLevel,
        request: Request,
        times: &UseTimes,
        holders: &mut Option<Holders>,
        queue: &mut Queue,
    ) -> Option<UsuallyServed> {
        let (line, is_store) = (request.address >> COMMON_LINE_SHIFT, request.operation == Operation::Store);
        let index = self.index_of(line);
        if is_store && !self.may_dirty(index, request.address, holders) {
            return None;
        }
        let set = self.directory.usual_sets().sets.get_mut(index)?;
        let served = |frame: u32, is_writable, lookup| UsuallyServed {
            frame: level as Frame + frame as Frame,
            is_writable,
            lookup,
        };
        if let Some(resident) = set.find(index, line) {
            if is_store {
                set.make_dirty(Way::with_index(resident.frame as usize));
            }
            // With several cores, only a store has shown that further stores concern no other core.
            return Some(served(resident.frame, is_store || (holders.is_none() && resident.dirty), Lookup::Hit));
        }
        if !is_store && holders.as_mut().is_some_and(|holders| !holders.claim(request.address, false)) {
            return None;
        }
        let overwrites = is_store && request.last_offset == LAST_OFFSET && !self.always_fetches();
        let reason = if overwrites { Reason::Overwrite } else { Reason::Fetch };
        let frame = self.refill_by_time(level, request, reason, times, queue)?;
        *(if overwrites { &mut self.counts.misses_without_fetch } else { &mut self.counts.fetches }) += 1;
        Some(served(frame, is_store, Lookup::Miss))
    }

    /// Whether a store to an address in this set needs nothing but the line's dirty bit.
    #[inline(always)]
    fn may_dirty(&mut self, set: usize, address: u64, holders: &mut Option<Holders>) -> bool {
        self.directory.usual_sets().is_listed_as_dirty.get(set) == Some(&true)
            && holders.as_mut().is_none_or(|holders| holders.claim(address, true))
    }

    #[inline(always)]
    pub fn dirty_by_time(&mut self, address: u64, frame: usize, holders: &mut Option<Holders>) -> bool {
        let is_usual = self.may_dirty(frame / MAX_WAYS, address, holders);
        let set = self.directory.usual_sets().sets.get_mut(frame / MAX_WAYS).filter(|_| is_usual);
        set.map(|set| set.make_dirty(Way::with_index(frame))).is_some()
    }

    /// Fetches a line that the cache doesn't have, and returns its frame.
    #[inline(always)]
    pub fn prefetch_by_time(
        &mut self,
        level: FirstLevel,
        request: Request,
        stride: Stride,
        times: &UseTimes,
        holders: &mut Option<Holders>,
        queue: &mut Queue,
    ) -> Option<Frame> {
        if holders.as_mut().is_some_and(|holders| !holders.claim(request.address, false)) {
            return None;
        }
        let frame = self.refill_by_time(level, request, Reason::Prefetch, times, queue)?;
        self.counts.prefetch_fetches += 1;
        self.prefetch.as_mut()?.issue(frame, stride);
        Some(level as Frame + frame as Frame)
    }

    #[inline(always)]
    fn index_of(&mut self, line: u64) -> usize {
        line as usize & self.directory.usual_sets().sets.len().wrapping_sub(1)
    }

    /// Gives a request's line the frame of the line that was used least recently, and returns that frame.
    #[inline(always)]
    fn refill_by_time(
        &mut self,
        level: FirstLevel,
        request: Request,
        reason: Reason,
        times: &UseTimes,
        queue: &mut Queue,
    ) -> Option<u32> {
        let Request { address, last_offset, origin, operation } = request;
        let (line, line_shift) = (address >> COMMON_LINE_SHIFT, COMMON_LINE_SHIFT as u8);
        let (index, sender) = (self.index_of(line), if level == FirstLevel::Data { 0 } else { self.id.level });
        let sets = self.directory.usual_sets();
        let set = sets.sets.get_mut(index).filter(|set| set.is_full())?;
        let ([fetch, write_back], length) = queue.room_for_fill()?;
        *fetch = Transfer { address, origin, last_offset, operation, reason, sender, line_shift };
        let Replaced { way, victim } = set.replace_way(times.oldest_way(level, index, sets.associativity.ways()), line);
        // The host can't predict whether the victim is dirty. So its entry is always written, and only counted if it is.
        let was_dirty = set.exchange_dirty(way, operation == Operation::Store);
        let (address, operation, reason) = (victim << COMMON_LINE_SHIFT, Operation::WriteBack, Reason::DirtyVictim);
        *write_back = Transfer { address, origin, last_offset: LAST_OFFSET, operation, reason, sender, line_shift };
        *length += 1 + usize::from(was_dirty);
        self.counts.evictions += 1;
        self.counts.bytes_out += u64::from(was_dirty) << COMMON_LINE_SHIFT;
        Some(frame(index, way))
    }
}
