//! Where a source writes its run.

use std::fmt;
use std::ops::Range;

use super::blocks::{Blocks, CodeSite, Runnable};
use super::compiled::Compiled;
use super::execute::{Executor, run_filtered, run_in_batch};
use super::filter::Filter;
use super::mapped::MappedBlocks;
use super::recorded;
use super::results::Analysis;
use super::stages::Stages;
use super::witness::Witness;
use crate::attribute::{Callers, LINE, is_large};
use crate::stream::{
    ADDRESS_BITS, Accessor, Batch, Block, BlockId, Catalogue, Event, Instruction, LocationId, OWN_ADDRESS, Part,
    Recorded, Reference, Symbols, Values,
};
use crate::study::Error;

/// A run in progress. [`Simulation::pipeline`](super::Simulation::pipeline) starts one.
///
/// ```
/// use tilewright_model::stream::{Address, Block, Catalogue, LocationId, Reference};
/// use tilewright_model::Simulation;
///
/// let mut pipeline = Simulation::new(&["size=32K,ways=8,line=64".parse()?])?.pipeline()?;
/// // This block adds a structure's second field to its first.
/// let mut block = Block::default();
/// for (reference, displacement) in [(Reference::Load, 0), (Reference::Load, 8), (Reference::Store, 0)] {
///     let accessor = pipeline.define_accessor(reference, 8, LocationId(0));
///     block.accesses.push((accessor, Address::Supplied { index: 0, displacement }));
/// }
/// let mut no_symbols = ();
/// let mut stream = pipeline.stream(&mut no_symbols);
/// let block = stream.define_block(&block);
/// for element in 0..100 {
///     stream.run(block, &[16 * element])?;
/// }
/// let counts = pipeline.finish(&mut no_symbols, Catalogue::default())?.levels[0].counts;
/// assert_eq!((counts.accesses, counts.misses), (300, 25));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pipeline {
    batch: Batch,
    blocks: Blocks,
    compiled: Compiled,
    /// This is present if the machine has a memory map, and allows it.
    mapped: Option<Box<MappedBlocks>>,
    accessors: u32,
    /// An entry for each core that has run a block through a filter.
    cores: Vec<Core>,
    core: usize,
    address_space: u64,
    pub(super) stages: Box<Stages>,
}

struct Core {
    filter: Box<Filter>,
    witness: Option<Witness>,
}

impl Pipeline {
    pub(super) fn new(stages: Stages) -> Self {
        let mut batch = Batch::new(&stages.machine);
        stages.limit_batch(&mut batch);
        let (blocks, cores, stages) = (Blocks::new(&stages.machine), Vec::new(), Box::new(stages));
        let mapped = MappedBlocks::new(&stages).map(Box::new);
        Self {
            batch,
            blocks,
            compiled: Compiled::default(),
            mapped,
            accessors: 0,
            cores,
            core: 0,
            address_space: 0,
            stages,
        }
    }

    /// Describes an access that one line of source makes. Its size is taken to be from 1 to [`Accessor::MAX_BYTES`].
    pub fn define_accessor(&mut self, reference: Reference, bytes: u32, location: LocationId) -> Accessor {
        if let Some(sites) = &mut self.stages.sites {
            sites.define_accessor(location);
        }
        self.accessors += 1;
        Accessor::new(self.accessors - 1, reference, bytes)
    }

    /// Says that a location is in a library. What happens there is then also put down to the user's line that has called it.
    /// Call this before you define a block that uses the location.
    pub fn mark_library(&mut self, location: LocationId) {
        self.stages.calls.tree.mark_library(location);
    }

    /// Counts only the blocks that are [in focus](Block::is_in_focus), with all that they call and the threads that they
    /// start. Call this before the first access.
    pub fn count_only_in_focus(&mut self) {
        self.stages.counts_only_in_focus = true;
        self.stages.update_counting(&mut self.batch, &mut ());
    }

    /// Lends the pipeline out for writing. Give it the same `symbols` each time.
    #[inline(always)]
    pub fn stream<'a>(&'a mut self, symbols: &'a mut dyn Symbols) -> Stream<'a> {
        Stream { pipeline: self, symbols }
    }

    /// The calls through which the current thread has reached the function that it is in.
    pub fn callers(&self) -> Callers {
        self.stages.calls.tree.callers(self.stages.calls.context())
    }

    /// The same for the function that it has just called or jumped to, before that has run a block.
    pub fn callers_of_next(&self) -> Callers {
        self.stages.calls.callers_of_next()
    }

    /// The calls that lead to the function of [`callers_of_next`](Self::callers_of_next), innermost first.
    pub fn calls(&self) -> impl Iterator<Item = LocationId> {
        self.stages.calls.chain()
    }

    /// Those of the [`calls`](Self::calls) that are in the user's own code.
    pub fn users_calls(&self) -> impl Iterator<Item = LocationId> {
        self.calls().filter(|&from| !self.stages.calls.tree.is_library(from))
    }

    /// The instructions that have run so far, whether or not they were counted.
    pub fn instructions_run(&self) -> u64 {
        self.stages.instructions_run
    }

