//! Runs blocks: follows their calls, counts them, and passes their accesses to the simulator.
//!
//! On a usual machine, the hits in the first level stop at the [`Filter`]. The other accesses go on to
//! [`steps`](super::steps). A microcontroller's blocks run in [`mapped`](super::mapped). On any other machine, every access
//! goes into the batch.

use super::blocks::{BlockAccess, DefinedBlock, Details, Ending, Runnable, to_usize};
use super::filter::Filter;
use super::stages::Stages;
use super::witness::Witness;
use crate::attribute::{Attribution, Departure, Landing, Scope, Work};
use crate::stream::{Accessor, Batch, BlockId, Counting, OWN_ADDRESS, Part, Reference, Symbols, Values};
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
    /// Whether a TLB, a prefetcher or a witness must follow each miss of the first level.
    pub follows_misses: bool,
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
    Runnable { blocks, steps }: &mut Runnable,
    filter: &mut Filter,
    executor: &mut Executor<'_>,
) {
    let block = &blocks[id as usize];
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
            now = executor.run_step_out_of_line(filter, step, step.address(base));
        }
    }
    filter.times.now = now;
    executor.details.runs[id as usize][executor.stages.counting() as usize] += 1;
    *work += block.work;
    // A plain jump is too frequent for a branch of its own, which the host would often mispredict.
    executor.stages.calls.depart_if(block.ending == Ending::Depart, block.departure);
    if block.ending > Ending::Depart {
        executor.leave(block, values, work);
    }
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
        self.follow_focus();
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
