//! The general-purpose registers.

use iced_x86::Register;
pub(crate) use tilewright_assembler::Gpr;

/// The register that `register` is a part of, if it is a general-purpose one.
pub(crate) fn gpr_of(register: Register) -> Option<Gpr> {
    register.is_gpr().then(|| Gpr(register.full_register().number() as u8))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GprSet(u16);

impl GprSet {
    pub const ALL: Self = Self(u16::MAX);
    /// By the System V convention, these are `rax`, `rcx`, `rdx`, `rsi`, `rdi`, and `r8` to `r11`.
    pub const CLOBBERED_BY_CALLS: Self = Self(0b1111_1100_0111);

    pub fn of(registers: impl Iterator<Item = Register>) -> Self {
        Self(registers.filter_map(gpr_of).fold(0, |set, register| set | 1 << register.0))
    }

    pub fn contains(self, register: Gpr) -> bool {
        self.0 >> register.0 & 1 == 1
    }

    pub fn insert(&mut self, register: Gpr) {
        self.0 |= 1 << register.0;
    }

    pub fn remove(&mut self, register: Gpr) {
        self.0 &= !(1 << register.0);
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Gpr> {
        (0..16).map(Gpr).filter(move |&register| self.contains(register))
    }

    /// The registers outside the set that could hold something else for a while, which `rsp` never can.
    pub fn unused(self) -> impl Iterator<Item = Gpr> {
        Self(!self.0 & !(1 << Gpr::RSP.0)).iter()
    }
}
