//! Writes the translation of one block.
//!
//! The program's instructions are copied as they are. Around them, a block needs one register for the thread's position
//! and one for sums. It finds both ready in [`POSITION`] and [`SCRATCH`], and borrows others only if the program uses
//! those. Nothing that is added changes a flag that the program will read. Calls push the program's own return
//! addresses, so unwinding works as usual.
//!
//! A trace can be left at each of its conditional jumps. What has run by then is a block with a number of its own, so a
//! record's header is written last.

mod capture;
mod checks;
mod transfer;

use std::mem::offset_of;

use iced_x86::Mnemonic;
use tilewright_assembler::{Assembler, Condition, Memory, Width};

use super::context::{Context, Mode, POSITION, Reason, SCRATCH};
use super::linkage::{Checkpoint, Output, Registers, saved};
use super::operands::{in_context, in_record};
use super::relocate::Relative;
use crate::block::{Exit, ResultPlace};
use crate::channel::RunHeader;
use crate::decode::{Gpr, GprSet, Plan, Source, Special, Step};
use crate::program::Size;

const CURSOR: usize = offset_of!(Context, control.cursor);
/// The ring's lines are in the cache of the core that last read them. They are prefetched this far ahead of the stores.
const PREFETCH_WORDS: usize = 256;

/// Whether the program can change a block without a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mutability {
    Constant,
    Writable,
}

/// A block to translate, and how.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub mode: Mode,
    pub plan: &'a Plan,
    /// It has the plan's code and no more.
    pub source: Source<'a>,
    pub mutability: Mutability,
    /// The number of the block that ends at the first side exit. The others follow, and then the whole block's.
    pub first_number: u32,
    /// A return wipes its address from the stack, so that a scan of the stack finds only the calls that are still open.
    pub wipes_return_address: bool,
    /// The block starts a watched function of this size.
    pub watched_size: Option<Size>,
    /// A call with [`ResultPlace::Memory`] returns to the block.
    pub follows_storing_call: bool,
    /// The block ends with an atomic instruction whose outcome the program ignores, so it waits for no other thread.
    pub is_blind: bool,
}

/// The parts of the code cache that a block refers to.
#[derive(Clone, Copy)]
pub(super) struct Landmarks {
    /// The mode's table of landing pads.
    pub table: u64,
    /// For a hash of an address, the stamp of the last atomic instruction there.
    pub stamps: u64,
}

/// A jump out of the middle of a trace. Its code comes after the trace's.
struct SideExit {
    jump_end: u64,
    target: u64,
    instructions: usize,
    words: usize,
    registers: Registers,
}

pub(super) struct BlockWriter<'a> {
    output: &'a mut Output,
    landmarks: Landmarks,
    request: Request<'a>,
    plan: &'a Plan,
    registers: Registers,
    temporary: Gpr,
    /// The words of the record so far, without its header.
    words: usize,
}

impl Registers {
    fn between_blocks() -> Self {
        let mut borrowed = GprSet::default();
        [POSITION, SCRATCH].into_iter().for_each(|register| borrowed.insert(register));
        Self { borrowed, unchanged: GprSet::default(), position: POSITION }
    }

    /// Puts the registers as they are between blocks. An indirect branch's `target` goes to [`SCRATCH`].
    fn restore(self, code: &mut Assembler, target: Option<Gpr>) {
        let kept = Self::between_blocks().borrowed;
        for register in kept.iter().filter(|&register| !self.borrowed.union(self.unchanged).contains(register)) {
            code.store(saved(register), register);
        }
        code.copy(POSITION, self.position);
        target.inspect(|&target| code.copy(SCRATCH, target));
        for register in self.borrowed.iter().filter(|&register| !kept.contains(register)) {
            code.load(register, saved(register));
        }
    }
}

impl<'a> BlockWriter<'a> {
    pub fn new(output: &'a mut Output, landmarks: Landmarks, request: Request<'a>) -> Self {
        let registers = Registers::between_blocks();
        Self { output, landmarks, request, plan: request.plan, registers, temporary: SCRATCH, words: 0 }
    }

