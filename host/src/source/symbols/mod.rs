//! Names the lines of source and the data of a compiled program, from its symbols and its debug information.

#![cfg_attr(not(binary_recorder), allow(dead_code, reason = "only the binary recorder needs some of this"))]

mod allocation;
mod catalogue;
mod dwarf;
mod heap_names;
pub mod layout;
mod module;
pub mod names;
mod rebuilt;
mod types;
mod variables;

pub use catalogue::{Call, CatalogueBuilder, Origin};
pub use module::{Code, Module};
