//! What an instruction works on.

/// A 64-bit general-purpose register, by its number in the instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpr(pub u8);

#[allow(missing_docs, reason = "these are the registers' own names")]
impl Gpr {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const RSP: Self = Self(4);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R8: Self = Self(8);
    pub const R9: Self = Self(9);
    pub const R10: Self = Self(10);
    pub const R11: Self = Self(11);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
    pub const R14: Self = Self(14);
    pub const R15: Self = Self(15);
    /// The first arguments of a function, by the System V convention.
    pub const ARGUMENTS: [Self; 6] = [Self::RDI, Self::RSI, Self::RDX, Self::RCX, Self::R8, Self::R9];

    /// Whether an instruction can name it without a prefix.
    #[inline]
    pub fn is_legacy(self) -> bool {
        self.0 < 8
    }
}

/// An `mm`, `xmm`, `ymm` or `zmm` register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    /// It is below 32.
    pub number: u8,
    /// It is 8, 16, 32 or 64.
    pub bytes: u8,
}

/// The low four bits of a conditional jump's opcode.
#[derive(Clone, Copy, Debug)]
pub struct Condition(pub u8);

#[allow(missing_docs, reason = "these are the conditions' own names")]
impl Condition {
    pub const ABOVE_OR_EQUAL: Self = Self(3);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const ABOVE: Self = Self(7);

    /// The one that holds when this one doesn't.
    #[inline]
    pub fn inverted(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The size of an instruction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// A result of this size clears the high half of its register.
    Bits32,
    /// The whole register.
    Bits64,
}

/// An operation on two integers, which changes the flags. The value is its number in the instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `add`
    Add = 0,
    /// `and`
    And = 4,
    /// `xor`
    Xor = 6,
    /// `cmp`, which changes nothing but the flags.
    Compare = 7,
}

/// A register whose base is added to an address. The value is its prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Linux programs keep their thread-local storage here.
    Fs = 0x64,
    /// They leave this one unused.
    Gs = 0x65,
}

/// An operand in memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Its base is added to the address.
    pub segment: Option<Segment>,
    /// It is added as it is.
    pub base: Option<Gpr>,
    /// It is added after it has been multiplied by `scale`. It can't be `rsp`.
    pub index: Option<Gpr>,
    /// It is 1, 2, 4 or 8.
    pub scale: u8,
    /// It is added with its sign.
    pub displacement: i32,
    /// The address wraps around at 32 bits.
    pub narrow: bool,
}

impl Memory {
    /// `[base + displacement]`
    #[inline]
    pub fn at(base: Gpr, displacement: i32) -> Self {
        Self { segment: None, base: Some(base), index: None, scale: 1, displacement, narrow: false }
    }

    /// `[base + index * scale]`
    #[inline]
    pub fn indexed(base: Gpr, index: Gpr, scale: u8) -> Self {
        Self { index: Some(index), scale, ..Self::at(base, 0) }
    }

    /// `[index * scale]`, which is the entry of a table that starts at address 0.
    #[inline]
    pub fn scaled(index: Gpr, scale: u8) -> Self {
        Self { base: None, ..Self::indexed(index, index, scale) }
    }

    /// The place that is so many bytes further on.
    #[inline]
    pub fn plus(self, displacement: i32) -> Self {
        Self { displacement: self.displacement + displacement, ..self }
    }

    /// The X and B bits of a REX prefix.
    pub(crate) fn extension(self) -> u8 {
        self.index.map_or(0, |index| index.0 >> 3 << 1) | self.base.map_or(0, |base| base.0 >> 3)
    }
}