    pub fn write(mut self) {
        if self.request.mutability == Mutability::Writable {
            self.check_code();
        }
        if self.request.follows_storing_call {
            self.check_storing_call(Reason::Stored, -8, Condition::EQUAL);
        }
        match (self.request.mode, self.request.source.watched.zip(self.request.watched_size)) {
            (Mode::Counting, Some((point, size))) => self.check_size(size, point.arguments),
            (Mode::Recording, Some((point, _))) if point.call.result_place == ResultPlace::Memory => {
                self.check_storing_call(Reason::StoringCall, 0, Condition::ABOVE)
            }
            _ => {}
        }
        let loop_start = self.enter();
        if self.request.mode == Mode::Counting {
            // Here the addition doesn't come between a comparison and its jump, which processors fuse.
            self.count(self.plan.steps.len() as i32);
        }
        let mut side_exits = Vec::new();
        for (position, step) in self.plan.steps.iter().enumerate() {
            if let Some(used) = step.segment.filter(|_| position > 0) {
                std::mem::replace(&mut self.registers, Registers::between_blocks()).restore(&mut self.output.hot, None);
                self.choose_registers(used);
            }
            self.load_kept(step.inputs);
            self.capture_all(&self.plan.captures[step.before.clone()]);
            match self.plan.steps.get(position + 1) {
                Some(next) if step.instruction.is_jcc_short_or_near() => {
                    side_exits.push(self.pass_branch(step, next, position + 1));
                }
                Some(_) if step.instruction.is_jmp_short_or_near() => {}
                None if self.plan.block.exit != Exit::FallThrough => self.start_transfer(step),
                _ => self.copy(step),
            }
            self.note_written(step.outputs);
            self.capture_all(&self.plan.captures[step.after.clone()]);
        }
        // A trap such as `int3` is reported after its instruction.
        self.checkpoint(self.plan.last().next_ip(), self.plan.bytes());
        self.advance(side_exits.len(), self.plan.steps.len(), self.plan.special.is_some());
        self.finish_transfer(loop_start);
        for (index, exit) in side_exits.into_iter().enumerate() {
            self.output.hot.land(exit.jump_end);
            (self.registers, self.words) = (exit.registers, exit.words);
            self.advance(index, exit.instructions, false);
            self.registers.restore(&mut self.output.hot, None);
            self.output.link(None, exit.target);
        }
    }

    /// Checks the limit and sets up the registers. Returns where the block starts again, if it branches to itself.
    fn enter(&mut self) -> Option<u64> {
        let used = self.plan.steps[0].segment.expect("the first step starts a segment");
        if self.plan.branches_to_start()
            && self.plan.last_segment == 0
            && self.request.mutability == Mutability::Constant
        {
            // The registers stay as they are for the whole loop.
            self.choose_registers(used);
            self.load_kept(used);
            self.note_written(used);
            self.borrow(self.temporary);
            let loop_start = self.output.hot.here();
            self.check_limit();
            return Some(loop_start);
        }
        if self.request.mode == Mode::Recording || self.plan.can_close_cycle() {
            self.check_limit();
        }
        self.choose_registers(used);
        None
    }

    /// Moves out of the way of the registers that a segment uses.
    fn choose_registers(&mut self, used: GprSet) {
        let mut free = [POSITION, SCRATCH].into_iter().chain(used.unused()).filter(|&it| !used.contains(it));
        let position = free.next().expect("a segment leaves two registers unused");
        self.temporary = free.find(|&it| it != position).expect("a segment leaves two registers unused");
        self.registers.position = self.borrow(position);
        self.output.hot.copy(position, POSITION);
    }

    /// Gives the program its own [`POSITION`] and [`SCRATCH`], if they are among `wanted` and it hasn't got them yet.
    fn load_kept(&mut self, wanted: GprSet) {
        for register in [POSITION, SCRATCH] {
            if wanted.contains(register) && self.registers.borrowed.contains(register) {
                self.give_back(register);
                self.registers.unchanged.insert(register);
            }
        }
    }

