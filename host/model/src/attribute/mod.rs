//! Sums the outcomes of a batch: by site, by call, over time, by region of addresses, by line, and for each access.
//!
//! A *site* is one line of source together with one piece of data that it accesses. All these sums charge the stall by
//! the one rule in `stall.rs`.

mod address_map;
mod by_line;
mod call_tree;
mod calls;
mod contexts;
mod inclusive;
mod lines;
mod page_table;
mod per_access;
mod regions;
mod site_counts;
mod sites;
mod stall;
mod timeline;

pub(crate) use address_map::{Holder, LINE, LineOwners, OwnedLine, is_large};
pub use by_line::Line;
pub(crate) use by_line::by_line;
pub use call_tree::Call;
pub(crate) use calls::{CallStacks, Frame, Landing, Scope};
pub use contexts::{Callers, Context, ContextId, Contexts};
pub(crate) use contexts::{ContextTree, ContextWork, Departure, RecentCall, Work};
pub use inclusive::Inclusive;
pub(crate) use lines::LineCounter;
pub use lines::LineMisses;
pub(crate) use page_table::GRANULE;
pub(crate) use per_access::{AccessOutcome, AccessOutcomes};
pub use regions::Region;
pub(crate) use regions::{RegionError, Regions, Traffic, add_traffic};
pub use site_counts::SiteCounts;
pub(crate) use site_counts::{ContextCounts, add_outcomes};
pub(crate) use sites::{Attribution, SiteId, SiteKey, Sites};
pub(crate) use stall::{Charge, Costs};
pub(crate) use timeline::Timeline;
pub use timeline::{Interval, ThreadCounts};
