//! Counts misses by *site*, which is one line of source accessing one piece of data, and finds out why they happen.
//!
//! It knows nothing of where the accesses come from. [`Profiler`] simulates and counts them, `causes` gathers evidence
//! about each site's misses, `findings` weighs that evidence, and `cures` tests a cure before it is recommended.

mod catalogue;
mod causes;
mod counter;
mod cures;
mod findings;
mod helper;
mod outcome;
mod profiler;
mod twin;
mod windows;

pub use catalogue::{Accessor, Block, Catalogue, Data, DataId, DataKind, Location, LocationId, SiteId};
pub use cures::{Cure, Trial};
pub use findings::{Cause, Finding};
pub use outcome::Counts;
pub use profiler::{CacheOperation, Depth, Profile, Profiler};
