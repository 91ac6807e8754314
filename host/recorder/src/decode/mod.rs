//! Turns machine code into the plan of a block: its description, and the values that each execution must record.
//!
//! A plan depends on nothing but the code and its address. The translator and the collector each make it for themselves.

mod accesses;
mod computed;
mod dataflow;
mod flags;
mod registers;

use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderError, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register, UsedRegister,
};

pub(crate) use computed::{Computed, MaskSource};
pub(crate) use flags::are_flags_dead_at;
pub(crate) use registers::{Gpr, GprSet, gpr_of};

use self::accesses::{AddressTracker, Operand};
use crate::block::{Access, AccessKind, Address, Block, Exit, Instruction, WatchedCall};
use crate::channel::MAX_VALUES;

pub(crate) const MAX_INSTRUCTIONS: usize = 64;
/// No block is longer than this.
pub(crate) const MAX_BLOCK_BYTES: usize = 15 * MAX_INSTRUCTIONS;
/// A gather records the most: a base, a mask and 64 bytes of indices.
const MAX_WORDS_OF_INSTRUCTION: usize = 10;
/// Translated code needs this many registers that the program isn't using.
const SCRATCH_REGISTERS: usize = 2;

/// The registers that an address is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AddressForm {
    pub base: Option<Gpr>,
    pub index: Option<Gpr>,
    pub scale: u8,
    /// The base of `fs` is added.
    pub thread_local: bool,
}

/// Something that translated code writes to a block's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capture {
    Register(Gpr),
    Address(AddressForm),
    /// An address that wraps around at 32 bits, and so must include its displacement.
    NarrowAddress(AddressForm, i32),
    /// `rbx` plus `al`, which is the address of `xlat`.
    TableEntry,
    /// A bit for each element.
    Mask(MaskSource),
    /// All of a vector register.
    Vector(Register),
    /// The stamp of the last atomic instruction at this address, which this one's stamp then replaces.
    StampBefore(Address),
    /// The latest stamp at that address. Another thread may have slipped in between the exchange and the instruction.
    StampAfter,
}

impl Capture {
    pub fn words(self) -> usize {
        match self {
            Self::Vector(register) => register.size() / 8,
            _ => 1,
        }
    }
}

/// The code of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source<'a> {
    pub address: u64,
    /// The instructions, in the order in which they run. More may follow the block's last.
    pub code: &'a [u8],
    pub route: Route,
    pub watched: Option<WatchPoint>,
}

/// The start of a watched function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WatchPoint {
    pub call: WatchedCall,
    /// The registers that hold its first four arguments.
    pub arguments: [Gpr; 4],
}

/// What a block does at a direct jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    /// It ends there.
    Basic,
    /// It goes on, as long as there is code. A conditional jump is taken if this has the bit for its position.
    Trace(u64),
}

impl Source<'_> {
    /// The block that is made of the first `bytes` bytes. Its record is the start of the whole block's.
    pub fn prefix(self, bytes: usize) -> Self {
        Self { code: &self.code[..bytes], ..self }
    }
}

/// One instruction of a plan.
pub(crate) struct Step {
    pub instruction: iced_x86::Instruction,
    /// Where its bytes lie in the source's code.
    pub bytes: Range<usize>,
    /// Those that it uses in any way, those whose old values matter to it, and those that it may change.
    pub registers: GprSet,
    pub inputs: GprSet,
    pub outputs: GprSet,
    /// If a segment starts here, these are the registers that it uses. A segment is as many instructions as leave
    /// enough of them free. Most blocks are one segment.
    pub segment: Option<GprSet>,
    /// Where the displacement lies among the instruction's bytes, if it is relative to `rip`.
    pub relative_displacement: Option<usize>,
    /// What is recorded before the instruction and after it, as ranges of [`Plan::captures`].
    pub before: Range<usize>,
    pub after: Range<usize>,
}

/// What the collector must do for a block, beyond handing over its values. It uses the words after those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    Computed { first_access: usize, recipe: Computed },
    Atomic,
}

