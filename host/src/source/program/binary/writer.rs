//! Takes what the recorder has seen, and writes it to the model's stream.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tilewright_core::cache::{Maintenance, Scope};
use tilewright_model::stream::{BlockId, CacheOperation, Counting, Event, Flow, Recorded};
use tilewright_model::{Analysis, Callers, Error, Pipeline};
use tilewright_recorder::{
    self as recorder, BlockNumber, Frame, ProcessId, Purpose, ResultPlace, Runs, ThreadId, Visitor,
};

use super::allocations::{Effect, OpenCall, Watched};
use super::code::{self, Code, Definer, Entry, Extras, Return};
use super::heap::{Heap, HeapBlock};
use super::memory::Memory;
use super::sampling::{Sampler, resident_bytes};
use crate::source::program::processes::AddressSpace;
use crate::source::program::toolchain;

/// No allocator can give more than a process has addresses for.
const MOST_BYTES: u64 = 1 << 47;

#[derive(Clone, Copy)]
struct Thread {
    /// Its number in the model. Those of the recorder start afresh with each program that Cargo runs.
    number: u64,
    core: usize,
    allocating: Option<OpenCall>,
    /// The call of an allocator that has just returned, and that gives its block through a pointer.
    storing: Option<OpenCall>,
    purpose: Purpose,
}

struct Process {
    pid: u32,
    space: AddressSpace,
}

/// The memory that one process has, or that a parent shares with its child after `vfork`.
#[derive(Default)]
struct Space {
    processes: usize,
    heap: Heap,
    /// Whether a burst of a sampled run has started in it, after the first.
    has_had_burst: bool,
}

/// What a recording has shown beside its counts.
#[derive(Default)]
pub struct Observations {
    pub threads: u64,
    pub gaps: Vec<String>,
    pub has_pinned_seeds: bool,
    pub has_drawn_randomness: bool,
    /// Whether any code was built for the compiled recorder.
    pub has_instrumented_code: bool,
}

pub struct Writer {
    pipeline: Pipeline,
    memory: Memory,
    code: Code,
    sampler: Option<Sampler>,
    thread: Thread,
    thread_id: Option<ThreadId>,
    process_id: ProcessId,
    space: AddressSpace,
    /// The threads other than the current one.
    waiting: FxHashMap<ThreadId, Thread>,
    /// How many threads each core has.
    loads: Vec<usize>,
    processes: FxHashMap<ProcessId, Process>,
    spaces: FxHashMap<AddressSpace, Space>,
    spaces_made: u64,
    /// Whether the current thread is the first of a process that was forked.
    is_forked: bool,
    pub observations: Observations,
}

impl Writer {
    pub fn new(pipeline: Pipeline, cores: usize, code: Code, sampler: Option<Sampler>) -> Self {
        Self {
            pipeline,
            memory: Memory::default(),
            code,
            sampler,
            thread: Thread {
                number: 0,
                core: 0,
                allocating: None,
                storing: None,
                purpose: Purpose::Sample { number: 0 },
            },
            thread_id: None,
            process_id: ProcessId(0),
            space: AddressSpace::of_process(0),
            waiting: FxHashMap::default(),
            loads: vec![0; cores],
            processes: FxHashMap::default(),
            spaces: FxHashMap::default(),
            spaces_made: 0,
            is_forked: false,
            observations: Observations::default(),
        }
    }

