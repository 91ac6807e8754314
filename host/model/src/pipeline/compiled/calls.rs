//! Writes the routines that follow calls and returns.
//!
//! Each does the usual case itself, in about half the instructions that Rust code would take, and leaves any other to the
//! [`Session`]. None of them can change whether counting is on.

use std::mem::offset_of;

use tilewright_assembler::Arithmetic::{Add, And};
use tilewright_assembler::Width::{Bits32, Bits64};
use tilewright_assembler::{Assembler, Condition, Gpr, Memory};

use super::registers::{SESSION, WORK, field};
use super::session::Session;
use crate::attribute::{CallStacks, ContextWork, Frame, RecentCall, Scope};
use crate::pipeline::stages::Stages;

/// A routine takes a scope or a stack pointer in the first of these registers, and a departure in the second.
pub(super) const SUBJECT: Gpr = Gpr::RSI;
pub(super) const DEPARTURE: Gpr = Gpr::RDX;

const STAGES: Gpr = Gpr::R8;
const CONTEXT: Gpr = Gpr::RCX;
const FRAME_BYTES: i32 = size_of::<Frame>() as i32;

/// A routine that is called.
#[derive(Clone, Copy)]
pub(super) struct Routine {
    pub quick: u64,
    /// This one goes straight to the general rules.
    pub general: u64,
}

pub(super) struct CallRoutines {
    pub enter_at_start: Routine,
    pub enter_in_middle: Routine,
    pub call: Routine,
    pub return_from: Routine,
    pub forward: u64,
}

impl CallRoutines {
    pub fn write(code: &mut Assembler) -> Self {
        let mut routine = |function: *const (), write_quick: fn(&mut Assembler, u64)| {
            let general = write_general(code, function);
            code.align(64);
            let quick = code.here();
            write_quick(code, general);
            code.ret();
            Routine { quick, general }
        };
        Self {
            enter_at_start: routine(Session::enter_at_start as _, write_entry),
            enter_in_middle: routine(Session::enter_in_middle as _, write_entry),
            call: routine(Session::call as _, write_call),
            return_from: routine(Session::return_from as _, write_return),
            forward: write_general(code, Session::forward as _),
        }
    }
}

/// Hands a routine's arguments and the work so far to a function of the session.
fn write_general(code: &mut Assembler, function: *const ()) -> u64 {
    let start = code.here();
    code.copy(Gpr::RDI, SESSION);
    code.copy(Gpr::RCX, WORK);
    code.constant(WORK, 0);
    code.constant(Gpr::RAX, function.expose_provenance() as u64);
    code.jump_to(Gpr::RAX);
    start
}

fn in_stages(offset: usize) -> Memory {
    Memory::at(STAGES, offset as i32)
}

fn current_context() -> Memory {
    in_stages(offset_of!(Stages, calls) + CallStacks::OFFSET_OF_CONTEXT)
}

fn load_context(code: &mut Assembler) {
    code.load(STAGES, field!(stages));
    code.load_half(CONTEXT, current_context());
}

/// Pushes a frame, if there is room and the call ends no earlier one.
fn write_call(code: &mut Assembler, general: u64) {
    let in_frame = |offset: usize| Memory::at(Gpr::RAX, offset as i32);
    code.load(Gpr::RAX, field!(next_frame));
    code.compare(Bits64, Gpr::RAX, field!(end_of_frames));
    code.jump_if(Condition::ABOVE_OR_EQUAL, general);
    code.compare(Bits64, SUBJECT, in_frame(offset_of!(Frame, stack_pointer)).plus(-FRAME_BYTES));
    code.jump_if(Condition::ABOVE_OR_EQUAL, general);

    load_context(code);
    code.store(in_frame(offset_of!(Frame, stack_pointer)), SUBJECT);
    code.store_half(in_frame(offset_of!(Frame, context)), CONTEXT);
    code.load_half(Gpr::RDI, field!(scope));
    code.store_half(in_frame(offset_of!(Frame, scope)), Gpr::RDI);
    code.lea(Gpr::RAX, Memory::at(Gpr::RAX, FRAME_BYTES));
    code.store(field!(next_frame), Gpr::RAX);
    code.store_constant(Bits32, field!(scope), Scope::CALLING.bits() as i32);
    code.store_half(field!(departure), DEPARTURE);
}

