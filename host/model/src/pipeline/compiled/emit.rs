//! Writes the code of a block, and the routines between blocks.
//!
//! What a block does on a hit is *hot* code. Each of its tests jumps to a stub in the *cold* code, which calls a function and
//! jumps back.

use std::mem::offset_of;

use tilewright_assembler::Arithmetic::{Add, And, Xor};
use tilewright_assembler::Width::{Bits32, Bits64};
use tilewright_assembler::{Assembler, Condition, FETCH_BYTES, Gpr, Memory};

use super::Entry;
use super::calls::{CallRoutines, DEPARTURE, Routine, SUBJECT};
use super::memory::{BYTES, CodeMemory, ENTRANCE};
use super::registers::{FILTER, KEPT, NEXT, NOW, SESSION, TAGGED_LASTS, WORK, field};
use super::session::Session;
use crate::attribute::{GRANULE, Landing, Scope};
use crate::pipeline::blocks::{DefinedBlock, Details, Ending, Runnable, Step, to_usize};
use crate::pipeline::execute::Executor;
use crate::pipeline::filter::{Filter, Slot};
use crate::stream::{BlockId, Recorded};

const COLD_START: u64 = BYTES / 2;
/// Accesses that lie further apart than this often reach into a second line, even if they haven't yet.
const MOST_BYTES_IN_ONE_LINE: u64 = 16;

pub(super) struct Emitter {
    memory: CodeMemory,
    hot: Assembler,
    cold: Assembler,
    calls: CallRoutines,
    /// The routine that goes on to the next execution. A copy in each block would be no quicker.
    dispatch: u64,
    has_room: bool,
}

impl Emitter {
    pub fn new() -> Option<Self> {
        let memory = CodeMemory::new()?;
        let [mut hot, cold] =
            [0, COLD_START].map(|start| Assembler { origin: memory.start() + start, code: Vec::new() });
        let dispatch = write_entrance_and_exit(&mut hot);
        let calls = CallRoutines::write(&mut hot);
        let mut emitter = Self { memory, hot, cold, calls, dispatch, has_room: true };
        emitter.publish().then_some(emitter)
    }

    pub fn memory(&self) -> &CodeMemory {
        &self.memory
    }

    pub fn has_room(&self) -> bool {
        self.has_room
    }

    fn publish(&mut self) -> bool {
        self.has_room &= self.hot.here() <= self.memory.start() + COLD_START
            && self.memory.take(&mut self.cold)
            && self.memory.take(&mut self.hot);
        self.has_room
    }

    pub fn exit(&self) -> u64 {
        self.memory.start()
    }

    /// Returns `None` if there is no room. The block's values must lie within `words`.
    pub fn compile(
        &mut self,
        id: BlockId,
        words: usize,
        runnable: &Runnable,
        executor: &Executor<'_>,
    ) -> Option<Entry> {
        let (block, entry) = (&runnable.blocks[id.0 as usize], self.hot.here());
        let counter = i32::try_from(size_of::<[u64; 2]>() * id.0 as usize).ok()?;
        // The offsets of its steps must fit in an instruction too.
        i32::try_from(size_of::<Step>() * block.steps.end as usize).ok()?;
        self.enter(block);
        self.fetch(id, executor.details);
        runnable.steps[to_usize(&block.steps)].iter().for_each(|step| self.run_step(step, executor.follows_misses));
        self.hot.load(Gpr::RAX, field!(counter));
        self.hot.increment_memory(Memory::at(Gpr::RAX, counter));
        self.hot.constant(Gpr::RAX, block.work.bits());
        self.hot.combine_with_register(Add, WORK, Gpr::RAX);
        self.leave(block);
        self.hot.lea(NEXT, Memory::at(NEXT, 8 * words as i32));
        self.hot.jump(self.dispatch);
        self.publish().then_some(Entry(entry))
    }

    fn enter(&mut self, block: &DefinedBlock) {
        if block.scope == Scope::STUB {
            return;
        }
        let call = |code: &mut Assembler, routine: Routine| {
            code.constant(SUBJECT, block.scope.bits().into());
            code.call(choose(routine, block));
        };
        self.hot.compare_with_bytes(field!(scope), &block.scope.bits().to_le_bytes());
        match block.landing {
            // A function's first block is nearly always reached from another function.
            Landing::Start => {
                self.hot.jump_if(Condition::EQUAL, self.hot.here());
                let skip = self.hot.here();
                call(&mut self.hot, self.calls.enter_at_start);
                self.hot.land(skip);
            }
            Landing::Middle => {
                self.hot.jump_if(Condition::NOT_EQUAL, self.cold.here());
                call(&mut self.cold, self.calls.enter_in_middle);
                self.cold.jump(self.hot.here());
            }
        }
    }