pub(crate) struct Plan {
    pub block: Block,
    watched: Option<WatchPoint>,
    pub steps: Vec<Step>,
    pub captures: Vec<Capture>,
    /// The length of a record, without its header.
    pub words: usize,
    pub special: Option<Special>,
    /// The position of the step that starts the last segment.
    pub last_segment: usize,
    /// The block sets all the status flags before it reads any.
    pub flags_are_dead: bool,
}

/// Why the first instruction of a block can't be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrunnable {
    /// It goes on past the end of the code.
    Truncated,
    Unsupported,
}

pub(crate) struct Planner {
    information: InstructionInfoFactory,
    tracker: AddressTracker,
    operands: Vec<Operand>,
}

impl Planner {
    pub fn new() -> Self {
        Self { information: InstructionInfoFactory::new(), tracker: AddressTracker::default(), operands: Vec::new() }
    }

    /// Fills in the dataflow of a plan's block, which the translator has no use for.
    pub fn add_dataflow(&mut self, plan: &mut Plan) {
        let describe = |step: &Step| dataflow::describe(&step.instruction, self.information.info(&step.instruction));
        plan.block.dataflow = plan.steps.iter().map(describe).collect();
    }

    pub fn plan(&mut self, source: Source) -> Result<Plan, Unrunnable> {
        let mut decoder = Decoder::with_ip(64, source.code, source.address, DecoderOptions::NONE);
        let mut plan = Plan::new(source.watched);
        self.tracker.clear();
        loop {
            let offset = decoder.position();
            let instruction = decoder.decode();
            let information = self.information.info(&instruction);
            if !is_supported(&instruction, information) {
                if !plan.steps.is_empty() {
                    break;
                }
                let truncated = decoder.last_error() == DecoderError::NoMoreBytes;
                return Err(if truncated { Unrunnable::Truncated } else { Unrunnable::Unsupported });
            }
            let (inputs, outputs) = needed_registers(&instruction, information);
            let registers = inputs.union(outputs);
            let relative_displacement = instruction
                .is_ip_rel_memory_operand()
                .then(|| decoder.get_constant_offsets(&instruction).displacement_offset());
            let (position, bytes) = (plan.steps.len(), offset..decoder.position());
            let step = Step {
                instruction,
                bytes,
                registers,
                inputs,
                outputs,
                segment: None,
                relative_displacement,
                before: 0..0,
                after: 0..0,
            };
            accesses::find_operands(&instruction, information, &mut self.operands);
            plan.add(step, &self.operands, &mut self.tracker);
            self.tracker.pass(&instruction, information);
            let is_full = plan.steps.len() == MAX_INSTRUCTIONS || plan.words + MAX_WORDS_OF_INSTRUCTION > MAX_VALUES;
            if is_full || plan.special.is_some() || instruction.mnemonic() == Mnemonic::Pause {
                break;
            }
            match source.route {
                Route::Trace(taken) if instruction.is_jcc_short_or_near() => {
                    if taken >> position & 1 == 1 {
                        decoder.set_ip(instruction.near_branch_target());
                    }
                }
                Route::Trace(_) if instruction.is_jmp_short_or_near() => {
                    decoder.set_ip(instruction.near_branch_target())
                }
                _ if instruction.flow_control() == FlowControl::Next => {}
                _ => break,
            }
        }
        plan.flags_are_dead = flags::are_set_first(plan.steps.iter().map(|step| &step.instruction));
        Ok(plan)
    }
}

impl Plan {
    fn new(watched: Option<WatchPoint>) -> Self {
        /// Most blocks are no longer than this.
        const USUAL_LENGTH: usize = 8;
        Self {
            block: Block {
                instructions: Vec::with_capacity(USUAL_LENGTH),
                dataflow: Vec::new(),
                accesses: Vec::with_capacity(USUAL_LENGTH),
                values: 0,
                exit: Exit::FallThrough,
                watched: watched.map(|point| point.call),
            },
            watched,
            steps: Vec::with_capacity(USUAL_LENGTH),
            captures: Vec::with_capacity(USUAL_LENGTH),
            words: 0,
            special: None,
            last_segment: 0,
            flags_are_dead: false,
        }
    }

