//! Times kernels on this machine, and compares the times with what the simulator predicts.

pub mod bench;
mod ceilings;
mod error;
mod machine;
mod number;
mod operands;
pub mod results;
mod sampling;
mod timing;
pub mod tune;

pub use error::Error;
