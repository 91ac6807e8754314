//! Runs blocks: follows their calls, counts them, and passes their accesses to the simulator.
//!
//! On a usual machine, the hits in the first level stop at the [`Filter`]. The other accesses are served in
//! [`misses`](super::misses). A microcontroller's blocks run in [`mapped`](super::mapped). On any other machine, every access
//! goes into the batch.

use super::blocks::{BlockAccess, DefinedBlock, Details, Ending, Runnable, Step, to_usize};
use super::filter::Filter;
use super::stages::Stages;
use super::witness::Witness;
use crate::attribute::{Attribution, Departure, Holder, LINE, Landing, Scope, Work};
use crate::stream::{Accessor, Batch, BlockId, Counting, DataId, OWN_ADDRESS, Part, Reference, Symbols, Values};
use crate::study::Error;

pub(super) fn undefined() -> Error {
    Error::Stream("a block is not defined")
}

/// All that the rarer cases need.
pub(super) struct Executor<'a> {
    pub batch: &'a mut Batch,
    pub stages: &'a mut Stages,
    pub details: &'a mut Details,
    pub symbols: &'a mut dyn Symbols,
    /// That of the current core, if there is a filter and a study of causes.
    pub witness: Option<&'a mut Witness>,
    pub core: usize,
    /// What is added to a block's addresses to make the model's.
    pub address_space: u64,
}

/// Tells the compiler that a branch is seldom taken, so that the other one keeps its state in registers.
#[cold]
#[inline(always)]
fn seldom() {}

#[inline(never)]
pub(super) fn run_filtered(
    executions: impl Iterator<Item = (BlockId, impl Values)>,
    runnable: &mut Runnable,
    filter: &mut Filter,
    executor: &mut Executor<'_>,
) -> Result<(), Error> {
    let (mut work, mut result) = (Work::NONE, Ok(()));
    for (id, values) in executions {
        if id.0 as usize >= runnable.blocks.len() {
            result = Err(undefined());
            break;
        }
        if executor.stages.excerpts.pass_block() {
            seldom();
            executor.stages.add_work(std::mem::take(&mut work));
            executor.offer_to_excerpts(id, values);
        }
        run_through_filter(id, values, &mut work, runnable, filter, executor);
    }
    executor.stages.add_partial_work(work);
    result
}

/// Runs a block that is defined. `work` is what the blocks before it have done in the current context.
#[inline(always)]
pub(super) fn run_through_filter(
    BlockId(id): BlockId,
    values: impl Values,
    work: &mut Work,
    Runnable { blocks, steps, runs }: &mut Runnable,
    filter: &mut Filter,
    executor: &mut Executor<'_>,
) {
    let (block, runs) = (&blocks[id as usize], &mut runs[id as usize]);
    executor.enter(block, work);
    // These lines are in different sets, so they can share a time.
    let mut now = filter.times.now + 1;
    if !filter.use_code(block.lines[0], now) {
        seldom();
        now = executor.fetch_lines(filter, id, 0, now);
    } else if block.has_more_lines && !filter.use_code(block.lines[1], now) {
        seldom();
        now = executor.fetch_lines(filter, id, block.lines[0].len(), now);
    }
    for step in &mut steps[to_usize(&block.steps)] {
        let base = step.base(values);
        let slot = filter.data_slot(step.low_bits(base));
        if step.is_settled_by(slot.key, base) {
            now += 1;
            filter.times.of_frame[usize::from(slot.frame)] = now;
        } else {
            seldom();
            filter.times.now = now;
            executor.run_step_out_of_line(filter, runs[Counting::On as usize], step, base);
            now = filter.times.now;
        }
    }
    filter.times.now = now;
    runs[executor.stages.counting() as usize] += 1;
    *work += block.work;
    // A plain jump is too frequent for a branch of its own, which the host would often mispredict.
    executor.stages.calls.depart_if(block.ending == Ending::Depart, block.departure);
    if block.ending > Ending::Depart {
        executor.leave(block, values, work);
    }
}

/// Runs a step that reaches into a second line, if it hits in both and has the data that it expects.
#[inline(never)]
fn hit_two_lines(filter: &mut Filter, step: &Step, base: u64) -> bool {
    let (address, last) = (step.address(base), step.address(base) + step.last_offset());
    let slots = [address, last].map(|address| filter.data_slot(address));
    let hits = step.starts_as_expected(slots[0].key, base)
        && slots[1].data(last, step.stores()).is_some()
        && step.has_only_aligned_accesses(address);
    if hits {
        slots.into_iter().for_each(|slot| filter.times.use_frame(slot.frame));
    }
    hits
}