    pub fn start(&self) -> u64 {
        self.steps[0].instruction.ip()
    }

    pub fn last(&self) -> &iced_x86::Instruction {
        &self.steps[self.steps.len() - 1].instruction
    }

    /// How much of the source's code the block is made of.
    pub fn bytes(&self) -> usize {
        self.steps[self.steps.len() - 1].bytes.end
    }

    /// From the block's lowest address to its highest.
    pub fn span(&self) -> Range<u64> {
        let instructions = self.steps.iter().map(|step| &step.instruction);
        instructions.fold(self.start()..self.start(), |span, it| span.start.min(it.ip())..span.end.max(it.next_ip()))
    }

    /// Whether the block ends with a direct jump that can lead to its own start.
    pub fn branches_to_start(&self) -> bool {
        let last = self.last();
        is_direct_jump(last) && last.near_branch_target() == self.start()
            || last.is_jcc_short_or_near() && last.next_ip() == self.start()
    }

    /// Every loop and every recursion goes through a block for which this holds.
    pub fn can_close_cycle(&self) -> bool {
        let turns_back = |jump: &iced_x86::Instruction| jump.near_branch_target() <= jump.ip();
        self.steps.iter().any(|step| is_direct_jump(&step.instruction) && turns_back(&step.instruction))
            || match self.block.exit {
                Exit::Branch { .. } | Exit::Jump { target: Some(_) } => turns_back(self.last()),
                Exit::Call { .. } | Exit::Jump { target: None } => true,
                // A return that takes an address which its own block has stored is a jump.
                Exit::Return { .. } => self.steps.iter().any(|step| step.instruction.mnemonic() == Mnemonic::Push),
                Exit::FallThrough | Exit::SystemCall => false,
            }
    }

    /// The conditional jumps at which a trace can be left before its end.
    pub fn side_exits(&self) -> impl Iterator<Item = &Step> {
        self.steps[..self.steps.len() - 1].iter().filter(|step| step.instruction.is_jcc_short_or_near())
    }

    fn add(&mut self, mut step: Step, operands: &[Operand], tracker: &mut AddressTracker) {
        let (instruction, position) = (step.instruction, self.steps.len());
        let (first_capture, first_access) = (self.captures.len(), self.block.accesses.len());
        let mut recorder = StepRecorder { next_word: self.words, before: &mut self.captures, after: &[] };
        if let Some(point) = self.watched.filter(|_| position == 0) {
            for register in point.arguments.into_iter().chain([Gpr::RSP]) {
                recorder.capture(Capture::Register(register));
                step.registers.insert(register);
                step.inputs.insert(register);
            }
        }
        let mut add_access = |operand: &Operand, bytes, address| {
            let (kind, is_thread_local) = (operand.kind, operand.form.thread_local);
            self.block.accesses.push(Access { instruction: position, kind, bytes, address, is_thread_local });
        };
        self.block.values = recorder.next_word;
        self.block.exit = Exit::FallThrough;
        if let Some(recipe) = Computed::plan(&instruction, operands, &mut recorder) {
            operands.iter().for_each(|operand| add_access(operand, recipe.element_bytes(), Address::Computed));
            self.special = Some(Special::Computed { first_access, recipe });
        } else {
            let mut atomic = None;
            for operand in operands {
                let address = tracker.address(operand, &mut recorder);
                add_access(operand, operand.bytes, address);
                atomic = atomic.or((operand.kind == AccessKind::Atomic).then_some(address));
            }
            self.block.exit = exit(&instruction, &mut recorder);
            self.block.values = recorder.next_word;
            if let Some(address) = atomic {
                recorder.capture(Capture::StampBefore(address));
                recorder.after = &[Capture::StampAfter];
                self.special = Some(Special::Atomic);
            }
        }
        let after = recorder.after;
        self.words = recorder.next_word + after.len();
        step.before = first_capture..self.captures.len();
        self.captures.extend(after);
        step.after = step.before.end..self.captures.len();
        let has_room = |used: &&mut GprSet| used.union(step.registers).unused().count() >= SCRATCH_REGISTERS;
        match self.steps.get_mut(self.last_segment).and_then(|first| first.segment.as_mut()).filter(has_room) {
            Some(used) => *used = used.union(step.registers),
            None => (self.last_segment, step.segment) = (position, Some(step.registers)),
        }
        self.block.instructions.push(Instruction { address: instruction.ip(), bytes: instruction.len() as u8 });
        self.steps.push(step);
    }
}