    fn note_written(&mut self, written: GprSet) {
        for register in [POSITION, SCRATCH].into_iter().filter(|&register| written.contains(register)) {
            self.registers.borrowed.remove(register);
            self.registers.unchanged.remove(register);
        }
    }

    fn borrow(&mut self, register: Gpr) -> Gpr {
        if !self.registers.borrowed.contains(register) {
            self.output.hot.store(saved(register), register);
            self.registers.borrowed.insert(register);
        }
        register
    }

    /// Borrows one of the first eight registers for a moment. It is none of `avoided`.
    fn borrow_another(&mut self, avoided: GprSet) -> Gpr {
        let is_free = |&register: &Gpr| register != self.temporary && register != self.registers.position;
        self.borrow(avoided.unused().find(is_free).filter(|it| it.is_legacy()).expect("one of seven is free"))
    }

    fn give_back(&mut self, register: Gpr) {
        self.output.hot.load(register, saved(register));
        self.registers.borrowed.remove(register);
    }

    fn checkpoint(&mut self, pc: u64, bytes_done: usize) {
        self.output.checkpoints.push(Checkpoint {
            offset_in_cache: (self.output.hot.here() - self.output.base) as u32,
            bytes_done: bytes_done as u16,
            distance: pc.wrapping_sub(self.plan.start()) as i16,
            registers: self.registers,
        });
    }

    fn checkpoint_before(&mut self, step: &Step) {
        self.checkpoint(step.instruction.ip(), step.bytes.start);
    }

    /// Publishes the record of the block that ends at this exit, or takes back the count of what hasn't run.
    fn advance(&mut self, exit: usize, instructions: usize, is_special: bool) {
        let (hot, position) = (&mut self.output.hot, self.registers.position);
        match self.request.mode {
            Mode::Recording => {
                let header = RunHeader::new(self.request.first_number + exit as u32, self.words, is_special);
                hot.store_constant(Width::Bits64, in_record(position, 0), header.0 as i32);
                hot.prefetch_for_store(in_record(position, PREFETCH_WORDS));
                hot.lea(position, Memory::at(position, 8 * (1 + self.words) as i32));
                hot.store(in_context(CURSOR), position);
            }
            Mode::Counting => self.count(instructions as i32 - self.plan.steps.len() as i32),
        }
    }

    fn count(&mut self, instructions: i32) {
        if instructions != 0 {
            self.output.hot.lea(self.registers.position, Memory::at(self.registers.position, instructions));
        }
    }

    fn bytes_of(&self, step: &Step) -> &'a [u8] {
        &self.request.source.code[step.bytes.clone()]
    }

    fn copy(&mut self, step: &Step) {
        let bytes = self.bytes_of(step);
        if let Some(displacement) = step.relative_displacement {
            self.copy_relative(
                step,
                Relative { bytes, displacement, target: step.instruction.ip_rel_memory_address() },
            );
        } else {
            self.checkpoint_before(step);
            self.output.hot.bytes(bytes);
        }
        if step.instruction.mnemonic() == Mnemonic::Wrfsbase {
            let base = self.borrow(self.temporary);
            self.output.hot.read_fs_base(base);
            self.output.hot.store(in_context(offset_of!(Context, fs_base)), base);
        }
    }

    fn copy_relative(&mut self, step: &Step, relative: Relative) {
        if let Some(bytes) = relative.moved_to(self.output.hot.here()) {
            self.checkpoint_before(step);
            return self.output.hot.bytes(&bytes);
        }
        let holds_stamp = self.plan.special == Some(Special::Atomic) && !step.after.is_empty();
        let uses_temporary = self.temporary.is_legacy() && !holds_stamp;
        let pointer = if uses_temporary { self.borrow(self.temporary) } else { self.borrow_another(step.registers) };
        self.output.hot.constant(pointer, relative.target);
        self.checkpoint_before(step);
        self.output.hot.bytes(&relative.through(pointer));
        if !uses_temporary {
            self.give_back(pointer);
        }
    }
}
