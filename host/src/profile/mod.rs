//! Produces accesses from a user's own program.
//!
//! ```text
//! source ─► toolchain ─► program + recorder.c ─► rings ─► events ─► attribution ─► analysis::sites
//!           adds a call   appends each access,   shared   decoded   by source line
//!           to each       allocation and loaded  memory             and by data
//!           access        file
//! ```

mod attribution;
mod catalogue;
mod error;
mod events;
pub mod firmware;
pub mod launch;
mod names;
mod rings;
pub mod session;
mod space;
mod symbols;
pub mod toolchain;
mod variables;