/// Runs a block without a filter.
#[inline]
pub(super) fn run_in_batch(
    BlockId(id): BlockId,
    values: impl Values,
    runnable: &Runnable,
    executor: &mut Executor<'_>,
) -> Result<(), Error> {
    let block = runnable.blocks.get(id as usize).ok_or_else(undefined)?;
    if executor.stages.excerpts.pass_block() {
        executor.offer_to_excerpts(BlockId(id), values);
    }
    executor.enter(block, &mut Work::default());
    let detail = &mut executor.details.blocks[id as usize];
    detail.unfiltered_runs += u64::from(executor.stages.counting() == Counting::On);
    executor.stages.add_work(Work::new(block.work.instructions(), 0));
    for index in to_usize(&executor.details.blocks[id as usize].fetched) {
        let fetched = executor.details.fetched[index].clone();
        let fetch = Accessor::new(u32::MAX, Reference::Fetch, 1);
        executor.push_parts(fetch, fetched.start, (fetched.end - fetched.start) as u32, |executor, address| {
            Attribution::of_fetch(executor.details.site_of_fetch(id as usize, address & OWN_ADDRESS))
        });
    }
    for step in &runnable.steps[to_usize(&block.steps)] {
        let address = step.address(step.base(values));
        for position in to_usize(&executor.details.steps[step.number()].accesses) {
            let BlockAccess { accessor, offset } = executor.details.accesses[position];
            executor.access_in_batch(accessor, address + u64::from(offset), accessor.bytes());
        }
    }
    executor.leave(block, values, &mut Work::default());
    Ok(())
}

