//! What compiled code keeps in registers, and how it reaches the rest of its state.

use tilewright_assembler::Gpr;

/// A called function keeps these six registers.
pub(super) const FILTER: Gpr = Gpr::RBX;
pub(super) const NOW: Gpr = Gpr::RBP;
pub(super) const TAGGED_LASTS: Gpr = Gpr::R12;
pub(super) const NEXT: Gpr = Gpr::R13;
pub(super) const WORK: Gpr = Gpr::R14;
pub(super) const SESSION: Gpr = Gpr::R15;
pub(super) const KEPT: [Gpr; 6] = [FILTER, NOW, TAGGED_LASTS, NEXT, WORK, SESSION];

/// A field of the [`Session`](super::session::Session).
macro_rules! field {
    ($name:ident) => {
        tilewright_assembler::Memory::at(
            super::registers::SESSION,
            std::mem::offset_of!(super::session::Session, $name) as i32,
        )
    };
}

pub(super) use field;