    /// The processes that are still running.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.processes.values().map(|process| process.pid)
    }

    pub fn instructions_run(&self) -> u64 {
        self.pipeline.instructions_run()
    }

    pub fn check(&mut self) -> Result<(), Error> {
        self.pipeline.check()
    }

    /// Forgets the threads and processes that a recording has left running, so that another can follow it.
    pub fn end_recording(&mut self) {
        self.processes.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.end_process(id));
        self.waiting.clear();
        self.loads.fill(0);
        self.thread_id = None;
        self.sampler.iter_mut().for_each(Sampler::start_program);
    }

    pub fn sampler(&self) -> Option<&Sampler> {
        self.sampler.as_ref()
    }

    pub fn has_hidden_blocks(&self) -> bool {
        let allocator = &self.code.inlined_allocator;
        if self.sampler.is_some() { allocator.hides_blocks_of_sample() } else { allocator.hides_blocks() }
    }

    /// Also returns the share of the run that was counted, if it was sampled.
    pub fn finish(mut self) -> Result<(Analysis, Option<f64>), Error> {
        let share = self.sampler.as_mut().map(|sampler| sampler.share(self.pipeline.instructions_run()));
        self.pipeline.scale_counts(share.map_or(1.0, f64::recip));
        let catalogue = self.memory.processes.catalogue.finish();
        Ok((self.pipeline.finish(&mut self.memory, catalogue)?, share))
    }

    #[inline]
    fn send(&mut self, event: Event) {
        // Only a change of core can fail, and threads are given only cores that the machine has.
        _ = self.pipeline.stream(&mut self.memory).event(event);
    }

    #[inline]
    fn run_block(&mut self, block: BlockId, values: &[u64]) {
        // This fails only if the program has overwritten the recorder's memory, which the recorder then reports.
        _ = self.pipeline.stream(&mut self.memory).run(block, values);
    }

    #[inline]
    fn follow_sampler(&mut self) {
        if let Some(sampler) = &mut self.sampler {
            let counting = sampler.counting(self.pipeline.instructions_run(), self.thread.purpose);
            self.send(Event::Counting(counting));
        }
    }

    /// Notes a call of an allocator, if that is what a block starts.
    #[inline]
    fn look_for_call(&mut self, entry: Entry, values: &[u64]) {
        if let Some(watched) = self.code.extras(entry).and_then(|extras| extras.watched)
            && let Some(&[ref arguments @ .., stack_pointer]) = values.first_chunk::<5>()
        {
            self.call_allocator(watched, *arguments, stack_pointer, self.pipeline.callers_of_next());
        }
    }

    /// Runs a block that may need more than that.
    #[inline(never)]
    fn run_entry(&mut self, entry: Entry, values: &[u64]) {
        let Some(&Extras { further_parts, ref maintenance, .. }) = self.code.extras(entry) else {
            return self.run_block(entry.block(), values);
        };
        let maintenance = maintenance.clone();
        self.look_for_call(entry, values);
        (0..=further_parts).for_each(|part| self.run_block(BlockId(entry.block().0 + part), values));
        for (operation, address) in maintenance {
            let address = self.space.address(code::resolve(address, values).unwrap_or(0));
            self.send(Event::Maintain(CacheOperation::Data(operation, Scope::Range { address, bytes: 1 })));
        }
        self.look_for_return(entry, values);
    }

    /// Notes the return from an allocator, if that is what a block has ended with.
    #[inline]
    fn look_for_return(&mut self, entry: Entry, values: &[u64]) {
        if let Some(call) = self.thread.allocating
            && let Some(Return { stack_pointer, result }) = self.code.extras(entry).and_then(|extras| extras.returns)
            && let Some(stack_pointer) = code::resolve(stack_pointer, values).filter(|&it| it >= call.stack_pointer)
        {
            self.thread.allocating = None;
            match call.result_place {
                _ if stack_pointer != call.stack_pointer => {}
                ResultPlace::Register => self.finish_call(call, values.get(usize::from(result)).copied().unwrap_or(0)),
                ResultPlace::Memory => self.thread.storing = Some(call),
            }
        }
    }

    fn call_allocator(&mut self, watched: Watched, arguments: [u64; 4], stack_pointer: u64, callers: Callers) {
        let Watched { effect, result_place } = watched;
        let is_nested = self.thread.allocating.is_some_and(|outer| stack_pointer <= outer.stack_pointer);
        match effect {
            Effect::Throw => self.thread.allocating = None,
            // An allocator that keeps vectors of its own has called a watched function for them all the same.
            _ if is_nested => self.code.inlined_allocator.note_allocation(self.pipeline.calls()),
            Effect::Free => self.free(arguments[0]),
            // Whichever of these two isn't the block is an alignment or a static variable, and so frees nothing.
            Effect::FreeAsMethod => arguments[..2].iter().for_each(|&address| self.free(address)),
            Effect::Allocate(_) | Effect::AllocateWords | Effect::Reallocate(_) => {
                let replaced = matches!(effect, Effect::Reallocate(_)).then_some(arguments[0]);
                replaced.into_iter().for_each(|address| self.heap().start_move(address));
                self.code.inlined_allocator.note_allocation(self.pipeline.calls());
                let data = self.memory.processes.catalogue.allocated_by(callers, self.pipeline.users_calls());
                let bytes = effect.bytes(arguments);
                self.thread.allocating = Some(OpenCall { stack_pointer, bytes, data, replaced, result_place });
            }
        }
    }

    /// Takes the result of an allocator's call, which is 0 if it has failed.
    fn finish_call(&mut self, call: OpenCall, result: u64) {
        if let Some(address) = call.replaced
            && self.heap().end_move(address)
            && (result != 0 || call.bytes == 0)
        {
            self.free(address);
        }
        if result != 0 {
            self.allocate(result, HeapBlock { bytes: call.bytes, data: call.data });
        }
    }

    fn heap(&mut self) -> &mut Heap {
        &mut self.spaces.entry(self.space).or_default().heap
    }

    fn allocate(&mut self, address: u64, block: HeapBlock) {
        if block.bytes >= MOST_BYTES || address >= MOST_BYTES {
            return;
        }
        let addresses = self.space.range(address..address + block.bytes);
        if let Some(old) = self.heap().insert(address, block) {
            self.release(address, old);
        }
        // Between two bursts, small blocks are freed unseen, and would hide parts of a large one that takes their place.
        if self.thread.purpose == Purpose::WatchedCall {
            self.send(Event::Unmap(addresses.clone()));
        }
        self.memory.processes.catalogue.allocate(block.data, block.bytes);
        self.send(Event::Allocate { addresses, data: block.data });
    }

    fn free(&mut self, address: u64) {
        if let Some(block) = self.heap().remove(address) {
            self.release(address, block);
        }
    }

    fn release(&mut self, address: u64, block: HeapBlock) {
        self.memory.processes.catalogue.free(block.data, block.bytes);
        self.send(Event::Free(self.space.range(address..address + block.bytes)));
    }

    fn owners_have_changed(&mut self, addresses: Range<u64>) {
        self.send(Event::Unmap(self.space.range(addresses)));
    }

    /// Gives the current process memory of its own, which starts as a copy of `parent` if that is given.
    fn start_space(&mut self, parent: Option<AddressSpace>) {
        let mut numbers = (self.spaces_made..).map(AddressSpace::of_process).take(1 << 16);
        let space = numbers.find(|space| !self.spaces.contains_key(space)).unwrap_or(self.space);
        self.spaces_made += 1;
        self.memory.start(space, parent);
        self.enter_space(space);
        let inherited: Vec<_> =
            parent.and_then(|it| self.spaces.get(&it)).into_iter().flat_map(|it| it.heap.blocks()).collect();
        inherited.into_iter().for_each(|(address, block)| self.allocate(address, block));
    }

    fn enter_space(&mut self, space: AddressSpace) {
        self.space = space;
        self.spaces.entry(space).or_default().processes += 1;
        self.processes.entry(self.process_id).and_modify(|process| process.space = space);
        self.send(Event::AddressSpace(space.number()));
    }

    fn leave_space(&mut self, space: AddressSpace) {
        let Some(&mut Space { ref mut processes, ref heap, has_had_burst }) = self.spaces.get_mut(&space) else {
            return;
        };
        *processes = processes.saturating_sub(1);
        if *processes == 0 {
            heap.blocks().for_each(|(_, block)| self.memory.processes.catalogue.free(block.data, block.bytes));
            self.spaces.remove(&space);
            self.send(Event::Unmap(space.whole()));
            self.memory.end(space);
            // Its lines would keep the last level full, so that the next process could not be presumed to have warmed it.
            if has_had_burst {
                let Range { start, end } = space.whole();
                let lines = Scope::Range { address: start, bytes: end - start };
                self.send(Event::Maintain(CacheOperation::Data(Maintenance::Invalidate, lines)));
            }
        }
    }

    fn end_process(&mut self, id: ProcessId) {
        self.processes.remove(&id).into_iter().for_each(|process| self.leave_space(process.space));
    }

    fn start_thread(&mut self, parent: Option<ThreadId>, stack_pointer: u64) {
        let is_forked = std::mem::take(&mut self.is_forked);
        if let Some(parent) = parent.and_then(|parent| self.waiting.get(&parent)).copied() {
            self.thread.purpose = parent.purpose;
            self.send(Event::Flow(if is_forked {
                Flow::ForkedFrom(parent.number)
            } else {
                Flow::StartedBy(parent.number)
            }));
            self.follow_sampler();
        }
        if let Some(stack) = self.memory.stack_below(self.space, stack_pointer).filter(|_| !is_forked) {
            self.memory.add_stack(self.space, &stack);
            self.owners_have_changed(stack);
        }
    }

    /// Makes the calls that the thread is inside again, without counting them.
    fn start_burst(&mut self, stack: &[Frame], purpose: Purpose) {
        (self.thread.purpose, self.thread.allocating) = (Purpose::WatchedCall, None);
        self.follow_sampler();
        self.send(Event::Counting(Counting::Off));
        if matches!(purpose, Purpose::Sample { number: 1.. })
            && let Some(resident_bytes) = resident_bytes(self.processes.values().map(|process| process.pid))
        {
            self.spaces.entry(self.space).or_default().has_had_burst = true;
            self.send(Event::Unrecorded { resident_bytes });
        }
        self.send(Event::Flow(Flow::LeaveAllCalls));
        for frame in stack {
            let definer = &mut Definer { pipeline: &mut self.pipeline, memory: &mut self.memory, space: self.space };
            let block = self.code.call_of(frame, definer);
            self.run_block(block, &[frame.stack_pointer]);
        }
        self.thread.purpose = purpose;
        self.follow_sampler();
    }
}

