//! Finds out from a caller's machine code how to read a result that it gets through memory.
//!
//! A result of more than two words, such as a `Result` with a block and its `Layout`, is stored through a hidden first
//! argument. The compiler chooses its layout. So only the caller can tell which word is the block, and which says that
//! there is one.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use rustc_hash::FxHashSet;

use crate::decode::{GprSet, gpr_of, needed_registers};

/// The search after one call gives up after this many instructions, over all its paths.
const MAX_STEPS: usize = 2000;

/// One way in which a call can leave a block's address in the memory that its first argument points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StoredResult {
    /// Where the address lies.
    pub offset: u64,
    pub success: Success,
}

/// When the address is valid. After a failure, its place may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Success {
    Always,
    IfZeroIsReturned,
    If(Equation),
    Unless(Equation),
}

/// It holds if some bits of a word of the result have a certain value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Equation {
    offset: u64,
    mask: u64,
    value: u64,
}

impl StoredResult {
    /// Returns the block, if the call has given one in this way. `word_at` reads the result at an offset.
    pub fn block(self, rax: u64, word_at: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let holds = |Equation { offset, mask, value }| Some(word_at(offset)? & mask == value);
        let has_succeeded = match self.success {
            Success::Always => true,
            Success::IfZeroIsReturned => rax as u32 == 0,
            Success::If(equation) => holds(equation)?,
            Success::Unless(equation) => !holds(equation)?,
        };
        word_at(self.offset).filter(|_| has_succeeded)
    }
}

/// Some of the first 64 bytes of a result.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ByteSet(u64);

impl ByteSet {
    /// Leaves out the bytes that lie further on.
    pub fn new(offset: u64, bytes: usize) -> Self {
        Self(low_bits(bytes).unbounded_shl(offset.min(64) as u32))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

fn low_bits(count: usize) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Value {
    /// The address that lies this far from the result's start.
    Address(u64),
    Field {
        offset: u64,
        bytes: usize,
    },
    /// Something that was computed from a field.
    Derived,
}

/// What the status flags say about the result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Flags {
    Unrelated,
    ZeroIf(Equation),
    Derived,
}

/// What is known before an instruction, on one path to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    address: u64,
    registers: [Option<Value>; 16],
    flags: Flags,
    /// The path's first test of the result. A program must look at an enum's tag before it acts on any other field.
    success: Success,
}

/// The function that has made a call.
pub(super) struct Caller<'a> {
    /// The address of its code.
    pub start: u64,
    pub code: &'a [u8],
    /// The bytes of the result that the called function may write.
    pub written: ByteSet,
    pub information: &'a mut InstructionInfoFactory,
}