    fn fetch(&mut self, id: BlockId, details: &Details) {
        let lines = to_usize(&details.blocks[id.0 as usize].lines);
        for index in lines.clone() {
            let line = details.lines[index];
            // Lines in different sets can share a time.
            if index == lines.start || line.shares_set {
                self.hot.increment(NOW);
            }
            self.hot.load_quarter(Gpr::RAX, Memory::at(FILTER, Filter::offset_of_code(line.number)));
            self.hot.test(Gpr::RAX);
            self.hot.jump_if(Condition::EQUAL, self.cold.here());
            self.write_time();

            self.cold.copy(Gpr::RDI, SESSION);
            self.cold.constant(Gpr::RSI, index as u64);
            self.cold.copy(Gpr::RDX, NOW);
            self.call_for_time(Session::fetch as _);
        }
    }

    fn run_step(&mut self, step: &Step, follows_misses: bool) {
        let tagged_last = Memory::at(TAGGED_LASTS, (size_of::<u64>() * step.number()) as i32);
        let first = step.low_bits(0) as i32;
        match (step.value(), step.alignment_mask()) {
            (None, _) => {
                let slot = Memory::at(FILTER, first & Filter::SLOT_MASK);
                self.hot.load(Gpr::RAX, tagged_last);
                self.check_key(Gpr::RAX, slot, step);
                self.use_slot(slot);
            }
            (Some(index), Some(mask)) if may_cross_lines(step) => {
                let last_offset = step.last_offset() as i32;
                self.hot.load(Gpr::RAX, value(index));
                self.hot.lea_half(Gpr::RCX, Memory::at(Gpr::RAX, first));
                if mask != 0 {
                    self.hot.test_bits(Gpr::RCX, mask);
                    self.hot.jump_if(Condition::NOT_EQUAL, self.cold.here());
                }
                self.hot.lea_half(Gpr::RDX, Memory::at(Gpr::RCX, last_offset));
                let slots = [Gpr::RCX, Gpr::RDX].map(|low_bits| self.find_slot(low_bits));
                self.hot.combine(Add, Bits64, Gpr::RAX, tagged_last);
                self.hot.lea(Gpr::RSI, Memory::at(Gpr::RAX, -last_offset));
                self.check_key(Gpr::RSI, slots[0], step);
                self.check_key(Gpr::RAX, slots[1], step);
                slots.into_iter().for_each(|slot| self.use_slot(slot));
            }
            (Some(index), _) => {
                self.hot.load(Gpr::RAX, value(index));
                self.hot.lea_half(Gpr::RCX, Memory::at(Gpr::RAX, first));
                let slot = self.find_slot(Gpr::RCX);
                self.hot.combine(Add, Bits64, Gpr::RAX, tagged_last);
                self.check_key(Gpr::RAX, slot, step);
                self.use_slot(slot);
            }
        }
        let stub = &mut self.cold;
        match step.value() {
            Some(index) => load_sum(stub, Gpr::RCX, Some(index), first),
            None => stub.constant(Gpr::RCX, step.address(0)),
        }
        stub.constant(Gpr::R8, step.last_offset());
        stub.load(Gpr::RDI, field!(executor));
        stub.copy(Gpr::RSI, FILTER);
        stub.load(Gpr::RDX, field!(steps));
        stub.lea(Gpr::RDX, Memory::at(Gpr::RDX, (size_of::<Step>() * step.number()) as i32));
        stub.store(Memory::at(FILTER, offset_of!(Filter, times.now) as i32), NOW);
        self.call_for_time(Executor::step_runner(step, follows_misses) as _);
    }

    /// A slot is as long as a granule, so an address's low bits are its offset.
    fn find_slot(&mut self, low_bits: Gpr) -> Memory {
        const { assert!(size_of::<Slot>() as u64 == GRANULE) };
        self.hot.combine_with_constant(And, Bits32, low_bits, Filter::SLOT_MASK);
        Memory::indexed(FILTER, low_bits, 1)
    }

    /// Jumps to the stub that is written next, unless a slot has the line and the data of a tagged address.
    fn check_key(&mut self, tagged: Gpr, slot: Memory, step: &Step) {
        self.hot.combine(Xor, Bits64, tagged, slot.plus(offset_of!(Slot, key) as i32));
        self.hot.combine_with_constant(And, Bits64, tagged, step.key_mask().into());
        self.hot.jump_if(Condition::NOT_EQUAL, self.cold.here());
    }

    fn use_slot(&mut self, slot: Memory) {
        self.hot.load_quarter(Gpr::RAX, slot.plus(offset_of!(Slot, frame) as i32));
        self.hot.increment(NOW);
        self.write_time();
    }

