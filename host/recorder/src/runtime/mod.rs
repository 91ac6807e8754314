//! What runs in the program's own threads between its blocks: translation, system calls and signals.
//!
//! The `fs` register, and with it all thread-local storage, is the program's. So code here may allocate or call the C
//! library only inside [`with_process`](process::with_process), which lends it the loader's storage.

mod address_space;
mod argument_flow;
mod bursts;
mod clone;
mod exec;
mod hot_paths;
mod intervals;
mod limits;
mod order;
mod process;
mod program_memory;
mod randomness;
mod signal_frame;
mod signals;
mod stored_result;
mod storing_call;
mod system_calls;
mod thread;
mod translator;
mod watched;

pub(crate) use address_space::MapRequest;
pub(crate) use clone::{outer_process_id, start};
pub(crate) use limits::RESERVED_BYTES;
pub(crate) use process::Process;