impl Caller<'_> {
    /// The ways in which it returns a word of the result as its own. `distances` has an entry for each register, which
    /// tells how far from the result's start it points after the call.
    pub fn returned_words(mut self, return_address: u64, distances: [Option<u64>; 16]) -> Vec<StoredResult> {
        let registers = distances.map(|distance| distance.map(Value::Address));
        let first = State { address: return_address, registers, flags: Flags::Unrelated, success: Success::Always };
        let (mut found, mut states, mut seen) = (Vec::new(), vec![first], FxHashSet::default());
        while let Some(state) = states.pop().filter(|_| seen.len() < MAX_STEPS) {
            let code = self.code.get(state.address.wrapping_sub(self.start) as usize..);
            let Some(code) = code.filter(|_| seen.insert(state)) else { continue };
            let instruction = Decoder::with_ip(64, code, state.address, DecoderOptions::NONE).decode();
            let (condition, target) = (instruction.condition_code(), instruction.near_branch_target());
            let mut next = State { address: instruction.next_ip(), ..state };
            match instruction.flow_control() {
                FlowControl::ConditionalBranch => {
                    states.extend(next.assuming(condition, false));
                    states.extend(State { address: target, ..state }.assuming(condition, true));
                }
                FlowControl::Next if is_conditional_move(&instruction) => {
                    states.extend(next.assuming(condition, false));
                    states.extend(self.pass(&instruction, next).assuming(condition, true));
                }
                FlowControl::Next => states.push(self.pass(&instruction, next)),
                FlowControl::UnconditionalBranch => states.push(State { address: target, ..state }),
                // A call that gets the place may store another result there, as a second attempt does.
                FlowControl::Call | FlowControl::IndirectCall if state.address_in(Register::RDI).is_none() => {
                    GprSet::CLOBBERED_BY_CALLS.iter().for_each(|it| next.registers[usize::from(it.0)] = None);
                    states.push(State { flags: Flags::Unrelated, ..next });
                }
                FlowControl::Return => {
                    if let Some(Value::Field { offset, bytes: 8 }) = state.get(Register::RAX) {
                        found.push(StoredResult { offset, success: state.success });
                    }
                }
                _ => {}
            }
        }
        found
    }

    fn operand(&self, instruction: &Instruction, number: u32, state: &State) -> Option<Value> {
        match instruction.op_kind(number) {
            OpKind::Register => state.get(instruction.op_register(number)),
            OpKind::Memory => {
                let (offset, bytes) = (state.offset_of_operand(instruction)?, instruction.memory_size().size());
                self.written.meets(ByteSet::new(offset, bytes)).then_some(Value::Field { offset, bytes })
            }
            _ => None,
        }
    }

    /// Applies an instruction's effects on the registers and the flags.
    fn pass(&mut self, instruction: &Instruction, mut state: State) -> State {
        let operands = [0, 1, 2].map(|number| self.operand(instruction, number, &state));
        let information = self.information.info(instruction);
        let reads_field = (0..).zip(operands).any(|(number, value)| {
            matches!(value, Some(Value::Field { .. } | Value::Derived))
                && information.op_access(number) != OpAccess::Write
        });
        let is_derived = reads_field || instruction.rflags_read() != 0 && state.flags != Flags::Unrelated;
        let value = match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => operands[1],
            _ if is_conditional_move(instruction) => operands[1],
            Mnemonic::Lea => state.offset_of_operand(instruction).map(Value::Address),
            _ => is_derived.then_some(Value::Derived),
        };
        if instruction.rflags_modified() != 0 {
            let otherwise = if is_derived { Flags::Derived } else { Flags::Unrelated };
            state.flags = equation(instruction, operands[0]).map_or(otherwise, Flags::ZeroIf);
        }
        // A caller that has read what it needs may use the place for something else.
        if instruction.op0_kind() == OpKind::Memory
            && operands[0].is_some()
            && information.op0_access() != OpAccess::Read
        {
            state.registers = state.registers.map(|value| value.filter(|value| !matches!(value, Value::Address(_))));
        }
        let (_, outputs) = needed_registers(instruction, information);
        outputs.iter().for_each(|register| state.registers[usize::from(register.0)] = value);
        state
    }
}

impl State {
    /// What a register, or a part of one, holds.
    fn get(&self, register: Register) -> Option<Value> {
        Some(match self.registers[usize::from(gpr_of(register)?.0)]? {
            _ if matches!(register, Register::AH | Register::BH | Register::CH | Register::DH) => Value::Derived,
            Value::Field { offset, bytes } => Value::Field { offset, bytes: bytes.min(register.size()) },
            value => value,
        })
    }

    fn address_in(&self, register: Register) -> Option<u64> {
        if let Some(Value::Address(offset)) = self.get(register) { Some(offset) } else { None }
    }

    /// How far from the result's start an instruction's operand in memory lies.
    fn offset_of_operand(&self, instruction: &Instruction) -> Option<u64> {
        let base =
            self.address_in(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None)?;
        Some(base.wrapping_add(instruction.memory_displacement64()))
    }

    /// The state on the path where a condition has turned out as given. A test of the result that isn't understood ends the
    /// path, because a failure could otherwise be taken for a success.
    fn assuming(self, condition: ConditionCode, is_met: bool) -> Option<Self> {
        let success = match (self.flags, condition, is_met) {
            _ if self.success != Success::Always => self.success,
            (Flags::Unrelated, ..) => self.success,
            (Flags::ZeroIf(it), ConditionCode::e, true) | (Flags::ZeroIf(it), ConditionCode::ne, false) => {
                Success::If(it)
            }
            (Flags::ZeroIf(it), ConditionCode::e | ConditionCode::ne, _) => Success::Unless(it),
            _ => return None,
        };
        Some(Self { success, ..self })
    }
}