    /// The frame is in `rax`.
    fn write_time(&mut self) {
        self.hot.store(Memory::indexed(FILTER, Gpr::RAX, 8).plus(offset_of!(Filter, times.of_frame) as i32), NOW);
    }

    /// Ends a stub with a call of a function that returns the time.
    fn call_for_time(&mut self, function: *const ()) {
        self.cold.constant(Gpr::RAX, function.expose_provenance() as u64);
        self.cold.call_to(Gpr::RAX);
        self.cold.copy(NOW, Gpr::RAX);
        self.cold.jump(self.hot.here());
    }

    fn leave(&mut self, block: &DefinedBlock) {
        match block.ending {
            Ending::Stay => {}
            Ending::Depart => self.hot.store_constant(Bits32, field!(departure), block.departure.bits() as i32),
            Ending::Call => {
                self.load_stack_pointer(SUBJECT, block);
                self.hot.constant(DEPARTURE, block.departure.bits().into());
                self.hot.call(self.calls.call.quick);
            }
            Ending::Return => {
                self.load_stack_pointer(SUBJECT, block);
                self.hot.compare(Bits64, SUBJECT, field!(stop_at_return));
                self.hot.jump_if(Condition::ABOVE_OR_EQUAL, self.cold.here());
                self.cold.store(field!(returned), NEXT);
                self.cold.store(field!(end), NEXT);
                self.cold.jump(self.hot.here());
                self.hot.call(choose(self.calls.return_from, block));
            }
            Ending::Forward => self.hot.call(self.calls.forward),
        }
    }

    fn load_stack_pointer(&mut self, to: Gpr, block: &DefinedBlock) {
        load_sum(&mut self.hot, to, block.stack_value(), block.stack_displacement);
    }
}

/// Counting can start or stop only as a thread enters or leaves a block that is in focus. A stub may be part of one.
fn choose(routine: Routine, block: &DefinedBlock) -> u64 {
    if block.scope.is_in_focus() || block.scope == Scope::STUB { routine.general } else { routine.quick }
}

/// Whether it pays to look up both ends of a step.
fn may_cross_lines(step: &Step) -> bool {
    step.has_crossed_lines || (step.last_offset() >= MOST_BYTES_IN_ONE_LINE && !step.is_one_access())
}

/// Returns the routine that goes on to the next execution.
fn write_entrance_and_exit(code: &mut Assembler) -> u64 {
    let exit = code.here();
    let changing = [(NEXT, field!(next)), (NOW, field!(now)), (WORK, field!(work))];
    changing.into_iter().for_each(|(register, field)| code.store(field, register));
    // A seventh register keeps the stack aligned for calls.
    [Gpr::RAX].into_iter().chain(KEPT.into_iter().rev()).for_each(|register| code.pop(register));
    code.ret();

    code.align(ENTRANCE);
    KEPT.into_iter().chain([Gpr::RAX]).for_each(|register| code.push(register));
    code.copy(SESSION, Gpr::RDI);
    let fixed = [(FILTER, field!(filter)), (TAGGED_LASTS, field!(tagged_lasts))];
    changing.into_iter().chain(fixed).for_each(|(register, field)| code.load(register, field));
    code.jump_to(Gpr::RSI);

    code.align(FETCH_BYTES);
    let dispatch = code.here();
    write_dispatch(code, exit);
    dispatch
}

/// Jumps to the code for the next execution, or to the exit, which is also where the memory starts.
fn write_dispatch(code: &mut Assembler, exit: u64) {
    code.compare(Bits64, NEXT, field!(end));
    code.jump_if(Condition::ABOVE_OR_EQUAL, exit);
    code.prefetch_once(Memory::at(NEXT, 8 * Recorded::PREFETCH_WORDS as i32));
    code.load(Gpr::RAX, Memory::at(NEXT, 0));
    code.shift_right(Gpr::RAX, Recorded::COUNT_BITS as u8);
    code.compare(Bits64, Gpr::RAX, field!(link_count));
    code.jump_if(Condition::ABOVE_OR_EQUAL, exit);
    code.load(Gpr::RCX, field!(links));
    code.jump_through(Memory::indexed(Gpr::RCX, Gpr::RAX, size_of::<Entry>() as u8));
}

/// The value at a position of the current execution.
fn value(index: u8) -> Memory {
    Memory::at(NEXT, 8 * (1 + i32::from(index)))
}

/// Loads a value plus a displacement. Without a value, that is the displacement alone.
fn load_sum(code: &mut Assembler, to: Gpr, index: Option<u8>, displacement: i32) {
    match index {
        Some(index) => code.load(to, value(index)),
        None => code.constant(to, 0),
    }
    if displacement != 0 {
        code.lea(to, Memory::at(to, displacement));
    }
}
