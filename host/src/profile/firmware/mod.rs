//! Produces accesses from firmware, which runs in a separate program, `tilewright-emulator`.
//!
//! ```text
//! ELF ─► image ─► job ─► emulator ─► records ─► trace ─► model ─► analysis::sites
//!                                                   └──► a model for each layout that `placement` tries
//! ```

mod advice;
mod emulator;
mod ending;
mod error;
mod image;
mod job;
mod layout;
mod maintenance;
mod model;
mod placement;
mod records;
mod run;
mod trace;

pub use advice::{Advice, Recipe};
pub use ending::Ending;
pub use image::{Image, is_firmware};
pub use job::FixedRegister;
pub use layout::fit_to_script;
pub use run::{Run, Settings, run};