impl Visitor for Writer {
    fn switch_to(&mut self, id: ThreadId, process: ProcessId) {
        self.waiting.extend(self.thread_id.replace(id).map(|previous| (previous, self.thread)));
        self.thread = self.waiting.remove(&id).unwrap_or_else(|| {
            let core = (0..self.loads.len()).min_by_key(|&core| self.loads[core]).unwrap_or(0);
            self.loads[core] += 1;
            self.observations.threads += 1;
            let (number, purpose) = (self.observations.threads, Purpose::Sample { number: 0 });
            Thread { number, core, allocating: None, storing: None, purpose }
        });
        if std::mem::replace(&mut self.process_id, process) != process
            && let Some(space) = self.processes.get(&process).map(|process| process.space)
        {
            self.space = space;
            self.send(Event::AddressSpace(space.number()));
        }
        self.send(Event::Core(self.thread.core));
        self.send(Event::Flow(Flow::Thread(self.thread.number)));
        self.follow_sampler();
    }

    fn define(&mut self, number: BlockNumber, block: &recorder::Block) {
        let definer = &mut Definer { pipeline: &mut self.pipeline, memory: &mut self.memory, space: self.space };
        self.code.define(number, block, definer);
    }

    fn run(&mut self, number: BlockNumber, values: &[u64]) {
        self.code.entry(number).into_iter().for_each(|entry| self.run_entry(entry, values));
    }