    /// Multiplies every count of the result by a factor, for a run of which only a sample was counted.
    pub fn scale_counts(&mut self, factor: f64) {
        self.stages.scale = factor;
    }

    /// Fails if a study has run out of memory. A long run should ask now and then, so that it can stop early.
    pub fn check(&mut self) -> Result<(), Error> {
        self.stages.check()
    }

    /// Completes the studies. Dirty lines stay in the caches, unless the stream has cleaned them.
    pub fn finish(mut self, symbols: &mut dyn Symbols, catalogue: Catalogue) -> Result<Analysis, Error> {
        self.stages.flush(&mut self.batch, Part::First, symbols);
        let add_runs = |block: usize, runs| self.blocks.details.blocks[block].unfiltered_runs += runs;
        let omitted = self.mapped.map(|mapped| mapped.finish(&mut self.stages, add_runs)).unwrap_or_default();
        self.stages.finish(&self.blocks, omitted, catalogue, symbols)
    }
}

/// The end of a [`Pipeline`] that a source writes to.
pub struct Stream<'a> {
    pipeline: &'a mut Pipeline,
    symbols: &'a mut dyn Symbols,
}

/// The pieces of a pipeline that run blocks.
struct Execution<'a> {
    executor: Executor<'a>,
    runnable: &'a mut Runnable,
    compiled: &'a mut Compiled,
    /// That of the current core, if the accesses go through the first level at once.
    filter: Option<&'a mut Filter>,
    mapped: Option<&'a mut MappedBlocks>,
}

