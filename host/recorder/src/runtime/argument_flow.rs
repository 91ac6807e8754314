//! Follows a function's arguments through its machine code: which it uses, and which other functions it hands them to.

use std::cell::OnceCell;
use std::ops::Range;

use iced_x86::{
    Code, ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::stored_result::{ByteSet, Caller, StoredResult};
use crate::decode::{Gpr, GprSet, gpr_of};
use crate::executable::ElfFile;

/// The search through one function gives up after this many instructions, over all its paths.
const MAX_STEPS: usize = 20_000;
/// Calls are followed this deep.
const MAX_DEPTH: u32 = 4;

/// These take a block and a size and return a block, as `realloc` does, so they are never followed.
const COPYING: [&[u8]; 3] = [b"memcpy", b"memmove", b"memset"];

/// A call of another function of the same file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub callee: u64,
    /// For each of the callee's arguments that it uses, the caller's own argument that it gets there.
    passed: [Option<Gpr>; Gpr::ARGUMENTS.len()],
}

impl Call {
    /// The register in which the callee gets one of the caller's arguments.
    pub fn register_of(&self, argument: Gpr) -> Option<Gpr> {
        Some(Gpr::ARGUMENTS[self.passed.iter().position(|&passed| passed == Some(argument))?])
    }

    pub fn gets_first_argument(&self) -> bool {
        self.register_of(Gpr::RDI).is_some()
    }
}

/// What a function does with its arguments. Each is named by the register that it arrives in.
#[derive(Clone, Default)]
pub(super) struct ArgumentFlow {
    pub used: GprSet,
    /// These go, together with the first argument, to code that wasn't followed. So they may be used too.
    pub maybe_used: GprSet,
    /// The calls whose result it returns on some path.
    pub returned_calls: FxHashSet<Call>,
    /// The calls that store their result, and the ways in which it returns a word of that.
    pub storing_calls: FxHashMap<Call, Vec<StoredResult>>,
    /// The calls that are the last to get its first argument on some path.
    pub last_calls: FxHashSet<Call>,
    /// The calls that get its first argument after another call has given the result that it returns. That is how
    /// `realloc` frees the old block once it has a new one.
    pub releasing_calls: FxHashSet<Call>,
    /// What it may write of the memory that its first argument points at.
    written: ByteSet,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    Argument(Gpr),
    ResultOf(Call),
    /// The address of a function.
    Function(u64),
    Local(Local),
}

/// The address of a local variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Local {
    /// The stack pointer or the frame pointer.
    base: Gpr,
    displacement: u64,
}

/// What is known before an instruction, on one path to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    address: u64,
    registers: [Option<Value>; 16],
    /// The last call to get the first argument.
    last_call: Option<Call>,
    /// That call again, unless one without the first argument has come since. It may have freed the old block of a `realloc`.
    releasing_call: Option<Call>,
}

impl State {
    fn get(&self, register: Gpr) -> Option<Value> {
        self.registers[usize::from(register.0)]
    }

    fn set(&mut self, register: Gpr, value: Option<Value>) {
        self.registers[usize::from(register.0)] = value;
    }

    fn local_in(&self, register: Gpr) -> Option<Local> {
        if let Some(Value::Local(local)) = self.get(register) { Some(local) } else { None }
    }

    /// Notes that a register which local variables may be addressed by has changed.
    fn forget_locals(&mut self, base: Gpr) {
        for value in &mut self.registers {
            value.take_if(|value| matches!(value, Value::Local(local) if local.base == base));
        }
    }

    /// For each register that a call keeps, how far from a local variable it points.
    fn distances_from(&self, Local { base, displacement }: Local) -> [Option<u64>; 16] {
        std::array::from_fn(|number| {
            let register = Some(Gpr(number as u8)).filter(|&it| !GprSet::CLOBBERED_BY_CALLS.contains(it))?;
            let own =
                if register == base { 0 } else { self.local_in(register).filter(|it| it.base == base)?.displacement };
            Some(own.wrapping_sub(displacement))
        })
    }

    fn argument_in(&self, register: Gpr) -> Option<Gpr> {
        if let Some(Value::Argument(argument)) = self.get(register) { Some(argument) } else { None }
    }
}

/// All addresses here are those of the file.
pub(super) struct FlowFinder<'a> {
    file: &'a ElfFile,
    information: InstructionInfoFactory,
    /// Where each function ends, by its start.
    ends: OnceCell<FxHashMap<u64, u64>>,
    /// What each pointer holds, by its address. Finding that takes a search of all the file's relocations.
    pointers: FxHashMap<u64, Option<u64>>,
    known: FxHashMap<u64, Option<ArgumentFlow>>,
    depth: u32,
}