/// Gives out the words of a record to one instruction.
struct StepRecorder<'a> {
    next_word: usize,
    before: &'a mut Vec<Capture>,
    /// Each of these takes one word.
    after: &'static [Capture],
}

impl StepRecorder<'_> {
    /// Records something before the instruction runs, and returns its position.
    fn capture(&mut self, capture: Capture) -> u16 {
        let word = self.next_word;
        self.next_word += capture.words();
        self.before.push(capture);
        word as u16
    }
}

/// Whether a trace can go on through the instruction, although it branches.
fn is_direct_jump(instruction: &iced_x86::Instruction) -> bool {
    instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near()
}

/// The registers that an instruction reads or is recorded with, and those that it may write.
pub(crate) fn needed_registers(
    instruction: &iced_x86::Instruction,
    information: &iced_x86::InstructionInfo,
) -> (GprSet, GprSet) {
    let recorded: &[Register] = match instruction.flow_control() {
        FlowControl::Return => &[Register::RAX],
        _ if instruction.is_string_instruction() => &[Register::RSI, Register::RDI],
        _ => &[],
    };
    let used = || information.used_registers().iter();
    // A write of one or two bytes keeps the rest of the register.
    let read = used().filter(|used| used.access() != OpAccess::Write || used.register().size() < 4);
    let written = used().filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
    let inputs = read.map(UsedRegister::register).chain(recorded.iter().copied());
    (GprSet::of(inputs), GprSet::of(written.map(UsedRegister::register)))
}

fn exit(instruction: &iced_x86::Instruction, recorder: &mut StepRecorder) -> Exit {
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        _ if instruction.code() == Code::Syscall => Exit::SystemCall,
        // A transaction may always abort, and here it always does.
        _ if instruction.mnemonic() == Mnemonic::Xbegin => Exit::Jump { target: Some(target) },
        FlowControl::UnconditionalBranch => Exit::Jump { target: Some(target) },
        FlowControl::IndirectBranch => Exit::Jump { target: None },
        FlowControl::ConditionalBranch => Exit::Branch { target },
        FlowControl::Call if instruction.is_call_near() => Exit::Call { target: Some(target) },
        FlowControl::IndirectCall => Exit::Call { target: None },
        FlowControl::Return => Exit::Return { result: recorder.capture(Capture::Register(Gpr::RAX)) },
        _ => Exit::FallThrough,
    }
}

/// Far transfers would leave translated code for good, and `gs` belongs to the recorder.
fn is_supported(instruction: &iced_x86::Instruction, information: &iced_x86::InstructionInfo) -> bool {
    let is_near = match instruction.flow_control() {
        FlowControl::IndirectBranch => instruction.code() == Code::Jmp_rm64,
        FlowControl::IndirectCall => instruction.code() == Code::Call_rm64,
        FlowControl::Return => matches!(instruction.code(), Code::Retnq | Code::Retnq_imm16),
        _ => instruction.code() != Code::Sysenter,
    };
    let sets_gs = matches!(instruction.mnemonic(), Mnemonic::Wrgsbase | Mnemonic::Lgs)
        || (instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() == Register::GS
            && instruction.mnemonic() != Mnemonic::Push);
    let uses_gs = information.used_memory().iter().any(|memory| memory.segment() == Register::GS);
    !instruction.is_invalid() && is_near && !sets_gs && !uses_gs
}