impl Executor<'_> {
    #[inline(never)]
    pub fn offer_to_excerpts(&mut self, block: BlockId, values: impl Values) {
        self.stages.offer_to_excerpts(block, values, self.core, self.address_space, self.symbols);
    }

    /// Goes on in a block. `work` is what the blocks before it have done in the current context.
    #[inline(always)]
    pub fn enter(&mut self, block: &DefinedBlock, work: &mut Work) {
        if block.scope != self.stages.calls.scope() && block.scope != Scope::STUB {
            self.enter_scope(block.scope, block.landing, std::mem::take(work));
        }
    }

    /// Goes on in another function, or with another focus.
    #[inline(always)]
    pub fn enter_scope(&mut self, scope: Scope, landing: Landing, work: Work) {
        self.stages.add_work(work);
        let is_call = self.stages.calls.enter(scope, landing);
        self.follow_focus();
        if is_call {
            let (context, counting) = (self.stages.calls.context(), self.stages.counting());
            self.stages.calls.tree.count_call(context, counting);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, block: &DefinedBlock, values: impl Values, work: &mut Work) {
        match block.ending {
            Ending::Stay => {}
            Ending::Depart => self.stages.calls.depart(block.departure),
            Ending::Call => self.call(block.departure, block.stack_pointer(values), work),
            Ending::Return => self.return_from(block.stack_pointer(values), std::mem::take(work)),
            Ending::Forward => self.forward(std::mem::take(work)),
        }
    }

    #[inline(always)]
    pub fn call(&mut self, departure: Departure, stack_pointer: u64, work: &mut Work) {
        if self.stages.calls.is_usual_call(stack_pointer) {
            return self.stages.calls.start_call(departure, stack_pointer);
        }
        // The call may end some that a jump has left, and the work so far belongs to the last of those.
        self.stages.add_partial_work(std::mem::take(work));
        self.stages.calls.call(departure, stack_pointer);
    }

    #[inline(always)]
    pub fn return_from(&mut self, stack_pointer: u64, work: Work) {
        self.stages.add_work(work);
        self.stages.calls.return_from(stack_pointer);
        self.follow_focus();
    }

    #[inline(always)]
    pub fn forward(&mut self, work: Work) {
        self.stages.add_work(work);
        self.stages.calls.forward();
    }

    #[inline(always)]
    fn follow_focus(&mut self) {
        if self.stages.counts_only_in_focus {
            self.stages.update_counting(self.batch, self.symbols);
        }
    }

    /// Fetches a block's lines of code, but for those that are `done`. Takes the time, and returns the new time.
    #[inline(never)]
    fn fetch_lines(&mut self, filter: &mut Filter, block: u32, done: usize, now: u64) -> u64 {
        filter.times.now = now;
        for index in to_usize(&self.details.blocks[block as usize].lines).skip(done) {
            let line = self.details.lines[index];
            match filter.code_frame(line.number) {
                0 => self.fetch(filter, line),
                frame => filter.times.use_frame(frame),
            }
        }
        filter.times.now
    }

    /// This leaves the registers to the loop that settles the hits.
    #[inline(never)]
    fn run_step_out_of_line(&mut self, filter: &mut Filter, runs: u64, step: &mut Step, base: u64) {
        self.run_step(filter, runs, step, base);
    }

    /// Runs a step that the filter hasn't settled at a glance. `runs` is how many runs of its block have been counted.
    #[inline(always)]
    pub fn run_step(&mut self, filter: &mut Filter, runs: u64, step: &mut Step, base: u64) {
        let address = step.address(base);
        if address % LINE + step.last_offset() < LINE {
            self.run_within_line(filter, runs, step, address);
        } else if !hit_two_lines(filter, step, base) {
            self.run_across_lines(filter, runs, step, address);
        }
    }

    /// Only the first access of such a step can miss.
    #[inline(always)]
    fn run_within_line(&mut self, filter: &mut Filter, runs: u64, step: &mut Step, address: u64) {
        let owner = if filter.data_slot(address).data(address, false).is_some() {
            self.finish_within_line(filter, step, address, 0)
        } else {
            let owner = self.serve_access(filter, step.first_accessor, address + u64::from(step.first_offset));
            if step.is_one_access() { Some(owner) } else { self.finish_within_line(filter, step, address, 1) }
        };
        if owner != Some(step.expected) {
            self.change_data(runs, step, address, owner);
        }
    }

    /// This is a quicker way to do what [`run_accesses`](Self::run_accesses) does.
    #[inline(always)]
    fn finish_within_line(&mut self, filter: &mut Filter, step: &Step, address: u64, done: usize) -> Option<DataId> {
        let slot = filter.data_slot(address);
        match slot.data(address, false) {
            Some(owner) if slot.data(address, step.stores()).is_some() || self.make_writable(filter, address) => {
                filter.times.use_frame(slot.frame);
                Some(owner)
            }
            _ => self.run_accesses(filter, step, address, done),
        }
    }

    #[inline(never)]
    fn run_across_lines(&mut self, filter: &mut Filter, runs: u64, step: &mut Step, address: u64) {
        let owner = self.run_accesses(filter, step, address, 0);
        if owner != Some(step.expected) {
            self.change_data(runs, step, address, owner);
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

    /// Counts a step for the data at its address from now on. `owner` is that of the address's granule, if it is known.
    #[inline(never)]
    fn change_data(&mut self, runs: u64, step: &mut Step, address: u64, owner: Option<DataId>) {
        let data = self.stages.data_at(address + self.address_space, owner, self.symbols);
        self.details.count_step_for(step.number(), data, runs);
        // In a granule that variables share, only a fixed address is sure to stay with the same one.
        let is_sure = step.fits_in_line() && (owner != Some(DataId::SEVERAL) || step.has_fixed_address());
        step.expect(owner.filter(|_| is_sure).unwrap_or(DataId::UNKNOWN));
    }

    /// Makes the accesses of a step, but for those that are `done`. Returns the owner of the granule at its address, if that
    /// has come up.
    #[inline(never)]
    fn run_accesses(&mut self, filter: &mut Filter, step: &Step, address: u64, done: usize) -> Option<DataId> {
        let mut owner = None;
        for position in to_usize(&self.details.steps[step.number()].accesses).skip(done) {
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
        owner
    }

    /// Makes an access that lies within one line. Returns the owner of its granule.
    #[inline(always)]
    fn access(&mut self, filter: &mut Filter, accessor: Accessor, own_address: u64) -> DataId {
        let slot = filter.data_slot(own_address);
        let Some(data) = slot.data(own_address, accessor.reference == Reference::Store) else {
            return self.serve_access_out_of_line(filter, accessor, own_address);
        };
        filter.times.use_frame(slot.frame);
        data
    }

    /// Makes an access of any length. It counts the parts from the first of the kind `counted` on.
    #[inline(never)]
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

    pub fn access_in_batch(&mut self, accessor: Accessor, address: u64, bytes: u32) {
        self.push_parts(accessor, address, bytes, |executor, address| {
            let attribution = executor.stages.attribution(accessor, address, None, executor.symbols);
            executor.stages.count_access(attribution);
            attribution
        });
    }

    /// Adds an access that lies within one line to the batch. The earlier ones must have their sites.
    #[inline(always)]
    pub fn push_part(&mut self, accessor: Accessor, address: u64, part: Part, attribution: Attribution) {
        if !self.batch.has_room_for(part) {
            self.stages.flush(self.batch, part, self.symbols);
        }
        self.stages.attribute(self.batch.length(), attribution);
        self.batch.push_marked_part(accessor, address, part);
    }

    fn push_parts(
        &mut self,
        accessor: Accessor,
        address: u64,
        bytes: u32,
        mut attribution: impl FnMut(&mut Self, u64) -> Attribution,
    ) {
        self.stages.resolve_sites(self.batch, self.symbols);
        for (address, accessor, part) in self.batch.parts(accessor, address, bytes) {
            if !self.batch.has_room_for(part) {
                self.stages.flush(self.batch, part, self.symbols);
            }
            let address = (address & OWN_ADDRESS) + self.address_space;
            let attribution = attribution(self, address);
            self.stages.attribute(self.batch.length(), attribution);
            self.batch.push_marked_part(accessor, address, part);
        }
    }
}
