//! The tests with which a block starts. Each leaves the cache before the block has done anything.

use std::mem::offset_of;

use tilewright_assembler::{Assembler, Condition, Memory, Width};

use super::BlockWriter;
use crate::decode::{Gpr, Step};
use crate::program::Size;
use crate::translate::context::{Context, Reason, SCRATCH};
use crate::translate::linkage::exit_stub;
use crate::translate::operands::in_context;

const LIMIT: usize = offset_of!(Context, control.limit);

impl<'a> BlockWriter<'a> {
    /// Writes a stub that runs `undo`, and leaves the cache before the block has done anything. Returns its address.
    fn early_exit(&mut self, reason: Reason, undo: impl FnOnce(&mut Assembler)) -> u64 {
        let cold = &mut self.output.cold;
        let stub = cold.here();
        undo(cold);
        self.registers.restore(cold, None);
        exit_stub(cold, self.plan.start(), reason);
        stub
    }

    /// Compares the program's code with what was translated, since the program can write to it at any time.
    pub(super) fn check_code(&mut self) {
        let start = self.plan.start();
        let saves_flags = !self.plan.flags_are_dead;
        if saves_flags {
            self.borrow(Gpr::RAX);
            self.output.hot.save_flags();
        }
        self.checkpoint(start, 0);
        let restore_flags = |code: &mut Assembler| {
            if saves_flags {
                code.restore_flags();
            }
        };
        let rewritten = self.early_exit(Reason::Rewritten, restore_flags);
        let code = self.request.source.code;
        let bytes_of = |step: &'a Step| (step.instruction.ip()..).zip(code[step.bytes.clone()].iter().copied());
        let mut expected: Vec<(u64, u8)> = self.plan.steps.iter().flat_map(bytes_of).collect();
        expected.sort_unstable();
        expected.dedup();
        let hot = &mut self.output.hot;
        hot.constant(SCRATCH, start);
        // The loads are aligned, because the program may have asked for a fault if one isn't.
        for word in expected.chunk_by(|first, second| first.0 / 4 == second.0 / 4) {
            for piece in word.chunks(if word.len() == 4 { 4 } else { 1 }) {
                let bytes: Vec<u8> = piece.iter().map(|&(_, byte)| byte).collect();
                hot.compare_with_bytes(Memory::at(SCRATCH, piece[0].0.wrapping_sub(start) as i32), &bytes);
                hot.jump_if(Condition::NOT_EQUAL, rewritten);
            }
        }
        restore_flags(hot);
        if saves_flags {
            self.give_back(Gpr::RAX);
        }
    }

    /// Leaves the cache if a watched function is asked for enough memory. No flag is live at a function's start.
    pub(super) fn check_size(&mut self, size: Size, arguments: [Gpr; 4]) {
        let watched = self.early_exit(Reason::Watched, |_| {});
        let (hot, argument) = (&mut self.output.hot, |index: u8| arguments[usize::from(index)]);
        match size {
            Size::None => hot.constant(SCRATCH, 0),
            Size::Argument(first) | Size::Stored(first) => hot.copy(SCRATCH, argument(first)),
            Size::Product(first, second) => {
                hot.copy(SCRATCH, argument(first));
                hot.multiply(SCRATCH, argument(second));
            }
        }
        hot.compare(Width::Bits64, SCRATCH, in_context(offset_of!(Context, least_watched_size)));
        hot.jump_if(Condition::ABOVE_OR_EQUAL, watched);
    }

    /// Leaves the cache if the stack pointer, plus `offset`, meets the condition against that of the open storing call.
    /// No flag is live at a function's start, or after a call.
    pub(super) fn check_storing_call(&mut self, reason: Reason, offset: i32, condition: Condition) {
        let stub = self.early_exit(reason, |_| {});
        let hot = &mut self.output.hot;
        hot.lea(SCRATCH, Memory::at(Gpr::RSP, offset));
        hot.compare(Width::Bits64, SCRATCH, in_context(offset_of!(Context, storing_call)));
        hot.jump_if(condition, stub);
    }

    /// Leaves the cache if the thread's position has reached its limit.
    pub(super) fn check_limit(&mut self) {
        let (position, sum) = (self.registers.position, self.temporary);
        if self.plan.flags_are_dead {
            let reached = self.early_exit(Reason::Limit, |_| {});
            self.output.hot.compare(Width::Bits32, position, in_context(LIMIT));
            return self.output.hot.jump_if(Condition::ABOVE_OR_EQUAL, reached);
        }
        // The position plus the limit's high half has a fourth byte once the limit is reached, and `jrcxz` tests that.
        let reached = self.early_exit(Reason::Limit, |code| code.copy(Gpr::RCX, sum));
        let hot = &mut self.output.hot;
        hot.load_half(sum, in_context(LIMIT + 4));
        hot.lea(sum, Memory::indexed(sum, position, 1));
        hot.fourth_byte(sum);
        hot.exchange(Gpr::RCX, sum);
        hot.jump_unless_rcx_is_zero(reached);
        hot.copy(Gpr::RCX, sum);
    }
}
