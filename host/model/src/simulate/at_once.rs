//! Takes accesses through the first levels as they come, and leaves only the lower levels to the end of the batch.
//!
//! The order of the lines in a set then follows from [`UseTimes`], and not from the set's own ages. So the caller can make
//! a hit by itself, by writing the time into the line's frame, and needn't pass it on at all.

use tilewright_core::cache::Lookup;
use wide::{f64x2, u64x2};

use super::directory::Directory;
use super::outcomes::{Operation, Outcomes, Request};
use super::prefetch::Stride;
use super::sets::MAX_WAYS;
use super::simulator::Simulator;
use super::usual::COMMON_LINE_SHIFT;
use crate::machine::Machine;

/// A first-level cache has at most this many frames here.
pub(crate) const MOST_FRAMES: usize = 1 << 12;
const ALL_FRAMES: usize = 1 << 16;
/// No line and no page has this frame.
pub(crate) const SPARE_FRAME: Frame = Frame::MAX;

/// One of a core's first levels. The value is the number of its first frame. Those below stand for no line.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub(crate) enum FirstLevel {
    Code = MOST_FRAMES as u16,
    Data = 2 * MOST_FRAMES as u16,
    Tlb = 3 * MOST_FRAMES as u16,
}

/// A place for a line or a page in any of a core's first levels.
pub(crate) type Frame = u16;

/// When each frame of a core was last used, by a clock that ticks at each use.
#[derive(bytemuck::Zeroable)]
pub(crate) struct UseTimes {
    pub of_frame: [u64; ALL_FRAMES],
    pub now: u64,
}

impl UseTimes {
    #[inline(always)]
    pub fn use_frame(&mut self, frame: Frame) {
        self.now += 1;
        self.of_frame[usize::from(frame)] = self.now;
    }

    /// The way of a set that was used least recently.
    #[inline(always)]
    pub(super) fn oldest_way(&self, level: FirstLevel, set: usize, ways: usize) -> usize {
        let times =
            &self.of_frame.as_chunks::<MAX_WAYS>().0[(level as usize / MAX_WAYS + set) % (ALL_FRAMES / MAX_WAYS)];
        // The usual counts are constants, so that their loops are unrolled.
        match ways {
            8 => least_of::<4>(times),
            12 => least_of::<6>(times),
            _ => (0..ways.min(MAX_WAYS)).min_by_key(|&way| times[way]).unwrap_or(0),
        }
    }
}

/// The position of the least among the first so many pairs of times.
///
/// Every x86-64 can take the lesser of two floats in one instruction, but not that of two integers. So each time is made
/// into a float, with its position in the lowest bits. Positive floats have the order of their bits.
#[inline(always)]
fn least_of<const PAIRS: usize>(times: &[u64; MAX_WAYS]) -> usize {
    const TWO: u64 = 2.0_f64.to_bits();
    let mut least = f64x2::splat(f64::MAX);
    for pair in 0..PAIRS {
        let (way, times) = (2 * pair as u64, u64x2::new([times[2 * pair], times[2 * pair + 1]]));
        let keys = bytemuck::must_cast((times << MAX_WAYS.ilog2()) | u64x2::new([TWO | way, TWO | (way + 1)]));
        least = if pair == 0 { keys } else { least.fast_min(keys) };
    }
    let [even, odd] = least.to_array();
    even.to_bits().min(odd.to_bits()) as usize % MAX_WAYS
}

/// What an access has done to a first-level cache. The caller records the use of its frame.
#[derive(Clone, Copy)]
pub(crate) struct Served {
    pub frame: Frame,
    /// Whether a store to the line would now change nothing.
    pub is_writable: bool,
    /// The caller must pass this to [`Simulator::prefetch_at_once`].
    pub ahead: Option<Stride>,
}

/// What an access has done in a usual case. The caller must still pass it to [`Simulator::train_prefetcher`].
#[derive(Clone, Copy)]
pub(crate) struct UsuallyServed {
    pub frame: Frame,
    pub is_writable: bool,
    pub lookup: Lookup,
}

