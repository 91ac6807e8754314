//! Runs the steps that the [`Filter`] doesn't settle at a glance.
//!
//! Each case has a function of its own, so that it saves only the registers that it needs. They are `extern "C"` because such
//! functions can't unwind, which lets the compiler jump from one to the next instead of calling it. Each takes the step's lowest
//! address, and returns the filter's clock.

use super::blocks::{BlockAccess, Step, to_usize};
use super::execute::Executor;
use super::filter::Filter;
use crate::attribute::{Holder, LINE};
use crate::simulate::Operation;
use crate::stream::{Accessor, DataId, OWN_ADDRESS, Part, Reference};

impl Executor<'_> {
    /// This leaves the registers to the loop that settles the hits.
    #[inline(never)]
    pub extern "C" fn run_step_out_of_line(&mut self, filter: &mut Filter, step: &mut Step, address: u64) -> u64 {
        Self::step_runner(step, self.follows_misses)(self, filter, step, address, step.last_offset())
    }

    /// The function for a step. It also takes the step's last offset, so that its first tests needn't wait for the step.
    #[inline(always)]
    pub fn step_runner(
        step: &Step,
        follows_misses: bool,
    ) -> extern "C" fn(&mut Self, &mut Filter, &mut Step, u64, u64) -> u64 {
        match (step.first_accessor.reference == Reference::Store, follows_misses) {
            (false, false) => Self::run_step::<false, false>,
            (false, true) => Self::run_step::<false, true>,
            (true, false) => Self::run_step::<true, false>,
            (true, true) => Self::run_step::<true, true>,
        }
    }

    extern "C" fn run_step<const STORES: bool, const FOLLOWS: bool>(
        &mut self,
        filter: &mut Filter,
        step: &mut Step,
        address: u64,
        last_offset: u64,
    ) -> u64 {
        let address = address & OWN_ADDRESS;
        if address % LINE + last_offset >= LINE {
            self.run_across_lines(filter, step, address)
        } else if filter.data_slot(address).has_line_of(address) {
            self.finish_in_line::<0>(filter, step, address)
        } else {
            self.run_miss::<STORES, FOLLOWS>(filter, step, address)
        }
    }

    /// The step lies within a line that the filter lacks, so its first access may miss, and no other can.
    #[inline(never)]
    extern "C" fn run_miss<const STORES: bool, const FOLLOWS: bool>(
        &mut self,
        filter: &mut Filter,
        step: &mut Step,
        address: u64,
    ) -> u64 {
        let operation = if STORES { Operation::Store } else { Operation::Load };
        let first = address + u64::from(step.first_offset);
        match self.serve_usual_access::<FOLLOWS>(filter, step.first_accessor, first, operation) {
            Some(owner) => self.finish_miss(filter, step, address, owner),
            None => self.run_unusual_miss(filter, step, address),
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn run_unusual_miss(&mut self, filter: &mut Filter, step: &mut Step, address: u64) -> u64 {
        let owner = self.serve_any_access(filter, step.first_accessor, address + u64::from(step.first_offset));
        self.finish_miss(filter, step, address, owner)
    }

    /// Ends a step whose first access has been served. `owner` is that of this access's granule.
    #[inline(always)]
    fn finish_miss(&mut self, filter: &mut Filter, step: &mut Step, address: u64, owner: DataId) -> u64 {
        if step.is_one_access() {
            self.count_for(filter, step, address, Some(owner))
        } else {
            self.finish_in_line::<1>(filter, step, address)
        }
    }

    /// Makes the accesses of a step that lies within a line, but for those that are `DONE`.
    #[inline(never)]
    extern "C" fn finish_in_line<const DONE: usize>(
        &mut self,
        filter: &mut Filter,
        step: &mut Step,
        address: u64,
    ) -> u64 {
        let slot = filter.data_slot(address);
        match slot.data(address, false) {
            Some(owner) if slot.data(address, step.stores()).is_some() || self.make_writable(filter, address) => {
                filter.times.use_frame(slot.frame);
                self.count_for(filter, step, address, Some(owner))
            }
            _ => self.run_accesses::<DONE>(filter, step, address),
        }
    }

    /// Makes the first store to a line that is in the filter. Returns false, and changes nothing, if that takes more.
    #[inline(always)]
    fn make_writable(&mut self, filter: &mut Filter, address: u64) -> bool {
        let is_done =
            self.stages.simulator.dirty_at_once(address + self.address_space, filter.data_slot(address).frame);
        if is_done {
            filter.make_writable(address);
        }
        is_done
    }

    /// The step reaches into a second line. It is quick if both are hit, and no single access straddles them.
    #[inline(never)]
    extern "C" fn run_across_lines(&mut self, filter: &mut Filter, step: &mut Step, address: u64) -> u64 {
        if !step.has_only_aligned_accesses(address) {
            return self.run_accesses::<0>(filter, step, address);
        }
        step.has_crossed_lines = true;
        let last = address + step.last_offset();
        let slots = [address, last].map(|address| filter.data_slot(address));
        match [slots[0].data(address, step.stores()), slots[1].data(last, step.stores())] {
            [Some(owner), Some(_)] => {
                slots.into_iter().for_each(|slot| filter.times.use_frame(slot.frame));
                self.count_for(filter, step, address, Some(owner))
            }
            _ => self.run_accesses::<0>(filter, step, address),
        }
    }

    /// Makes the accesses of any step one by one, but for those that are `DONE`.
    #[inline(never)]
    extern "C" fn run_accesses<const DONE: usize>(
        &mut self,
        filter: &mut Filter,
        step: &mut Step,
        address: u64,
    ) -> u64 {
        let mut owner = None;
        for position in to_usize(&self.details.steps[step.number()].accesses).skip(DONE) {
            let BlockAccess { accessor, offset } = self.details.accesses[position];
            let start = address + u64::from(offset);
            if start % LINE + u64::from(accessor.bytes()) > LINE {
                self.access_parts(filter, accessor, start, accessor.bytes(), Part::Continuation);
                owner = owner.or(filter.data_slot(address).data(address, false));
            } else {
                let data = self.access(filter, accessor, start);
                owner = if offset == 0 { Some(data) } else { owner };
            }
        }
        self.count_for(filter, step, address, owner)
    }

    /// Ends a step. `owner` is that of the granule at its address, if that has come up.
    #[inline(always)]
    fn count_for(&mut self, filter: &Filter, step: &mut Step, address: u64, owner: Option<DataId>) -> u64 {
        if owner == Some(step.expected) { filter.times.now } else { self.change_data(filter, step, address, owner) }
    }

    /// Counts a step for the data at its address from now on.
    #[inline(never)]
    extern "C" fn change_data(&mut self, filter: &Filter, step: &mut Step, address: u64, owner: Option<DataId>) -> u64 {
        let data = self.stages.data_at(address + self.address_space, owner, self.symbols);
        // In a granule that variables share, only a fixed address is sure to stay with the same one.
        let is_sure = step.fits_in_line() && (owner != Some(DataId::SEVERAL) || step.has_fixed_address());
        step.expect(owner.filter(|_| is_sure).unwrap_or(DataId::UNKNOWN));
        self.details.count_step_for(step, data);
        filter.times.now
    }

    /// Makes an access that lies within one line. Returns the owner of its granule.
    #[inline(always)]
    fn access(&mut self, filter: &mut Filter, accessor: Accessor, own_address: u64) -> DataId {
        let slot = filter.data_slot(own_address);
        let Some(data) = slot.data(own_address, accessor.reference == Reference::Store) else {
            return self.serve_access(filter, accessor, own_address);
        };
        filter.times.use_frame(slot.frame);
        data
    }

    /// Makes an access of any length. It counts the parts from the first of the kind `counted` on.
    #[inline(always)]
    pub fn access_parts(&mut self, filter: &mut Filter, accessor: Accessor, address: u64, bytes: u32, counted: Part) {
        for (address, accessor, part) in self.batch.parts(accessor, address, bytes) {
            let own_address = address & OWN_ADDRESS;
            let owner = self.access(filter, accessor, own_address);
            if part == Part::Continuation || counted == Part::First {
                let address = own_address + self.address_space;
                let holder = (owner != DataId::SEVERAL).then(|| Holder::outside_arrays(owner));
                let attribution = self.stages.attribution(accessor, address, holder, self.symbols);
                self.stages.count_access(attribution);
                self.stages.count_in_machine(address, part);
            }
        }
    }
}
