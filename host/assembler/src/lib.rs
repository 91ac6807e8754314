#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod operands;

pub use operands::{Arithmetic, Condition, Gpr, Memory, Segment, Vector, Width};

/// A jump is patched while other threads may be fetching it, which is safe only within a block of this many bytes.
pub const FETCH_BYTES: u64 = 32;
/// The opcode of [`Assembler::jump`].
pub const JUMP: u8 = 0xe9;
/// The length of that instruction.
pub const JUMP_BYTES: usize = 5;
/// Entry n is an instruction of n bytes that does nothing.
pub const NOPS: [&[u8]; 6] =
    [&[], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0], &[0x0f, 0x1f, 0x40, 0], &[0x0f, 0x1f, 0x44, 0, 0]];

const OPERAND_SIZE: u8 = 0x66;
const NARROW_ADDRESS: u8 = 0x67;

/// Code that will be copied to `origin`. No instruction changes the flags, but for those that say so.
///
/// An address that is given as a number must be within 2 GiB of the instruction.
#[derive(Debug, Default)]
pub struct Assembler {
    /// The address of the code's first byte.
    pub origin: u64,
    /// The instructions so far.
    pub code: Vec<u8>,
}

impl Assembler {
    /// The address of the next instruction.
    pub fn here(&self) -> u64 {
        self.origin + self.code.len() as u64
    }