impl Simulator {
    /// Whether the methods here can be used, which they can on any usual workstation.
    pub fn can_access_at_once(&mut self, machine: &Machine) -> bool {
        let is_common =
            |id: usize| self.caches.get_mut(id).and_then(|it| it.as_usual()).is_some_and(|it| it.is_common());
        let mut configs = machine.levels[..1].iter().chain(&machine.instruction_cache).map(|level| &level.config);
        [0, self.data_caches].into_iter().all(is_common)
            && configs.all(|config| Directory::frames(config) <= MOST_FRAMES)
            && self.tlbs.can_translate_at_once(usize::from(SPARE_FRAME) - FirstLevel::Tlb as usize)
    }

    fn directory_of(&mut self, core: usize, level: FirstLevel) -> Option<&mut Directory> {
        match level {
            FirstLevel::Code => Some(&mut self.caches[self.data_caches + core].directory),
            FirstLevel::Data => Some(&mut self.caches[core].directory),
            FirstLevel::Tlb => self.tlbs.first_directory(core),
        }
    }

    /// From now on, the order of the lines in a core's first levels is kept in `times`.
    pub fn start_use_times(&mut self, core: usize, times: &mut UseTimes) {
        for level in [FirstLevel::Code, FirstLevel::Data, FirstLevel::Tlb] {
            if let Some(directory) = self.directory_of(core, level) {
                directory.for_each_resident(|resident| times.use_frame(level as Frame + resident.frame as Frame));
            }
        }
        self.recent[core].list_changes();
    }

    /// Puts that order back into the sets.
    pub fn end_use_times(&mut self, core: usize, times: &UseTimes) {
        for level in [FirstLevel::Code, FirstLevel::Data, FirstLevel::Tlb] {
            let (Some(directory), mut residents) = (self.directory_of(core, level), Vec::new()) else { continue };
            directory.for_each_resident(|resident| residents.push(resident));
            residents.sort_by_key(|resident| times.of_frame[level as usize + resident.frame as usize]);
            residents.into_iter().for_each(|resident| _ = directory.refresh(resident.line));
        }
        self.recent[core].start_afresh();
        self.tlbs.forget_recent_pages(core);
    }

    #[inline(always)]
    fn first_cache(&self, level: FirstLevel) -> usize {
        if level == FirstLevel::Code { self.instruction_cache() } else { self.core }
    }

    /// Serves a request that lies within one line.
    #[inline(always)]
    pub fn serve_at_once(&mut self, level: FirstLevel, request: Request, times: &UseTimes) -> Served {
        let Request { address, last_offset, origin, operation } = request;
        match self.serve_if_usual(level, request, times) {
            Some(UsuallyServed { frame, is_writable, lookup }) => {
                Served { frame, is_writable, ahead: self.train_prefetcher(level, address, frame, lookup) }
            }
            // The request is taken apart, so that the usual case needn't keep it in memory.
            None => self.serve_by_general_rules(level, address, last_offset, origin, operation, times),
        }
    }

    /// Serves such a request without calling anything. Returns `None`, and changes nothing, if the case is unusual.
    #[inline(always)]
    pub fn serve_if_usual(&mut self, level: FirstLevel, request: Request, times: &UseTimes) -> Option<UsuallyServed> {
        let id = self.first_cache(level);
        let (holders, queue) = (&mut self.coherence.holders, self.outcomes.queues.first_mut()?);
        self.caches.get_mut(id)?.serve_by_time(level, request, times, holders, queue)
    }

    /// Shows a load or a store to the prefetcher, if there is one. The result must go to
    /// [`prefetch_at_once`](Self::prefetch_at_once).
    #[inline(always)]
    pub fn train_prefetcher(
        &mut self,
        level: FirstLevel,
        address: u64,
        frame: Frame,
        lookup: Lookup,
    ) -> Option<Stride> {
        let (id, frame) = (self.first_cache(level), u32::from(frame) % MOST_FRAMES as u32);
        self.caches[id].prefetch.as_mut()?.after(Operation::Load, lookup, address >> COMMON_LINE_SHIFT, frame)
    }

    /// Makes a store that hits in a frame of the data cache, whose line has been used since it came. Returns false, and
    /// changes nothing, if the case is unusual or may concern another core.
    #[inline(always)]
    pub fn dirty_at_once(&mut self, address: u64, frame: Frame) -> bool {
        let (frame, holders) = (usize::from(frame) % MOST_FRAMES, &mut self.coherence.holders);
        self.caches[self.core].dirty_by_time(address, frame, holders)
    }

