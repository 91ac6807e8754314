//! What happens in a recording between two blocks.

use std::ops::Range;
use std::path::PathBuf;

use crate::error::Obstacle;

/// Threads are numbered from 0 in the order in which they start, over all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

/// Processes are numbered from 0 in the order in which they are created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessId(pub u32);

/// Anything but the execution of a block. It concerns the current thread, or that thread's process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The current thread is the first of a new process. Its [`ThreadStart`](Self::ThreadStart) follows.
    ProcessStart {
        /// The process whose memory it starts with a copy of. The program's first process has none.
        parent: Option<ProcessId>,
        /// It uses the parent's own memory until its [`Exec`](Self::Exec), as after `vfork` and `posix_spawn`.
        shares_memory: bool,
        /// The number that the kernel gave it.
        pid: u32,
    },
    /// The current thread begins. Its parent has run nothing since the system call that made it.
    ThreadStart {
        /// The thread that made it, which may be in another process.
        parent: Option<ThreadId>,
        /// Its first stack pointer, or 0 for the program's first thread.
        stack_pointer: u64,
    },
    /// The current thread has ended.
    ThreadEnd,
    /// This process has ended, as have all its threads.
    ProcessEnd(ProcessId),
    /// The process drops all its memory and runs a new program, whose mappings follow.
    Exec {
        /// The executable file. For a script, that is its interpreter.
        path: PathBuf,
        /// The addresses that the main thread's stack may grow to.
        stack: Range<u64>,
    },
    /// Memory is mapped, in place of whatever was there.
    Map(Mapping),
    /// The program has asked for huge pages here, with `madvise` or `MAP_HUGETLB`.
    HugePages(Range<u64>),
    /// Memory is unmapped.
    Unmap(Range<u64>),
    /// A mapping has moved or changed its length.
    Remap {
        /// Its old addresses.
        from: Range<u64>,
        /// Its new addresses.
        to: Range<u64>,
    },
    /// The heap that `brk` manages now has these addresses.
    Heap(Range<u64>),
    /// A signal's handler is entered, as if the last instruction had called it.
    SignalHandler {
        /// The signal's number.
        signal: i32,
        /// Where the handler's return address lies. It may be on another stack.
        stack_pointer: u64,
    },
    /// A signal's handler has returned through `sigreturn`.
    SignalReturn,
    /// A call with [`ResultPlace::Memory`](crate::ResultPlace::Memory) has just returned. If such calls are nested, this comes
    /// only for the outermost.
    Stored {
        /// The address of its block, or 0 if it has failed.
        block: u64,
        /// The size that it was asked for.
        bytes: u64,
        /// The call that has returned.
        call: Frame,
    },
    /// A hash seed was replaced, as [`Options::pin_hash_seeds`](crate::Options::pin_hash_seeds) asks.
    SeedPinned,
    /// The program has drawn random bytes that aren't known to be a hash seed. They were left alone, so its counts may
    /// vary. This is reported only with [`Options::pin_hash_seeds`](crate::Options::pin_hash_seeds).
    RandomnessDrawn,
    /// The thread has run this many instructions unrecorded, between two bursts of [`Sampling`](crate::Sampling).
    /// Its calls and returns among them weren't seen.
    Skipped {
        /// How many.
        instructions: u64,
    },
    /// The thread starts to record a burst of [`Sampling`](crate::Sampling).
    Burst {
        /// The calls that it is inside, from the outermost on.
        stack: Vec<Frame>,
        /// Why the burst is recorded.
        purpose: Purpose,
    },
    /// Something couldn't be recorded, so the recording isn't complete.
    Gap(Gap),
}

/// A call that hasn't returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where the call has stored its return address.
    pub stack_pointer: u64,
    /// The address after the call instruction.
    pub return_address: u64,
}

/// Why a burst is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It is a sample of the run.
    Sample {
        /// This rises from 0, and is the same for all the threads that take part.
        number: u64,
    },
    /// It is one call of a watched function, up to its return. It is no sample, so its accesses shouldn't be counted.
    WatchedCall,
}

/// A range of mapped memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// Whether it could hold code when it was mapped.
    pub executable: bool,
    /// Whether other processes see what is written to it.
    pub shared: bool,
    /// The file that it shows. The kernel's own library is the file `[vdso]`.
    pub file: Option<MappedFile>,
}

/// The part of a file that a mapping shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedFile {
    /// Its absolute path, without symbolic links.
    pub path: PathBuf,
    /// The position in the file of the mapping's first byte.
    pub offset: u64,
}

/// What a recording lacks. Its `Display` is a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Gap {
    /// A program ran as usual, but neither it nor its children were recorded.
    #[error("{} ran unrecorded, because {obstacle}", path.display())]
    UnrecordedProgram {
        /// Its file.
        path: PathBuf,
        /// The reason.
        obstacle: Obstacle,
    },
    /// Some processes outlived the program by more than [`Options::linger`](crate::Options::linger). They run on.
    #[error("{processes} of the program's processes were still running when the recording ended")]
    StillRunning {
        /// How many.
        processes: usize,
    },
    /// The program got `SIGILL` in place of an instruction, such as a far jump or a use of `gs`.
    #[error("the instruction at {address:#x} can't be recorded, so the program got SIGILL")]
    UnsupportedInstruction {
        /// Where it lies.
        address: u64,
    },
    /// The program asked for the `gs` register, which the recorder uses, and got `EPERM`.
    #[error("the program was refused the gs register, which the recorder needs")]
    SegmentRefused,
    /// A thread or process couldn't be made, and the program got `EAGAIN`.
    #[error("the program was refused a thread, because at most 4,096 can be recorded at once")]
    TooManyThreads,
    /// The recorder had no room for more translated code, and killed the process.
    #[error("a process was killed, because it ran more code than the recorder has room for")]
    TooMuchCode,
    /// A process took the caller for dead, as one can in a namespace of its own, so the program ran on unrecorded.
    #[error("a process lost contact with the recorder, so the rest of the run is lost")]
    LostContact,
    /// A thread's records made no sense, so the program ran on unrecorded.
    #[error("the program overwrote the recorder's memory, so the rest of its run is lost")]
    Overwritten,
}
