//! What is fixed about a run of instructions, and is therefore described only once.

/// The number of a block. Numbers rise from 0, so they can index a table. Once no process can run a block any more,
/// its number is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockNumber(pub u32);

/// Instructions that are executed from the first to the last.
///
/// Where the program spends its time, a block goes on through direct jumps. Its instructions then aren't
/// consecutive, and a loop's may occur several times. An indirect jump ends it, as does a call or a return.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Block {
    /// There are from 1 to 64.
    pub instructions: Vec<Instruction>,
    /// An entry for each instruction.
    pub dataflow: Vec<Dataflow>,
    /// The accesses to data, in the order in which they are made.
    pub accesses: Vec<Access>,
    /// How many values each execution supplies, which is at most 63.
    pub values: usize,
    /// What the last instruction does.
    pub exit: Exit,
    /// This is set if the block is the start of a function in [`Options::watch`](crate::Options::watch).
    pub watched: Option<WatchedCall>,
}

/// An instruction of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// Where it lies in the program's memory.
    pub address: u64,
    /// Its length.
    pub bytes: u8,
}

/// What an instruction waits for, and what it sets. Each set has a bit for each register, and one for the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dataflow {
    /// The registers that it computes with.
    pub inputs: u64,
    /// Those that make up its address.
    pub address_inputs: u64,
    /// Those that it sets.
    pub outputs: u64,
    /// What kind of work it does.
    pub operation: Operation,
    /// The cycles from its inputs to its outputs, without those of a load.
    pub latency: u8,
    /// If its address is one register plus a small constant, that constant. It is usually the offset of a field.
    pub offset_from_pointer: Option<u16>,
}

/// The kinds of instruction that a model of time tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// It copies, adds or scales, so a pointer or an index that goes in leads to the same object when it comes out.
    Offset,
    /// Any other arithmetic.
    Compute,
    /// A jump whose target the processor must predict.
    Branch,
    /// It reads and writes memory in one indivisible step.
    Atomic,
    /// It asks for a line, and doesn't wait for it.
    Prefetch,
}

/// An access to data that an instruction makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// An index into [`Block::instructions`].
    pub instruction: usize,
    /// What it does.
    pub kind: AccessKind,
    /// Its length, or that of one element if the address is [`Address::Computed`].
    pub bytes: u32,
    /// Where it goes.
    pub address: Address,
    /// Whether it goes through `fs`, as an access to a thread-local variable does.
    pub is_thread_local: bool,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    /// It reads.
    Load,
    /// It writes.
    Store,
    /// It reads and then writes the same bytes, as `add [x], 1` does.
    Modify,
    /// It reads and writes in one indivisible step.
    Atomic,
    /// It asks for a line to be brought into the caches. Its address need not be mapped.
    Prefetch,
    /// It writes past the caches, as `movntps` does.
    StreamingStore,
    /// It writes a line back to memory and drops it from the caches.
    Flush,
    /// It writes a line back to memory, and may keep it.
    WriteBack,
}

/// Where an access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// It goes to the same address at every execution.
    Fixed(u64),
    /// It goes to one of the values that each execution supplies, plus a displacement.
    Supplied {
        /// The position of that value. Several accesses may use the same one.
        index: u16,
        /// What is added to it.
        displacement: i32,
    },
    /// It touches any number of places, as a gather, a masked store or `rep movsb` does. Each of them is given to
    /// [`Visitor::computed_access`](crate::Visitor::computed_access). Only a block's last instruction has these.
    Computed,
}

/// How a block ends. A target of `None` is computed at run time, and is the start of the thread's next block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    /// Execution goes on with the next instruction.
    FallThrough,
    /// A conditional jump.
    Branch {
        /// Where it goes if it is taken.
        target: u64,
    },
    /// A jump, which may be a tail call.
    Jump {
        /// Where it goes.
        target: Option<u64>,
    },
    /// A call. The block's last access stores the return address, so it tells the depth of the stack.
    Call {
        /// Where it goes.
        target: Option<u64>,
    },
    /// A return. The block's last access loads the return address, from where the matching call stored it.
    Return {
        /// The position among the supplied values of the function's result, which is `rax`.
        result: u16,
    },
    /// A system call. The kernel's own instructions and accesses aren't seen.
    SystemCall,
}

/// The start of a watched function. The first four supplied values are its arguments. The fifth is the address from
/// which its [`Exit::Return`] will load the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchedCall {
    /// An index into [`Options::watch`](crate::Options::watch).
    pub function: usize,
    /// Where the call leaves its result.
    pub result_place: ResultPlace,
}

/// Where a watched function leaves its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResultPlace {
    /// It is in `rax`, which the [`Exit::Return`] supplies.
    Register,
    /// It is stored through the first argument, and an [`Event::Stored`](crate::Event::Stored) follows the return.
    Memory,
}