    #[cold]
    #[inline(never)]
    fn serve_by_general_rules(
        &mut self,
        level: FirstLevel,
        address: u64,
        last_offset: u16,
        origin: u16,
        operation: Operation,
        times: &UseTimes,
    ) -> Served {
        let request = Request { address, last_offset, origin, operation };
        let (id, line) = (self.first_cache(level), request.address >> COMMON_LINE_SHIFT);
        self.caches[id].directory.choose_victim(line, |set, ways| times.oldest_way(level, set, ways));
        self.enter_lockstep_if_contested(request);
        if level == FirstLevel::Data {
            self.keep_coherent(request);
        }
        let served = self.look_up(id, request);
        self.resume_batching();
        let is_settled = self.coherence.losses.is_settled(request.address);
        Served {
            frame: served.resident.map_or(0, |resident| level as Frame + resident.frame as Frame),
            is_writable: request.operation == Operation::Store && is_settled,
            ahead: served.ahead,
        }
    }

    /// Makes the prefetch that a request at an address has called for, and returns the frame that it has filled, if any.
    #[inline(never)]
    pub fn prefetch_at_once(
        &mut self,
        level: FirstLevel,
        address: u64,
        origin: u16,
        stride: Stride,
        times: &UseTimes,
    ) -> Option<Frame> {
        let (id, line) = (self.first_cache(level), address >> COMMON_LINE_SHIFT);
        let target = self.caches[id].line_to_prefetch(line, stride)?;
        let request = self.caches[id].whole_line(Operation::Prefetch, target, origin);
        let (holders, queue) = (&mut self.coherence.holders, &mut self.outcomes.queues[0]);
        self.caches[id].prefetch_by_time(level, request, stride, times, holders, queue).or_else(|| {
            self.caches[id].directory.choose_victim(target, |set, ways| times.oldest_way(level, set, ways));
            self.prefetch(id, line, stride, origin);
            self.resume_batching();
            self.caches[id].find(target).map(|resident| level as Frame + resident.frame as Frame)
        })
    }

    /// Whether there is a TLB.
    #[inline(always)]
    pub fn translates(&self) -> bool {
        !self.tlbs.counts.is_empty()
    }

    /// The frame of an address's page, if the first TLB has it. The caller counts the lookup, and records the use.
    #[inline(always)]
    pub fn find_page(&mut self, address: u64) -> Option<Frame> {
        self.tlbs.find(self.core, address).map(|frame| FirstLevel::Tlb as Frame + frame as Frame)
    }

    /// Gives the answer of [`find_page`](Self::find_page), if that has been a frame lately.
    #[inline(always)]
    pub fn recent_page(&self, address: u64) -> Option<Frame> {
        self.tlbs.recently_found(self.core, address).map(|frame| FirstLevel::Tlb as Frame + frame as Frame)
    }

    /// The frame in the set of an address's page that was used least recently, as far as `times` knows.
    pub fn oldest_page(&mut self, address: u64, times: &UseTimes) -> Frame {
        let choose = |set, ways| times.oldest_way(FirstLevel::Tlb, set, ways);
        FirstLevel::Tlb as Frame + self.tlbs.choose_victim(self.core, address, choose) as Frame
    }

    /// Translates an address that the first TLB lacks, in place of the last [`oldest_page`](Self::oldest_page) if its set is
    /// full. Returns its frame.
    pub fn add_page(&mut self, address: u64, position: usize) -> Frame {
        self.tlbs.translate_one(self.core, address, position as u16, &mut self.outcomes.tlb_misses);
        self.find_page(address).unwrap_or(0)
    }

    /// Lists an access among those that the study of causes sees.
    #[inline(always)]
    pub fn note(&mut self, position: usize) {
        self.outcomes.noted.push(position as u16);
    }

    /// Whether the study of causes wants to see each use of the line that holds an address.
    #[inline(always)]
    pub fn is_sampled(&self, address: u64) -> bool {
        self.recent[0].is_sampled(address >> COMMON_LINE_SHIFT)
    }

    /// The next of the current core's lines that another core, or an order, has removed or cleaned. Gives its address.
    #[inline(always)]
    pub fn take_changed_line(&mut self) -> Option<u64> {
        self.recent[self.core].changed.as_mut()?.pop().map(|line| line << COMMON_LINE_SHIFT)
    }

    pub fn outcomes(&self) -> &Outcomes {
        &self.outcomes
    }
}
