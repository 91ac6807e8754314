//! What every long job needs from the process: to know its memory, to clean up after a signal, and to show progress.

#[cfg(feature = "cli")]
pub mod interrupt;
pub mod memory;
pub mod progress;