fn is_conditional_move(instruction: &Instruction) -> bool {
    instruction.condition_code() != ConditionCode::None && instruction.op_count() == 2
}

/// When an instruction sets the zero flag, if it tests a field against a constant.
fn equation(instruction: &Instruction, first_operand: Option<Value>) -> Option<Equation> {
    let Value::Field { offset, bytes } = first_operand? else { return None };
    let mask = low_bits(8 * bytes);
    let (mask, value) = match (instruction.mnemonic(), instruction.try_immediate(1)) {
        (Mnemonic::Cmp, Ok(constant)) => (mask, constant & mask),
        (Mnemonic::Test, Ok(constant)) => (constant & mask, 0),
        (Mnemonic::Test, _) if instruction.op0_register() == instruction.op1_register() => (mask, 0),
        _ => return None,
    };
    Some(Equation { offset, mask, value })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::Gpr;

    const BLOCK: u64 = 0x5000;

    /// Takes the code after a call whose result is at the top of the stack. Gives the blocks that are found there if the
    /// tag in its first word is 0, and if it is 1.
    fn blocks(code: &[u8]) -> [Option<u64>; 2] {
        let mut distances = [None; 16];
        distances[usize::from(Gpr::RSP.0)] = Some(0);
        let information = &mut InstructionInfoFactory::new();
        let results = Caller { start: 0, code, written: ByteSet::new(0, 16), information }.returned_words(0, distances);
        [0, 1].map(|tag| {
            let word_at = |offset| [tag, BLOCK].get(offset as usize / 8).copied();
            results.iter().find_map(|result| result.block(0, word_at))
        })
    }

    #[test]
    fn the_callers_own_test_tells_a_success_from_a_failure() {
        // mov rax, [rsp+8]; ret
        assert_eq!(blocks(b"\x48\x8b\x44\x24\x08\xc3"), [Some(BLOCK); 2]);
        // xor eax, eax; test byte ptr [rsp], 1; jne done; mov rax, [rsp+8]; done: ret
        assert_eq!(blocks(b"\x31\xc0\xf6\x04\x24\x01\x75\x05\x48\x8b\x44\x24\x08\xc3"), [Some(BLOCK), None]);
        // xor eax, eax; cmp dword ptr [rsp], 1; cmove rax, [rsp+8]; ret
        assert_eq!(blocks(b"\x31\xc0\x83\x3c\x24\x01\x48\x0f\x44\x44\x24\x08\xc3"), [None, Some(BLOCK)]);
        // movzx ecx, byte ptr [rsp]; mov rax, [rsp+8]; test cl, cl; cmovne rax, rdx; ret
        assert_eq!(blocks(b"\x0f\xb6\x0c\x24\x48\x8b\x44\x24\x08\x84\xc9\x48\x0f\x45\xc2\xc3"), [Some(BLOCK), None]);
    }

    #[test]
    fn no_block_is_found_where_it_could_be_the_wrong_one() {
        // xor eax, eax; bt dword ptr [rsp], 0; jc done; mov rax, [rsp+8]; done: ret
        assert_eq!(blocks(b"\x31\xc0\x0f\xba\x24\x24\x00\x72\x05\x48\x8b\x44\x24\x08\xc3"), [None; 2]);
        // mov rdi, rsp; call rbx; mov rax, [rsp+8]; ret
        assert_eq!(blocks(b"\x48\x89\xe7\xff\xd3\x48\x8b\x44\x24\x08\xc3"), [None; 2]);
        // mov [rsp+8], rbx; mov rax, [rsp+8]; ret
        assert_eq!(blocks(b"\x48\x89\x5c\x24\x08\x48\x8b\x44\x24\x08\xc3"), [None; 2]);
        // mov rax, [rsp+16]; ret
        assert_eq!(blocks(b"\x48\x8b\x44\x24\x10\xc3"), [None; 2]);
    }
}
