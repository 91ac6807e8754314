//! Serves the accesses and the fetches that the [`Filter`] doesn't settle, most of which are misses.
//!
//! Each goes through the first level at once, which keeps the filter up to date. It also joins the batch, through which it
//! later reaches the lower levels and the studies.

use super::blocks::FetchedLine;
use super::execute::Executor;
use super::filter::Filter;
use super::witness::SeenAccess;
use crate::attribute::{Attribution, Holder, LINE, OwnedLine};
use crate::simulate::{FirstLevel, Frame, Operation, Request, Served, Stride, UsuallyServed};
use crate::stream::{Accessor, DataId, Part, Reference};

impl Executor<'_> {
    #[inline(always)]
    pub fn fetch(&mut self, filter: &mut Filter, line: FetchedLine) {
        let (address, origin) = (line.address + self.address_space, self.make_room());
        let request =
            Request { address, last_offset: LINE as u16 - 1, origin: origin as u16, operation: Operation::Load };
        let accessor = Accessor::new(u32::MAX, Reference::Fetch, LINE as u32);
        self.stages.add_served(self.batch, accessor, address, Attribution::of_fetch(line.site));
        let served = self.serve(filter, FirstLevel::Code, request);
        if served.frame != 0 {
            filter.add_code(line.number, served.frame);
        }
    }

    /// Makes an access that the filter doesn't settle, and puts its line into the filter. Returns the owner of its granule.
    #[inline(never)]
    pub fn serve_access(&mut self, filter: &mut Filter, accessor: Accessor, own_address: u64) -> DataId {
        let operation = if accessor.reference == Reference::Store { Operation::Store } else { Operation::Load };
        let usual = self.serve_usual_access::<true>(filter, accessor, own_address, operation);
        usual.unwrap_or_else(|| self.serve_any_access(filter, accessor, own_address))
    }

    /// Serves an access whose page and data have been met lately, which needs no search. Returns `None` if the case is
    /// unusual, and the access then has yet to be made. `FOLLOWS` must be set if the executor follows misses.
    #[inline(always)]
    pub fn serve_usual_access<const FOLLOWS: bool>(
        &mut self,
        filter: &mut Filter,
        accessor: Accessor,
        own_address: u64,
        operation: Operation,
    ) -> Option<DataId> {
        let (address, position, stages) = (own_address + self.address_space, self.batch.length(), &mut *self.stages);
        if self.batch.is_full() {
            return None;
        }
        let page = if FOLLOWS && stages.simulator.translates() { stages.simulator.recent_page(address)? } else { 0 };
        let sites = stages.sites.as_mut()?;
        let OwnedLine { owners, holder } = sites.map.recent_line_at(address)?;
        // Only the study of causes needs to know where an array starts.
        let (owner, needs_array) = (owners.at(address), FOLLOWS && self.witness.is_some());
        let holder = match holder {
            _ if owner != DataId::SEVERAL && !needs_array => Holder::outside_arrays(owner),
            Some(holder) => holder,
            None => sites.map.recent_holder(address)?,
        };
        let users_call = stages.calls.tree.users_call(stages.calls.context());
        let attribution = sites.recent_attribution(accessor, users_call, holder)?;
        // If the case turns out to be unusual, this is done again.
        stages.attribute(position, attribution);
        let request = Request { address, last_offset: accessor.last_offset, origin: position as u16, operation };
        let UsuallyServed { frame, is_writable, lookup } =
            stages.simulator.serve_if_usual(FirstLevel::Data, request, &filter.times)?;
        stages.add_attributed(self.batch, accessor, address);
        if page != 0 {
            filter.times.use_frame(page);
        }
        filter.release(FirstLevel::Data, frame);
        filter.times.use_frame(frame);
        filter.add_data(own_address, frame, page, is_writable, owners);
        if FOLLOWS {
            if let Some(stride) = stages.simulator.train_prefetcher(FirstLevel::Data, address, frame, lookup) {
                self.prefetch(filter, FirstLevel::Data, address, stride);
            }
            self.show_to_study(filter, frame, SeenAccess::new(attribution, accessor, address));
        }
        Some(owner)
    }

    /// Serves an access of any kind, and looks up whatever hasn't been met lately.
    #[cold]
    #[inline(never)]
    pub fn serve_any_access(&mut self, filter: &mut Filter, accessor: Accessor, own_address: u64) -> DataId {
        let (address, position) = (own_address + self.address_space, self.make_room());
        let mut page = 0;
        if self.stages.simulator.translates() {
            page = self.stages.simulator.find_page(address).unwrap_or_else(|| self.add_page(filter, address, position));
            filter.times.use_frame(page);
        }
        let line = self.stages.line_at(address, self.symbols);
        let attribution = self.stages.attribution(accessor, address, line.holder, self.symbols);
        self.stages.add_served(self.batch, accessor, address, attribution);
        let operation = if accessor.reference == Reference::Store { Operation::Store } else { Operation::Load };
        let request = Request { address, last_offset: accessor.last_offset, origin: position as u16, operation };
        let Served { frame, is_writable, .. } = self.serve(filter, FirstLevel::Data, request);
        if frame != 0 {
            filter.add_data(own_address, frame, page, is_writable, line.owners);
        }
        self.show_to_study(filter, frame, SeenAccess::new(attribution, accessor, address));
        line.owners.at(address)
    }

    /// Translates an address that the first TLB lacks, and returns its page's frame.
    #[inline(never)]
    fn add_page(&mut self, filter: &mut Filter, address: u64, position: usize) -> Frame {
        // A page may have been used later than its time says, through lines that are in the filter.
        while filter.release_page(self.stages.simulator.oldest_page(address, &filter.times)) {}
        self.stages.simulator.add_page(address, position)
    }

    /// Shows the batch's last access to the study of causes. If the study must see the line's next use too, the line leaves
    /// the filter again.
    #[inline(always)]
    fn show_to_study(&mut self, filter: &mut Filter, frame: Frame, access: SeenAccess) {
        let Some(witness) = &mut self.witness else { return };
        witness.see(frame, access, filter.times.now);
        self.stages.simulator.note(self.batch.length() - 1);
        if witness.wants_more_of(frame) && self.stages.simulator.is_sampled(access.address) {
            filter.release(FirstLevel::Data, frame);
        }
        if witness.take_report_due() && self.stages.needs_hits() {
            self.report_hits(filter);
        }
    }

    /// Repeats, for the study of causes, the last access that it has seen to each line that has been hit since.
    #[inline(never)]
    fn report_hits(&mut self, filter: &Filter) {
        let Some(witness) = self.witness.take() else { return };
        let last_report = std::mem::replace(&mut witness.last_report, filter.times.now);
        for first in filter.frames(FirstLevel::Data).step_by(u64::BITS as usize) {
            // The host can't predict which frames have been used, so they are picked without a branch. The hits that
            // closely follow an access which the study has seen say nothing new.
            let is_due = |frame| {
                (filter.times.of_frame[usize::from(frame)] > last_report) & (witness.time_seen(frame) <= last_report)
            };
            let mut due = (0..u64::BITS as Frame).fold(0, |due, bit| due | u64::from(is_due(first + bit)) << bit);
            while due != 0 {
                let frame = first + due.trailing_zeros() as Frame;
                due &= due - 1;
                if filter.tenant(frame).is_some() {
                    let (seen, position) = (*witness.last_seen(frame), self.make_room());
                    self.stages.add_served(self.batch, seen.accessor, seen.address, seen.attribution);
                    self.stages.simulator.note(position);
                }
            }
        }
        self.witness = Some(witness);
    }

    /// Returns the position in the batch that the next access will have.
    #[inline(always)]
    fn make_room(&mut self) -> usize {
        if self.batch.is_full() {
            self.stages.flush(self.batch, Part::First, self.symbols);
        }
        self.batch.length()
    }

    /// Serves the request of the batch's last access, and makes the prefetch that it calls for. The frames that they use are
    /// released from the filter.
    #[inline(always)]
    fn serve(&mut self, filter: &mut Filter, level: FirstLevel, request: Request) -> Served {
        let mut served = self.stages.simulator.serve_at_once(level, request, &filter.times);
        filter.release(level, served.frame);
        filter.times.use_frame(served.frame);
        // In a cache of one way, the prefetch may evict the request's own line.
        if served.ahead.and_then(|stride| self.prefetch(filter, level, request.address, stride)) == Some(served.frame) {
            served.frame = 0;
        }
        served
    }

    /// Makes the prefetch that the batch's last access has called for, and returns the frame that it has filled, if any.
    #[inline(always)]
    fn prefetch(&mut self, filter: &mut Filter, level: FirstLevel, address: u64, stride: Stride) -> Option<Frame> {
        let origin = self.batch.length() as u16 - 1;
        let frame = self.stages.simulator.prefetch_at_once(level, address, origin, stride, &filter.times)?;
        filter.release(level, frame);
        filter.times.use_frame(frame);
        Some(frame)
    }
}
