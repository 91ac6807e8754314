#![doc = include_str!("../README.md")]
#![cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]

mod block;
mod channel;
mod collect;
mod decode;
mod error;
mod event;
mod executable;
mod handover;
mod loader;
mod program;
mod runtime;
mod system;
mod translate;

pub use block::{
    Access, AccessKind, Address, Block, BlockNumber, Dataflow, Exit, Instruction, Operation, ResultPlace, WatchedCall,
};
pub use collect::{Recording, Runs, Visitor};
pub use error::{Error, Obstacle};
pub use event::{Event, Frame, Gap, MappedFile, Mapping, ProcessId, Purpose, ThreadId};
pub use program::{Linkage, Options, Program, Sampling, Size, Watch};