impl<'a> FlowFinder<'a> {
    pub fn new(file: &'a ElfFile) -> Self {
        let (ends, pointers, known) = Default::default();
        Self { file, information: InstructionInfoFactory::new(), ends, pointers, known, depth: 0 }
    }

    /// Returns `None` if no function starts at the address, or if the calls on the way to it are too deep.
    pub fn flow(&mut self, function: u64) -> Option<ArgumentFlow> {
        if self.depth < MAX_DEPTH && !self.known.contains_key(&function) {
            // A recursion finds this entry, and so isn't followed.
            self.known.insert(function, None);
            self.depth += 1;
            let flow = self.search(function);
            self.depth -= 1;
            self.known.insert(function, flow);
        }
        self.known.get(&function)?.clone()
    }

    fn search(&mut self, function: u64) -> Option<ArgumentFlow> {
        let read_ends = || {
            let followed = self.file.functions().filter(|it| !COPYING.contains(&it.name));
            followed.map(|it| (it.addresses.start, it.addresses.end)).collect()
        };
        let body = function..*self.ends.get_or_init(read_ends).get(&function)?;
        let mut first = State { address: function, registers: [None; _], last_call: None, releasing_call: None };
        Gpr::ARGUMENTS.into_iter().for_each(|register| first.set(register, Some(Value::Argument(register))));
        let (mut flow, mut states, mut seen) = (ArgumentFlow::default(), vec![first], FxHashSet::default());
        while let Some(mut state) = states.pop() {
            // A path runs past the function's end only after a call that never returns.
            if !body.contains(&state.address) || !seen.insert(state) {
                continue;
            }
            if seen.len() > MAX_STEPS {
                return Some(ArgumentFlow { maybe_used: GprSet::ALL, ..flow });
            }
            let code = self.file.bytes_at(state.address)?;
            let instruction = Decoder::with_ip(64, code, state.address, DecoderOptions::NONE).decode();
            let (control, target) = (instruction.flow_control(), instruction.near_branch_target());
            let callee = match control {
                FlowControl::IndirectCall | FlowControl::IndirectBranch => self.function_in(&instruction, 0, &state),
                _ => Some(target),
            };
            self.pass(&instruction, &mut state, &mut flow);
            if control == FlowControl::ConditionalBranch {
                states.push(state);
            }
            match control {
                FlowControl::Next => states.push(state),
                FlowControl::Call | FlowControl::IndirectCall => {
                    let after = self.call(callee, state, &mut flow);
                    if let Some(Value::ResultOf(call)) = after.get(Gpr::RAX) {
                        self.follow_stored_result(call, &state, &body, &mut flow);
                    }
                    states.push(after);
                }
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch if body.contains(&target) => {
                    states.push(State { address: target, ..state });
                }
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    let after_tail_call = self.call(callee, state, &mut flow);
                    flow.end_path(&after_tail_call);
                }
                FlowControl::Return => flow.end_path(&state),
                _ => {}
            }
        }
        Some(flow)
    }

    /// The function whose address an operand holds, such as an entry of the global offset table.
    fn function_in(&mut self, instruction: &Instruction, operand: u32, state: &State) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Memory if instruction.is_ip_rel_memory_operand() => {
                let address = instruction.ip_rel_memory_address();
                *self.pointers.entry(address).or_insert_with(|| self.file.pointer_at(address))
            }
            OpKind::Register => match state.get(gpr_of(instruction.op_register(operand))?)? {
                Value::Function(address) => Some(address),
                _ => None,
            },
            _ => None,
        }
    }

    /// Moves the state past an instruction's own effects on the registers.
    fn pass(&mut self, instruction: &Instruction, state: &mut State, flow: &mut ArgumentFlow) {
        let [to, from] = [0, 1].map(|operand| gpr_of(instruction.op_register(operand)));
        let whole_source = from.filter(|_| instruction.op1_register().is_gpr64()).and_then(|from| state.get(from));
        let copied = match instruction.code() {
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 if from == Some(Gpr::RSP) => {
                Some(Value::Local(Local { base: Gpr::RSP, displacement: 0 }))
            }
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => {
                whole_source.or_else(|| self.function_in(instruction, 1, state).map(Value::Function))
            }
            Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => {
                Some(Value::Function(instruction.ip_rel_memory_address()))
            }
            Code::Lea_r64_m if instruction.memory_index() == Register::None => gpr_of(instruction.memory_base())
                .filter(|base| [Gpr::RSP, Gpr::RBP].contains(base))
                .map(|base| Value::Local(Local { base, displacement: instruction.memory_displacement64() })),
            // A conditional move gives a size its least value, or puts null in place of a result.
            _ if instruction.condition_code() != ConditionCode::None => {
                whole_source.or(to.and_then(|to| state.get(to)))
            }
            _ => None,
        };
        // These two name a register whose value doesn't matter: one to align the stack, and one to spread the carry.
        let ignores_value =
            instruction.mnemonic() == Mnemonic::Push || instruction.mnemonic() == Mnemonic::Sbb && to == from;
        let (before, information) = (*state, self.information.info(instruction));
        for memory in information.used_memory() {
            if memory.access() == OpAccess::Write
                && memory.index() == Register::None
                && gpr_of(memory.base()).and_then(|base| before.argument_in(base)) == Some(Gpr::RDI)
            {
                flow.written = flow.written.union(ByteSet::new(memory.displacement(), memory.memory_size().size()));
            }
        }
        for used in information.used_registers() {
            let Some(register) = gpr_of(used.register()) else { continue };
            if !ignores_value && !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite) {
                before.argument_in(register).into_iter().for_each(|argument| flow.used.insert(argument));
            }
            if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
                if instruction.flow_control() == FlowControl::Next {
                    state.forget_locals(register);
                }
                state.set(register, copied.filter(|_| Some(register) == to && instruction.op0_register().is_gpr64()));
            }
        }
        state.address = instruction.next_ip();
    }

    /// Returns the state after a call.
    fn call(&mut self, callee: Option<u64>, mut state: State, flow: &mut ArgumentFlow) -> State {
        let passed = Gpr::ARGUMENTS.map(|register| state.argument_in(register));
        let inner = callee.filter(|_| passed.iter().any(Option::is_some)).and_then(|callee| self.flow(callee));
        let (used, maybe_used) = inner.as_ref().map_or((GprSet::default(), GprSet::ALL), |it| (it.used, it.maybe_used));
        if let Some(inner) = inner.as_ref().filter(|_| passed[0] == Some(Gpr::RDI)) {
            flow.written = flow.written.union(inner.written);
        }
        let mut call = inner.and(callee).map(|callee| Call { callee, passed: [None; _] });
        for (position, (register, argument)) in Gpr::ARGUMENTS.into_iter().zip(passed).enumerate() {
            let Some(argument) = argument else { continue };
            if used.contains(register) {
                flow.used.insert(argument);
                call.iter_mut().for_each(|call| call.passed[position] = Some(argument));
            } else if maybe_used.contains(register) && passed[0] == Some(Gpr::RDI) {
                flow.maybe_used.insert(argument);
            }
        }
        GprSet::CLOBBERED_BY_CALLS.iter().for_each(|register| state.set(register, None));
        state.set(Gpr::RAX, call.map(Value::ResultOf));
        if call.is_some() {
            state.releasing_call = call.filter(Call::gets_first_argument);
            state.last_call = state.releasing_call.or(state.last_call);
        }
        state
    }

    /// Takes a call whose first argument may be the place for its result. The state has the call's arguments and the
    /// address after it.
    fn follow_stored_result(&mut self, call: Call, state: &State, body: &Range<u64>, flow: &mut ArgumentFlow) {
        let Some(place) = state.local_in(Gpr::RDI) else { return };
        let Some(ArgumentFlow { written, .. }) = self.flow(call.callee) else { return };
        let Some(code) = self.file.bytes_at(body.start) else { return };
        let code = code.get(..(body.end - body.start) as usize).unwrap_or(code);
        let caller = Caller { start: body.start, code, written, information: &mut self.information };
        for result in caller.returned_words(state.address, state.distances_from(place)) {
            let results = flow.storing_calls.entry(call).or_default();
            results.extend((!results.contains(&result)).then_some(result));
        }
    }
}

impl ArgumentFlow {
    fn end_path(&mut self, state: &State) {
        if let Some(Value::ResultOf(call)) = state.get(Gpr::RAX) {
            self.returned_calls.insert(call);
            self.releasing_calls.extend(state.releasing_call.filter(|_| !call.gets_first_argument()));
        }
        self.last_calls.extend(state.last_call);
    }
}