    #[inline(never)]
    fn run_all(&mut self, runs: &mut Runs<'_>) {
        const { assert!(Runs::COUNT_BITS == Recorded::COUNT_BITS) };
        let mut next_block = None;
        loop {
            let &mut Runs { words, next, end, numbers, numbering } = runs;
            let stop_at_return = self.thread.allocating.map_or(u64::MAX, |call| call.stack_pointer);
            let mut recorded =
                Recorded { words, next, end, numbering, next_block: next_block.take(), stop_at_return, returned: None };
            let usual_block = |index: usize| self.code.entry(BlockNumber(*numbers.get(index)?))?.usual_block();
            // Only a block that isn't defined can fail, and each entry is that of one that is.
            _ = self.pipeline.stream(&mut self.memory).run_recorded(&mut recorded, &usual_block);
            runs.next = recorded.returned.unwrap_or(recorded.next);
            let Some((number, values)) = runs.next() else { return self.follow_sampler() };
            let Some(entry) = self.code.entry(number) else { continue };
            if recorded.returned.is_some() {
                self.look_for_return(entry, values);
            } else if self.code.extras(entry).is_some_and(Extras::is_one_block) {
                self.look_for_call(entry, values);
                (runs.next, next_block) = (recorded.next, Some(entry.block()));
            } else {
                self.run_entry(entry, values);
            }
        }
    }