/// Goes on in the function that has just been called, if that call has been made lately.
fn write_entry(code: &mut Assembler, general: u64) {
    let (function, in_recent) = (Gpr::RDI, |offset: usize| Memory::at(Gpr::RAX, offset as i32));
    code.compare_with_bytes(field!(scope), &Scope::CALLING.bits().to_le_bytes());
    code.jump_if(Condition::NOT_EQUAL, general);
    load_context(code);
    code.load_half(DEPARTURE, field!(departure));
    code.copy(function, SUBJECT);
    code.shift_right(function, 1);

    // This is `RecentCall::slot`, times the length of an entry.
    let in_bytes = |factor: u32| factor * size_of::<RecentCall>() as u32;
    code.multiply_by_constant(Gpr::RAX, function, in_bytes(RecentCall::FUNCTION_FACTOR));
    code.lea_half(Gpr::RAX, Memory::indexed(Gpr::RAX, DEPARTURE, size_of::<RecentCall>() as u8 / 2));
    code.multiply_by_constant(Gpr::R9, CONTEXT, in_bytes(RecentCall::CALLER_FACTOR));
    code.combine_with_register(Add, Gpr::RAX, Gpr::R9);
    code.combine_with_constant(And, Bits32, Gpr::RAX, in_bytes(RecentCall::SLOTS - 1) as i32);
    code.combine(Add, Bits64, Gpr::RAX, field!(recent_calls));
    let key = [
        (CONTEXT, offset_of!(RecentCall, caller)),
        (DEPARTURE, offset_of!(RecentCall, departure)),
        (function, offset_of!(RecentCall, function)),
    ];
    for (register, offset) in key {
        code.compare(Bits32, register, in_recent(offset));
        code.jump_if(Condition::NOT_EQUAL, general);
    }

    add_work(code);
    code.load_half(CONTEXT, in_recent(offset_of!(RecentCall, callee)));
    code.store_half(current_context(), CONTEXT);
    code.store_half(field!(scope), SUBJECT);
    find_work_of_context(code);
    code.increment_memory(Memory::at(CONTEXT, offset_of!(ContextWork, calls) as i32));
}

/// Pops the last frame, if the return ends that call and no other.
fn write_return(code: &mut Assembler, general: u64) {
    let in_last_frame = |offset: usize| Memory::at(Gpr::RAX, offset as i32 - FRAME_BYTES);
    let stack_pointer = in_last_frame(offset_of!(Frame, stack_pointer));
    code.load(Gpr::RAX, field!(next_frame));
    code.compare(Bits64, Gpr::RAX, field!(third_frame));
    code.jump_if(Condition::ABOVE_OR_EQUAL.inverted(), general);
    code.compare(Bits64, SUBJECT, stack_pointer);
    code.jump_if(Condition::NOT_EQUAL, general);
    code.compare(Bits64, SUBJECT, stack_pointer.plus(-FRAME_BYTES));
    code.jump_if(Condition::EQUAL, general);

    load_context(code);
    add_work(code);
    code.load_half(CONTEXT, in_last_frame(offset_of!(Frame, context)));
    code.store_half(current_context(), CONTEXT);
    code.load_half(Gpr::RDI, in_last_frame(offset_of!(Frame, scope)));
    code.store_half(field!(scope), Gpr::RDI);
    code.lea(Gpr::RAX, in_last_frame(0));
    code.store(field!(next_frame), Gpr::RAX);
}

/// Turns the context's number into the address of its [`ContextWork`].
fn find_work_of_context(code: &mut Assembler) {
    code.multiply_by_memory(CONTEXT, field!(context_stride));
    code.combine(Add, Bits64, CONTEXT, field!(first_context));
}

/// Does [`Stages::add_work`] for the context, and starts the work afresh.
fn add_work(code: &mut Assembler) {
    let (instructions, in_context) = (Gpr::RDI, |offset: usize| Memory::at(CONTEXT, offset as i32));
    find_work_of_context(code);
    code.lea_half(instructions, Memory::at(WORK, 0));
    code.add_to_memory(in_context(offset_of!(ContextWork, instructions)), instructions);
    code.shift_right(WORK, u32::BITS as u8);
    code.add_to_memory(in_context(offset_of!(ContextWork, accesses)), WORK);
    code.constant(WORK, 0);
    code.combine(Add, Bits64, instructions, in_stages(offset_of!(Stages, instructions_run)));
    code.store(in_stages(offset_of!(Stages, instructions_run)), instructions);
    code.store(in_stages(offset_of!(Stages, instructions_at_checkpoint)), instructions);
}