    /// Adds instructions that are encoded already.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    fn prefixes(&mut self, memory: Memory) {
        self.code.extend(memory.segment.map(|segment| segment as u8));
        self.code.extend(memory.narrow.then_some(NARROW_ADDRESS));
    }

    fn rex(&mut self, width: Width, register: u8, extension: u8) {
        let bits = u8::from(width == Width::Bits64) << 3 | register >> 3 << 2 | extension;
        self.code.extend((bits != 0).then_some(0x40 | bits));
    }

    /// Emits the ModRM byte and what follows it. EVEX would scale a short displacement, so it asks for a long one.
    fn operand(&mut self, register: u8, memory: Memory, long: bool) {
        let Memory { base, index, scale, displacement, .. } = memory;
        let (mode, displacement_bytes) = match base {
            None => (0, 4),
            Some(base) if displacement == 0 && base.0 & 7 != 5 => (0, 0),
            Some(_) if !long && i8::try_from(displacement).is_ok() => (1, 1),
            Some(_) => (2, 4),
        };
        let (start, base) = (mode << 6 | (register & 7) << 3, base.map(|base| base.0 & 7));
        match base {
            Some(base) if index.is_none() && base != 4 => self.bytes(&[start | base]),
            _ => self.bytes(&[
                start | 4,
                (scale.ilog2() as u8) << 6 | index.map_or(4, |index| index.0 & 7) << 3 | base.unwrap_or(5),
            ]),
        }
        self.bytes(&displacement.to_le_bytes()[..displacement_bytes]);
    }

    fn with_memory(&mut self, width: Width, opcode: &[u8], register: u8, memory: Memory) {
        self.prefixes(memory);
        self.rex(width, register, memory.extension());
        self.bytes(opcode);
        self.operand(register, memory, false);
    }

    fn with_register(&mut self, width: Width, opcode: &[u8], register: u8, other: Gpr) {
        self.rex(width, register, other.0 >> 3);
        self.bytes(opcode);
        self.bytes(&[0xc0 | (register & 7) << 3 | other.0 & 7]);
    }

    /// `mov`, unless both are the same register.
    pub fn copy(&mut self, to: Gpr, from: Gpr) {
        if to != from {
            self.with_register(Width::Bits64, &[0x8b], to.0, from);
        }
    }

    /// Copies the lowest two bytes, and keeps the others.
    pub fn copy_low_word(&mut self, to: Gpr, from: Gpr) {
        self.bytes(&[OPERAND_SIZE]);
        self.with_register(Width::Bits32, &[0x8b], to.0, from);
    }

    /// `xchg`, unless both are the same register.
    pub fn exchange(&mut self, first: Gpr, second: Gpr) {
        if first != second {
            self.with_register(Width::Bits64, &[0x87], first.0, second);
        }
    }

    /// This is atomic.
    pub fn exchange_with_memory(&mut self, register: Gpr, memory: Memory) {
        self.with_memory(Width::Bits64, &[0x87], register.0, memory);
    }

    /// Adds `value` to the checksum in `sum`.
    pub fn crc32(&mut self, sum: Gpr, value: Gpr) {
        self.bytes(&[0xf2]);
        self.with_register(Width::Bits64, &[0x0f, 0x38, 0xf1], sum.0, value);
    }

    /// Changes the flags.
    pub fn multiply(&mut self, product: Gpr, factor: Gpr) {
        self.with_register(Width::Bits64, &[0x0f, 0xaf], product.0, factor);
    }

    /// Does the same with eight bytes in memory.
    pub fn multiply_by_memory(&mut self, product: Gpr, factor: Memory) {
        self.with_memory(Width::Bits64, &[0x0f, 0xaf], product.0, factor);
    }

    /// Gives a product of 32 bits, and changes the flags.
    pub fn multiply_by_constant(&mut self, product: Gpr, factor: Gpr, constant: u32) {
        self.with_register(Width::Bits32, &[0x69], product.0, factor);
        self.bytes(&constant.to_le_bytes());
    }

    /// Puts the status flags into `ax`, with `lahf` and `seto al`.
    pub fn save_flags(&mut self) {
        self.bytes(&[0x9f, 0x0f, 0x90, 0xc0]);
    }

    /// Takes the status flags from `ax`, with `add al, 127` and `sahf`.
    pub fn restore_flags(&mut self) {
        self.bytes(&[0x04, 0x7f, 0x9e]);
    }

    /// Loads eight bytes.
    pub fn load(&mut self, to: Gpr, from: Memory) {
        self.with_memory(Width::Bits64, &[0x8b], to.0, from);
    }

    /// Loads four bytes, and extends them with zeros.
    pub fn load_half(&mut self, to: Gpr, from: Memory) {
        self.with_memory(Width::Bits32, &[0x8b], to.0, from);
    }

    /// Loads two bytes, and extends them with zeros.
    pub fn load_quarter(&mut self, to: Gpr, from: Memory) {
        self.with_memory(Width::Bits32, &[0x0f, 0xb7], to.0, from);
    }

    /// Stores eight bytes.
    pub fn store(&mut self, to: Memory, from: Gpr) {
        self.with_memory(Width::Bits64, &[0x89], from.0, to);
    }

    /// Stores a number, which is extended with its sign.
    pub fn store_constant(&mut self, width: Width, to: Memory, value: i32) {
        self.with_memory(width, &[0xc7], 0, to);
        self.bytes(&value.to_le_bytes());
    }

    /// Computes the low half of an address, and extends that with zeros.
    pub fn lea_half(&mut self, to: Gpr, address: Memory) {
        self.with_memory(Width::Bits32, &[0x8d], to.0, Memory { segment: None, ..address });
    }

    /// Computes an address, without its segment.
    pub fn lea(&mut self, to: Gpr, address: Memory) {
        self.with_memory(Width::Bits64, &[0x8d], to.0, Memory { segment: None, ..address });
    }

    /// Loads an address that is near the code.
    pub fn lea_nearby(&mut self, to: Gpr, address: u64) {
        self.rex(Width::Bits64, to.0, 0);
        self.bytes(&[0x8d, (to.0 & 7) << 3 | 5]);
        self.displacement_to(address);
    }

    /// Puts a number into a register.
    pub fn constant(&mut self, to: Gpr, value: u64) {
        let (width, bytes) = if value >> 32 == 0 { (Width::Bits32, 4) } else { (Width::Bits64, 8) };
        self.rex(width, 0, to.0 >> 3);
        self.bytes(&[0xb8 | to.0 & 7]);
        self.bytes(&value.to_le_bytes()[..bytes]);
    }

    /// Copies the lowest 1 or 2 bytes, and extends them with zeros.
    pub fn zero_extend(&mut self, to: Gpr, from: Gpr, bytes: usize) {
        // Without a REX prefix, the numbers of `spl` to `dil` would name `ah` to `bh`.
        let width = if bytes == 1 && from.0 >= 4 { Width::Bits64 } else { Width::Bits32 };
        self.with_register(width, &[0x0f, if bytes == 1 { 0xb6 } else { 0xb7 }], to.0, from);
    }

    /// Leaves in a register the top byte of its low half.
    pub fn fourth_byte(&mut self, register: Gpr) {
        self.rex(Width::Bits32, 0, register.0 >> 3);
        self.bytes(&[0x0f, 0xc8 | register.0 & 7]);
        self.zero_extend(register, register, 1);
    }

    /// `rdfsbase`
    pub fn read_fs_base(&mut self, to: Gpr) {
        self.bytes(&[0xf3, 0x48 | to.0 >> 3, 0x0f, 0xae, 0xc0 | to.0 & 7]);
    }

    /// `push`
    pub fn push(&mut self, register: Gpr) {
        self.rex(Width::Bits32, 0, register.0 >> 3);
        self.bytes(&[0x50 | register.0 & 7]);
    }

    /// Pushes a number, which is extended with its sign.
    pub fn push_constant(&mut self, value: i32) {
        self.bytes(&[0x68]);
        self.bytes(&value.to_le_bytes());
    }

    /// Pushes the word at an address that is near the code.
    pub fn push_nearby(&mut self, address: u64) {
        self.bytes(&[0xff, 0x35]);
        self.displacement_to(address);
    }

    /// Writes an aligned word of data, and returns its address.
    pub fn literal(&mut self, value: u64) -> u64 {
        self.align(8);
        self.bytes(&value.to_le_bytes());
        self.here() - 8
    }

    /// Adds padding that is never run.
    pub fn align(&mut self, bytes: u64) {
        const BREAKPOINT: u8 = 0xcc;
        self.code.resize((self.here().next_multiple_of(bytes) - self.origin) as usize, BREAKPOINT);
    }

    /// Stores four bytes.
    pub fn store_half(&mut self, to: Memory, from: Gpr) {
        self.with_memory(Width::Bits32, &[0x89], from.0, to);
    }

    /// `call`
    pub fn call(&mut self, target: u64) {
        self.bytes(&[0xe8]);
        self.displacement_to(target);
    }

    /// `pop`
    pub fn pop(&mut self, register: Gpr) {
        self.rex(Width::Bits32, 0, register.0 >> 3);
        self.bytes(&[0x58 | register.0 & 7]);
    }

    /// Changes the flags.
    pub fn compare(&mut self, width: Width, register: Gpr, memory: Memory) {
        self.combine(Arithmetic::Compare, width, register, memory);
    }

    /// Applies an operation to a register and to what is in memory. Changes the flags.
    pub fn combine(&mut self, operation: Arithmetic, width: Width, register: Gpr, memory: Memory) {
        self.with_memory(width, &[(operation as u8) << 3 | 3], register.0, memory);
    }

    /// Does the same with another register.
    pub fn combine_with_register(&mut self, operation: Arithmetic, register: Gpr, other: Gpr) {
        self.with_register(Width::Bits64, &[(operation as u8) << 3 | 3], register.0, other);
    }

    /// Does the same with a number, which is extended with its sign.
    pub fn combine_with_constant(&mut self, operation: Arithmetic, width: Width, register: Gpr, value: i32) {
        let (opcode, bytes) = if i8::try_from(value).is_ok() { (0x83, 1) } else { (0x81, 4) };
        self.with_register(width, &[opcode], operation as u8, register);
        self.bytes(&value.to_le_bytes()[..bytes]);
    }

    /// Sets the flags by the low half of a register.
    pub fn test(&mut self, register: Gpr) {
        self.with_register(Width::Bits32, &[0x85], register.0, register);
    }

    /// Sets the flags by some bits of the lowest byte of `rax`, `rcx`, `rdx` or `rbx`.
    pub fn test_bits(&mut self, register: Gpr, bits: u8) {
        self.with_register(Width::Bits32, &[0xf6], 0, register);
        self.bytes(&[bits]);
    }

    /// Changes the flags.
    pub fn increment(&mut self, register: Gpr) {
        self.with_register(Width::Bits64, &[0xff], 0, register);
    }

    /// Adds 1 to the eight bytes at a place, and changes the flags.
    pub fn increment_memory(&mut self, memory: Memory) {
        self.with_memory(Width::Bits64, &[0x83], Arithmetic::Add as u8, memory);
        self.bytes(&[1]);
    }

    /// Adds a register to the eight bytes at a place, and changes the flags.
    pub fn add_to_memory(&mut self, memory: Memory, register: Gpr) {
        self.with_memory(Width::Bits64, &[0x01], register.0, memory);
    }

    /// Shifts zeros in, and changes the flags.
    pub fn shift_right(&mut self, register: Gpr, bits: u8) {
        self.with_register(Width::Bits64, &[0xc1], 5, register);
        self.bytes(&[bits]);
    }

    /// Asks for a line that will be read only once, with `prefetchnta`.
    pub fn prefetch_once(&mut self, memory: Memory) {
        self.with_memory(Width::Bits32, &[0x0f, 0x18], 0, memory);
    }

    /// `prefetchw`, which also takes the line away from other cores.
    pub fn prefetch_for_store(&mut self, memory: Memory) {
        self.with_memory(Width::Bits32, &[0x0f, 0x0d], 1, memory);
    }

    /// Compares 1 or 4 bytes, and changes the flags.
    pub fn compare_with_bytes(&mut self, memory: Memory, bytes: &[u8]) {
        self.with_memory(Width::Bits32, &[if bytes.len() == 1 { 0x80 } else { 0x81 }], 7, memory);
        self.bytes(bytes);
    }

    /// Moves one of AVX-512's `k` registers, of which so many bits matter, with `kmov`.
    pub fn opmask(&mut self, to: Gpr, from: u8, bits: u32) {
        self.with_vex(if bits <= 16 { 0x78 } else { 0xfb }, 0x93, to, from);
    }

    /// Gathers the top bits of a vector's elements of 1, 4 or 8 bytes, with `pmovmskb`, `vmovmskps` or `vmovmskpd`.
    pub fn signs(&mut self, to: Gpr, from: Vector, element_bytes: u32) {
        if element_bytes == 1 {
            // An MMX register, which has 8 bytes, is told by the lack of this prefix.
            self.code.extend((from.bytes == 16).then_some(OPERAND_SIZE));
            return self.with_register(Width::Bits32, &[0x0f, 0xd7], to.0, Gpr(from.number));
        }
        self.with_vex(0x78 | u8::from(from.bytes == 32) << 2 | u8::from(element_bytes == 8), 0x50, to, from.number);
    }

    /// The last byte of a VEX prefix holds W, L and the implied prefix.
    fn with_vex(&mut self, last_of_vex: u8, opcode: u8, to: Gpr, from: u8) {
        let inverted = !(to.0 >> 3 << 2 | from >> 3) << 5;
        self.bytes(&[0xc4, inverted | 1, last_of_vex, opcode, 0xc0 | (to.0 & 7) << 3 | from & 7]);
    }

    /// Stores a whole vector register, with `vmovups`.
    pub fn store_vector(&mut self, to: Memory, from: Vector) {
        let (number, length) = (from.number, (from.bytes / 32).min(2));
        let inverted = !((number >> 3 & 1) << 2 | to.extension()) << 5;
        self.prefixes(to);
        if from.bytes == 64 || number >= 16 {
            self.bytes(&[0x62, inverted | u8::from(number < 16) << 4 | 1, 0x7c, length << 5 | 0x08]);
        } else {
            self.bytes(&[0xc4, inverted | 1, 0x78 | length << 2]);
        }
        self.bytes(&[0x11]);
        self.operand(number, to, true);
    }

    fn displacement_to(&mut self, target: u64) {
        let displacement = target.wrapping_sub(self.here() + 4) as u32;
        self.bytes(&displacement.to_le_bytes());
    }

    /// `jmp`
    pub fn jump(&mut self, target: u64) {
        self.bytes(&[JUMP]);
        self.displacement_to(target);
    }

    /// A conditional jump.
    pub fn jump_if(&mut self, condition: Condition, target: u64) {
        self.bytes(&[0x0f, 0x80 | condition.0]);
        self.displacement_to(target);
    }

    /// A `jrcxz` over a `jmp`, which needs no flags.
    pub fn jump_unless_rcx_is_zero(&mut self, target: u64) {
        self.bytes(&[0xe3, JUMP_BYTES as u8]);
        self.jump(target);
    }

    /// Jumps to the address that is stored at `pointer`.
    pub fn jump_through(&mut self, pointer: Memory) {
        self.with_memory(Width::Bits32, &[0xff], 4, pointer);
    }

    /// Jumps to the address in a register.
    pub fn jump_to(&mut self, target: Gpr) {
        self.with_register(Width::Bits32, &[0xff], 4, target);
    }

    /// Calls the address in a register.
    pub fn call_to(&mut self, target: Gpr) {
        self.with_register(Width::Bits32, &[0xff], 2, target);
    }

    /// `ret`
    pub fn ret(&mut self) {
        self.bytes(&[0xc3]);
    }

    /// Points the jump that ends at `end`, in the code that hasn't been copied yet, at the next instruction.
    pub fn land(&mut self, end: u64) {
        let (position, distance) = ((end - self.origin) as usize, (self.here() - end) as u32);
        self.code[position - 4..position].copy_from_slice(&distance.to_le_bytes());
    }

    /// Adds padding, if the next `bytes` bytes couldn't otherwise be patched in one step.
    pub fn align_for_patch(&mut self, bytes: usize) {
        let room = (FETCH_BYTES - self.here() % FETCH_BYTES) as usize;
        if room < bytes {
            self.bytes(NOPS[room]);
        }
    }
}
