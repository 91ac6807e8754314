//! What happens in a run between two blocks.

use std::ops::Range;

use tilewright_core::cache::{Maintenance, Scope};

use super::catalogue::DataId;

/// Anything in a run but the execution of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// What follows runs on the core with this number, where the first is 0.
    Core(usize),
    /// The blocks that follow have this number in the top 16 bits of their addresses, so that processes can share blocks
    /// and yet share no line. A run starts with 0.
    AddressSpace(u16),
    /// The thread or its call stack changes.
    Flow(Flow),
    /// These addresses now belong to some data, such as a heap block or a thread's stack.
    Allocate {
        /// The addresses.
        addresses: Range<u64>,
        /// Their new owner.
        data: DataId,
    },
    /// The addresses of one [`Allocate`](Self::Allocate) are free again.
    Free(Range<u64>),
    /// Everything that was allocated within these addresses is gone, and the symbols may give other answers for them.
    Unmap(Range<u64>),
    /// These addresses lie in huge pages, until they are unmapped.
    HugePages(Range<u64>),
    /// The source's [`Symbols`](super::Symbols) are about to give other answers, as when a library is loaded.
    SymbolsWillChange,
    /// The program cleans or invalidates its caches.
    Maintain(CacheOperation),
    /// Counting is turned on or off. A run starts with it on.
    Counting(Counting),
    /// The source has left out this many accesses, which it knows to hit in the first level and to change nothing.
    SkippedHits(u64),
    /// The source has left out a long stretch of the run, as between the bursts of a sample. If the last level has room for all
    /// the program's memory, a line that it hasn't seen is from now on taken to have been there.
    Unrecorded {
        /// How much memory the program now has.
        resident_bytes: u64,
    },
}

/// The events that divide a run into calls and threads. They change nothing in the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// What follows is done by the thread with this number, which has a call stack of its own. A run starts in thread 0.
    Thread(u64),
    /// The current thread begins inside the call that the thread with this number is in.
    StartedBy(u64),
    /// The current thread begins with a copy of the call stack of the thread with this number.
    ForkedFrom(u64),
    /// The current thread never returns from its calls, and runs another program inside the last of them.
    NewProgram,
    /// The current thread forgets its calls, because the source has lost track of them.
    LeaveAllCalls,
    /// A handler is called between two blocks, perhaps on a stack of its own.
    Interrupt {
        /// The stack pointer that its return will give.
        stack_pointer: u64,
    },
    /// The code that the last [`Interrupt`](Self::Interrupt) has stopped goes on.
    Resume,
    /// The current thread ends, and with it all its calls.
    ThreadEnd,
}

/// What a program can tell its caches to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOperation {
    /// Cleans or invalidates the data caches of every core, from the first level down.
    Data(Maintenance, Scope),
    /// Invalidates the instruction caches.
    InvalidateInstructions(Scope),
}

/// Whether accesses are counted. They change the caches either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// They are counted.
    On,
    /// They only keep the caches warm.
    Off,
}