impl Stream<'_> {
    /// Describes a block, so that it can be [run](Self::run).
    pub fn define_block(&mut self, block: &Block) -> BlockId {
        let Pipeline { blocks, stages, address_space, .. } = &mut *self.pipeline;
        let mut instructions = Vec::with_capacity(block.instructions.len());
        if let Some(sites) = &mut stages.sites {
            for &Instruction { address, location, .. } in &block.instructions {
                let address = address & OWN_ADDRESS;
                let site = sites.site_of_code(location, address + *address_space, self.symbols);
                instructions.push(CodeSite { address, site });
            }
        }
        if stages.studies_causes() {
            stages.excerpts.define(block);
        }
        blocks.define(block, instructions.into_iter())
    }

    #[inline(always)]
    fn execution(&mut self) -> Execution<'_> {
        let Pipeline {
            batch,
            blocks: Blocks { runnable, details, .. },
            compiled,
            mapped,
            cores,
            core,
            address_space,
            stages,
            ..
        } = &mut *self.pipeline;
        stages.limit_contexts(batch, self.symbols);
        let (mut filter, mut witness) = (None, None);
        if stages.access_at_once_if_possible(batch, self.symbols) {
            if *core >= cores.len() {
                add_cores(cores, *core, stages);
            }
            let core = &mut cores[*core];
            if core.filter.address_space != *address_space {
                core.filter.release_all();
                core.filter.address_space = *address_space;
            }
            while let Some(address) = stages.simulator.take_changed_line() {
                core.filter.release_line(address, &details.code_lines);
            }
            (filter, witness) = (Some(&mut *core.filter), core.witness.as_mut());
        }
        let executor = Executor {
            follows_misses: witness.is_some() || stages.has_first_prefetcher || stages.simulator.translates(),
            batch,
            stages,
            details,
            symbols: self.symbols,
            witness,
            core: *core,
            address_space: *address_space,
        };
        Execution {
            executor,
            runnable,
            compiled,
            filter,
            mapped: mapped.as_deref_mut().filter(|_| *address_space == 0),
        }
    }

    /// Executes a block, whose [`Address::Supplied`](crate::stream::Address::Supplied) accesses take their addresses from
    /// `values`.
    #[inline]
    pub fn run(&mut self, block: BlockId, values: &[u64]) -> Result<(), Error> {
        let supplied = values.len().min(u8::MAX.into());
        if self.pipeline.blocks.details.blocks.get(block.0 as usize).is_some_and(|it| supplied < it.values) {
            return Err(Error::Stream("a block lacks an address"));
        }
        self.run_all(std::iter::once((block, values)))
    }

    /// Executes blocks, each with its values. This is much quicker than a call of [`run`](Self::run) for each. It doesn't
    /// check that there are enough values, and takes another in place of one that is missing.
    #[inline]
    pub fn run_all(&mut self, mut executions: impl Iterator<Item = (BlockId, impl Values)>) -> Result<(), Error> {
        let Execution { mut executor, runnable, filter, mapped, .. } = self.execution();
        match (filter, mapped) {
            (Some(filter), _) => run_filtered(executions, runnable, filter, &mut executor),
            (None, Some(mapped)) => mapped.run(executions, runnable, &mut executor),
            (None, None) => executions.try_for_each(|(id, values)| run_in_batch(id, values, runnable, &mut executor)),
        }
    }

    /// Executes blocks as a recorder has written them, and moves `recorded` past those. This is the quickest way, because
    /// on x86-64 Linux it compiles the blocks that run often.
    ///
    /// `block_of` gives the block for a number of the source's. It stops the run at a number by giving none, and must then
    /// do so whenever the numbering is the same. It isn't always asked again about a number for which it has given a
    /// block.
    pub fn run_recorded(
        &mut self,
        recorded: &mut Recorded<'_>,
        block_of: &dyn Fn(usize) -> Option<BlockId>,
    ) -> Result<(), Error> {
        let Execution { mut executor, runnable, compiled, filter, .. } = self.execution();
        match filter {
            Some(filter) => recorded::run_filtered(recorded, block_of, runnable, filter, compiled, &mut executor),
            None => recorded::run_in_batches(recorded, block_of, runnable, &mut executor),
        }
    }

    /// Adds an access of the block that has just run, for an instruction that makes any number of them, such as a gather.
    pub fn add_to_block(&mut self, accessor: Accessor, address: u64, bytes: u32) {
        let Execution { mut executor, filter, .. } = self.execution();
        match filter {
            Some(filter) => executor.access_parts(filter, accessor, address, bytes, Part::First),
            None => executor.access_in_batch(accessor, address, bytes),
        }
    }

    /// Executes a block of one access.
    #[inline(always)]
    pub fn access(&mut self, accessor: Accessor, address: u64) {
        if !self.pipeline.batch.try_push(accessor, address) {
            push_slowly(self.pipeline, self.symbols, accessor, address, accessor.bytes());
        }
    }

    /// Makes an access of `bytes` bytes, whatever the accessor's own size. An empty access does nothing.
    #[inline(always)]
    pub fn access_range(&mut self, accessor: Accessor, address: u64, bytes: u32) {
        let batch = &mut self.pipeline.batch;
        if !(1..=Accessor::MAX_BYTES).contains(&bytes) || !batch.try_push(accessor.with_bytes(bytes), address) {
            push_slowly(self.pipeline, self.symbols, accessor, address, bytes);
        }
    }

    /// Makes the access that `read` gives for each item, until it gives none. Returns how many items that took.
    ///
    /// This is quicker than a call of [`access`](Self::access) for each.
    #[inline(always)]
    pub fn access_all<T>(&mut self, items: &[T], mut read: impl FnMut(&T) -> Option<(Accessor, u64)>) -> usize {
        let mut used = 0;
        loop {
            used += self.pipeline.batch.try_extend(&items[used..], &mut read);
            let Some((accessor, address)) = items.get(used).and_then(&mut read) else { return used };
            self.access(accessor, address);
            used += 1;
        }
    }

    /// Adds an event after the accesses so far. It fails only for a core that the machine doesn't have.
    #[inline]
    pub fn event(&mut self, event: Event) -> Result<(), Error> {
        let Pipeline { batch, mapped, cores, core, address_space, stages, .. } = &mut *self.pipeline;
        if let Some(mapped) = mapped {
            mapped.prepare_for(&event, stages, batch, self.symbols);
        }
        let mut forget = |addresses: &Range<u64>| cores.iter_mut().for_each(|core| core.filter.release_data(addresses));
        match &event {
            Event::Core(number) if *number < stages.machine.cores => *core = *number,
            Event::AddressSpace(number) => *address_space = u64::from(*number) << ADDRESS_BITS,
            Event::Allocate { addresses, .. } | Event::Free(addresses) if !is_large(addresses) => {
                // A program is about to use these lines, so they stay in the filters, with their new owners.
                let lines = addresses.start / LINE..addresses.end.div_ceil(LINE);
                stages.apply(event, batch, self.symbols)?;
                for Core { filter, .. } in cores {
                    for address in lines.clone().map(|line| line * LINE) {
                        filter.change_owners(address, || stages.line_at(address, self.symbols).owners);
                    }
                }
                return Ok(());
            }
            Event::Allocate { addresses, .. } | Event::Free(addresses) | Event::Unmap(addresses) => forget(addresses),
            Event::SymbolsWillChange => forget(&(0..u64::MAX)),
            _ => {}
        }
        stages.apply(event, batch, self.symbols)
    }
}

#[cold]
fn add_cores(cores: &mut Vec<Core>, last: usize, stages: &mut Stages) {
    for number in cores.len()..=last {
        let mut filter = Filter::new(&stages.machine);
        stages.simulator.start_use_times(number, &mut filter.times);
        cores
            .push(Core { filter, witness: stages.studies_causes().then(|| Witness::new(stages.excerpts.are_taken())) });
    }
}

/// Adds an access that needs splitting, or for which the batch must be emptied first.
#[cold]
#[inline(never)]
fn push_slowly(pipeline: &mut Pipeline, symbols: &mut dyn Symbols, accessor: Accessor, address: u64, bytes: u32) {
    let Pipeline { batch, stages, .. } = pipeline;
    if stages.leave_accesses_to_batches(batch, symbols) {
        for (number, Core { mut filter, .. }) in pipeline.cores.drain(..).enumerate() {
            filter.release_all();
            stages.simulator.end_use_times(number, &filter.times);
        }
    }
    batch.push(accessor, address, bytes, |batch, next| stages.flush(batch, next, symbols));
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("machine", &self.stages.machine).finish_non_exhaustive()
    }
}

impl fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("pipeline", &self.pipeline).finish_non_exhaustive()
    }
}