    fn computed_access(&mut self, number: BlockNumber, access: usize, address: u64, bytes: u32) {
        let extras = self.code.entry(number).and_then(|entry| self.code.extras(entry));
        for &(_, accessor) in extras.iter().flat_map(|it| &it.computed).filter(|(position, _)| *position == access) {
            self.pipeline.stream(&mut self.memory).add_to_block(accessor, address, bytes);
        }
    }

    fn event(&mut self, event: recorder::Event) {
        use recorder::Event as Seen;
        match event {
            Seen::ProcessStart { parent, shares_memory, pid } => {
                let parent = parent.and_then(|parent| self.processes.get(&parent)).map(|parent| parent.space);
                self.processes.insert(self.process_id, Process { pid, space: self.space });
                self.is_forked = true;
                match parent.filter(|_| shares_memory) {
                    Some(shared) => self.enter_space(shared),
                    None => self.start_space(parent),
                }
            }
            Seen::ThreadStart { parent, stack_pointer } => self.start_thread(parent, stack_pointer),
            Seen::ThreadEnd => {
                self.loads[self.thread.core] = self.loads[self.thread.core].saturating_sub(1);
                self.thread_id = None;
                self.send(Event::Flow(Flow::ThreadEnd));
            }
            Seen::ProcessEnd(id) => self.end_process(id),
            Seen::Exec { stack, .. } => {
                self.leave_space(self.space);
                self.start_space(None);
                self.memory.add_stack(self.space, &stack);
                self.thread.allocating = None;
                self.send(Event::Flow(Flow::NewProgram));
            }
            Seen::Map(mapping) => {
                let file = mapping.file.as_ref().and_then(|file| file.path.file_name());
                self.observations.has_instrumented_code |= file.is_some_and(|name| name == toolchain::LIBRARY);
                let catalogue = &self.memory.processes.catalogue;
                let is_for_inlined_allocator = self.thread.allocating.is_none()
                    && self.pipeline.users_calls().any(|call| catalogue.is_in_rusts_allocator(call));
                if is_for_inlined_allocator {
                    self.code.inlined_allocator.note_mapping();
                }
                let asking = (self.thread.allocating.is_none() && !is_for_inlined_allocator).then_some(&self.pipeline);
                let changed = self.memory.map(self.space, &mapping, asking);
                self.owners_have_changed(changed);
            }
            Seen::HugePages(addresses) => self.send(Event::HugePages(self.space.range(addresses))),
            Seen::Unmap(addresses) => {
                let changed = self.memory.unmap(self.space, &addresses);
                self.owners_have_changed(changed);
            }
            Seen::Remap { from, to } => {
                self.memory.remap(self.space, &from, &to);
                [from, to].into_iter().for_each(|addresses| self.owners_have_changed(addresses));
            }
            Seen::SignalHandler { stack_pointer, .. } => self.send(Event::Flow(Flow::Interrupt { stack_pointer })),
            Seen::SignalReturn => self.send(Event::Flow(Flow::Resume)),
            Seen::Stored { block, call: Frame { stack_pointer, .. }, .. } => {
                if let Some(call) = self.thread.storing.take().filter(|call| call.stack_pointer == stack_pointer) {
                    self.finish_call(call, block);
                }
            }
            Seen::SeedPinned => self.observations.has_pinned_seeds = true,
            Seen::RandomnessDrawn => self.observations.has_drawn_randomness = true,
            Seen::Skipped { instructions } => self.sampler.iter_mut().for_each(|sampler| sampler.skip(instructions)),
            Seen::Burst { stack, purpose } => self.start_burst(&stack, purpose),
            Seen::Gap(gap) => {
                let (gaps, gap) = (&mut self.observations.gaps, gap.to_string());
                gaps.extend((!gaps.contains(&gap)).then_some(gap));
            }
            _ => {}
        }
    }
}
